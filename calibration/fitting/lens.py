"""Estimation of lens distortion and camera tilt from images of the target parallel to the road."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from calibration.fitting.charuco import BoardDetection
from calibration.lens import ImageShape, Lens, compute_pixel_sizes, create_sample_points, get_half_diagonal_px
from calibration.points import compute_lengths
from crackgauge_core.errors import InputError

RESIDUAL_LIMIT_FRACTION = 0.0006  # of the half diagonal
MIN_RESIDUAL_LIMIT_PX = 0.5
INLIER_FRACTION = 0.95  # Dirt or a laser spot may displace the other corners.
MAX_UNCERTAINTY = 0.004
MAX_CORNER_DISTANCE = 0.4  # from any image point to the nearest detected corner, in half diagonals

# The parameter vector is (k1, k2, k3, axis x and y, perspective x and y, stretch x and y).
_PRIOR_SIGMAS = np.array([0.3, 0.03, 0.004, 0.05, 0.05, 0.3, 0.3, 0.1, 0.1])  # typical magnitudes in real lenses
_PARAMETER_BOUNDS = np.array([1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
_CORNER_NOISE_RATIO = 0.3  # to the residual limit
_MIN_NORMALIZED_RESIDUAL = 0.3
_FINITE_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True)
class LensFit:
    lens: Lens
    residual_px: float  # RMS
    uncertainty: float  # the maximum over the image for the pixel size; relative, at 95% confidence
    uncovered_point_px: np.ndarray | None  # (2,): if coverage is insufficient, the point farthest from every corner


def compute_rms_residual_px(boards: Sequence[BoardDetection], lens: Lens | None) -> float:
    """Return the RMS of the smallest `INLIER_FRACTION` of the corner residuals."""
    residuals_px = np.sort(compute_lengths(np.concatenate([board.compute_residuals_px(lens) for board in boards])))
    inlier_count = round(INLIER_FRACTION * len(residuals_px))
    return float(np.sqrt(np.mean(residuals_px[:inlier_count] ** 2)))


def get_residual_limit_px(shape: ImageShape) -> float:
    """Return the maximum acceptable RMS residual of a lens fit."""
    return max(MIN_RESIDUAL_LIMIT_PX, RESIDUAL_LIMIT_FRACTION * get_half_diagonal_px(shape))


def fit_lens(boards: Sequence[BoardDetection]) -> LensFit:
    """Fit the lens that maps every board to a regular grid. Raise `InputError` if the residual exceeds the limit."""
    shape = boards[0].shape
    residual_limit_px = get_residual_limit_px(shape)
    noise_px = _CORNER_NOISE_RATIO * residual_limit_px

    def compute_normalized_residuals(parameters: np.ndarray) -> np.ndarray:
        trial_lens = _create_lens(parameters)
        residuals = np.concatenate([board.compute_residuals_px(trial_lens) for board in boards]) / noise_px
        return np.concatenate([residuals[:, 0], residuals[:, 1], parameters / _PRIOR_SIGMAS])

    solution = least_squares(
        compute_normalized_residuals,
        np.zeros_like(_PRIOR_SIGMAS),
        bounds=(-_PARAMETER_BOUNDS, _PARAMETER_BOUNDS),
        x_scale=_PRIOR_SIGMAS,
        loss="soft_l1",
        f_scale=2,
    )
    lens = _create_lens(solution.x.round(7))
    residual_px = compute_rms_residual_px(boards, lens)
    if residual_px > residual_limit_px:
        raise InputError(
            f"the RMS residual of the board's corners is {residual_px:.2f} px, above the limit of "
            f"{residual_limit_px:.2f} px; glue the print to a flat plate, and position it parallel to the road"
        )

    variance_per_axis = max(residual_px / noise_px, _MIN_NORMALIZED_RESIDUAL) ** 2 / 2
    covariance = np.linalg.inv(solution.jac.T @ solution.jac) * variance_per_axis
    uncertainty = _compute_pixel_size_uncertainty(solution.x, covariance, lens, shape)

    points_px = create_sample_points(shape)
    corners_px = np.concatenate([board.corners_px for board in boards])
    corner_distances = compute_lengths(points_px[:, None] - corners_px).min(1) / get_half_diagonal_px(shape)
    is_covered = corner_distances.max() <= MAX_CORNER_DISTANCE and uncertainty <= MAX_UNCERTAINTY
    return LensFit(lens, residual_px, uncertainty, None if is_covered else points_px[corner_distances.argmax()])


def _create_lens(parameters: np.ndarray) -> Lens:
    values = parameters.tolist()
    return Lens(radial=values[:3], axis=values[3:5], perspective=values[5:7], stretch=values[7:])


def _compute_pixel_size_uncertainty(
    parameters: np.ndarray, covariance: np.ndarray, lens: Lens, shape: ImageShape
) -> float:
    """Propagate the parameters' `covariance` to the pixel size. Return two relative sigmas at the worst point."""
    points_px = create_sample_points(shape)
    pixel_sizes = compute_pixel_sizes(points_px, shape, lens)
    perturbed_lenses = [_create_lens(parameters + step) for step in _FINITE_DIFFERENCE_STEP * np.eye(len(parameters))]
    perturbed_sizes = np.array([compute_pixel_sizes(points_px, shape, perturbed) for perturbed in perturbed_lenses])
    gradients = (perturbed_sizes / pixel_sizes - 1) / _FINITE_DIFFERENCE_STEP  # (parameter, axis, point)
    variances = np.einsum("iap,ij,jap->ap", gradients, covariance, gradients)
    return 2 * float(np.sqrt(variances.max()))
