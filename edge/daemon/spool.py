"""The spool: an on-disk queue that holds live frames until their results are committed.

`edge.daemon.spool_schema` defines the format.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.atomic import flush_to_disk, write_atomically
from edge.daemon.spool_schema import CaptureRecord, EndMarker, SpoolManifest, SpoolRecord, decode_record, encode_record
from edge.devices.nmea import Fix
from edge.survey.frames import CaptureEvent

SPOOL_DIRECTORY_NAME = "spool"
MANIFEST_FILE_NAME = "plan.json"
SEGMENT_SUFFIX = ".jpegs"
POLL_INTERVAL_S = 0.05

CRASH_GAP_REASON = "power cut or crash"
RECOVERY_TAIL_BYTES = 1 << 16
MIN_CRASH_GAP_S = 1.0  # An upper bound on the duration of data that was captured but not flushed.
MAX_RESTART_DURATION_S = 60.0
MIN_SPEED_WINDOW_NS = 500_000_000
MIN_SPEED_DIVISOR_S = 1e-3


def _read_range(path: Path, offset_bytes: int, size_bytes: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset_bytes)
        return file.read(size_bytes)


def _extrapolate_crash_event(records: list[CaptureRecord], now_ns: int) -> CaptureRecord:
    """Return a status event at the estimated end of the road that was driven after `records` and not captured."""
    last_record = records[-1]
    gap_duration_s = MIN_CRASH_GAP_S
    distance_m = last_record.distance_m
    if distance_m is not None:
        # The monotonic clock restarts at boot, so only a short, positive downtime is reliable.
        downtime_s = (now_ns - last_record.timestamp_ns) / 1e9
        if MIN_CRASH_GAP_S < downtime_s < MAX_RESTART_DURATION_S:
            gap_duration_s = downtime_s
        window_start_ns = last_record.timestamp_ns - MIN_SPEED_WINDOW_NS
        reference = next((record for record in reversed(records) if record.timestamp_ns < window_start_ns), records[0])
        window_s = max((last_record.timestamp_ns - reference.timestamp_ns) / 1e9, MIN_SPEED_DIVISOR_S)
        distance_m += gap_duration_s * (distance_m - (reference.distance_m or 0.0)) / window_s
    timestamp_ns = last_record.timestamp_ns + round(gap_duration_s * 1e9)
    return CaptureRecord(last_record.event_number + 1, timestamp_ns, distance_m, CRASH_GAP_REASON)


class Spool:
    """One survey's spool directory. One thread may read it while a `SpoolWriter` appends to it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.survey_id = directory.name
        self.events_path = directory / "events.jsonl"
        self.manifest_path = directory / MANIFEST_FILE_NAME

    def get_segment_path(self, segment_number: int) -> Path:
        return self.directory / f"{segment_number}{SEGMENT_SUFFIX}"

    def list_segment_paths(self) -> list[Path]:
        return list(self.directory.glob(f"*{SEGMENT_SUFFIX}"))

    def read_manifest(self) -> SpoolManifest:
        try:
            return SpoolManifest.model_validate_json(self.manifest_path.read_bytes())
        except ValidationError:
            raise InputError(f"{self.manifest_path} is damaged, or requires a newer version of crackgauge") from None

    def read_events(self, is_writer_active: Callable[[], bool]) -> Iterator[CaptureEvent | Fix]:
        """Yield all events up to the end marker, polling for more while `is_writer_active` returns True.

        `is_writer_active` is called before every read.
        """
        with self.events_path.open("rb") as file:
            line = b""
            while True:
                # Test before reading, so that data written just before the writer exits is not skipped.
                expects_more = is_writer_active()
                line += file.readline()
                if not line.endswith(b"\n"):
                    if not expects_more:
                        return
                    time.sleep(POLL_INTERVAL_S)
                    continue
                record = decode_record(line)
                line = b""
                if isinstance(record, EndMarker):
                    return
                if record is not None:
                    yield self._create_capture_event(record) if isinstance(record, CaptureRecord) else record

    def _create_capture_event(self, record: CaptureRecord) -> CaptureEvent:
        load_jpeg = None
        if location := record.jpeg_location:
            segment_path = self.get_segment_path(location.segment_number)
            load_jpeg = partial(_read_range, segment_path, location.offset_bytes, location.size_bytes)
        return CaptureEvent(
            record.event_number,
            record.timestamp_ns,
            record.distance_m,
            load_jpeg,
            record.gap_reason,
            record.camera_index,
        )

    def recover_after_crash(self, now_ns: int) -> None:
        """If the end marker is missing, append a gap for the road that was not captured, and then the marker."""
        tail_offset_bytes = max(0, self.events_path.stat().st_size - RECOVERY_TAIL_BYTES)
        tail_lines = _read_range(self.events_path, tail_offset_bytes, RECOVERY_TAIL_BYTES).splitlines()
        tail_records = [decode_record(line) for line in tail_lines]
        if EndMarker() in tail_records:
            return
        new_records: list[SpoolRecord] = []
        if capture_records := [record for record in tail_records if isinstance(record, CaptureRecord)]:
            crash_record = _extrapolate_crash_event(capture_records, now_ns)
            # Each flush writes a status event for every camera, so the tail has the highest camera index.
            for camera_index in range(max(record.camera_index for record in capture_records) + 1):
                new_records.append(
                    replace(
                        crash_record, event_number=crash_record.event_number + camera_index, camera_index=camera_index
                    )
                )
        new_records.append(EndMarker())
        with self.events_path.open("ab") as file:
            # The leading newline terminates a truncated last line.
            file.write(b"\n" + b"".join(map(encode_record, new_records)))
        flush_to_disk(self.events_path)

    def delete_committed_segments(self, last_committed_number: int) -> None:
        """Delete each segment that has no event after `last_committed_number`, except for the newest segment."""
        segment_numbers = sorted(int(path.stem) for path in self.list_segment_paths())
        for segment_number, next_segment_number in pairwise(segment_numbers):
            if next_segment_number <= last_committed_number + 1:
                self.get_segment_path(segment_number).unlink()

    def delete_directory(self) -> None:
        # Without its manifest, a partly deleted directory is not listed as a spool.
        self.manifest_path.unlink()
        shutil.rmtree(self.directory)


def create_spool(store_path: Path, survey_id: str, manifest: SpoolManifest) -> Spool:
    spool = Spool(store_path / SPOOL_DIRECTORY_NAME / survey_id)
    spool.directory.mkdir(parents=True)
    spool.events_path.touch()
    write_atomically(spool.manifest_path, manifest.encode_json())
    flush_to_disk(spool.directory.parent)
    return spool


def list_spools(store_path: Path) -> list[Spool]:
    """Return the store's spools, sorted by survey ID."""
    manifest_paths = store_path.glob(f"{SPOOL_DIRECTORY_NAME}/*/{MANIFEST_FILE_NAME}")
    return [Spool(manifest_path.parent) for manifest_path in sorted(manifest_paths)]
