"""Appends frames, status events and fixes to a spool."""

import os
from contextlib import suppress
from typing import BinaryIO

from crackgauge_core.fileio.atomic import flush_to_disk
from edge.daemon.spool import Spool
from edge.daemon.spool_schema import CaptureRecord, EndMarker, JpegLocation, SpoolRecord, encode_record
from edge.devices.nmea import Fix

DEFAULT_SEGMENT_SIZE_BYTES = 16 << 20


def _fsync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


class SpoolWriter:
    """Not thread-safe. Records become visible to readers, and durable, on `flush`."""

    def __init__(self, spool: Spool, segment_size_bytes: int = DEFAULT_SEGMENT_SIZE_BYTES) -> None:
        self._spool = spool
        self._segment_size_bytes = segment_size_bytes
        self._events_file = spool.events_path.open("ab")
        self._segment_file: BinaryIO | None = None
        self._segment_number = 0
        self._event_number = 0
        self._pending_records: list[SpoolRecord] = []

    def add_fix(self, fix: Fix) -> None:
        self._pending_records.append(fix)

    def add_status_event(
        self, timestamp_ns: int, distance_m: float | None, gap_reason: str | None, camera_index: int = 0
    ) -> None:
        self._event_number += 1
        record = CaptureRecord(self._event_number, timestamp_ns, distance_m, gap_reason, None, camera_index)
        self._pending_records.append(record)

    def add_frame(self, timestamp_ns: int, distance_m: float | None, jpeg: bytes, camera_index: int = 0) -> None:
        self._event_number += 1
        segment_file = self._segment_file
        if segment_file is None or segment_file.tell() > self._segment_size_bytes:
            segment_file = self._start_segment()
        location = JpegLocation(self._segment_number, segment_file.tell(), len(jpeg))
        segment_file.write(jpeg)
        record = CaptureRecord(self._event_number, timestamp_ns, distance_m, None, location, camera_index)
        self._pending_records.append(record)

    def add_end_marker(self) -> None:
        self._pending_records.append(EndMarker())

    def _start_segment(self) -> BinaryIO:
        if self._segment_file:
            _fsync_file(self._segment_file)
            self._segment_file.close()
        self._segment_number = self._event_number
        self._segment_file = self._spool.get_segment_path(self._segment_number).open("wb")
        flush_to_disk(self._spool.directory)
        return self._segment_file

    def flush(self) -> None:
        """Sync the JPEGs before the records, so that no record refers to data that a power failure could lose."""
        lines = b"".join(map(encode_record, self._pending_records))
        self._pending_records.clear()
        if self._segment_file:
            _fsync_file(self._segment_file)
        self._events_file.write(lines)
        _fsync_file(self._events_file)

    def close(self) -> None:
        for file in filter(None, (self._segment_file, self._events_file)):
            with suppress(OSError):  # An earlier write has already reported a full disk.
                file.close()
