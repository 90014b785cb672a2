"""Centers of three spots: by ellipse fit, by gray centroid, and by their entropy-weighted combination.

Equation numbers refer to the paper in docs/scale.md. The coefficients of both error models are empirical.
"""

from dataclasses import dataclass

import numpy as np

from calibration.points import as_complex, as_pairs
from calibration.spots.radial_profile import RAY_COUNT, RAY_DIRECTIONS, SAMPLE_OFFSETS, SAMPLE_RADII, SpotCandidates

MIN_ERROR_PX = 0.07  # the error that pixel sampling and JPEG compression cause for an ideal spot

_COMPLEX_DIRECTIONS = as_complex(RAY_DIRECTIONS)
_FULL_CONIC_PENALTY = 1e-6 * np.eye(5)
_SHARED_SHAPE_PENALTY = np.diag([1e-6, 1e-6, 3])  # The reference spot's size has the weight of three rays.
_OCCLUDED_RAY_COST = 0.3
_MAX_SHAPE_COEFFICIENT = 0.55
_REWEIGHTING_ITERATION_COUNT = 2

_CENTROID_THRESHOLDS = np.array([0.62, 0.77, 0.92], np.float32)  # of normalized intensity
_CENTROID_RADIUS_RATIO = 1.3  # to the spot radius
_MAX_CENTROID_SAMPLE_WEIGHT = 0.3
# (1, x, y) of each sample times its radius, which is the polar area element; shape (RAY_COUNT * SAMPLE_COUNT, 3).
_MOMENT_WEIGHTS = (SAMPLE_RADII[:, None] * np.insert(SAMPLE_OFFSETS, 0, 1, axis=-1)).reshape(-1, 3)

_DIVERGENCE_OFFSET = 0.1  # keeps the entropy weights defined when both methods have uniform errors


@dataclass(frozen=True)
class CenterEstimate:
    """The centers of three spots."""

    points_px: np.ndarray  # (3, 2), in image coordinates
    errors_px: np.ndarray  # (3,): the estimated standard deviation along each axis


def estimate_centers(spots: SpotCandidates) -> CenterEstimate:
    """Estimate the centers of three spots by both methods, and combine the results."""
    return combine_center_estimates(estimate_ellipse_centers(spots), estimate_centroid_centers(spots), spots.radius_px)


def estimate_ellipse_centers(spots: SpotCandidates) -> CenterEstimate:
    """Fit an ellipse to each outline, then refit all of them with the shape of the best fit.

    Lasers differ in power, so the best fit's size is only a weak prior, which matters when most rays are occluded.
    The conic is x^2 + y^2 = p (x^2 - y^2) + 2 q x y + d x + e y + f, with x and y in radii from the ray origin.
    """
    distances = spots.edge_distance_px / spots.radius_px[:, None]
    outline = distances * _COMPLEX_DIRECTIONS
    outline_squared = outline * outline  # (x^2 - y^2) + i (2 x y)
    design_matrices = np.stack(
        [outline_squared.real, outline_squared.imag, outline.real, outline.imag, np.ones_like(distances)], -1
    )
    valid_ray_counts = spots.ray_weights.sum(1)

    # Fit (p, q, d, e, f) for each spot, and select the best fit as the reference (Eq 10).
    weights = _compute_cauchy_weights(distances - 1, spots.ray_weights)
    coefficients, residuals = _solve_least_squares(design_matrices, distances**2, weights, _FULL_CONIC_PENALTY)
    costs = (residuals**2 * spots.ray_weights).sum(1) + _OCCLUDED_RAY_COST * (RAY_COUNT - valid_ray_counts)
    reference_index = (costs / valid_ray_counts).argmin()

    # Refit (d, e, f) with the reference's p and q (Eq 11).
    p, q = (
        min(max(coefficient, -_MAX_SHAPE_COEFFICIENT), _MAX_SHAPE_COEFFICIENT)
        for coefficient in coefficients[reference_index, :2].tolist()
    )
    prior_f = coefficients[reference_index, 4] * (spots.radius_px[reference_index] / spots.radius_px[:, None]) ** 2
    targets = distances**2 - p * outline_squared.real - q * outline_squared.imag - prior_f
    for _ in range(_REWEIGHTING_ITERATION_COUNT):
        weights = _compute_cauchy_weights(residuals, spots.ray_weights)
        coefficients, residuals = _solve_least_squares(
            design_matrices[..., 2:], targets, weights, _SHARED_SHAPE_PENALTY
        )

    d, e, _ = coefficients.T
    center_offsets = ((1 + p) * d + q * e + 1j * (q * d + (1 - p) * e)) / (2 * (1 - p * p - q * q))  # Eq 4 and 5
    radial_rms = np.sqrt((residuals**2 * spots.ray_weights).sum(1) / valid_ray_counts) / 2
    invalid_ray_fractions = 1 - valid_ray_counts / RAY_COUNT
    relative_errors = 0.012 + 0.4 * radial_rms + 0.22 * invalid_ray_fractions
    return CenterEstimate(
        points_px=spots.origin_px + as_pairs(center_offsets * spots.radius_px),
        errors_px=relative_errors * spots.radius_px + MIN_ERROR_PX,
    )


