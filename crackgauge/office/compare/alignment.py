"""A smooth transform from the earlier survey's coordinates to the later one's."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from crackgauge.office.compare.anchors import GNSS_SEARCH_RADIUS_M, MAX_ANCHOR_DISTANCE_M, Anchors
from crackgauge.office.compare.crack_points import CrackPoints
from crackgauge.office.compare.links import Link
from crackgauge.office.compare.point_index import PointIndex, find_counterparts

KNOT_SPACING_M = 0.25
LINK_MARGIN_M = 15.0  # The cracks of a link, and the road itself, can extend this far past its last track sample.
# The (lateral, longitudinal) uncertainty grows from each anchor at these rates, up to these limits.
UNCERTAINTY_RATES = np.array([0.05, 0.01])
MAX_UNCERTAINTIES_M = np.array([0.6, GNSS_SEARCH_RADIUS_M])

REFINEMENT_DISTANCES_M = (0.15, 0.1, 0.06, 0.04)  # one for each iteration
REFINEMENT_POINT_STRIDE = 4
SMOOTHING_SIGMA_M = 0.3
SHIFT_DAMPING = 0.02  # in points per knot
GRADIENT_DAMPING_M2 = 0.05


@dataclass(frozen=True, eq=False)
class Alignment:
    """Values at regular chainages of the earlier survey. Each pair is (lateral, longitudinal)."""

    knots_m: np.ndarray
    shifts_m: np.ndarray  # on the vehicle's center line, shape (knot_count, 2)
    gradients: np.ndarray  # of the shift, per meter to the right: the differences in scale and in yaw
    uncertainties_m: np.ndarray

    def _interpolate_knots(self, values: np.ndarray, chainage_m: np.ndarray) -> np.ndarray:
        return np.interp(chainage_m, self.knots_m, values @ np.array([1, 1j]))[:, None].view(float)

    def get_uncertainties_m(self, chainage_m: np.ndarray) -> np.ndarray:
        return self._interpolate_knots(self.uncertainties_m, chainage_m)

    def _compute_shifts_m(self, xy_m: np.ndarray) -> np.ndarray:
        return self._interpolate_knots(self.shifts_m, xy_m[:, 1]) + xy_m[:, :1] * self._interpolate_knots(
            self.gradients, xy_m[:, 1]
        )

    def to_after(self, before_xy_m: np.ndarray) -> np.ndarray:
        return before_xy_m + self._compute_shifts_m(before_xy_m)

    def to_before(self, after_xy_m: np.ndarray) -> np.ndarray:
        after_knots_m = np.maximum.accumulate(self.knots_m + self.shifts_m[:, 1])
        estimates_m = after_xy_m - np.interp(after_xy_m[:, 1], after_knots_m, self.shifts_m @ np.array([1, 1j]))[
            :, None
        ].view(float)
        return after_xy_m - self._compute_shifts_m(estimates_m)


def create_alignment(link: Link, anchors: Anchors) -> Alignment:
    """Interpolate the anchors. Far from them, the longitudinal shift comes from GNSS."""
    knots_m = np.arange(link.chainages_m[0] - LINK_MARGIN_M, link.chainages_m[-1] + LINK_MARGIN_M, KNOT_SPACING_M)
    gnss_shifts_m = np.interp(knots_m, link.chainages_m, link.shifts_m)
    shifts_m = np.column_stack(
        [anchors.lateral.get_shift_m(knots_m), anchors.longitudinal.get_shift_m(knots_m, gnss_shifts_m)]
    )
    distances_m = np.column_stack([axis.get_distance_m(knots_m) for axis in (anchors.lateral, anchors.longitudinal)])
    distances_m[distances_m > MAX_ANCHOR_DISTANCE_M] = np.inf
    uncertainties_m = np.minimum(UNCERTAINTY_RATES * distances_m, MAX_UNCERTAINTIES_M)
    return Alignment(knots_m, shifts_m, np.zeros_like(shifts_m), uncertainties_m)


def refine_alignment(
    alignment: Alignment, before: CrackPoints, after: CrackPoints, after_index: PointIndex
) -> Alignment:
    """Apply a non-rigid iterative closest point method. `after_index` indexes `after`."""
    before = before[np.arange(0, len(before), REFINEMENT_POINT_STRIDE)]
    for max_distance_m in REFINEMENT_DISTANCES_M:
        transformed_xy_m = alignment.to_after(before.xy_m)
        indices = find_counterparts(transformed_xy_m, before.orientations, after_index, max_distance_m)
        is_matched = indices >= 0
        residuals_m = after.xy_m[indices[is_matched]] - transformed_xy_m[is_matched]
        shifts_m, gradients = _fit_local_lines(alignment.knots_m, before.xy_m[is_matched], residuals_m)
        alignment = replace(
            alignment, shifts_m=alignment.shifts_m + shifts_m, gradients=alignment.gradients + gradients
        )
    return alignment


def _fit_local_lines(knots_m: np.ndarray, xy_m: np.ndarray, residuals_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the residuals near each knot as a linear function of the lateral position. Return intercepts and slopes."""
    knot_indices = np.clip(np.round((xy_m[:, 1] - knots_m[0]) / KNOT_SPACING_M).astype(int), 0, len(knots_m) - 1)

    def compute_local_sums(*columns: np.ndarray) -> np.ndarray:
        sums = np.column_stack([np.bincount(knot_indices, column, len(knots_m)) for column in columns])
        return gaussian_filter1d(sums.astype(float), SMOOTHING_SIGMA_M / KNOT_SPACING_M, axis=0)

    x = xy_m[:, 0]
    counts = compute_local_sums(np.ones(len(x))) + SHIFT_DAMPING
    x_sums = compute_local_sums(x)
    residual_sums = compute_local_sums(*residuals_m.T)
    covariances = compute_local_sums(*(x * residuals_m.T)) - x_sums * residual_sums / counts
    slopes = covariances / (compute_local_sums(x * x) - x_sums**2 / counts + GRADIENT_DAMPING_M2)
    return (residual_sums - slopes * x_sums) / counts, slopes
