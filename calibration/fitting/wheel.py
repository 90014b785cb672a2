"""Estimation of the distance per wheel encoder pulse, from runs of known length or from GNSS fixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crackgauge_core.errors import InputError

MIN_PULSE_COUNT = 200  # limits the quantization error to 0.5%
MAX_RUN_SPREAD = 0.02
MIN_SEGMENT_LENGTH_M = 30.0  # long relative to GNSS noise, and short relative to a curve
MAX_SEGMENT_LENGTH_M = 3 * MIN_SEGMENT_LENGTH_M  # A longer segment spans a GNSS outage, which may include a curve.
MAX_HEADING_CHANGE_DEG = 8.0
MIN_SEGMENT_COUNT = 10
RECOMMENDED_DISTANCE_M = 500
INLIER_TOLERANCE = 0.1  # relative to the median pulses per meter
MIN_INLIER_FRACTION = 0.8
MAX_UNCERTAINTY = 0.01


@dataclass(frozen=True)
class WheelFit:
    """The lengths and pulse counts of runs or GNSS segments, each of shape (sample_count,)."""

    lengths_m: np.ndarray
    pulse_counts: np.ndarray

    @property
    def mm_per_pulse(self) -> float:
        return float(1000 * self.lengths_m.sum() / self.pulse_counts.sum())

    @property
    def relative_residuals(self) -> np.ndarray:
        return 1000 * self.lengths_m / self.pulse_counts / self.mm_per_pulse - 1

    @property
    def uncertainty(self) -> float:
        """The uncertainty of `mm_per_pulse`; relative, at 95% confidence."""
        sample_count = len(self.pulse_counts)
        standard_error = self.relative_residuals.std() / max(sample_count - 1, 1) ** 0.5
        quantization_error = sample_count**0.5 / self.pulse_counts.sum()
        return float(np.hypot(2 * standard_error, quantization_error))


def fit_wheel_runs(length_m: float, pulse_counts: Sequence[int]) -> WheelFit:
    """Fit runs of `length_m` each. Raise `InputError` if the counts are too low or inconsistent."""
    if min(pulse_counts) < MIN_PULSE_COUNT:
        raise InputError(
            f"a run has {min(pulse_counts)} pulses, below the minimum of {MIN_PULSE_COUNT}; "
            "check the encoder, or increase --length-m"
        )
    if (spread := max(pulse_counts) / min(pulse_counts) - 1) > MAX_RUN_SPREAD:
        raise InputError(
            f"the runs differ by {spread:.1%}, above the limit of {MAX_RUN_SPREAD:.0%}; "
            "check for wheel slip and lost encoder pulses"
        )
    return WheelFit(np.full(len(pulse_counts), length_m), np.array(pulse_counts, float))


class _Segment(NamedTuple):
    length_m: float
    pulse_count: float
    heading_deg: float


class GnssWheelEstimator:
    """Divides a trajectory into segments between GNSS fixes, and fits the wheel to the straight ones."""

    def __init__(self) -> None:
        from crackgauge_core.geodesy import WGS84  # Only this calibration method needs pyproj.

        self._ellipsoid = WGS84
        self._start_position: tuple[float, float] | None = None  # (longitude, latitude)
        self._start_pulse_count = 0.0
        self._segments: list[_Segment] = []

    def add_fix(self, longitude: float, latitude: float, pulse_count: float) -> None:
        """Add a WGS 84 position with the cumulative `pulse_count` at its timestamp."""
        if self._start_position:
            heading_deg, _, length_m = self._ellipsoid.inv(*self._start_position, longitude, latitude)
            if length_m < MIN_SEGMENT_LENGTH_M:
                return
            self._segments.append(_Segment(length_m, pulse_count - self._start_pulse_count, heading_deg))
        self._start_position = (longitude, latitude)
        self._start_pulse_count = pulse_count

    @property
    def straight_distance_m(self) -> float:
        """The total length of the segments that `fit_wheel` can use."""
        return sum(segment.length_m for segment in self._select_straight_segments())

    def fit_wheel(self) -> WheelFit:
        """Fit the straight segments without outliers. Raise `InputError` if they are too few or inconsistent."""
        segments = self._select_straight_segments()
        lengths_m = np.array([segment.length_m for segment in segments])
        pulse_counts = np.array([segment.pulse_count for segment in segments])
        if len(segments) < MIN_SEGMENT_COUNT:
            raise InputError(
                f"only {lengths_m.sum():.0f} m of straight road had a GNSS fix; "
                f"drive {RECOMMENDED_DISTANCE_M} m or more"
            )
        pulses_per_m = pulse_counts / lengths_m
        if not np.median(pulses_per_m):
            raise InputError("the vehicle moved, but no wheel pulses were received; check the encoder and pins.wheel")
        is_inlier = np.abs(pulses_per_m / np.median(pulses_per_m) - 1) < INLIER_TOLERANCE
        fit = WheelFit(lengths_m[is_inlier], pulse_counts[is_inlier])
        if is_inlier.mean() < MIN_INLIER_FRACTION or fit.uncertainty > MAX_UNCERTAINTY:
            raise InputError(
                "the wheel and GNSS distances are inconsistent; drive further under open sky, and check the encoder"
            )
        return fit

    def _select_straight_segments(self) -> list[_Segment]:
        """Return the segments that are aligned with both neighbors. In a curve, a chord underestimates the distance."""
        heading_changes_deg = [
            abs((current_segment.heading_deg - previous_segment.heading_deg + 180) % 360 - 180)
            for previous_segment, current_segment in pairwise(self._segments)
        ]
        return [
            segment
            for segment, adjacent_changes_deg in zip(self._segments[1:-1], pairwise(heading_changes_deg), strict=True)
            if max(adjacent_changes_deg) < MAX_HEADING_CHANGE_DEG and segment.length_m < MAX_SEGMENT_LENGTH_M
        ]
