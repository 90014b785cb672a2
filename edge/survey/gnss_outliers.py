"""Rejection of GNSS positions that the vehicle cannot have reached, such as jumps caused by multipath."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from crackgauge_core.geodesy import apply_offset, compute_offset, heading_to_unit_vector
from edge.devices.nmea import Fix
from edge.survey.frames import CaptureEvent
from edge.survey.trajectory import DEAD_RECKONING_QUALITY, MIN_COURSE_SPEED_M_S, MIN_OUTAGE_S

INITIALIZATION_S = 3.0  # The first fixes have no predecessor, so they are buffered and compared with each other.
MAX_ACCELERATION_M_S2 = 8.0
MIN_TOLERANCE_M = 0.5
VELOCITY_TIME_CONSTANT_S = 1.0  # of the low-pass filter on the velocity that the positions imply

# An offset that persists may be the true position. It is removed gradually, so that no crack is stretched across it.
MIN_PERSISTENT_OFFSET_S = 5.0
MAX_CORRECTION_FRACTION = 0.1  # of the distance driven
MIN_CORRECTION_SPEED_M_S = 0.5
MAX_GRADUAL_CORRECTION_M = 200.0
CONVERGED_TOLERANCE_FRACTION = 0.25


def reject_outliers(events: Iterable[CaptureEvent | Fix]) -> Iterator[CaptureEvent | Fix]:
    """Yield `events`, with each outlier replaced by dead reckoning or, without the receiver's velocity, omitted.

    The order is retained. Events are buffered for `INITIALIZATION_S` from the first fix, and again after an outage.
    """
    tracker: _PositionTracker | None = None
    buffered_events: list[CaptureEvent | Fix] = []  # The first is a fix.
    for event in events:
        if buffered_events and _compute_interval_s(buffered_events[0], event) > INITIALIZATION_S:
            tracker = yield from _filter_initial_events(buffered_events)
            buffered_events = []
        if buffered_events:
            buffered_events.append(event)
        elif not isinstance(event, Fix):
            yield event
        elif tracker is None or not tracker.can_predict(event):
            buffered_events = [event]
        elif filtered_fix := tracker.filter_fix(event):
            yield filtered_fix
    if buffered_events:
        yield from _filter_initial_events(buffered_events)


def _filter_initial_events(
    events: Sequence[CaptureEvent | Fix],
) -> Generator[CaptureEvent | Fix, None, "_PositionTracker"]:
    """Yield `events` without the outliers, and return a tracker that continues from them."""
    inliers, velocity_m_s = _select_inliers([event for event in events if isinstance(event, Fix)])
    yield from (event for event in events if not isinstance(event, Fix) or event in inliers)
    return _PositionTracker(inliers[-1], velocity_m_s)


def _compute_interval_s(start: CaptureEvent | Fix, end: CaptureEvent | Fix) -> float:
    return (end.timestamp_ns - start.timestamp_ns) / 1e9


def _compute_displacement_m(start: Fix, end: Fix) -> np.ndarray:
    return compute_offset(start.lon, start.lat, end.lon, end.lat)


def _get_doppler_velocity_m_s(fix: Fix) -> np.ndarray | None:
    """Return the (east, north) velocity that the receiver reports, if any."""
    if fix.speed_m_s is None:
        return None
    if fix.course_deg is None:
        return np.zeros(2) if fix.speed_m_s < MIN_COURSE_SPEED_M_S else None
    return fix.speed_m_s * heading_to_unit_vector(fix.course_deg)


def _select_inliers(fixes: Sequence[Fix]) -> tuple[list[Fix], np.ndarray]:
    """Return the fixes that agree with the majority, and their median (east, north) velocity in m/s."""
    velocities_m_s = [
        _compute_displacement_m(start, end) / interval_s
        for start, end in pairwise(fixes)
        if (interval_s := _compute_interval_s(start, end)) > 0
    ]
    if not velocities_m_s:
        return list(fixes), np.zeros(2)
    velocity_m_s = np.median(velocities_m_s, axis=0)
    times_s = np.array([_compute_interval_s(fixes[0], fix) for fix in fixes])
    residuals_m = np.array([_compute_displacement_m(fixes[0], fix) for fix in fixes]) - np.outer(times_s, velocity_m_s)
    distances_m = np.linalg.norm(residuals_m[:, None] - residuals_m, axis=2)
    errors_m = distances_m[distances_m.sum(axis=1).argmin()]  # from the medoid, so that at least one fix remains
    maneuver_m = MAX_ACCELERATION_M_S2 * (np.ptp(times_s) / 2) ** 2 / 2
    inliers = [
        fix
        for fix, error_m in zip(fixes, errors_m, strict=True)
        if error_m <= MIN_TOLERANCE_M + maneuver_m + 2 * fix.uncertainty_m
    ]
    return inliers, velocity_m_s


class _PositionTracker:
    """Predicts each position from the previous output, and compares the measured position with the prediction."""

    def __init__(self, fix: Fix, velocity_m_s: np.ndarray) -> None:
        self._previous_fix = fix
        self._last_inlier = fix
        self._velocity_m_s = velocity_m_s  # (east, north)

    def can_predict(self, fix: Fix) -> bool:
        return 0 < _compute_interval_s(self._previous_fix, fix) <= MIN_OUTAGE_S

    def filter_fix(self, fix: Fix) -> Fix | None:
        """Return `fix` if it is an inlier. Otherwise return its replacement, or None if there is no velocity."""
        interval_s = _compute_interval_s(self._previous_fix, fix)
        inertial_step_m = self._velocity_m_s * interval_s
        maneuver_m = MAX_ACCELERATION_M_S2 * interval_s * (interval_s / 2 + VELOCITY_TIME_CONSTANT_S)
        doppler_step_m = self._integrate_doppler_velocity(fix, interval_s)
        # Some receivers report a constant or wrongly scaled velocity.
        if doppler_step_m is None or np.hypot(*(doppler_step_m - inertial_step_m)) > maneuver_m:
            error_m = _compute_displacement_m(self._previous_fix, fix) - inertial_step_m
            if np.hypot(*error_m) > self._compute_tolerance_m(fix) + maneuver_m:
                return None
            return self._accept_fix(fix, inertial_step_m + error_m, interval_s)

        error_m = _compute_displacement_m(self._previous_fix, fix) - doppler_step_m
        error_length_m = float(np.hypot(*error_m))
        tolerance_m = self._compute_tolerance_m(fix) + MAX_ACCELERATION_M_S2 * interval_s**2 / 4
        correction_m = 0.0
        if _compute_interval_s(self._last_inlier, fix) > MIN_PERSISTENT_OFFSET_S:
            step_length_m = float(np.hypot(*doppler_step_m))
            correction_m = max(MAX_CORRECTION_FRACTION * step_length_m, MIN_CORRECTION_SPEED_M_S * interval_s)
            is_too_far = error_length_m > MAX_GRADUAL_CORRECTION_M
            tolerance_m = np.inf if is_too_far else max(CONVERGED_TOLERANCE_FRACTION * tolerance_m, correction_m)
        if error_length_m <= tolerance_m:
            return self._accept_fix(fix, doppler_step_m, interval_s)

        step_m = doppler_step_m + error_m * (correction_m / error_length_m)
        lon, lat = apply_offset(self._previous_fix.lon, self._previous_fix.lat, step_m)
        uncertainty_m = fix.uncertainty_m + error_length_m  # Either position may be the true one.
        self._previous_fix = replace(fix, lon=lon, lat=lat, quality=DEAD_RECKONING_QUALITY, uncertainty_m=uncertainty_m)
        self._update_velocity(doppler_step_m, interval_s)
        return self._previous_fix

    def _integrate_doppler_velocity(self, fix: Fix, interval_s: float) -> np.ndarray | None:
        start_velocity_m_s = _get_doppler_velocity_m_s(self._previous_fix)
        end_velocity_m_s = _get_doppler_velocity_m_s(fix)
        if start_velocity_m_s is None or end_velocity_m_s is None:
            return None
        return (start_velocity_m_s + end_velocity_m_s) / 2 * interval_s

    def _compute_tolerance_m(self, fix: Fix) -> float:
        timing_error_m = fix.timestamp_uncertainty_s * float(np.hypot(*self._velocity_m_s))
        return MIN_TOLERANCE_M + self._last_inlier.uncertainty_m + fix.uncertainty_m + timing_error_m

    def _accept_fix(self, fix: Fix, step_m: np.ndarray, interval_s: float) -> Fix:
        self._update_velocity(step_m, interval_s)
        self._previous_fix = fix
        self._last_inlier = fix
        return fix

    def _update_velocity(self, step_m: np.ndarray, interval_s: float) -> None:
        weight = interval_s / (interval_s + VELOCITY_TIME_CONSTANT_S)
        self._velocity_m_s = (1 - weight) * self._velocity_m_s + weight * step_m / interval_s
