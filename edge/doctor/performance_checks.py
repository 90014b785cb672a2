"""Computes the maximum speed on cracked road without coverage gaps, and the spool's capacity on the worst road."""

import math
from dataclasses import dataclass, field

from calibration.rig import Rig
from edge.config import Config
from edge.devices.protocols import CameraCapabilities
from edge.doctor.check_result import CheckResult
from edge.doctor.self_test import Throughput
from edge.doctor.system_checks import DiskCapacity

FRAME_OVERLAP_FRACTION = 0.1  # Prevents gaps when the camera height varies.
USABLE_THROUGHPUT_FRACTION = 0.8  # Allows for writing the store and for thermal throttling.
MAX_ENCODER_RATE_HZ = 5000  # The kernel merges the edges that arrive while its interrupt thread handles an earlier one.
MIN_SPOOL_DISTANCE_KM = 5
KM_H_PER_MM_S = 3.6e-3


@dataclass(frozen=True)
class CameraProperties:
    """Measured by the camera checks."""

    shape: tuple[int, int]  # (height, width)
    mm_per_px: float | None
    jpeg_size_bytes: int = 0  # Required only for the limits of the disk.
    equivalent_exposure_us: float | None = None  # The exposure time that this road requires at 0 dB.
    capabilities: CameraCapabilities = field(default_factory=CameraCapabilities)


@dataclass(frozen=True)
class SpeedLimit:
    """The maximum speed that one resource allows."""

    resource: str
    speed_km_h: float
    remedy: str


def check_speed(
    config: Config, rig: Rig, camera: CameraProperties, throughput: Throughput, disk: DiskCapacity | None
) -> CheckResult:
    """Report the lowest speed limit of one camera. `throughput` and `disk` are this camera's fraction of each."""
    trigger = config.trigger
    frame_length_mm = _compute_frame_length_mm(rig, camera)
    frame_spacing_mm = _compute_frame_spacing_mm(config, rig, camera)
    if frame_spacing_mm > frame_length_mm:
        message = f"the wheel triggers every {frame_spacing_mm:.0f} mm"
        message += f", but a frame covers only {frame_length_mm:.0f} mm"
        return CheckResult("speed", "no-go", message, "install an encoder with more pulses, or raise the camera")

    km_h_per_hz = frame_spacing_mm * KM_H_PER_MM_S
    sustained_limits = _compute_sustained_limits(camera, throughput, disk, km_h_per_hz)
    limits = [*sustained_limits, *list_camera_speed_limits(config, rig, camera)]
    lowest_limit, *other_limits = sorted(limits, key=lambda limit: limit.speed_km_h)
    message = f"up to {int(lowest_limit.speed_km_h)} km/h on cracked road, set by {lowest_limit.resource}"
    message += " (then " + ", ".join(f"{limit.resource} {int(limit.speed_km_h)}" for limit in other_limits) + ")"

    spool_km = math.inf
    if disk:
        frame_rate_hz = lowest_limit.speed_km_h / km_h_per_hz if trigger.source == "wheel" else trigger.rate_hz
        spool_s = _compute_spool_duration_s(config, camera, throughput, disk, frame_rate_hz)
        spool_km = lowest_limit.speed_km_h * spool_s / 3600
        if math.isinf(spool_s):
            message += "; at that speed, alligator cracking causes no backlog"
        else:
            message += f"; at that speed, the spool absorbs {int(spool_km):,} km of alligator cracking"

    if lowest_limit.speed_km_h < config.required_speed_km_h:
        message += f"; required_speed_km_h is {config.required_speed_km_h:g}"
        return CheckResult("speed", "no-go", message, f"{lowest_limit.remedy}; or lower required_speed_km_h")
    sustained_rate_hz = min(limit.speed_km_h for limit in sustained_limits) / km_h_per_hz
    if trigger.source != "wheel" and trigger.rate_hz > sustained_rate_hz:
        message += "; trigger.rate_hz may exceed this computer's throughput"
        remedy = f"lower trigger.rate_hz to {max(int(sustained_rate_hz), 1)}, or {lowest_limit.remedy}"
        return CheckResult("speed", "warning", message, remedy)
    if spool_km < MIN_SPOOL_DISTANCE_KM:
        return CheckResult("speed", "warning", message, "run `crackgauge sync`, or install a larger disk")
    return CheckResult("speed", "go", message)


