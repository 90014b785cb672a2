"""Detects that a camera delivers no frames although the vehicle is moving."""

from edge.daemon.device_thread import DeviceState
from edge.daemon.odometer import Odometer
from edge.daemon.pulse_buffer import PulseBuffer
from edge.daemon.snapshots import CAMERA_LOST, CAMERA_STARTING, NO_FRAMES

FRAME_TIMEOUT_NS = 1_500_000_000
MAX_TRIGGERS_WITHOUT_FRAME = 2
MAX_DISTANCE_WITHOUT_FRAME_M = 10.0


class CameraFaultDetector:
    def __init__(self, trigger_pulses: PulseBuffer | None, odometer: Odometer, start_ns: int) -> None:
        """`trigger_pulses` is None for a free-running camera."""
        self._trigger_pulses = trigger_pulses
        self._odometer = odometer
        self._last_frame_ns = start_ns
        self._last_frame_trigger_count = 0.0
        self._last_frame_distance_m = 0.0

    def record_frame(self, timestamp_ns: int) -> None:
        self._last_frame_ns = timestamp_ns
        self._last_frame_distance_m = self._odometer.get_distance_m(timestamp_ns) or 0.0
        if self._trigger_pulses:
            self._last_frame_trigger_count = self._trigger_pulses.interpolate_count(timestamp_ns)

    def detect_fault(self, timestamp_ns: int, camera_state: DeviceState) -> str | None:
        """Return the gap reason at `timestamp_ns`, or None if the camera works."""
        if camera_state is DeviceState.DISCONNECTED:
            return CAMERA_LOST
        distance_since_frame_m = (self._odometer.get_distance_m(timestamp_ns) or 0.0) - self._last_frame_distance_m
        is_distance_exceeded = distance_since_frame_m > MAX_DISTANCE_WITHOUT_FRAME_M
        if camera_state is DeviceState.STARTING:
            return CAMERA_STARTING if is_distance_exceeded else None
        # A stationary vehicle generates no triggers, so the timeout alone does not indicate a fault.
        has_timed_out = timestamp_ns - self._last_frame_ns >= FRAME_TIMEOUT_NS
        is_frame_expected = is_distance_exceeded or self._is_triggered_since_frame(timestamp_ns)
        return NO_FRAMES if has_timed_out and is_frame_expected else None

    def _is_triggered_since_frame(self, timestamp_ns: int) -> bool:
        if self._trigger_pulses is None:
            return True
        trigger_count = self._trigger_pulses.interpolate_count(timestamp_ns) - self._last_frame_trigger_count
        return trigger_count > MAX_TRIGGERS_WITHOUT_FRAME
