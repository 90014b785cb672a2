"""The GNSS antenna's pose at any time, interpolated between fixes or extrapolated by dead reckoning."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from crackgauge_core.geodesy import (
    apply_offset,
    compute_offset,
    heading_to_unit_vector,
    vector_to_heading_deg,
    wrap_angle_deg,
)
from edge.devices.nmea import Fix

MIN_OUTAGE_S = 2.5  # A longer interval between fixes is an outage, and is bridged by dead reckoning.
MAX_OUTAGE_S = 300.0  # A longer outage is not interpolated.
MAX_EXTRAPOLATION_M = 50.0  # of dead reckoning from a single fix
MAX_FIX_AGE_S = 0.25  # An extrapolation over a shorter time keeps the quality of its fix.
DEAD_RECKONING_ERROR = 0.15  # as a fraction of the distance to the nearer fix
DEAD_RECKONING_QUALITY = "dead reckoning"

# The position of a stationary receiver drifts. Speeds up to these thresholds are treated as zero.
RTK_SPEED_NOISE_M_S = 0.05
DOPPLER_SPEED_NOISE_M_S = 0.35
POSITION_SPEED_NOISE_M_S = 1.0
DOPPLER_DISTANCE_TOLERANCE = 0.02  # relative

MIN_COURSE_SPEED_M_S = 0.7  # Below this speed, the course that a receiver reports is noise.
HEADING_BASELINE_RANGE_M = (0.3, 3.0)  # A heading from two positions needs a baseline of their uncertainty, clamped.
MIN_SPLINE_HEADING_CHORD_M = 20.0  # In an outage with a longer chord, the heading is the spline's tangent.
MAX_MONOTONIC_SLOPE = 3.0  # A cubic Hermite spline from 0 to 1 with a steeper end is not monotonic.

_Value = TypeVar("_Value", float, np.ndarray)


@dataclass
class TrajectoryNode:
    """A fix and the motion derived from it."""

    fix: Fix
    speed_m_s: float
    gnss_distance_m: float = 0.0  # cumulative
    heading_deg: float | None = None
    chord_east_north_m: np.ndarray = field(default_factory=lambda: np.zeros(2))  # from the previous node
    wheel_distance_m: float | None = None

    @property
    def chord_length_m(self) -> float:
        return float(np.hypot(*self.chord_east_north_m))


@dataclass(frozen=True)
class AntennaPose:
    lon: float
    lat: float
    heading_deg: float | None
    gnss_distance_m: float
    fix_quality: str
    uncertainty_m: float


class Trajectory:
    """Fixes must be added, and poses requested, in time order. Nodes before the last request are discarded."""

    def __init__(self) -> None:
        self.nodes: deque[TrajectoryNode] = deque()
        self._baseline_start: Fix | None = None

    def add_fix(self, fix: Fix) -> TrajectoryNode | None:
        """Append and return the node of `fix`. Return None if `fix` is not later than the previous fix."""
        previous_node = self.nodes[-1] if self.nodes else None
        if previous_node and fix.timestamp_ns <= previous_node.fix.timestamp_ns:
            return None
        node = TrajectoryNode(fix, _suppress_speed_noise(fix.speed_m_s or 0.0, fix))
        if previous_node:
            interval_s = (fix.timestamp_ns - previous_node.fix.timestamp_ns) / 1e9
            node.chord_east_north_m = compute_offset(previous_node.fix.lon, previous_node.fix.lat, fix.lon, fix.lat)
            if fix.speed_m_s is None:
                node.speed_m_s = _suppress_speed_noise(node.chord_length_m / interval_s, fix)
            node.gnss_distance_m = previous_node.gnss_distance_m + _estimate_distance_m(previous_node, node, interval_s)

        node.heading_deg = self._estimate_heading_deg(node, previous_node.heading_deg if previous_node else None)
        if previous_node and previous_node.heading_deg is None and node.heading_deg is not None:
            for earlier_node in self.nodes:
                earlier_node.heading_deg = node.heading_deg
        self.nodes.append(node)
        return node

    def estimate_pose(self, timestamp_ns: int, wheel_distance_m: float | None) -> AntennaPose | None:
        """Return the pose at `timestamp_ns`, or None if no fix is close enough."""
        nodes = self.nodes
        while len(nodes) > 1 and nodes[1].fix.timestamp_ns <= timestamp_ns:
            nodes.popleft()
        if not nodes:
            return None
        start = nodes[0]
        if len(nodes) == 1 or timestamp_ns < start.fix.timestamp_ns:
            return _extrapolate_pose(start, timestamp_ns, wheel_distance_m)
        end = nodes[1]
        if end.fix.timestamp_ns - start.fix.timestamp_ns > MAX_OUTAGE_S * 1e9:
            pose = _extrapolate_pose(start, timestamp_ns, wheel_distance_m)
            return pose or _extrapolate_pose(end, timestamp_ns, wheel_distance_m)
        return _interpolate_pose(start, end, timestamp_ns, wheel_distance_m)

    def _estimate_heading_deg(self, node: TrajectoryNode, previous_heading_deg: float | None) -> float | None:
        """Use the receiver's course, or else the direction of a long enough baseline, or else the previous heading."""
        fix = node.fix
        if fix.course_deg is not None and (fix.speed_m_s is None or node.speed_m_s > MIN_COURSE_SPEED_M_S):
            self._baseline_start = fix
            return fix.course_deg
        if self._baseline_start is None or not node.speed_m_s:
            self._baseline_start = fix
            return previous_heading_deg
        baseline_east_north_m = compute_offset(self._baseline_start.lon, self._baseline_start.lat, fix.lon, fix.lat)
        if np.hypot(*baseline_east_north_m) <= np.clip(fix.uncertainty_m, *HEADING_BASELINE_RANGE_M):
            return previous_heading_deg
        self._baseline_start = fix
        return vector_to_heading_deg(baseline_east_north_m)


