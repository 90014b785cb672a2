"""The length of a path from noisy positions, which are complex numbers in meters: east + 1j * north.

A sum of the distances between consecutive positions includes their noise, and can be several times the true length.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

# The chords of a path are at least this many times its noise, which then lengthens them by under 2%.
CHORD_TO_NOISE_RATIO = 8.0
MIN_NOISE_POSITION_COUNT = 4
# The median of the statistic in `estimate_noise_m`, for a normal noise of 1 m in each coordinate.
UNIT_NOISE_MEDIAN_M = 1.5


def estimate_noise_m(positions_m: np.ndarray) -> float:
    """Return the standard deviation of each coordinate, from the changes in the path's lateral deviation.

    The spacing along the path does not contribute to it, and a constant curvature hardly does.
    """
    positions_m = positions_m[np.append(True, np.diff(positions_m) != 0)]
    if len(positions_m) < MIN_NOISE_POSITION_COUNT:
        return 0.0
    tangents = np.exp(1j * np.angle(positions_m[2:] - positions_m[:-2]))
    deviations_m = 1j * tangents * ((positions_m[1:-1] - positions_m[:-2]) / tangents).imag
    return float(np.median(np.abs(np.diff(deviations_m)))) / UNIT_NOISE_MEDIAN_M


def compute_path_distances_m(positions_m: np.ndarray, noise_m: float) -> np.ndarray:
    """Return the nondecreasing distance to each position, by projecting it onto chords much longer than `noise_m`."""
    distances_m = np.zeros(len(positions_m))
    for start, end in pairwise(_select_vertices(positions_m.tolist(), CHORD_TO_NOISE_RATIO * noise_m)):
        offsets_m = positions_m[start : end + 1] - positions_m[start]
        distances_m[start : end + 1] = distances_m[start] + (offsets_m * np.exp(-1j * np.angle(offsets_m[-1]))).real
    distances_m = isotonic_regression(distances_m).x
    return distances_m - distances_m[0]


def _select_vertices(positions_m: list[complex], min_chord_m: float) -> list[int]:
    """Return the indices of the chords' ends, which include the first and the last position."""
    indices = [0]
    for index, position_m in enumerate(positions_m):
        if abs(position_m - positions_m[indices[-1]]) > min_chord_m:
            indices.append(index)
    if len(indices) > 1 and abs(positions_m[-1] - positions_m[indices[-1]]) <= min_chord_m / 2:
        indices.pop()  # The direction of a short last chord would be noise.
    return [*indices, len(positions_m) - 1]
