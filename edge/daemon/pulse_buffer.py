"""The recent pulses of one input line, indexed by timestamp."""

import threading
from bisect import bisect_left
from collections.abc import Callable

from edge.daemon.device_thread import READ_TIMEOUT_S, ReadFunction
from edge.devices.protocols import PulseEvent, PulseSource

RETENTION_NS = 20 * 10**9
PULSE_READ_TIMEOUT_S = READ_TIMEOUT_S / 4  # Bounds the lag of `complete_until_ns` on an idle line.


class PulseBuffer:
    """Thread-safe for one writer and any number of readers. The pulse count continues when the line is reopened."""

    def __init__(self, clock_ns: Callable[[], int]) -> None:
        self.complete_until_ns = clock_ns()  # Every pulse before this timestamp has been read.
        self._clock_ns = clock_ns
        self._timestamps_ns: list[int] = []
        self._counts: list[int] = []
        self._lock = threading.Lock()

    def create_reader(self, pulse_source: PulseSource) -> ReadFunction:
        """Return a function that appends the next pulses of `pulse_source`, a newly opened line."""
        count_offset = self._counts[-1] if self._counts else 0

        def read_pulses() -> None:
            read_start_ns = self._clock_ns()
            pulses = pulse_source.read(PULSE_READ_TIMEOUT_S)
            if pulses:
                self._append_pulses(pulses, count_offset)
            self.complete_until_ns = self._timestamps_ns[-1] if pulses else read_start_ns

        return read_pulses

    def _append_pulses(self, pulses: list[PulseEvent], count_offset: int) -> None:
        with self._lock:
            self._timestamps_ns += [pulse.timestamp_ns for pulse in pulses]
            self._counts += [count_offset + pulse.count for pulse in pulses]
            latest_ns = self._timestamps_ns[-1]
            # Evict in batches, and retain one expired pulse as the lower bound for interpolation.
            if latest_ns - self._timestamps_ns[0] > 2 * RETENTION_NS:
                evicted_count = bisect_left(self._timestamps_ns, latest_ns - RETENTION_NS) - 1
                del self._timestamps_ns[:evicted_count]
                del self._counts[:evicted_count]

    def interpolate_count(self, timestamp_ns: int) -> float:
        """Return the pulse count at `timestamp_ns`: linear between two pulses, constant outside the buffered range."""
        with self._lock:
            timestamps_ns = self._timestamps_ns
            counts = self._counts
            index = bisect_left(timestamps_ns, timestamp_ns)
            if index == len(timestamps_ns):
                return counts[-1] if counts else 0
            if index == 0:
                return counts[0] - 1 if timestamp_ns < timestamps_ns[0] else counts[0]
            fraction = (timestamp_ns - timestamps_ns[index - 1]) / (timestamps_ns[index] - timestamps_ns[index - 1])
            return counts[index - 1] + fraction * (counts[index] - counts[index - 1])

    def find_nearest_pulse(self, timestamp_ns: int, tolerance_ns: int) -> PulseEvent | None:
        """Return the pulse nearest to `timestamp_ns`, or None if there is none within `tolerance_ns`."""
        with self._lock:
            next_index = bisect_left(self._timestamps_ns, timestamp_ns)
            candidates = [
                PulseEvent(self._timestamps_ns[index], self._counts[index])
                for index in (next_index - 1, next_index)
                if 0 <= index < len(self._counts) and abs(self._timestamps_ns[index] - timestamp_ns) <= tolerance_ns
            ]
        return min(candidates, key=lambda pulse: abs(pulse.timestamp_ns - timestamp_ns), default=None)