def _suppress_speed_noise(speed_m_s: float, fix: Fix) -> float:
    if fix.quality == "rtk":
        threshold_m_s = RTK_SPEED_NOISE_M_S
    elif fix.speed_m_s is not None:
        threshold_m_s = DOPPLER_SPEED_NOISE_M_S
    else:
        threshold_m_s = POSITION_SPEED_NOISE_M_S
    return speed_m_s if speed_m_s > threshold_m_s else 0.0


def _estimate_distance_m(start: TrajectoryNode, end: TrajectoryNode, interval_s: float) -> float:
    """Integrate the speed, which is less noisy than the positions. Use the chord in an outage or if they disagree."""
    mean_speed_m_s = end.speed_m_s if end.fix.speed_m_s is None else (start.speed_m_s + end.speed_m_s) / 2
    distance_m = interval_s * mean_speed_m_s
    position_tolerance_m = end.fix.uncertainty_m + start.fix.uncertainty_m
    tolerance_m = position_tolerance_m + DOPPLER_DISTANCE_TOLERANCE * distance_m
    if interval_s <= MIN_OUTAGE_S and abs(distance_m - end.chord_length_m) <= tolerance_m:
        return distance_m
    has_moved = distance_m > 0 or end.chord_length_m > position_tolerance_m
    return end.chord_length_m if has_moved else 0.0


def _evaluate_hermite(fraction: float, start_slope: _Value, end: _Value, end_slope: _Value) -> tuple[_Value, _Value]:
    """Return the value and the derivative, at `fraction`, of the cubic Hermite spline from 0 to `end`."""
    quadratic = 3 * end - 2 * start_slope - end_slope
    cubic = start_slope + end_slope - 2 * end
    value = ((cubic * fraction + quadratic) * fraction + start_slope) * fraction
    derivative = (3 * cubic * fraction + 2 * quadratic) * fraction + start_slope
    return value, derivative


@dataclass(frozen=True)
class _PathPosition:
    """A position on the path between two nodes."""

    fraction: float  # of the path length, from 0 to 1
    path_length_m: float
    uses_wheel: bool


def _locate_on_path(
    start: TrajectoryNode, end: TrajectoryNode, timestamp_ns: int, wheel_distance_m: float | None
) -> _PathPosition:
    """Use the wheel distance in an outage. Otherwise use the elapsed time and the speeds at both nodes."""
    interval_s = (end.fix.timestamp_ns - start.fix.timestamp_ns) / 1e9
    fraction = (timestamp_ns - start.fix.timestamp_ns) / 1e9 / interval_s
    path_length_m = end.gnss_distance_m - start.gnss_distance_m
    uses_wheel = False
    if (
        interval_s > MIN_OUTAGE_S
        and wheel_distance_m is not None
        and start.wheel_distance_m is not None
        and end.wheel_distance_m is not None
        and end.wheel_distance_m > start.wheel_distance_m
    ):
        uses_wheel = True
        path_length_m = end.wheel_distance_m - start.wheel_distance_m
        fraction = (wheel_distance_m - start.wheel_distance_m) / path_length_m
    elif path_length_m > 0 and end.fix.speed_m_s is not None:
        start_slope = min(start.speed_m_s * interval_s / path_length_m, MAX_MONOTONIC_SLOPE)
        end_slope = min(end.speed_m_s * interval_s / path_length_m, MAX_MONOTONIC_SLOPE)
        fraction, _ = _evaluate_hermite(fraction, start_slope, 1.0, end_slope)
    return _PathPosition(min(max(fraction, 0.0), 1.0), path_length_m, uses_wheel)


