"""Runs all diagnostic checks, in the order in which their failures should be corrected."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from statistics import median

import cv2

from calibration.rig import Rig, load_rig_or_default
from calibration.scale import estimate_scale
from crackgauge_core.errors import InputError, SetupError
from edge.config import DEFAULT_CONFIG_PATH, CameraMount, Config, PinsConfig
from edge.device_factory import create_devices, open_stationary_capture
from edge.devices.device_set import DeviceSet
from edge.doctor.camera_checks import check_calibration, check_exposure, check_focus, check_spots, get_laser_scales
from edge.doctor.check_result import CheckResult, skip_checks
from edge.doctor.overlap_check import check_overlap
from edge.doctor.performance_checks import CameraProperties, check_speed
from edge.doctor.positioning_checks import GPIO_REMEDY, check_clock, check_gnss
from edge.doctor.self_test import Throughput, run_self_test
from edge.doctor.system_checks import DiskCapacity, check_disk, check_software
from edge.doctor.trigger_check import check_trigger
from edge.store.disk_space import is_daemon_running

SAMPLE_FRAME_COUNT = 5


@dataclass
class _CheckedCamera:
    config: Config  # With only this camera.
    rig: Rig
    properties: CameraProperties | None = None  # Set once a frame was captured.

    def label_result(self, result: CheckResult) -> CheckResult:
        """Append the camera's name, if it is one of several."""
        camera = self.config.camera
        return replace(result, name=f"{result.name} {camera.name}") if isinstance(camera, CameraMount) else result


def _detect_interlock_failure(devices: DeviceSet) -> CheckResult | None:
    """Return a failed spots check if the lasers cannot be enabled."""
    try:
        with closing(devices.open_panel()) as panel:
            if not panel.interlock_closed:
                return CheckResult(
                    "spots", "no-go", "the laser interlock is open", "close the hood, and turn the key switch"
                )
    except (InputError, OSError) as error:
        return CheckResult("spots", "no-go", str(error), GPIO_REMEDY)
    return None


def _run_camera_checks(camera: _CheckedCamera, devices: DeviceSet, has_any_lasers: bool) -> Iterator[CheckResult]:
    """Yield the camera, focus, exposure and spots results, and set `camera.properties`."""
    config = camera.config
    assert config.camera
    rig = camera.rig
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, config.camera.jpeg_quality]
    interlock_failure = _detect_interlock_failure(devices)
    if interlock_failure:  # Check the camera without the pins, so that a pin's failure is not attributed to it.
        config = config.model_copy(update={"pins": PinsConfig()})
    enable_lasers = rig.lasers is not None and interlock_failure is None
    try:
        with open_stationary_capture(config, enable_lasers) as capture_frame:
            frames = [capture_frame() for _ in range(SAMPLE_FRAME_COUNT)]
    except (InputError, SetupError, OSError) as error:
        remedy = "check the camera's power and cable, and camera.device; close any other program that uses it"
        yield CheckResult("camera", "no-go", str(error), remedy)
        yield from skip_checks("focus", "exposure", requirement="the camera")
        yield from [interlock_failure] if interlock_failure else skip_checks("spots", requirement="the camera")
        return
    height_px, width_px, *channel_counts = frames[0].shape
    shape = (height_px, width_px)
    capabilities = capture_frame.capabilities
    message = f"{width_px}x{height_px}, {'colour' if channel_counts else 'grey'}"
    if math.isfinite(capabilities.max_gain_db):
        message += f", gain up to {capabilities.max_gain_db:.0f} dB"
    yield CheckResult("camera", "go", message)
    jpeg_size_bytes = cv2.imencode(".jpg", frames[-1], jpeg_options)[1].size
    properties = CameraProperties(shape, None, jpeg_size_bytes, capture_frame.equivalent_exposure_us, capabilities)

    size_matches_rig = rig.image_size_px in (None, (width_px, height_px))
    scale_estimates = [estimate_scale(frame, rig if size_matches_rig else Rig()) for frame in frames]
    yield check_focus(frames[-1], scale_estimates[-1])
    yield check_exposure(frames[-1], scale_estimates[-1], rig)
    if not size_matches_rig:
        yield from skip_checks("spots", requirement="a rig for this image size")
        camera.properties = properties
        return
    if has_any_lasers and not rig.lasers:
        yield CheckResult("spots", "go", "the rig has no lasers, so the scale is that of an adjacent camera")
    else:
        yield interlock_failure or check_spots(scale_estimates, shape, rig)
    laser_scales = get_laser_scales(scale_estimates)
    mm_per_px = median(laser_scales) if laser_scales else rig.mm_per_px
    camera.properties = replace(properties, mm_per_px=mm_per_px)


