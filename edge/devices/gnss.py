"""Reads a GNSS receiver's serial port and timestamps its fixes on the host's monotonic clock."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import serial

from edge.config import GnssConfig
from edge.devices.nmea import SECOND_NS, Fix, FixAssembler, SentenceExtractor
from edge.devices.protocols import PulseEvent

PPS_UNCERTAINTY_S = 0.001
PPS_HOLDOVER_NS = 10 * SECOND_NS  # The host clock drifts less than `PPS_UNCERTAINTY_S` in this time.
PPS_HISTORY_LENGTH = 8
OFFSET_HISTORY_LENGTH = 20


class SerialPort:
    """Implements `GnssPort` for a serial device, opened exclusively."""

    def __init__(self, config: GnssConfig) -> None:
        self._serial = serial.Serial(config.port, config.baud, exclusive=True)

    def read(self, timeout_s: float) -> tuple[int, bytes]:
        if self._serial.timeout != timeout_s:  # Each assignment reconfigures the port.
            self._serial.timeout = timeout_s
        first_byte = self._serial.read(1)
        return time.monotonic_ns(), first_byte + self._serial.read(self._serial.in_waiting)

    def close(self) -> None:
        self._serial.close()


class GnssReceiver:
    """Parses NMEA bytes into fixes, timestamped by PPS if available and otherwise by the configured latency."""

    def __init__(self, config: GnssConfig) -> None:
        self._config = config
        self._sentence_extractor = SentenceExtractor()
        self._fix_assembler = FixAssembler(time.time_ns())
        self._pps_timestamps_ns: deque[int] = deque(maxlen=PPS_HISTORY_LENGTH)
        self._offsets_ns: deque[int] = deque(maxlen=OFFSET_HISTORY_LENGTH)  # Arrival timestamp minus UTC time.

    def add_pps_events(self, events: Iterable[PulseEvent]) -> None:
        """Record pulse-per-second events."""
        self._pps_timestamps_ns.extend(event.timestamp_ns for event in events)

    def feed(self, arrival_ns: int, chunk: bytes) -> tuple[list[bytes], list[Fix]]:
        """Return the sentences and the fixes that `chunk` completes."""
        sentences = self._sentence_extractor.feed(chunk)
        fixes = [fix for sentence in sentences for fix in self._fix_assembler.feed(sentence, arrival_ns)]
        return sentences, [self._correct_timestamp(fix) for fix in fixes]

    def _correct_timestamp(self, fix: Fix) -> Fix:
        """Replace the arrival timestamp of `fix` with the host time at which the position was measured."""
        offset_ns = fix.timestamp_ns - fix.time_ns
        if self._offsets_ns and abs(offset_ns - min(self._offsets_ns)) > SECOND_NS:
            self._offsets_ns.clear()  # UTC has jumped: a leap second, or the receiver's first date.
        self._offsets_ns.append(offset_ns)
        # The minimum recent offset excludes serial and scheduler jitter.
        timestamp_ns = fix.time_ns + min(self._offsets_ns) - round(self._config.latency_ms * 1e6)

        second_start_ns = timestamp_ns - fix.time_ns % SECOND_NS
        pps_timestamps_ns = tuple(self._pps_timestamps_ns)  # Copied, because another thread appends to the deque.
        pps_offset_ns = min((pps_ns - second_start_ns for pps_ns in pps_timestamps_ns), key=abs, default=None)
        if pps_offset_ns is None or abs(pps_offset_ns) > PPS_HOLDOVER_NS:
            return replace(
                fix, timestamp_ns=timestamp_ns, timestamp_uncertainty_s=self._config.latency_uncertainty_ms / 1e3
            )
        phase_error_ns = (pps_offset_ns + SECOND_NS // 2) % SECOND_NS - SECOND_NS // 2
        return replace(fix, timestamp_ns=timestamp_ns + phase_error_ns, timestamp_uncertainty_s=PPS_UNCERTAINTY_S)