def _compute_sustained_limits(
    camera: CameraProperties, throughput: Throughput, disk: DiskCapacity | None, km_h_per_hz: float
) -> list[SpeedLimit]:
    """Return the limits of the computer and its disk."""
    usable_km_h_per_hz = USABLE_THROUGHPUT_FRACTION * km_h_per_hz
    processing_km_h = usable_km_h_per_hz * throughput.cracked_pixels_per_s / math.prod(camera.shape)
    limits = [SpeedLimit("processing", processing_km_h, "use the Jetson's highest power mode, or a lower resolution")]
    if disk:
        disk_km_h = usable_km_h_per_hz * disk.write_bytes_per_s / (disk.writes_per_frame * camera.jpeg_size_bytes)
        limits.append(SpeedLimit("disk", disk_km_h, "move the store to an NVMe disk"))
    return limits


def _compute_frame_length_mm(rig: Rig, camera: CameraProperties) -> float:
    assert camera.mm_per_px
    return camera.mm_per_px * camera.shape[rig.travel in ("left", "right")]


def _compute_frame_spacing_mm(config: Config, rig: Rig, camera: CameraProperties) -> float:
    if config.trigger.source == "wheel" and config.trigger.pin in (None, config.pins.wheel) and rig.wheel:
        return rig.wheel.mm_per_pulse
    return (1 - FRAME_OVERLAP_FRACTION) * _compute_frame_length_mm(rig, camera)


def list_camera_speed_limits(config: Config, rig: Rig, camera: CameraProperties) -> list[SpeedLimit]:
    """Return the limits of the trigger, the link, the light and the wheel encoder. `config` has one camera."""
    assert config.camera
    km_h_per_hz = KM_H_PER_MM_S * _compute_frame_spacing_mm(config, rig, camera)
    link_km_h = km_h_per_hz * camera.capabilities.max_frame_rate_hz
    limits = [SpeedLimit("camera link", link_km_h, "use a faster link, or a smaller camera.size_px")]
    if config.trigger.source != "wheel":
        remedy = "raise trigger.rate_hz, or raise the camera"
        limits.append(SpeedLimit("frame rate", km_h_per_hz * config.trigger.rate_hz, remedy))
    if camera.equivalent_exposure_us:
        max_gain_db = min(config.camera.max_gain_db, camera.capabilities.max_gain_db)
        min_exposure_us = camera.equivalent_exposure_us / 10 ** (max_gain_db / 20)
        light_km_h = KM_H_PER_MM_S * 1e6 * config.camera.get_max_blur_mm(rig.mm_per_px) / min_exposure_us
        remedy = "add light or a strobe, open the aperture, or raise camera.max_blur_mm"
        limits.append(SpeedLimit("light", light_km_h, remedy))
    if config.pins.wheel and rig.wheel:
        encoder_km_h = KM_H_PER_MM_S * MAX_ENCODER_RATE_HZ * rig.wheel.mm_per_pulse
        limits.append(SpeedLimit("wheel encoder", encoder_km_h, "divide the encoder's pulses before pins.wheel"))
    return [limit for limit in limits if math.isfinite(limit.speed_km_h)]


def _compute_spool_duration_s(
    config: Config, camera: CameraProperties, throughput: Throughput, disk: DiskCapacity, frame_rate_hz: float
) -> float:
    """Return the time until the backlog of unprocessed frames stops the survey; infinity if there is no backlog."""
    processing_rate_hz = USABLE_THROUGHPUT_FRACTION * throughput.worst_pixels_per_s / math.prod(camera.shape)
    backlog_rate_hz = frame_rate_hz - processing_rate_hz
    if backlog_rate_hz <= 0:
        return math.inf
    # Processed frames are retained until the disk is low, so until then every frame uses space.
    initial_rate_hz = backlog_rate_hz if config.store.keep_frames == "none" else frame_rate_hz
    return (disk.bytes_until_low / initial_rate_hz + disk.reserve_bytes / backlog_rate_hz) / camera.jpeg_size_bytes
