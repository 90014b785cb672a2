"""The lane's center and width along a survey, fitted to the markings that the survey detected."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

LANE_SOURCES = ("vehicle", "one marking", "markings")
FROM_VEHICLE, FROM_ONE_MARKING, FROM_MARKINGS = range(len(LANE_SOURCES))

# A marking at another distance from the vehicle's center line is an arrow or a legend, or bounds another lane.
MIN_MARKING_DISTANCE_M = 0.9
MAX_MARKING_DISTANCE_M = 3.0
MIN_LANE_WIDTH_M = 2.4
MAX_LANE_WIDTH_M = 5.0
SAME_FRAME_DISTANCE_M = 0.75  # Of two markings on one side within this chainage, only the inner one is used.
DOUBLE_LINE_SEPARATION_M = 0.15
MAX_PAIR_DISTANCE_M = 3.0  # between the chainages of a left and a right marking that measure the lane's width
MAX_SLOPE = 0.1
MAX_WIDTH_DISTANCE_M = 500.0  # A measured width applies this far along the road.
WIDTH_MEDIAN_SIZE = 15
MAX_DASH_GAP_M = 15.0  # The longest common gap between dashes is 12 m.
MAX_CENTER_STEP_M = 0.8  # A larger step between consecutive markings is a lane change.
MIN_MARKED_LENGTH_M = 1.5  # A shorter isolated marking is ignored.
MAX_EXTRAPOLATION_M = 2.0
GRID_SPACING_M = 0.5
SMOOTHING_WEIGHT = 4.0
OUTLIER_SCALES_M = (0.2, 0.1, 0.05, 0.05)  # one for each iteration of the robust fit
EXTENT_SAMPLE_COUNT = 9


@dataclass(frozen=True, eq=False)
class LanePosition:
    """Samples in ascending survey chainage. There is at least one, and the first and last apply beyond them."""

    chainages_m: np.ndarray
    centers_m: np.ndarray  # right of the vehicle's center line
    widths_m: np.ndarray  # between the centers of the two markings
    source_indices: np.ndarray  # into `LANE_SOURCES`

    def get_center_m(self, chainage_m: np.ndarray) -> np.ndarray:
        return np.interp(chainage_m, self.chainages_m, self.centers_m)

    def get_width_m(self, chainage_m: np.ndarray) -> np.ndarray:
        return np.interp(chainage_m, self.chainages_m, self.widths_m)

    def get_source_indices(self, chainage_m: np.ndarray) -> np.ndarray:
        return self.source_indices[_find_nearest_indices(self.chainages_m, chainage_m)]

    def locate_boxes(self, from_m: np.ndarray, to_m: np.ndarray, offset_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lane offset and the source index of bounding boxes whose centers are at `offset_m`.

        The vehicle's lateral motion widens a long box on both sides, so the mid-range of that motion is removed.
        If markings cover only part of a box's chainage range, only that part is used.
        """
        sample_chainages_m = np.linspace(from_m, to_m, EXTENT_SAMPLE_COUNT)
        source_indices = self.get_source_indices(sample_chainages_m)
        best_source_indices = source_indices.max(axis=0)
        centers_m = np.where(source_indices == best_source_indices, self.get_center_m(sample_chainages_m), np.nan)
        return offset_m - (np.nanmin(centers_m, axis=0) + np.nanmax(centers_m, axis=0)) / 2, best_source_indices


def fit_lane(markings: np.ndarray, default_width_m: float) -> LanePosition:
    """`markings` has rows of (chainage_m, right_m, length_m). `default_width_m` applies with markings on one side."""
    markings = markings[np.argsort(markings[:, 0], kind="stable")]
    left_markings, right_markings = (_select_inner_markings(markings, side_sign) for side_sign in (-1, 1))
    width_samples = _measure_widths(left_markings, right_markings)
    markings = np.concatenate([left_markings, right_markings])
    chainages_m, right_offsets_m, lengths_m = markings[np.argsort(markings[:, 0], kind="stable")].T
    centers_m = (
        right_offsets_m - np.sign(right_offsets_m) * _look_up_widths(width_samples, chainages_m, default_width_m)[0] / 2
    )

    is_break = (np.diff(chainages_m) > MAX_DASH_GAP_M) | (np.abs(np.diff(centers_m)) > MAX_CENTER_STEP_M)
    runs = np.split(np.arange(len(chainages_m)), np.flatnonzero(is_break) + 1)
    fits = [
        _fit_centers(chainages_m[run], centers_m[run]) for run in runs if lengths_m[run].sum() >= MIN_MARKED_LENGTH_M
    ]
    grid_m, fitted_centers_m = _join_fits(fits)
    widths_m, is_measured = _look_up_widths(width_samples, grid_m, default_width_m)
    source_indices = np.where(np.isnan(fitted_centers_m), FROM_VEHICLE, FROM_ONE_MARKING + is_measured)
    return LanePosition(grid_m, np.nan_to_num(fitted_centers_m), widths_m, source_indices)


