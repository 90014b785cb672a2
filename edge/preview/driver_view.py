"""The driver's part of the page: the state, the speed against the top speed, the fix and the disk."""

import shutil
from dataclasses import dataclass, field
from typing import Literal

from edge.config import PLAYBACK_DRIVERS, Config, StoreConfig
from edge.daemon import snapshots
from edge.daemon.health import KM_H_PER_M_S
from edge.daemon.preview_channel import StatusMessage
from edge.doctor.performance_checks import CameraProperties, SpeedLimit, list_camera_speed_limits
from edge.store.disk_space import BYTES_PER_GB, compute_disk_thresholds
from edge.survey import frames

Level = Literal["good", "warning", "alarm", "idle"]

MAX_STATUS_AGE_S = 4.0  # The daemon publishes its status every second.
SPEED_WARNING_FRACTION = 0.9  # of the top speed
_REMEDY_BY_GAP_REASON = {  # If the cameras' reasons differ, the first entry that matches applies.
    snapshots.DISK_FULL: "Return to the depot to sync.",
    snapshots.WHEEL_LOST: "Stop, and check the wheel encoder.",
    snapshots.CAMERA_LOST: "Stop, and check the camera's cable.",
    snapshots.NO_FRAMES: "Stop, and check the camera and its trigger.",
    snapshots.CAMERA_STARTING: "Wait.",
    frames.REASON_FROZEN_CAMERA: "Stop, and reconnect the camera.",
    frames.REASON_TOO_FAST: "Slow down.",
    frames.REASON_LOST_FRAME: "Slow down. If it continues, check the camera's cable.",
    frames.REASON_TOO_DARK: "Slow down, or check the light.",
    frames.REASON_BLINDED: "Shade the road from the sun.",
    frames.REASON_BLURRED: "Stop, and clean the camera's window.",
    frames.REASON_OBSCURED: "Stop, and clean the camera's window.",
}
_FIX_LABELS = {"none": "None", "gps": "GPS", "dgps": "DGPS", "rtk": "RTK", "rtk float": "RTK float"}


@dataclass(frozen=True)
class Tile:
    """One large value on the page, with a line of detail."""

    level: Level
    value: str
    detail: str = ""


@dataclass(frozen=True)
class DriverView:
    state: Tile
    disk: Tile
    speed: Tile = Tile("idle", "?")
    fix: Tile = Tile("idle", "?")
    warnings: list[str] = field(default_factory=list)
    camera_names: list[str] = field(default_factory=list)


def create_driver_view(config: Config, status: StatusMessage | None, now_s: float) -> DriverView:
    """`status` is None if the daemon did not respond. `now_s` is a `time.monotonic` value."""
    disk = _describe_disk(config.store)
    if status is None:
        return DriverView(Tile("alarm", "Not running", "No road is being surveyed."), disk)
    if now_s - status.timestamp_s > MAX_STATUS_AGE_S:
        return DriverView(Tile("alarm", "Not responding", "No road is being surveyed."), disk)
    health = status.health
    device_faults = [f"{name}: {state}" for name, state in health.devices.items() if state != "ok"]
    fix_label = _FIX_LABELS.get(health.fix_quality, health.fix_quality.capitalize())
    return DriverView(
        state=_describe_state(status),
        disk=disk,
        speed=_describe_speed(health.speed_m_s, _find_speed_limit(config, status)),
        fix=Tile("warning" if health.fix_quality in ("none", "dead reckoning") else "good", fix_label),
        warnings=[*health.warnings, *device_faults],
        camera_names=[camera.name for camera in status.cameras],
    )


def _describe_state(status: StatusMessage) -> Tile:
    """The state follows the lamp and the buzzer."""
    reason = status.health.alarm_reason
    if reason == snapshots.PAUSED:
        return Tile("idle", "Paused", "Press the button to continue.")
    if reason:
        gap_reasons = snapshots.parse_gap_reasons(reason)
        remedy = next((remedy for key, remedy in _REMEDY_BY_GAP_REASON.items() if key in gap_reasons), "")
        return Tile("alarm", "Missing road", f"{reason[0].upper()}{reason[1:]}. {remedy}".strip())
    if status.indicator_state == "missing":
        return Tile("alarm", "Check the vehicle", "Stop when it is safe, and read the warning.")
    return Tile("good", "Surveying")


def _find_speed_limit(config: Config, status: StatusMessage) -> SpeedLimit | None:
    """Return the lowest limit of any camera at the current scale and illumination."""
    limits = []
    for camera, camera_config in zip(status.cameras, config.split_by_camera(), strict=False):
        summary = status.frame_summaries.get(camera.name)
        if camera_config.camera and summary and summary.mm_per_px:
            # A playback ignores the exposure setting, which therefore does not indicate the illumination.
            is_playback = camera_config.camera.driver in PLAYBACK_DRIVERS
            properties = CameraProperties(
                summary.shape,
                summary.mm_per_px,
                equivalent_exposure_us=None if is_playback else summary.equivalent_exposure_us,
                capabilities=summary.capabilities,
            )
            limits += list_camera_speed_limits(camera_config, camera.rig, properties)
    return min(limits, key=lambda limit: limit.speed_km_h, default=None)


def _describe_speed(speed_m_s: float | None, speed_limit: SpeedLimit | None) -> Tile:
    detail = "top speed unknown"
    if speed_limit:
        detail = f"top speed {int(speed_limit.speed_km_h)}, set by {speed_limit.resource}"
    if speed_m_s is None:
        return Tile("warning", "?", detail)
    speed_km_h = KM_H_PER_M_S * speed_m_s
    level: Level = "good"
    if speed_limit and speed_km_h > SPEED_WARNING_FRACTION * speed_limit.speed_km_h:
        level = "alarm" if speed_km_h > speed_limit.speed_km_h else "warning"
    return Tile(level, f"{speed_km_h:.0f}", detail)


def _describe_disk(store_config: StoreConfig) -> Tile:
    try:
        usage = shutil.disk_usage(store_config.path)
    except OSError:
        return Tile("alarm", "Missing")
    low_bytes, stop_bytes = compute_disk_thresholds(store_config, usage.total)
    value = f"{usage.free / BYTES_PER_GB:.{1 if usage.free < 10 * BYTES_PER_GB else 0}f} GB"
    if usage.free < stop_bytes:
        return Tile("alarm", value, "full")
    return Tile("warning", value, "low") if usage.free < low_bytes else Tile("good", value, "free")
