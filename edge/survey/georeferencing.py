"""Assignment of a pose to each capture event, at its exposure time.

The result depends only on the events' timestamps, never on the system clock, so it is reproducible.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crackgauge_core.geodesy import apply_offset, heading_to_unit_vector, vehicle_to_east_north
from edge.config import SurveyConfig
from edge.devices.nmea import Fix
from edge.store.records import FramePose
from edge.survey.frames import MIN_FRAME_SPACING_M, CaptureEvent, Frame
from edge.survey.gnss_outliers import reject_outliers
from edge.survey.trajectory import DEAD_RECKONING_QUALITY, MAX_OUTAGE_S, AntennaPose, Trajectory, TrajectoryNode

FIRST_FIX_WAIT_S = 60.0
HEADING_TIMEOUT_S = 5.0
HEADING_ERROR_RAD = 0.05  # In a curve, the antenna's course differs from the vehicle's heading.
UNKNOWN_HEADING_UNCERTAINTY_M = 2.0
ODOMETRY_BUFFER_SIZE = 4096


class _OdometrySample(NamedTuple):
    timestamp_ns: int
    distance_m: float


class _Georeferencer:
    """Buffers each capture event until a later fix allows its pose to be interpolated."""

    def __init__(self, survey_config: SurveyConfig, utc_offset_ns: int, has_gnss: bool) -> None:
        self._antenna_right_ahead_m = np.array([survey_config.antenna_right_m, survey_config.antenna_ahead_m])
        self._antenna_distance_m = float(np.hypot(survey_config.antenna_ahead_m, survey_config.antenna_right_m))
        self._utc_offset_ns = utc_offset_ns
        self._has_gnss = has_gnss
        self._trajectory = Trajectory()
        self._pending_events: deque[CaptureEvent] = deque()
        self._first_event_ns: int | None = None
        self._odometry: deque[_OdometrySample] = deque(maxlen=ODOMETRY_BUFFER_SIZE)
        self._unsynchronized_nodes: deque[TrajectoryNode] = deque()  # fixes that have no wheel distance yet
        self._last_synchronized_ns = -math.inf
        self._gnss_origin_m: float | None = None  # the GNSS distance at chainage 0
        self._chainage_m = 0.0
        self._last_image_frames: dict[int, Frame] = {}  # by camera index

    def add_event(self, event: CaptureEvent | Fix) -> None:
        if isinstance(event, Fix):
            if node := self._trajectory.add_fix(event):
                self._unsynchronized_nodes.append(node)
        else:
            self._add_capture_event(event)
        if self._first_event_ns is not None:
            self._synchronize_nodes()

    def pop_ready_frames(self) -> Iterator[Frame]:
        """Yield the frames whose pose is final. The others can wait through an outage: their images are on disk."""
        while self._pending_events and (not self._has_gnss or self._is_ready(self._pending_events[0])):
            yield self._create_frame(self._pending_events.popleft())

    def pop_remaining_frames(self) -> Iterator[Frame]:
        """Yield every pending frame. Call once, after the last event."""
        if self._odometry:
            for node in self._unsynchronized_nodes:
                node.wheel_distance_m = _extrapolate_wheel_distance(self._odometry[-1], node)
        while self._pending_events:
            yield self._create_frame(self._pending_events.popleft())

    def _add_capture_event(self, event: CaptureEvent) -> None:
        if self._first_event_ns is None:
            self._first_event_ns = event.timestamp_ns
        self._pending_events.append(event)
        if event.distance_m is not None and (
            not self._odometry or event.timestamp_ns > self._odometry[-1].timestamp_ns
        ):
            self._odometry.append(_OdometrySample(event.timestamp_ns, event.distance_m))

    def _synchronize_nodes(self) -> None:
        """Assign a wheel distance to each fix that is not later than the last odometry sample."""
        while self._unsynchronized_nodes:
            node = self._unsynchronized_nodes[0]
            if self._odometry:
                if node.fix.timestamp_ns > self._odometry[-1].timestamp_ns:
                    break
                node.wheel_distance_m = self._interpolate_wheel_distance(node)
            self._last_synchronized_ns = node.fix.timestamp_ns
            self._unsynchronized_nodes.popleft()

    def _interpolate_wheel_distance(self, node: TrajectoryNode) -> float:
        later_sample = self._odometry[-1]
        for earlier_sample in reversed(self._odometry):
            if earlier_sample.timestamp_ns <= node.fix.timestamp_ns:
                interval_ns = max(later_sample.timestamp_ns - earlier_sample.timestamp_ns, 1)
                fraction = (node.fix.timestamp_ns - earlier_sample.timestamp_ns) / interval_ns
                return earlier_sample.distance_m + fraction * (later_sample.distance_m - earlier_sample.distance_m)
            later_sample = earlier_sample
        return _extrapolate_wheel_distance(self._odometry[0], node)

    def _is_ready(self, event: CaptureEvent) -> bool:
        """Return whether `event` has a later fix and a heading, or the wait for them has timed out."""
        latest_event_ns = self._pending_events[-1].timestamp_ns
        if not self._trajectory.nodes:
            return latest_event_ns - (self._first_event_ns or 0) > FIRST_FIX_WAIT_S * 1e9
        latest_node = self._trajectory.nodes[-1]
        if self._last_synchronized_ns <= event.timestamp_ns:
            return latest_event_ns - latest_node.fix.timestamp_ns > MAX_OUTAGE_S * 1e9
        return latest_node.heading_deg is not None or latest_event_ns - event.timestamp_ns > HEADING_TIMEOUT_S * 1e9

    def _create_frame(self, event: CaptureEvent) -> Frame:
        antenna_pose = self._trajectory.estimate_pose(event.timestamp_ns, event.distance_m)
        clock_correction_ns = self._update_utc_offset()
        self._update_chainage(event, antenna_pose)
        pose = FramePose(
            event.frame_index, event.timestamp_ns + self._utc_offset_ns, self._chainage_m, event.distance_m is not None
        )
        if antenna_pose is not None:
            pose = self._add_camera_position(pose, antenna_pose)

        frame = Frame(
            pose,
            event.load_image,
            event.gap_reason,
            clock_correction_ns=clock_correction_ns,
            camera_index=event.camera_index,
            wheel_distance_m=event.distance_m,
            gnss_distance_m=antenna_pose.gnss_distance_m if antenna_pose else None,
            gnss_error_m=self._get_gnss_error_m(antenna_pose),
            distance_source=event.distance_source,
        )
        if event.load_image is None:
            return frame
        previous_frame = self._last_image_frames.get(event.camera_index)
        if previous_frame and _is_stationary(previous_frame, frame):
            return replace(frame, load_image=None, gap_reason=None, is_stationary=True)
        self._last_image_frames[event.camera_index] = frame
        return frame

    def _get_gnss_error_m(self, antenna_pose: AntennaPose | None) -> float:
        if antenna_pose is None or antenna_pose.fix_quality == DEAD_RECKONING_QUALITY:
            return math.inf
        has_measured_speed = self._trajectory.nodes[0].fix.speed_m_s is not None
        return 0.0 if has_measured_speed else antenna_pose.uncertainty_m

    def _update_utc_offset(self) -> int:
        """Take the offset from timestamps to UTC from the current fix, and return its change in nanoseconds."""
        previous_offset_ns = self._utc_offset_ns
        if self._trajectory.nodes:
            fix = self._trajectory.nodes[0].fix
            self._utc_offset_ns = fix.time_ns - fix.timestamp_ns
        return self._utc_offset_ns - previous_offset_ns

    def _update_chainage(self, event: CaptureEvent, antenna_pose: AntennaPose | None) -> None:
        """Use the wheel distance, or else the GNSS distance. With neither, the chainage does not change."""
        if event.distance_m is not None:
            self._chainage_m = event.distance_m
        elif antenna_pose is not None:
            if self._gnss_origin_m is None:
                self._gnss_origin_m = antenna_pose.gnss_distance_m
            self._chainage_m = antenna_pose.gnss_distance_m - self._gnss_origin_m

    def _add_camera_position(self, pose: FramePose, antenna_pose: AntennaPose) -> FramePose:
        """Return `pose` with the camera's position: the antenna's position minus the antenna's mounting offset."""
        lon = antenna_pose.lon
        lat = antenna_pose.lat
        uncertainty_m = antenna_pose.uncertainty_m
        if antenna_pose.heading_deg is None:
            uncertainty_m += self._antenna_distance_m + UNKNOWN_HEADING_UNCERTAINTY_M
        elif self._antenna_distance_m:
            forward_east_north = heading_to_unit_vector(antenna_pose.heading_deg)
            lon, lat = apply_offset(lon, lat, vehicle_to_east_north(-self._antenna_right_ahead_m, forward_east_north))
            uncertainty_m += HEADING_ERROR_RAD * self._antenna_distance_m
        return replace(
            pose,
            lon=lon,
            lat=lat,
            heading_deg=antenna_pose.heading_deg,
            fix=antenna_pose.fix_quality,
            position_uncertainty_m=uncertainty_m,
        )