def _run_device_checks(
    config: Config, cameras: Sequence[_CheckedCamera], trigger_timeout_s: float
) -> Iterator[CheckResult]:
    """Yield the results of all checks that open a device."""
    if not config.list_camera_configs():
        remedy = f"complete the camera section of {DEFAULT_CONFIG_PATH}, or specify --config"
        yield CheckResult("camera", "no-go", "no camera is configured", remedy)
    elif is_daemon_running(config.store.path):
        remedy = "`crackgauge status` shows its health. To check the devices: sudo systemctl stop crackgauge"
        yield CheckResult("camera", "no-go", "a running survey is using the devices", remedy)
    else:
        devices = create_devices(config)
        has_any_lasers = any(camera.rig.lasers for camera in cameras)
        for camera in cameras:
            yield from map(camera.label_result, _run_camera_checks(camera, devices, has_any_lasers))
        if config.trigger.source == "free" or all(camera.properties for camera in cameras):
            camera_names = [f"the camera {entry.name}" for entry in config.cameras] or ["the camera"]
            yield check_trigger(devices, config.trigger.source, camera_names, trigger_timeout_s)
        else:
            yield from skip_checks("trigger", requirement="the camera")
        gnss_result, fix = check_gnss(devices)
        yield gnss_result
        yield check_clock(fix, devices.get_time_ns())
        return
    yield from skip_checks("focus", "exposure", "spots", "trigger", "GNSS", "clock", requirement="the devices")


def _run_geometry_checks(
    config: Config, cameras: Sequence[_CheckedCamera], throughput: Throughput | None, disk: DiskCapacity | None
) -> Iterator[CheckResult]:
    """Yield the overlap and speed results, which depend on every camera's image size and scale."""
    measured_cameras = [(camera, camera.properties) for camera in cameras if camera.properties]
    neighbor_mm_per_px = next(
        (properties.mm_per_px for _, properties in measured_cameras if properties.mm_per_px), None
    )
    if len(measured_cameras) < len(cameras) or neighbor_mm_per_px is None or throughput is None:
        names = ("overlap", "speed") if len(cameras) > 1 else ("speed",)
        yield from skip_checks(*names, requirement="the camera, a scale and the engines")
        return
    total_pixel_count = sum(math.prod(properties.shape) for _, properties in measured_cameras)
    widths_m = []
    speed_results = []
    for camera, properties in measured_cameras:
        mm_per_px = properties.mm_per_px or neighbor_mm_per_px
        widths_m.append(mm_per_px * properties.shape[camera.rig.travel in ("up", "down")] / 1e3)
        pixel_fraction = math.prod(properties.shape) / total_pixel_count  # Of the processing and the disk.
        result = check_speed(
            camera.config,
            camera.rig,
            replace(properties, mm_per_px=mm_per_px),
            throughput.scale_by(pixel_fraction),
            disk.scale_by(pixel_fraction) if disk else None,
        )
        speed_results.append(camera.label_result(result))
    if len(cameras) > 1:
        yield check_overlap(config, widths_m)
    yield from speed_results


def _load_cameras(config: Config) -> list[_CheckedCamera]:
    """The wheel calibration belongs to the vehicle, so it is copied to every camera's rig."""
    configs = config.split_by_camera()
    default_rig, *rigs = [
        load_rig_or_default(camera_config.rig) if camera_config.rig else Rig() for camera_config in (config, *configs)
    ]
    wheel = next((rig.wheel for rig in (default_rig, *rigs) if rig.wheel), None)
    return [
        _CheckedCamera(camera_config, rig.copy_with(wheel=wheel))
        for camera_config, rig in zip(configs, rigs, strict=True)
    ]


def run_checks(config: Config, include_devices: bool = True, trigger_timeout_s: float = 0) -> Iterator[CheckResult]:
    """Yield each result when it is ready. Without the devices, only load the rig and check the software and engines."""
    cameras = _load_cameras(config)
    software_results = [check_software(camera.config.camera) for camera in cameras]
    yield next((result for result in software_results if result.state == "no-go"), software_results[0])
    engines_result, throughput = run_self_test(config.weights)
    yield engines_result
    if not include_devices:
        return
    yield from _run_device_checks(config, cameras, trigger_timeout_s)
    has_any_scale = any(camera.rig.lasers or camera.rig.mm_per_px for camera in cameras)
    for camera in cameras:
        shape = camera.properties.shape if camera.properties else None
        tone = camera.properties.capabilities.tone if camera.properties else None
        result = check_calibration(camera.rig, shape, config.pins.wheel is not None, has_any_scale, tone)
        yield camera.label_result(result)
    disk_result, disk = check_disk(config.store)
    yield disk_result
    yield from _run_geometry_checks(config, cameras, throughput, disk)
