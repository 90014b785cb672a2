"""Conversion of a camera's timestamps, whose unit and origin are unknown, to the host's monotonic clock."""

from bisect import bisect_right
from collections import deque
from typing import NamedTuple

HISTORY_LENGTH = 8192  # Frames; a few minutes, in which the oscillators' frequencies are constant.
HULL_REBUILD_INTERVAL = 1024  # Frames; a rebuild discards the samples that have left the history.


class _Sample(NamedTuple):
    tick_count: int
    arrival_ns: int


class CameraClock:
    """Fits a line under the samples (camera timestamp, arrival time), because a delay is never negative.

    The line is the edge of their lower convex hull at the midpoint of the history (Moon, Skelly and Towsley,
    "Estimation and removal of clock skew from network delay measurements", 1999). The first frame after a long
    pause in the triggers defines that edge, so its own delay is not removed.
    """

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=HISTORY_LENGTH)
        self._hull: list[_Sample] = []
        self._frame_count = 0
        self._previous_host_ns = 0

    def convert_to_host_ns(self, tick_count: int, arrival_ns: int) -> int:
        """Add a frame that reached the host at `arrival_ns`; return the time of its arrival without delay."""
        self._add_sample(_Sample(tick_count, arrival_ns))
        host_ns = arrival_ns
        if len(self._hull) > 1:
            midpoint_tick_count = (self._hull[0].tick_count + tick_count) // 2
            end_index = bisect_right(self._hull, midpoint_tick_count, key=lambda sample: sample.tick_count)
            start, end = self._hull[end_index - 1 : end_index + 1]
            ns_per_tick = (end.arrival_ns - start.arrival_ns) / (end.tick_count - start.tick_count)
            host_ns = end.arrival_ns + round(ns_per_tick * (tick_count - end.tick_count))
        self._previous_host_ns = max(host_ns, self._previous_host_ns + 1)
        return self._previous_host_ns

    def _add_sample(self, sample: _Sample) -> None:
        if self._samples and sample.tick_count <= self._samples[-1].tick_count:  # No clock, or the clock was reset.
            self._samples.clear()
            self._hull.clear()
        self._frame_count += 1
        if self._frame_count % HULL_REBUILD_INTERVAL == 0:
            self._hull.clear()
            for earlier_sample in self._samples:
                self._extend_hull(earlier_sample)
        self._samples.append(sample)
        self._extend_hull(sample)

    def _extend_hull(self, sample: _Sample) -> None:
        while len(self._hull) > 1 and not _is_below_chord(self._hull[-1], self._hull[-2], sample):
            self._hull.pop()
        self._hull.append(sample)


def _is_below_chord(sample: _Sample, start: _Sample, end: _Sample) -> bool:
    sample_rise = (sample.arrival_ns - start.arrival_ns) * (end.tick_count - start.tick_count)
    return sample_rise < (end.arrival_ns - start.arrival_ns) * (sample.tick_count - start.tick_count)