def _is_stationary(previous_frame: Frame, frame: Frame) -> bool:
    """Require that a GNSS speed shows no movement, and the wheel too if there is one. A wheel alone may be stuck."""
    if previous_frame.gnss_distance_m is None or frame.gnss_distance_m is None or frame.gnss_error_m > 0:
        return False
    gnss_step_m = frame.gnss_distance_m - previous_frame.gnss_distance_m
    wheel_step_m = (frame.wheel_distance_m or 0.0) - (previous_frame.wheel_distance_m or 0.0)
    return max(gnss_step_m, abs(wheel_step_m)) < MIN_FRAME_SPACING_M


def _extrapolate_wheel_distance(sample: _OdometrySample, node: TrajectoryNode) -> float:
    return sample.distance_m + node.speed_m_s * (node.fix.timestamp_ns - sample.timestamp_ns) / 1e9


def georeference_frames(
    events: Iterable[CaptureEvent | Fix], survey_config: SurveyConfig, utc_offset_ns: int = 0, has_gnss: bool = True
) -> Iterator[Frame]:
    """Yield one frame for each capture event, in order.

    `utc_offset_ns` converts timestamps to UTC until the first fix. Without GNSS, frames do not wait for a fix.
    """
    georeferencer = _Georeferencer(survey_config, utc_offset_ns, has_gnss)
    for event in reject_outliers(events):
        georeferencer.add_event(event)
        yield from georeferencer.pop_ready_frames()
    yield from georeferencer.pop_remaining_frames()
