"""Immutable status snapshots, which the daemon's threads exchange.

Each snapshot has one producer, which publishes it by replacing a reference. Consumers therefore need no lock.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from edge.daemon.device_thread import DeviceStatus

MIN_MOVING_SPEED_M_S = 0.05

# Gap reasons. The values are written to the spool and the store, and appear in JSON output.
PAUSED = "paused"
DISK_FULL = "disk full"
WHEEL_LOST = "wheel lost"
CAMERA_LOST = "camera lost"
CAMERA_STARTING = "camera starting"
NO_FRAMES = "no frames"


def format_gap_reasons(reasons_by_device: Mapping[str, str | None]) -> str | None:
    """Return the reason that all cameras share, or else each reason with its camera's device name."""
    if len(reasons := set(reasons_by_device.values())) == 1:
        return reasons.pop()
    return ", ".join(f"{reason} ({device_name})" for device_name, reason in reasons_by_device.items() if reason)


def parse_gap_reasons(text: str) -> list[str]:
    """Return the reasons in a result of `format_gap_reasons`. A device name contains no parenthesis."""
    return re.sub(r" \(.*?\)", "", text).split(", ")


@dataclass(frozen=True)
class CaptureStatus:
    """Produced by the capture thread on each iteration."""

    gap_reason: str | None = None  # Why the road is not being captured.
    is_suspended: bool = False  # The driver has paused the survey, or the disk is full.
    wheel_speed_m_s: float | None = None  # None without a wheel encoder.
    gnss_speed_m_s: float | None = None  # None without a recent fix.
    is_view_stationary: bool = False  # Consecutive frames show the same road.
    fix_quality: str = "none"
    has_gnss_outage: bool = False  # The receiver is disconnected, or dead reckoning can no longer cover the outage.
    devices: Mapping[str, DeviceStatus] = field(default_factory=dict)

    @property
    def speed_m_s(self) -> float | None:
        return self.gnss_speed_m_s if self.wheel_speed_m_s is None else self.wheel_speed_m_s

    @property
    def is_moving(self) -> bool:
        if self.speed_m_s is None:
            return not self.is_view_stationary
        return self.speed_m_s > MIN_MOVING_SPEED_M_S


@dataclass(frozen=True)
class SurveyStatus:
    """Produced by the survey thread. Times are on the `time.monotonic` clock."""

    heartbeat_deadline_s: float = math.inf  # The survey counts as stalled after this time.
    alarm_reason: str | None = None  # The reason for the latest gap or unusable frame.
    alarm_until_s: float = -math.inf
    has_no_laser_scale: bool = False
    has_sensor_fault: bool = False  # The images show a fault that the driver should correct.
    warnings: tuple[str, ...] = ()

    def is_stalled(self, now_s: float) -> bool:
        return now_s > self.heartbeat_deadline_s
