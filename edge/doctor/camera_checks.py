"""Checks of focus, exposure, laser spots and calibration, on frames captured by a stationary vehicle."""

from collections.abc import Sequence

import cv2
import numpy as np

from calibration.drift import detect_drift
from calibration.rig import ImageSizeError, Rig
from calibration.scale import ScaleEstimate
from crackgauge_core.imaging.color import to_gray, to_srgb
from edge.doctor.check_result import CheckResult
from edge.doctor.focus import estimate_blur_px

MAX_BLUR_PX = 1.5
MAX_REGION_SIZE_PX = 400  # Bounds the processing time for large sensors.
REGION_NAMES = [f"{row} {column}" for row in ("top", "middle", "bottom") for column in ("left", "centre", "right")]
MIN_MEDIAN_INTENSITY = 50  # The three intensities are 8-bit sRGB.
MAX_MEDIAN_INTENSITY = 215
SATURATION_INTENSITY = 254
MAX_SATURATED_FRACTION = 0.05
LASER_COUNT = 3
MIN_LASER_SCALE_FRACTION = 0.8  # Of the frames.
MAX_RELATIVE_HEIGHT_CHANGE = 0.1  # The range over which the calibration is validated.


def _create_road_mask(shape: tuple[int, ...], scale_estimate: ScaleEstimate) -> np.ndarray:
    """Return a (height, width) mask that excludes the glare around the laser spots."""
    road_mask = np.ones(shape[:2], np.uint8)
    for spot in scale_estimate.glare_circles:
        cv2.circle(road_mask, (round(spot.x), round(spot.y)), round(2 * spot.radius_px), (0,), cv2.FILLED)
    return road_mask > 0


