"""Fusion of the photos' distances along a track, which are coarse, with their steps in the images, which lack a scale.

The least-squares unknowns are each photo's distance in meters and, in the last column, the meters per pixel.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from edge.importer.clip import SECOND_NS, Clip
from edge.importer.timestamps import SPREAD_UNCERTAINTY_S
from edge.importer.track import Track

# Standard deviations.
STEP_ERROR_M = 0.02
MIN_DISTANCE_ERROR_M = 0.001
MAX_DISTANCE_ERROR_M = 1000.0  # keeps the system solvable for photos outside the track

SPEED_VARIANCE_RATE_M2_S3 = 1.0  # The speed is a random walk: it changes by about 1 m/s in one second.
SCALE_REGULARIZATION = 1e-6  # The scale is undetermined if no photos overlap.
MIN_MOVING_DISTANCE_M = 0.1  # in one second; a shorter distance does not determine a time
MIN_INTERVAL_FRACTION = 0.25  # of the evenly spread interval, which remains between two photos at a second's limit


def fit_geotag_distances_m(clip: Clip, times_ns: np.ndarray, track: Track) -> np.ndarray:
    """Return the distance from the first photo to each photo. `track` is that of the geotags."""
    times_s = (times_ns - track.start_ns) / SECOND_NS
    seconds_past_end = np.maximum(times_s - track.times_s[-1], 0.0)
    distances_m = np.interp(times_s, track.times_s, track.distances_m) + seconds_past_end * track.speeds_m_s[-1]
    errors_m = np.full(len(times_s), track.noise_m)
    constraints = [_create_step_rows(clip), _create_speed_rows(clip, times_s, distances_m)]
    distances_m = _solve_distances_m(distances_m, errors_m, constraints)
    return distances_m - distances_m[0]


def refine_whole_second_times(clip: Clip, times_ns: np.ndarray, track: Track) -> np.ndarray:
    """Move evenly spread times within their seconds, so that the distances along `track` match the image steps."""
    if clip.frame_uncertainty_s < SPREAD_UNCERTAINTY_S or not clip.steps:
        return times_ns
    times_s = (times_ns - track.start_ns) / SECOND_NS
    fractions_s = clip.camera_times_ns % SECOND_NS / SECOND_NS
    starts_s = times_s - fractions_s
    start_distances_m, distances_m, end_distances_m = np.interp(
        [starts_s, times_s, starts_s + 1], track.times_s, track.distances_m
    )
    speeds_m_s = end_distances_m - start_distances_m

    # The two photos on either side of a change of second have the most accurate times.
    is_second_change = np.diff(clip.camera_times_ns // SECOND_NS) > 0
    change_errors_s = np.pad(np.where(is_second_change, np.diff(times_s) / 2, np.inf), 1, constant_values=np.inf)
    errors_s = np.minimum(change_errors_s[:-1], change_errors_s[1:]).clip(max=SPREAD_UNCERTAINTY_S)
    is_inside = (times_s >= 0) & (times_s <= track.times_s[-1])
    errors_m = np.where(is_inside, errors_s * speeds_m_s + track.noise_m, np.inf)
    distances_m = _solve_distances_m(distances_m, errors_m, [_create_step_rows(clip)])

    min_times_s = starts_s + MIN_INTERVAL_FRACTION * fractions_s
    fitted_s = np.interp(distances_m, track.distances_m, track.times_s)
    fitted_s = fitted_s.clip(min_times_s, min_times_s + 1 - MIN_INTERVAL_FRACTION)
    corrections_s = np.where(is_inside & (speeds_m_s > MIN_MOVING_DISTANCE_M), fitted_s - times_s, 0.0)
    return np.sort(times_ns + np.round(corrections_s * SECOND_NS).astype(np.int64))


def _create_rows(clip: Clip, column_indices: np.ndarray, coefficients: np.ndarray) -> sparse.csr_array:
    """Both arrays have shape (row_count, 3). Each row of the result is a residual with unit variance."""
    row_indices = np.indices(column_indices.shape)[0]
    shape = (len(column_indices), len(clip.image_names) + 1)
    return sparse.csr_array((coefficients.ravel(), (row_indices.ravel(), column_indices.ravel())), shape=shape)


def _create_step_rows(clip: Clip) -> sparse.csr_array:
    """The distance between two overlapping photos is their step in pixels times the scale."""
    scale_index = len(clip.image_names)
    column_indices = np.array([(step.from_index, step.to_index, scale_index) for step in clip.steps], int)
    coefficients = np.array([(-1, 1, -step.distance_px) for step in clip.steps]) / STEP_ERROR_M
    return _create_rows(clip, column_indices.reshape(-1, 3), coefficients.reshape(-1, 3))


def _create_speed_rows(clip: Clip, times_s: np.ndarray, distances_m: np.ndarray) -> sparse.csr_array:
    """Between photos that do not overlap, the speed is similar to that of the adjacent intervals."""
    is_measured = np.zeros(len(times_s) - 1, bool)
    is_measured[[step.from_index for step in clip.steps]] = True
    column_indices = np.flatnonzero(~(is_measured[:-1] & is_measured[1:]))[:, None] + np.arange(3)
    before_s, after_s = np.diff(times_s[column_indices]).T
    coefficients = np.column_stack([1 / before_s, -1 / before_s - 1 / after_s, 1 / after_s])
    speeds_m_s = np.ptp(distances_m[column_indices], axis=1) / (before_s + after_s)
    timing_variances = (speeds_m_s * clip.frame_uncertainty_s) ** 2 / 3 * (coefficients**2).sum(axis=1)
    variances = SPEED_VARIANCE_RATE_M2_S3 * (before_s + after_s) / 2 + timing_variances
    return _create_rows(clip, column_indices, coefficients / np.sqrt(variances)[:, None])


def _solve_distances_m(observed_m: np.ndarray, errors_m: np.ndarray, constraints: list[sparse.csr_array]) -> np.ndarray:
    """Return the nondecreasing distances that best satisfy `constraints`, given the standard deviations `errors_m`."""
    weights = np.append(errors_m.clip(MIN_DISTANCE_ERROR_M, MAX_DISTANCE_ERROR_M) ** -2, SCALE_REGULARIZATION)
    rows = sparse.vstack(constraints)
    normal_matrix = (rows.T @ rows + sparse.diags_array(weights)).tocsc()
    return np.maximum.accumulate(spsolve(normal_matrix, weights * np.append(observed_m, 0.0))[:-1])
