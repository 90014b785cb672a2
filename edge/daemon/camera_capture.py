"""The capture thread's state for one camera: matches frames to triggers, and queues them for the spool."""

import math
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from edge.daemon.camera_faults import CameraFaultDetector
from edge.daemon.camera_reader import EncodedFrame
from edge.daemon.device_thread import DeviceThread
from edge.daemon.odometer import Odometer
from edge.daemon.pulse_buffer import PulseBuffer
from edge.daemon.snapshots import NO_FRAMES
from edge.survey.frames import MIN_FRAME_SPACING_M, REASON_LOST_FRAME, REASON_TOO_FAST

TRIGGER_TOLERANCE_NS = 50_000_000
REOPEN_INTERVAL_NS = 5 * 10**9


@dataclass(frozen=True)
class CameraEvent:
    """A frame if `jpeg` is set; otherwise the reason for a missing frame."""

    timestamp_ns: int
    jpeg: "Future[bytes] | None" = None
    gap_reason: str | None = None


class CameraCapture:
    def __init__(
        self, camera_thread: DeviceThread, trigger_pulses: PulseBuffer | None, odometer: Odometer, start_ns: int
    ) -> None:
        self.gap_reason: str | None = None  # As of the latest status event.
        self.events: deque[CameraEvent] = deque()  # In time order. The caller removes those that it writes.
        self.last_frame_ns = start_ns
        self._camera_thread = camera_thread
        self._trigger_pulses = trigger_pulses
        self._odometer = odometer
        self._fault_detector = CameraFaultDetector(trigger_pulses, odometer, start_ns)
        self._pending_frames: deque[EncodedFrame] = deque()
        self._last_trigger_count: int | None = None
        self._last_queued_distance_m = -math.inf
        self._last_reopen_ns = start_ns

    def match_frames(self, new_frames: Iterable[EncodedFrame], pulse_watermark_ns: float) -> None:
        """Buffer `new_frames`, and queue each frame whose trigger must lie before `pulse_watermark_ns`."""
        self._pending_frames.extend(new_frames)
        while self._pending_frames and self._pending_frames[0].timestamp_ns + TRIGGER_TOLERANCE_NS < pulse_watermark_ns:
            self._queue_events(self._pending_frames.popleft())

    def _queue_events(self, frame: EncodedFrame) -> None:
        timestamp_ns, trigger_count = self._match_trigger(frame.timestamp_ns)
        skip_reason = self._detect_skipped_frame(frame, trigger_count)
        if skip_reason and not self.gap_reason:
            self.events.append(CameraEvent((self.last_frame_ns + timestamp_ns) // 2, gap_reason=skip_reason))
        distance_m = self._odometer.get_distance_m(timestamp_ns)
        is_stationary = distance_m is not None and distance_m - self._last_queued_distance_m < MIN_FRAME_SPACING_M
        if frame.jpeg and not is_stationary:
            self.events.append(CameraEvent(timestamp_ns, frame.jpeg))
            self._last_queued_distance_m = distance_m or 0.0
        self.last_frame_ns = timestamp_ns
        self._last_trigger_count = trigger_count
        self._fault_detector.record_frame(timestamp_ns)

    def _match_trigger(self, camera_timestamp_ns: int) -> tuple[int, int | None]:
        """Return the exposure timestamp and the count of the nearest trigger, which is None without a match.

        Matching by time, not by sequence, means that a missing frame does not shift later frames.
        """
        if self._trigger_pulses is None:
            return camera_timestamp_ns, None
        trigger = self._trigger_pulses.find_nearest_pulse(camera_timestamp_ns, TRIGGER_TOLERANCE_NS)
        if trigger is None:
            return camera_timestamp_ns, None
        is_already_matched = trigger.count == self._last_trigger_count
        return (camera_timestamp_ns if is_already_matched else trigger.timestamp_ns), trigger.count

    def _detect_skipped_frame(self, frame: EncodedFrame, trigger_count: int | None) -> str | None:
        """Return the gap reason if a frame was dropped, or a trigger was ignored, just before `frame`."""
        if not frame.is_consecutive:
            return REASON_LOST_FRAME
        if trigger_count is None or self._last_trigger_count is None:
            return None
        return REASON_TOO_FAST if trigger_count > self._last_trigger_count + 1 else None

    def update_gap_reason(self, timestamp_ns: int, vehicle_gap_reason: str | None) -> None:
        """Set `gap_reason`, and reopen a camera that sends no frames. `vehicle_gap_reason` overrides a fault."""
        self.gap_reason = vehicle_gap_reason or self._fault_detector.detect_fault(
            timestamp_ns, self._camera_thread.status.state
        )
        idle_ns = timestamp_ns - max(self.last_frame_ns, self._last_reopen_ns)
        if self.gap_reason == NO_FRAMES and idle_ns > REOPEN_INTERVAL_NS:
            self._camera_thread.request_reopen()
            self._last_reopen_ns = timestamp_ns