def crop_regions(image: np.ndarray, max_size_px: int) -> list[np.ndarray]:
    """Return a center crop of each cell of a 3x3 grid, in the order of `REGION_NAMES`."""
    regions = []
    for grid_row in np.array_split(image, 3):
        for cell in np.array_split(grid_row, 3, axis=1):
            top, left = (max(size - max_size_px, 0) // 2 for size in cell.shape[:2])
            regions.append(cell[top : top + max_size_px, left : left + max_size_px])
    return regions


def measure_region_blur(pixels: np.ndarray, scale_estimate: ScaleEstimate, region_size_px: int) -> dict[str, float]:
    """Return the blur in pixels of each region that has detail, by its name in `REGION_NAMES`."""
    gray_regions = crop_regions(to_gray(pixels), region_size_px)
    mask_regions = crop_regions(_create_road_mask(pixels.shape, scale_estimate), region_size_px)
    return {
        name: blur_px
        for name, gray_region, mask_region in zip(REGION_NAMES, gray_regions, mask_regions, strict=True)
        if (blur_px := estimate_blur_px(gray_region, mask_region)) is not None
    }


def check_focus(pixels: np.ndarray, scale_estimate: ScaleEstimate) -> CheckResult:
    return evaluate_focus(measure_region_blur(pixels, scale_estimate, MAX_REGION_SIZE_PX))


def evaluate_focus(blur_by_region: dict[str, float]) -> CheckResult:
    remedy = "clean the window, park on dry asphalt, and turn the focus ring to minimize the blur"
    if len(blur_by_region) < len(REGION_NAMES) / 2:
        return CheckResult("focus", "no-go", "the image has no detail", f"remove the lens cap, {remedy}")
    median_blur_px = float(np.median(list(blur_by_region.values())))
    message = f"edges are blurred by {median_blur_px:.1f} px"
    if median_blur_px > MAX_BLUR_PX:
        return CheckResult("focus", "no-go", f"{message}, above the limit of {MAX_BLUR_PX} px", remedy)
    region_name, max_blur_px = max(blur_by_region.items(), key=lambda item: item[1])
    if max_blur_px > MAX_BLUR_PX:
        remedy = "clean the window, point the camera straight down, or close the aperture by one stop"
        return CheckResult("focus", "warning", f"{message}, but by {max_blur_px:.1f} px at the {region_name}", remedy)
    return CheckResult("focus", "go", message)


def check_exposure(pixels: np.ndarray, scale_estimate: ScaleEstimate, rig: Rig) -> CheckResult:
    intensities = to_srgb(to_gray(pixels), rig.tone)[_create_road_mask(pixels.shape, scale_estimate)]
    median_intensity = float(np.median(intensities))
    saturated_fraction = float(np.mean(intensities >= SATURATION_INTENSITY))
    message = f"the median intensity is {median_intensity:.0f}, and {saturated_fraction:.1%} of pixels are saturated"
    if median_intensity < MIN_MEDIAN_INTENSITY:
        remedy = "check the lamp and the lens cap, or open the aperture"
        return CheckResult("exposure", "no-go", f"too dark: {message}", remedy)
    if median_intensity > MAX_MEDIAN_INTENSITY or saturated_fraction > MAX_SATURATED_FRACTION:
        remedy = "shade the road from the sun, close the aperture, or lower camera.target_level"
        return CheckResult("exposure", "no-go", f"too bright: {message}", remedy)
    return CheckResult("exposure", "go", message)


def get_laser_scales(scale_estimates: Sequence[ScaleEstimate]) -> list[float]:
    """Return the mm/px of each frame whose scale was measured from the laser spots."""
    scales = (estimate.scale for estimate in scale_estimates)
    return [scale.mm_per_px for scale in scales if scale and scale.source == "lasers"]


def check_spots(scale_estimates: Sequence[ScaleEstimate], shape: tuple[int, int], rig: Rig) -> CheckResult:
    """Check that the laser spots are detected and match the calibration. `shape` is (height, width)."""
    if rig.lasers is None:
        message = "the rig has no lasers, so changes in camera height will cause width errors"
        return CheckResult("spots", "warning", message, "install the lasers, and run `crackgauge calibrate lasers`")
    laser_scales = get_laser_scales(scale_estimates)
    if len(laser_scales) < MIN_LASER_SCALE_FRACTION * len(scale_estimates):
        reason = next(estimate.warnings[0] for estimate in scale_estimates if estimate.warnings)
        message = f"laser scale measured in {len(laser_scales)} of {len(scale_estimates)} frames: {reason}"
        remedy = "check each laser and its window, and shade the spots. If one moved, run `crackgauge calibrate lasers`"
        return CheckResult("spots", "no-go", message, remedy)
    spots_px = [
        [(spot.x, spot.y) for spot in estimate.spots]
        for estimate in scale_estimates
        if len(estimate.spots) == LASER_COUNT
    ]
    if drift_result := detect_drift(np.array(spots_px), shape, rig):
        return CheckResult("spots", "no-go", drift_result.description, drift_result.remedy)
    mm_per_px = float(np.median(laser_scales))
    message = f"three spots give {mm_per_px:.4f} mm/px"
    height_change = mm_per_px / rig.mm_per_px - 1 if rig.mm_per_px else 0.0
    if abs(height_change) > MAX_RELATIVE_HEIGHT_CHANGE:
        message += f": the camera height differs by {height_change:+.0%} from the calibrated height"
        remedy = "check the mount and the vehicle's load, or run `crackgauge calibrate lasers` at this height"
        return CheckResult("spots", "warning", message, remedy)
    return CheckResult("spots", "go", message)


def check_calibration(
    rig: Rig,
    shape: tuple[int, ...] | None,
    has_wheel_encoder: bool,
    has_neighbor_scale: bool = False,
    camera_tone: str | None = None,
) -> CheckResult:
    """Check that the rig is complete and matches the frame `shape`, which is None without a camera."""
    if not (rig.lasers or rig.mm_per_px or has_neighbor_scale):
        remedy = "run `crackgauge calibrate lasers`, and set rig to its output file in the configuration"
        return CheckResult("calibration", "no-go", "the rig has no scale, so results would be in pixels", remedy)
    try:
        if shape:
            rig.validate_image_size(shape)
    except ImageSizeError as error:
        return CheckResult(
            "calibration", "no-go", error.description, "correct camera.size_px, or calibrate a new rig file"
        )
    if camera_tone not in (None, rig.tone) and rig.width is None:  # A width response also corrects the tone curve.
        message = f"the camera's tone curve is {camera_tone}, but the rig's is {rig.tone}, which biases every width"
        return CheckResult("calibration", "no-go", message, f"set `tone: {camera_tone}` in the rig file")
    if has_wheel_encoder and rig.wheel is None:
        message = "the wheel encoder's distance per pulse is unknown"
        return CheckResult("calibration", "no-go", message, "run `crackgauge calibrate wheel`")
    dates = ", ".join(f"{step} {record.date:%Y-%m-%d}" for step, record in rig.records.items())
    message = f"rig {rig.id} ({dates})" if dates else f"rig {rig.id}"
    if missing_steps := [step for step in ("lens", "width") if getattr(rig, step) is None]:
        commands = " and ".join(f"`crackgauge calibrate {step}`" for step in missing_steps)
        message += f" has no {' or '.join(missing_steps)} calibration"
        return CheckResult("calibration", "warning", message, f"for the most accurate widths, run {commands}")
    return CheckResult("calibration", "go", message)
