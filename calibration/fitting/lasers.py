"""Estimation of the laser spacings from images of known scale, and of the scale from known spacings."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from calibration.fitting.charuco import BoardDetection
from calibration.fitting.target import WINDOW_MM
from calibration.lens import Lens
from calibration.points import create_grid
from calibration.rig import Lasers, Rig
from calibration.spots.center_estimation import estimate_centers
from calibration.spots.detection import SpotDetection, detect_spots
from calibration.spots.geometry import (
    SPOT_COUNT,
    argsort_by_position,
    compute_distances,
    compute_median_disagreement,
    compute_pair_scales,
    match_spot_order,
)
from calibration.spots.line_detection import detect_laser_lines
from crackgauge_core.errors import InputError

SAME_HEIGHT_TOLERANCE = 0.015  # relative
MIN_HEIGHT_RANGE = 0.05  # relative; over a smaller range, divergence is indistinguishable from noise
MAX_RELATIVE_RESIDUAL = 0.03  # of one spacing in one image
MAX_RELATIVE_DIVERGENCE = 0.5  # the relative change in spacing per relative change in height
MAX_CALIPER_DISAGREEMENT = 0.03
DEFAULT_RELATIVE_SIGMA = 0.002  # applies if the fit has no degrees of freedom

WINDOW_GRID_SIZE = 400  # samples along the image's longer side
WINDOW_MARGIN_MM = 1
MIN_WINDOW_SAMPLE_COUNT = 100
MAX_WINDOW_VARIATION = 0.6  # the interquantile range relative to the median
MAX_WINDOW_INTENSITY = 235


@dataclass(frozen=True)
class LaserObservation:
    """The three spots in one image, in arbitrary order."""

    image_name: str
    spots_px: np.ndarray  # (3, 2), in image coordinates
    rectified_spots: np.ndarray  # (3, 2), in rectified coordinates
    mm_per_px: float  # NaN if the spacings are known instead


@dataclass(frozen=True)
class LaserFit:
    lasers: Lasers
    mm_per_px: float  # the nominal scale
    residual_mm: float  # RMS


def mask_outside_window(image: np.ndarray, board: BoardDetection, lens: Lens | None) -> np.ndarray:
    """Return a copy of `image` in which everything outside the target's gray window has the window's median color."""
    row_count, column_count = image.shape[:2]
    stride = max(1, max(row_count, column_count) // WINDOW_GRID_SIZE)
    grid_px = create_grid(np.arange(stride / 2, column_count, stride), np.arange(stride / 2, row_count, stride))
    board_grid_mm = board.pixel_to_board(grid_px, lens)
    top_left_mm, bottom_right_mm = np.reshape(WINDOW_MM, (2, 2))
    is_after_start = board_grid_mm > top_left_mm + WINDOW_MARGIN_MM
    is_before_end = board_grid_mm < bottom_right_mm - WINDOW_MARGIN_MM
    is_inside = (is_after_start & is_before_end).all(-1)
    columns, rows = grid_px[is_inside].astype(int).T
    if len(rows) < MIN_WINDOW_SAMPLE_COUNT:
        raise InputError("the target's gray window is outside the image; center it on the laser spots")
    lower_color, median_color, upper_color = np.quantile(image[rows, columns], [0.2, 0.5, 0.7], axis=0)
    is_uniform = np.min(upper_color - lower_color) <= MAX_WINDOW_VARIATION * np.max(median_color)
    if not is_uniform or np.min(median_color) > MAX_WINDOW_INTENSITY:
        raise InputError("the target's center is not a uniform gray; use page 2, and do not overexpose it")
    window_mask = cv2.resize(is_inside.astype(np.uint8), (column_count, row_count), interpolation=cv2.INTER_NEAREST)
    masked_image = image.copy()
    masked_image[window_mask == 0] = median_color.round()
    return masked_image


def detect_spot_pattern(image: np.ndarray, fixture: str, tone: str, lens: Lens | None) -> np.ndarray:
    """Return three spot centers in image coordinates, shape (3, 2), without prior knowledge of their spacings."""
    if fixture == "lines":
        if lines := detect_laser_lines(image, tone, lens):
            return lines.centers.points_px
        raise InputError("three parallel laser lines were not detected; check the lasers and --fixture")
    max_spot_count = 0
    for detection in detect_spots(image, tone):
        max_spot_count = max(max_spot_count, len(detection.select_confident_candidates()))
        triples = list(detection.generate_triples())
        if len(triples) > 1 and detection.has_laser_color.sum() == SPOT_COUNT:
            triples = list(
                SpotDetection(detection.color, detection.candidates[detection.has_laser_color]).generate_triples()
            )
        if len(triples) == 1:
            return estimate_centers(triples[0]).points_px
    raise InputError(
        f"exactly three similar laser spots must be fully visible; found {max_spot_count or 'fewer than 2'}"
    )


def _order_observations(observations: Sequence[LaserObservation]) -> tuple[np.ndarray, np.ndarray]:
    """Number the spots of every image consistently with the first image.

    Return the first image's ordered spots in image coordinates, shape (3, 2), and every image's rectified distances,
    shape (image_count, 3).
    """
    first_observation = observations[0]
    reference_spots = first_observation.rectified_spots[argsort_by_position(first_observation.rectified_spots)]
    reference_rig = Rig(lasers=Lasers(spacings_mm=compute_distances(reference_spots).tolist()))
    all_spots = [observation.rectified_spots for observation in observations]
    orders = [match_spot_order(spots, reference_rig, reference_spots) for spots in all_spots]
    ordered_spots = np.array([spots[order] for spots, order in zip(all_spots, orders, strict=True)])
    return first_observation.spots_px[orders[0]], compute_distances(ordered_spots)


def fit_spacings(observations: Sequence[LaserObservation], fixture: str) -> LaserFit:
    """Fit the spacings at the first image's height and, if the heights differ enough, the beam divergence."""
    spots_px, distances_px = _order_observations(observations)
    scales = np.array([observation.mm_per_px for observation in observations])
    observed_spacings_mm = distances_px * scales[:, None]
    is_at_first_height = np.abs(scales / scales[0] - 1) < SAME_HEIGHT_TOLERANCE
    nominal_scale = float(scales[is_at_first_height].mean())
    has_multiple_heights = np.ptp(scales) / nominal_scale > MIN_HEIGHT_RANGE

    # The model is spacing = spacings_mm + spread_px * (scale - nominal_scale).
    design_matrix = np.vander(scales - nominal_scale, 2 if has_multiple_heights else 1, increasing=True)
    coefficients = np.linalg.lstsq(design_matrix, observed_spacings_mm, rcond=None)[0]
    spacings_mm = coefficients[0]
    spread_px = coefficients[1] if has_multiple_heights else None
    residuals_mm = observed_spacings_mm - design_matrix @ coefficients
    relative_residuals = residuals_mm / spacings_mm

    image_residuals = np.abs(relative_residuals).max(1)
    if image_residuals.max() > MAX_RELATIVE_RESIDUAL:
        raise InputError(
            f"{observations[image_residuals.argmax()].image_name}: its spacings differ from the other images' by "
            f"{image_residuals.max():.1%}; tighten the fixture, or correct this image's scale"
        )
    if spread_px is not None and np.abs(spread_px * nominal_scale / spacings_mm).max() > MAX_RELATIVE_DIVERGENCE:
        raise InputError(
            f"the spacings change by over {MAX_RELATIVE_DIVERGENCE:.0%} of the relative change in height; "
            "align the beams to be parallel"
        )

    degrees_of_freedom = len(observations) - len(coefficients)
    squared_error_sum = (relative_residuals.mean(1) ** 2).sum()
    sigma = float(np.sqrt(squared_error_sum / degrees_of_freedom)) if degrees_of_freedom else DEFAULT_RELATIVE_SIGMA
    lasers = Lasers(
        spacings_mm=spacings_mm.round(3).tolist(),
        fixture=fixture,  # type: ignore[arg-type]
        spread_px=None if spread_px is None else spread_px.round(2).tolist(),
        spots_px=spots_px.round(1).tolist(),
        uncertainty=round(2 * sigma / len(observations) ** 0.5, 5),
    )
    return LaserFit(lasers, float(f"{nominal_scale:.6g}"), float(np.sqrt(np.mean(residuals_mm**2))))