def _interpolate_pose(
    start: TrajectoryNode, end: TrajectoryNode, timestamp_ns: int, wheel_distance_m: float | None
) -> AntennaPose:
    is_outage = end.fix.timestamp_ns - start.fix.timestamp_ns > MIN_OUTAGE_S * 1e9
    position = _locate_on_path(start, end, timestamp_ns, wheel_distance_m)
    fraction = position.fraction

    east_north_m = fraction * end.chord_east_north_m
    heading_deg = start.heading_deg
    if start.heading_deg is not None and end.heading_deg is not None:
        heading_deg = (start.heading_deg + fraction * wrap_angle_deg(end.heading_deg - start.heading_deg)) % 360
        if end.fix.course_deg is not None and position.path_length_m > 0:
            tangent_length_m = min(position.path_length_m, 2 * end.chord_length_m)
            start_tangent = tangent_length_m * heading_to_unit_vector(start.heading_deg)
            end_tangent = tangent_length_m * heading_to_unit_vector(end.heading_deg)
            east_north_m, tangent = _evaluate_hermite(fraction, start_tangent, end.chord_east_north_m, end_tangent)
            if is_outage and end.chord_length_m > MIN_SPLINE_HEADING_CHORD_M:
                heading_deg = vector_to_heading_deg(tangent)

    less_accurate_fix = max(start.fix, end.fix, key=lambda fix: fix.uncertainty_m)
    uncertainty_m = _compute_fix_uncertainty_m(less_accurate_fix, max(start.speed_m_s, end.speed_m_s))
    if is_outage:
        uncertainty_m += _compute_outage_uncertainty_m(position, end.chord_length_m)
    lon, lat = apply_offset(start.fix.lon, start.fix.lat, east_north_m)
    gnss_distance_m = start.gnss_distance_m + fraction * (end.gnss_distance_m - start.gnss_distance_m)
    fix_quality = DEAD_RECKONING_QUALITY if is_outage else less_accurate_fix.quality
    return AntennaPose(lon, lat, heading_deg, gnss_distance_m, fix_quality, uncertainty_m)


def _extrapolate_pose(node: TrajectoryNode, timestamp_ns: int, wheel_distance_m: float | None) -> AntennaPose | None:
    """Extrapolate in a straight line from `node`, forward or backward. Return None past the limits."""
    fix = node.fix
    elapsed_s = (timestamp_ns - fix.timestamp_ns) / 1e9
    if wheel_distance_m is not None and node.wheel_distance_m is not None:
        ahead_m = wheel_distance_m - node.wheel_distance_m
    elif abs(elapsed_s) <= MIN_OUTAGE_S:
        ahead_m = node.speed_m_s * elapsed_s
    else:
        return None
    if abs(ahead_m) > MAX_EXTRAPOLATION_M:
        return None

    if node.heading_deg is None:
        east_north_m = np.zeros(2)
        relative_error = 1.0
    else:
        east_north_m = ahead_m * heading_to_unit_vector(node.heading_deg)
        relative_error = 2 * DEAD_RECKONING_ERROR
    lon, lat = apply_offset(fix.lon, fix.lat, east_north_m)
    uncertainty_m = _compute_fix_uncertainty_m(fix, node.speed_m_s) + abs(ahead_m) * relative_error
    fix_quality = fix.quality if abs(elapsed_s) < MAX_FIX_AGE_S else DEAD_RECKONING_QUALITY
    return AntennaPose(lon, lat, node.heading_deg, node.gnss_distance_m + ahead_m, fix_quality, uncertainty_m)


def _compute_fix_uncertainty_m(fix: Fix, speed_m_s: float) -> float:
    return math.hypot(fix.uncertainty_m, fix.timestamp_uncertainty_s * speed_m_s)


def _compute_outage_uncertainty_m(position: _PathPosition, chord_length_m: float) -> float:
    """The uncertainty is proportional to the distance to the nearer fix."""
    relative_error = 1.0  # Without a wheel distance, the vehicle may have stopped anywhere on the path.
    if position.uses_wheel:
        # The longer the path is than its chord, the further it can deviate from the spline.
        chord_ratio = chord_length_m / max(position.path_length_m, 1e-9)
        relative_error = DEAD_RECKONING_ERROR + max(0.0, 1 - chord_ratio**2) ** 0.5
    return relative_error * position.path_length_m * min(position.fraction, 1 - position.fraction)