def _solve_least_squares(
    design_matrices: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one weighted ridge regression per spot (Eq 3). Return (coefficients, per-ray residuals).

    `design_matrices` has shape (spot_count, RAY_COUNT, coefficient_count); `targets` and `weights` are per-ray.
    """
    weighted_transposes = (design_matrices * weights[..., None]).transpose(0, 2, 1)
    normal_matrices = weighted_transposes @ design_matrices + penalty
    solutions = np.linalg.solve(normal_matrices, weighted_transposes @ targets[..., None])
    return solutions[..., 0], (design_matrices @ solutions)[..., 0] - targets


def _compute_cauchy_weights(residuals: np.ndarray, ray_weights: np.ndarray) -> np.ndarray:
    """Reduce the weights of outlier rays, so that an indentation from a crack does not bias the ellipse."""
    mean_residuals = (np.abs(residuals) * ray_weights).sum(1, keepdims=True) / ray_weights.sum(1, keepdims=True)
    return ray_weights / (1 + (residuals / (2 * mean_residuals + 1e-3)) ** 2)


def estimate_centroid_centers(spots: SpotCandidates) -> CenterEstimate:
    """Average the gray centroids (Eq 12) at three thresholds. Their spread is part of the estimated error."""
    is_inside = (_CENTROID_RADIUS_RATIO * spots.radius_px / spots.ray_length_px)[:, None, None] > SAMPLE_RADII
    intensities = (spots.intensity_profiles * is_inside).reshape(len(spots), 1, -1)
    sample_weights = np.clip(intensities - _CENTROID_THRESHOLDS[:, None], 0, _MAX_CENTROID_SAMPLE_WEIGHT)
    # Each has shape (spot_count, threshold_count).
    masses, x_moments, y_moments = (sample_weights @ _MOMENT_WEIGHTS).transpose(2, 0, 1)
    centroids = (x_moments + 1j * y_moments) / (masses + 1e-6) * spots.ray_length_px[:, None]
    mean_centroids = centroids.mean(1)

    threshold_spreads_px = np.abs(centroids - mean_centroids[:, None]).max(1)
    absolute_masses = masses[:, 1] * spots.ray_length_px**2
    mass_deficits = np.maximum(1 - absolute_masses / (absolute_masses + 1e-6).max(), 0)  # relative to the largest spot
    relative_errors = 0.02 + 0.1 * mass_deficits**2 + 1.2 * spots.occluded_fraction
    return CenterEstimate(
        points_px=spots.origin_px + as_pairs(mean_centroids),
        errors_px=relative_errors * spots.radius_px + threshold_spreads_px + MIN_ERROR_PX,
    )


def compute_entropy_weights(relative_errors: np.ndarray) -> np.ndarray:
    """Apply Eq 14 to 17 to errors of shape (2 methods, 3 spots). The method with more uniform errors weighs more."""
    positive_errors = relative_errors + 1e-12
    proportions = positive_errors / positive_errors.sum(1, keepdims=True)
    entropies = -(proportions * np.log(proportions)).sum(1) / np.log(3)
    divergences = np.maximum(1 - entropies, 0) + _DIVERGENCE_OFFSET
    return 1 - divergences / divergences.sum()


def combine_center_estimates(ellipse: CenterEstimate, centroid: CenterEstimate, radii_px: np.ndarray) -> CenterEstimate:
    """Combine two estimates (Eq 18), weighting each by its entropy weight divided by its variance."""
    errors_px = np.array([ellipse.errors_px, centroid.errors_px])
    weights = compute_entropy_weights(np.minimum(errors_px / radii_px, 1))[:, None] / errors_px**2
    weights /= weights.sum(0)
    return CenterEstimate(
        points_px=weights[0, :, None] * ellipse.points_px + weights[1, :, None] * centroid.points_px,
        errors_px=(weights * errors_px).sum(0),  # The methods share their input, so their errors are correlated.
    )