def fit_scale_to_spacings(observations: Sequence[LaserObservation], caliper_lasers: Lasers) -> LaserFit:
    """Validate spacings measured with a caliper against the images, and add the spot positions and nominal scale."""
    spots_px, distances_px = _order_observations(observations)
    pair_scales = compute_pair_scales(distances_px, Rig(lasers=caliper_lasers))
    scales = pair_scales.mean(1)
    observed_spacings_mm = distances_px * scales[:, None]
    if (disagreement := compute_median_disagreement(pair_scales)) > MAX_CALIPER_DISAGREEMENT:
        observed_text = ", ".join(f"{spacing_mm:.1f}" for spacing_mm in observed_spacings_mm[0])
        raise InputError(
            f"the observed spacings ({observed_text} mm) are {disagreement:.1%} out of proportion to --spacings-mm; "
            "number the spots from the left (or top) of the image, and run `calibrate lens` first if the camera is "
            "tilted"
        )
    residuals_mm = observed_spacings_mm - caliper_lasers.spacings_mm
    lasers = caliper_lasers.model_copy(update={"spots_px": tuple(map(tuple, spots_px.round(1).tolist()))})
    return LaserFit(lasers, float(f"{np.median(scales):.6g}"), float(np.sqrt(np.mean(residuals_mm**2))))
