"""Intervals, timeouts and thresholds of the daemon."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DaemonLimits:
    """The defaults are the documented behavior. Tests inject shorter durations."""

    device_retry_interval_s: float = 0.5
    health_interval_s: float = 1.0
    alarm_duration_s: float = 2.0  # After a gap is detected, and before a failed daemon exits.
    startup_timeout_s: float = 1800.0  # Until the first survey heartbeat, which can follow a TensorRT engine build.
    stall_timeout_s: float = 30.0  # Between survey heartbeats.
    drain_timeout_s: float = 20.0  # After a stop request. The next start processes the remaining frames.
    max_frames_without_scale: int = 30  # Consecutive frames without a laser scale that raise the alarm.


DEFAULT_LIMITS = DaemonLimits()
