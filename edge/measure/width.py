"""Width along a crack, from the image's intensity. The mask only gives the initial centerline and sampling step."""

import math
from dataclasses import dataclass

import numpy as np

from calibration.width_response import WidthResponse
from crackgauge_core.imaging.polyline import gaussian_filter_1d
from engines import width_estimator
from engines.segmentation import WidthNetwork

MIN_INITIAL_STEP_PX = 1.1  # The first pass spans a crack of 40 px, however thin its mask is.
INITIAL_STRIDE = 3  # The first pass only centers the second, so it reads one sample point in this many.
MAX_PASS_COUNT = 4  # Two passes nearly always converge.
MAX_LOG_STEP_RATIO = 0.35  # A pass has converged if its step is this close to the optimal one,
MAX_CENTER_SHIFT_SAMPLES = 0.8  # and its centerline this close to the crack's.
STEP_SMOOTHING_POINTS = 12
MIN_WIDTH_PX = 0.1
MIN_RESOLVED_WIDTH_PX = 2.0  # Below this, width and floor intensity cannot be separated.
COVERAGE_FACTOR = 2.3  # times the network's expected error covers 95% of the errors on simulated scenes
CALIBRATED_COVERAGE_FACTOR = 2.5  # times the mean error of `calibrate width`
# Widths, and the error that an uncalibrated tone curve can add at each.
UNCALIBRATED_CAMERA_ERROR_PX = ((0, 2.5, 4, 6), (0.3, 1.4, 1.4, 0))


@dataclass(frozen=True)
class WidthProfile:
    """`center_px` and `width_px` have one entry for each sample point. The other fields are means over them."""

    center_px: np.ndarray  # from the sample point, along its normal
    width_px: np.ndarray
    error_px: float  # the expected absolute error of the mean width
    filled_fraction: float
    blur_px: float
    depth: float  # 1 if the floor is black, 0 if it is as bright as the road
    core_width_px: float  # the sum of the cubed intensity deficit across the crack


def measure_widths(
    network: WidthNetwork, gray_image: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> WidthProfile:
    """Measure at `points`, (count, 3) x, y and mask thickness in pixels, along the unit `normals`, (count, 2)."""
    mask_thickness_px = gaussian_filter_1d(points[:, 2], STEP_SMOOTHING_POINTS)
    step_px = np.maximum(mask_thickness_px / width_estimator.OPTIMAL_WIDTH_SAMPLES, MIN_INITIAL_STEP_PX)
    center_px = np.zeros(len(points), np.float32)
    for pass_index in range(MAX_PASS_COUNT):
        stride = 1 if pass_index else INITIAL_STRIDE
        centers = points[::stride, :2] + normals[::stride] * center_px[::stride, None]
        strip_step_px = step_px[::stride]
        strip = width_estimator.sample_strip(gray_image, centers, normals[::stride], strip_step_px)
        estimate = width_estimator.estimate_strip(network, strip, strip_step_px)
        nearest_rows = np.minimum((np.arange(len(points)) + stride // 2) // stride, len(strip) - 1)
        shift_px = estimate.center_px[nearest_rows]
        width_px = np.maximum(estimate.width_px[nearest_rows], MIN_WIDTH_PX)
        center_px = center_px + gaussian_filter_1d(shift_px, 1)
        # An uncertain width keeps the strip wide: a finer step would crop the walls of a low-contrast crack.
        max_width_px = gaussian_filter_1d(width_px + estimate.error_px[nearest_rows], STEP_SMOOTHING_POINTS)
        optimal_step_px = width_estimator.compute_optimal_step(max_width_px)
        if (
            pass_index
            and np.abs(np.log(optimal_step_px / step_px)).mean() < MAX_LOG_STEP_RATIO
            and np.abs(shift_px / step_px).mean() < MAX_CENTER_SHIFT_SAMPLES
        ):
            break
        step_px = optimal_step_px
    depth, core_width_px = _measure_darkness(strip, strip_step_px)
    return WidthProfile(
        center_px,
        width_px,
        error_px=float(estimate.error_px.mean()),
        filled_fraction=float((estimate.filled_logit > 0).mean()),
        blur_px=float(estimate.blur_px.mean()),
        depth=depth,
        core_width_px=core_width_px,
    )


def _measure_darkness(strip: np.ndarray, step_px: np.ndarray) -> tuple[float, float]:
    """The `depth` and `core_width_px` of a `WidthProfile`."""
    center_index = width_estimator.PROFILE_LENGTH // 2
    center_columns = gaussian_filter_1d(strip[:, center_index - 2 : center_index + 2], 2).T
    deficit = np.maximum(1 - strip[:, 8:-8], 0)
    core_width_px = (step_px @ (deficit * deficit * deficit)).sum() / len(strip)
    return 1 - float(np.ascontiguousarray(center_columns).min(axis=0).mean()), float(core_width_px)


def compute_uncertainty(profile: WidthProfile, response: WidthResponse | None) -> float:
    """The 95% uncertainty of the mean width, in pixels, for a camera with this calibrated `response` or none."""
    if response:
        camera_uncertainty_px = CALIBRATED_COVERAGE_FACTOR * response.error_px
    else:
        camera_uncertainty_px = float(np.interp(profile.width_px.mean(), *UNCALIBRATED_CAMERA_ERROR_PX))
    return math.hypot(COVERAGE_FACTOR * profile.error_px, camera_uncertainty_px)
