"""A GNSS track in memory, and its NMEA form in a recording."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crackgauge_core.geodesy import WGS84
from crackgauge_core.nmea_sentences import encode_sentences, format_position, format_time
from crackgauge_core.timestamps import to_utc_datetime
from edge.devices.nmea import DRMS_TO_95_PERCENT_RADIUS, KNOT_M_S, Fix
from edge.importer.clip import SECOND_NS
from edge.importer.path_length import CHORD_TO_NOISE_RATIO, compute_path_distances_m, estimate_noise_m
from edge.survey.trajectory import MAX_OUTAGE_S, MIN_OUTAGE_S

MIN_COURSE_HALF_BASELINE_M = 1.5
_NMEA_CODES_BY_QUALITY = {  # The GGA quality and the RMC mode.
    "gps": (1, "A"),
    "dgps": (2, "D"),
    "rtk": (4, "R"),
    "rtk float": (5, "F"),
    "dead reckoning": (6, "E"),
}


@dataclass(frozen=True)
class Track:
    fixes: Sequence[Fix]  # At least one, with increasing times.

    @property
    def start_ns(self) -> int:
        return self.fixes[0].time_ns

    @cached_property
    def times_s(self) -> np.ndarray:
        """The time of each fix since `start_ns`."""
        return np.array([fix.time_ns - self.start_ns for fix in self.fixes]) / SECOND_NS

    @cached_property
    def _positions(self) -> np.ndarray:
        """Shape (2, fix_count): longitudes and latitudes."""
        return np.array([(fix.lon, fix.lat) for fix in self.fixes]).T

    @cached_property
    def _plane_positions_m(self) -> np.ndarray:
        """East + 1j * north from the first fix, as the sum of the geodesic steps."""
        azimuths_deg, _, lengths_m = WGS84.inv(*self._positions[:, :-1], *self._positions[:, 1:])
        return np.append(0j, np.cumsum(lengths_m * 1j * np.exp(-1j * np.radians(azimuths_deg))))

    @cached_property
    def noise_m(self) -> float:
        """The standard deviation of each coordinate. Deviations above the stated uncertainty are real motion."""
        uncertainty_m = float(np.median([fix.uncertainty_m for fix in self.fixes]))
        return min(estimate_noise_m(self._plane_positions_m), uncertainty_m)

    @cached_property
    def distances_m(self) -> np.ndarray:
        """The length of the path up to each fix, without the noise of the positions."""
        return compute_path_distances_m(self._plane_positions_m, self.noise_m)

    @cached_property
    def speeds_m_s(self) -> np.ndarray:
        return np.gradient(self.distances_m, self.times_s) if len(self.fixes) > 1 else np.zeros(1)

    def contains_times(self, times_s: np.ndarray, tolerance_s: float = MIN_OUTAGE_S) -> np.ndarray:
        """Return whether each time is within `tolerance_s` of a fix, or between two that can be interpolated."""
        bounds_s = np.concatenate([[-np.inf], self.times_s, [np.inf]])
        next_indices = np.searchsorted(bounds_s, times_s)
        since_previous_s = times_s - bounds_s[next_indices - 1]
        until_next_s = bounds_s[next_indices] - times_s
        is_near_fix = np.minimum(since_previous_s, until_next_s) <= tolerance_s
        return is_near_fix | (since_previous_s + until_next_s <= MAX_OUTAGE_S)

    def derive_courses(self) -> "Track":
        """Give each fix without a course the direction of the path around it."""
        distances_m = self.distances_m
        half_baseline_m = max(MIN_COURSE_HALF_BASELINE_M, CHORD_TO_NOISE_RATIO * self.noise_m / 2)
        before_indices = np.searchsorted(distances_m, distances_m - half_baseline_m, "right") - 1
        after_indices = np.searchsorted(distances_m, distances_m + half_baseline_m)
        # A baseline must not span a pause, after which the path continues somewhere else.
        segment_ids = np.append(0, np.cumsum(np.diff(self.times_s) > MAX_OUTAGE_S))
        before_indices = np.maximum(before_indices, np.searchsorted(segment_ids, segment_ids))
        after_indices = np.minimum(after_indices, np.searchsorted(segment_ids, segment_ids, "right") - 1)
        courses_deg, _, lengths_m = WGS84.inv(*self._positions[:, before_indices], *self._positions[:, after_indices])
        return Track(
            [
                replace(fix, course_deg=course_deg % 360) if fix.course_deg is None and length_m else fix
                for fix, course_deg, length_m in zip(self.fixes, courses_deg.tolist(), lengths_m, strict=True)
            ]
        )

    def derive_speeds(self) -> "Track":
        """Give each fix without a speed the derivative of the path length."""
        return Track(
            [
                replace(fix, speed_m_s=speed_m_s) if fix.speed_m_s is None else fix
                for fix, speed_m_s in zip(self.fixes, self.speeds_m_s.tolist(), strict=True)
            ]
        )

    def format_nmea(self, start_ns: int, end_ns: int, time_uncertainty_s: float) -> Iterator[bytes]:
        """Yield the fixes from `start_ns` to `end_ns`, and two more on each side.

        An error in the frames' times is an error in their positions, so `time_uncertainty_s` is included in GST.
        """
        first_index, end_index = np.searchsorted(self.times_s, (np.array([start_ns, end_ns]) - self.start_ns) / 1e9)
        for fix in self.fixes[max(first_index - 2, 0) : end_index + 2]:
            yield _format_fix(fix, math.hypot(fix.uncertainty_m, time_uncertainty_s * (fix.speed_m_s or 0.0)))


def _format_fix(fix: Fix, uncertainty_m: float) -> bytes:
    timestamp = to_utc_datetime(fix.time_ns)
    time_field = format_time(timestamp)
    position = format_position(fix.lon, fix.lat)
    speed = "" if fix.speed_m_s is None else f"{fix.speed_m_s / KNOT_M_S:.3f}"
    course = "" if fix.course_deg is None else f"{fix.course_deg:.2f}"
    quality, mode = _NMEA_CODES_BY_QUALITY[fix.quality]
    sigma = f"{uncertainty_m / DRMS_TO_95_PERCENT_RADIUS / math.sqrt(2):.3f}"
    return encode_sentences(
        f"GNRMC,{time_field},A,{position},{speed},{course},{timestamp:%d%m%y},,,{mode}",
        f"GNGGA,{time_field},{position},{quality},,,,M,,M,,",
        f"GNGST,{time_field},,,,,{sigma},{sigma},",
    )