def _select_inner_markings(markings: np.ndarray, side_sign: int) -> np.ndarray:
    """Return the markings that can bound the lane on the left (-1) or right (1), without outer lines."""
    distances_m = side_sign * markings[:, 1]
    markings = markings[(distances_m >= MIN_MARKING_DISTANCE_M) & (distances_m <= MAX_MARKING_DISTANCE_M)]
    is_outer = np.zeros(len(markings), bool)
    for lag in (1, 2, 3):
        chainage_steps_m, right_steps_m, _ = (markings[lag:] - markings[:-lag]).T
        is_same_frame = chainage_steps_m < SAME_FRAME_DISTANCE_M
        is_outer[lag:] |= is_same_frame & (side_sign * right_steps_m > DOUBLE_LINE_SEPARATION_M)
        is_outer[:-lag] |= is_same_frame & (side_sign * right_steps_m < -DOUBLE_LINE_SEPARATION_M)
    return markings[~is_outer]


def _measure_widths(left_markings: np.ndarray, right_markings: np.ndarray) -> np.ndarray:
    """Return rows of (chainage_m, width_m), from each left marking that has a right one nearby."""
    if not (len(left_markings) and len(right_markings)):
        return np.empty((0, 2))
    right_indices = _find_nearest_indices(right_markings[:, 0], left_markings[:, 0])
    distances_m, separations_m, _ = (right_markings[right_indices] - left_markings).T
    # A swath that is barely wider than the lane shows one side at a time, and the vehicle drifts in between.
    widths_m = (
        separations_m
        - distances_m * (_compute_slopes(left_markings) + _compute_slopes(right_markings)[right_indices]) / 2
    )
    is_pair = (
        (np.abs(distances_m) <= MAX_PAIR_DISTANCE_M) & (widths_m >= MIN_LANE_WIDTH_M) & (widths_m <= MAX_LANE_WIDTH_M)
    )
    return np.column_stack([left_markings[is_pair, 0], _compute_running_median(widths_m[is_pair], WIDTH_MEDIAN_SIZE)])


def _compute_slopes(markings: np.ndarray) -> np.ndarray:
    """Return the lateral drift per meter of chainage at each marking of one side."""
    chainages_m, first_indices, inverse_indices = np.unique(markings[:, 0], return_index=True, return_inverse=True)
    if len(chainages_m) == 1:
        return np.zeros(len(markings))
    return np.gradient(markings[first_indices, 1], chainages_m).clip(-MAX_SLOPE, MAX_SLOPE)[inverse_indices]


def _look_up_widths(
    width_samples: np.ndarray, chainages_m: np.ndarray, default_width_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lane's width at each chainage, and whether it was measured."""
    if not len(width_samples):
        return np.full(len(chainages_m), default_width_m), np.zeros(len(chainages_m), bool)
    nearest_chainages_m, widths_m = width_samples[_find_nearest_indices(width_samples[:, 0], chainages_m)].T
    is_measured = np.abs(nearest_chainages_m - chainages_m) <= MAX_WIDTH_DISTANCE_M
    return np.where(is_measured, widths_m, default_width_m), is_measured


def _fit_centers(chainages_m: np.ndarray, centers_m: np.ndarray) -> np.ndarray:
    """Return rows of (chainage_m, center_m) on a regular grid, by a robust Whittaker smoother (Eilers 2003).

    Its second-difference penalty interpolates the gap between two dashes with a cubic.
    """
    grid_m = np.arange(chainages_m[0] - MAX_EXTRAPOLATION_M, chainages_m[-1] + MAX_EXTRAPOLATION_M, GRID_SPACING_M)
    cell_indices = _find_nearest_indices(grid_m, chainages_m)
    penalty_bands = np.zeros((3, len(grid_m)))
    penalty_bands[0, 2:] = 1
    penalty_bands[1, 1:] = np.convolve(np.ones(len(grid_m) - 2), [-2, -2])
    penalty_bands[2] = np.convolve(np.ones(len(grid_m) - 2), [1, 4, 1])
    prior_weight = 1e-6  # Keeps the system positive definite if all markings fall into one cell.
    prior_m = np.interp(grid_m, chainages_m, _compute_running_median(centers_m, 5))
    fitted_m = prior_m
    for outlier_scale_m in OUTLIER_SCALES_M:
        weights = 1 / (1 + ((centers_m - fitted_m[cell_indices]) / outlier_scale_m) ** 2) ** 2
        bands = SMOOTHING_WEIGHT * penalty_bands
        bands[2] += np.bincount(cell_indices, weights, len(grid_m)) + prior_weight
        right_hand_side = np.bincount(cell_indices, weights * centers_m, len(grid_m)) + prior_weight * prior_m
        fitted_m = solveh_banded(bands, right_hand_side)
    return np.column_stack([grid_m, fitted_m])


def _join_fits(fits: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `fits` into ascending chainages and their centers, with a NaN center at both ends of each fit."""
    blocks: list[np.ndarray] = []
    end_m = -np.inf
    for fit in fits:
        fit = fit[fit[:, 0] > end_m + 2e-3]
        if len(fit):
            end_m = fit[-1, 0] + 1e-3
            blocks.append(np.vstack([[fit[0, 0] - 1e-3, np.nan], fit, [end_m, np.nan]]))
    chainages_m, centers_m = np.concatenate(blocks or [np.array([[0.0, np.nan]])]).T
    return chainages_m, centers_m


def _compute_running_median(values: np.ndarray, window_size: int) -> np.ndarray:
    """Shorten the window for few `values`: SciPy 1.15, the last for Python 3.10, otherwise returns zeros."""
    return median_filter(values, min(window_size, len(values) | 1), mode="mirror")


def _find_nearest_indices(ascending_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.searchsorted((ascending_values[1:] + ascending_values[:-1]) / 2, queries)
