"""Observers of survey events. All of them run on the survey thread."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from loguru import logger

from calibration.drift import DriftMonitor
from edge.cameras import CameraSetup, MountedCamera, list_cameras
from edge.daemon.limits import DaemonLimits
from edge.daemon.snapshots import PAUSED, SurveyStatus
from edge.daemon.spool import Spool
from edge.store.records import Gap, Progress
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.recording import Recorder

GAP_LOG_INTERVAL_S = 5.0
ALARM_TOPICS = frozenset({"lens", "wheel", "scale"})  # A rotated camera is fully corrected, so it only warns.


class EventObserver:
    """Base class whose handlers do nothing."""

    def on_frame(self, analysis: FrameAnalysis) -> None:
        """Called for each frame and status event, in order."""

    def on_gap(self, gap: Gap) -> None:
        """Called for each gap, once its end is known."""

    def on_commit(self, progress: Progress) -> None:
        """Called when the results up to `progress.last_frame` are durable."""


class StatusPublisher(EventObserver):
    """The only producer of `SurveyStatus`. Any thread may call `get_status`."""

    def __init__(self, limits: DaemonLimits, clock_s: Callable[[], float] = time.monotonic) -> None:
        self._limits = limits
        self._clock_s = clock_s
        self._warnings_by_topic: dict[str, str] = {}
        self._is_scale_missing_by_camera: dict[int, bool] = {}
        self._status = SurveyStatus(heartbeat_deadline_s=clock_s() + limits.startup_timeout_s)

    def get_status(self) -> SurveyStatus:
        return self._status

    def record_heartbeat(self) -> None:
        self._status = replace(self._status, heartbeat_deadline_s=self._clock_s() + self._limits.stall_timeout_s)

    def set_laser_scale_missing(self, is_missing: bool, camera_index: int = 0) -> None:
        """One camera's lasers give the scale of all cameras, so the status requires that all have failed."""
        self._is_scale_missing_by_camera[camera_index] = is_missing
        self._status = replace(self._status, has_no_laser_scale=all(self._is_scale_missing_by_camera.values()))

    def set_sensor_fault(self, has_fault: bool) -> None:
        self._status = replace(self._status, has_sensor_fault=has_fault)

    def set_warning(self, topic: str, message: str | None) -> None:
        """Set the warning for `topic`, or clear it if `message` is None. Only a topic's first message is logged."""
        previous_message = self._warnings_by_topic.pop(topic, None)
        if message:
            self._warnings_by_topic[topic] = message
            if previous_message is None:
                logger.warning(message)
        self._status = replace(self._status, warnings=tuple(self._warnings_by_topic.values()))

    def on_frame(self, analysis: FrameAnalysis) -> None:
        if analysis.gap_reason and analysis.frame.load_image:
            self._start_alarm(analysis.gap_reason)

    def on_gap(self, gap: Gap) -> None:
        if gap.reason != PAUSED:
            self._start_alarm(gap.reason)

    def _start_alarm(self, reason: str) -> None:
        alarm_until_s = self._clock_s() + self._limits.alarm_duration_s
        self._status = replace(self._status, alarm_reason=reason, alarm_until_s=alarm_until_s)


class LaserObserver(EventObserver):
    """Publishes a warning when one camera's laser spots drift from their calibration or give no scale."""

    def __init__(
        self, camera_index: int, camera: MountedCamera, publisher: StatusPublisher, max_frames_without_scale: int
    ) -> None:
        self._camera_index = camera_index
        self._prefix = f"camera {camera.name}: " if camera.name else ""
        self._drift_detector = DriftMonitor(camera.rig)
        self._publisher = publisher
        self._max_frames_without_scale = max_frames_without_scale
        self._frames_without_scale = 0

    def on_frame(self, analysis: FrameAnalysis) -> None:
        estimate = analysis.scale_estimate
        if estimate is None or analysis.frame.camera_index != self._camera_index:
            return
        self._set_warning("drift", self._drift_detector.observe_frame(estimate, analysis.image_shape))
        has_laser_scale = estimate.scale is not None and estimate.scale.source == "lasers"
        self._frames_without_scale = 0 if has_laser_scale else self._frames_without_scale + 1
        is_scale_missing = self._frames_without_scale >= self._max_frames_without_scale
        message = f"the lasers give no scale: {'; '.join(estimate.warnings)}" if is_scale_missing else None
        self._set_warning("laser scale", message)
        self._publisher.set_laser_scale_missing(is_scale_missing, self._camera_index)

    def _set_warning(self, topic: str, message: str | None) -> None:
        self._publisher.set_warning(self._prefix + topic, message and self._prefix + message)


class SensorFaultObserver(EventObserver):
    """Publishes the warnings from the comparison of frames with each other, with the wheel and with GNSS."""

    def __init__(self, publisher: StatusPublisher) -> None:
        self._publisher = publisher
        self._active_topics: set[str] = set()

    def on_frame(self, analysis: FrameAnalysis) -> None:
        for topic in sorted(self._active_topics | analysis.warnings.keys()):
            self._publisher.set_warning(topic, analysis.warnings.get(topic))
        self._active_topics = set(analysis.warnings)
        self._publisher.set_sensor_fault(not ALARM_TOPICS.isdisjoint(analysis.warnings))


class GapLogger(EventObserver):
    """Logs at most one gap in each `GAP_LOG_INTERVAL_S`."""

    def __init__(self) -> None:
        self._last_log_s = -math.inf

    def on_gap(self, gap: Gap) -> None:
        now_s = time.monotonic()
        if now_s - self._last_log_s > GAP_LOG_INTERVAL_S:
            self._last_log_s = now_s
            logger.warning(f"gap from {gap.from_m:.2f} to {gap.to_m:.2f} m: {gap.reason}")


@dataclass
class FrameCallback(EventObserver):
    callback: Callable[[], object]

    def on_frame(self, analysis: FrameAnalysis) -> None:
        self.callback()


@dataclass
class RecordingObserver(EventObserver):
    """Copies each frame to the `--record` directory. A write error is a warning, and does not stop the survey."""

    recorder: Recorder
    publisher: StatusPublisher

    def on_frame(self, analysis: FrameAnalysis) -> None:
        if not analysis.encoded_image:
            return
        try:
            self.recorder.add_frame(analysis.frame.pose, analysis.encoded_image, analysis.frame.camera_index)
        except OSError as error:
            self.publisher.set_warning("record", f"cannot write frames to the --record directory: {error}")


@dataclass
class SpoolCleaner(EventObserver):
    spool: Spool

    def on_commit(self, progress: Progress) -> None:
        self.spool.delete_committed_segments(progress.last_frame)


def create_default_observers(
    setup: CameraSetup, publisher: StatusPublisher, limits: DaemonLimits
) -> list[EventObserver]:
    """Return the observers that both a live survey and a replay use."""
    laser_observers = [
        LaserObserver(camera_index, camera, publisher, limits.max_frames_without_scale)
        for camera_index, camera in enumerate(list_cameras(setup))
        if camera.rig.lasers
    ]
    return [publisher, *laser_observers, SensorFaultObserver(publisher), GapLogger()]
