"""Evenly spaced sample points along the chains of a centerline graph, without the pixel staircase.

A polyline here is float64 (count, 3): x, y and the mask's thickness, in image pixels.
"""

import math

import numpy as np

from crackgauge_core.jit import compile_kernel
from edge.measure.graph import THICKNESS, Graph, X, Y, compute_distance

SAMPLE_SPACING_PX = 2.0
NORMAL_X, NORMAL_Y, END_DISTANCE = 3, 4, 5  # further columns of the samples; the distance is along the chain
SMOOTHING_BASE_PX = 1.6  # The Gaussian's sigma is this plus SMOOTHING_THICKNESSES times the mask's thickness.
SMOOTHING_THICKNESSES = 0.3
MAX_EXTENSION_THICKNESSES = 1.5  # of a tip, toward the end of the mask
EXTENSION_STEP_PX = 0.5


@compile_kernel
def _resample_polyline(polyline: np.ndarray) -> np.ndarray:
    arc_lengths = np.zeros(len(polyline))
    for index in range(1, len(polyline)):
        arc_lengths[index] = arc_lengths[index - 1] + compute_distance(polyline, index - 1, index)
    count = max(2, int(arc_lengths[-1] / SAMPLE_SPACING_PX + 0.5) + 1)
    samples = np.empty((count, 3))
    upper_index = 1
    for index in range(count):
        position = arc_lengths[-1] * index / (count - 1)
        while upper_index < len(polyline) - 1 and arc_lengths[upper_index] < position:
            upper_index += 1
        fraction = (position - arc_lengths[upper_index - 1]) / max(
            arc_lengths[upper_index] - arc_lengths[upper_index - 1], 1e-12
        )
        for column in range(3):
            samples[index, column] = (1 - fraction) * polyline[upper_index - 1, column] + fraction * polyline[
                upper_index, column
            ]
    return samples


@compile_kernel
def _smooth_polyline(polyline: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing over `sigma` points. The polyline is reflected through its ends, so they do not move."""
    last_index = len(polyline) - 1
    radius = min(int(3 * sigma) + 1, last_index)
    sigma = min(sigma, radius / 3)
    smoothed = np.zeros((len(polyline), 3))
    total_weight = 0.0
    for offset in range(-radius, radius + 1):
        total_weight += math.exp(-0.5 * (offset / sigma) ** 2)
    for offset in range(-radius, radius + 1):
        weight = math.exp(-0.5 * (offset / sigma) ** 2) / total_weight
        for index in range(len(polyline)):
            pivot = min(max(index + offset, 0), last_index)
            mirrored_index = 2 * pivot - index - offset
            for column in range(3):
                smoothed[index, column] += weight * (2 * polyline[pivot, column] - polyline[mirrored_index, column])
    return smoothed


@compile_kernel
def _count_border_points(polyline: np.ndarray, max_count: int, row_count: int, column_count: int) -> int:
    """Count the leading points at the image border: thinning bends an obliquely exiting crack toward the corner."""
    max_thickness = 0.0
    for index in range(max_count + 1):
        max_thickness = max(max_thickness, polyline[index, THICKNESS])
    for index in range(max_count + 1):
        x = polyline[index, X]
        y = polyline[index, Y]
        if min(min(x, column_count - 1 - x), min(y, row_count - 1 - y)) > 0.6 * max_thickness:
            return index
    return 0


@compile_kernel
def _reverse_polyline(polyline: np.ndarray, extend_start: bool, thickness: float, mask: np.ndarray) -> np.ndarray:
    """Reverse `polyline`. If `extend_start`, first extend it to the end of the mask, which thinning stops short of."""
    row_count, column_count = mask.shape
    baseline = 2 + int(thickness / SAMPLE_SPACING_PX)
    start = 0
    if extend_start:
        start = _count_border_points(polyline, min(3 * baseline, len(polyline) // 3), row_count, column_count)
    result = np.empty((len(polyline) - start + extend_start, 3))
    for index in range(len(result)):
        for column in range(3):
            result[index, column] = polyline[max(len(polyline) - 1 - index, start), column]
    if extend_start:
        inner_index = min(start + baseline, len(polyline) - 1)
        chord_px = compute_distance(polyline, start, inner_index) + 1e-9
        direction_x = (polyline[start, X] - polyline[inner_index, X]) / chord_px
        direction_y = (polyline[start, Y] - polyline[inner_index, Y]) / chord_px
        max_extension_px = MAX_EXTENSION_THICKNESSES * max(polyline[start, THICKNESS], polyline[inner_index, THICKNESS])
        for _ in range(int(max_extension_px / EXTENSION_STEP_PX)):
            x = result[-1, X] + EXTENSION_STEP_PX * direction_x
            y = result[-1, Y] + EXTENSION_STEP_PX * direction_y
            column = math.floor(x + 0.5)
            row = math.floor(y + 0.5)
            if not (0 <= column < column_count and 0 <= row < row_count and mask[row, column]):
                break
            result[-1, X] = x
            result[-1, Y] = y
    return result


@compile_kernel
def _sample_chain(points: np.ndarray, degrees: np.ndarray, chain: np.ndarray, mask: np.ndarray) -> np.ndarray:
    polyline = np.empty((len(chain), 3))
    thickness = 0.0
    for index, point in enumerate(chain):
        thickness += points[point, THICKNESS] / len(chain)
        for column in range(3):
            polyline[index, column] = points[point, column]
    sigma = (SMOOTHING_BASE_PX + SMOOTHING_THICKNESSES * thickness) / SAMPLE_SPACING_PX
    polyline = _smooth_polyline(_resample_polyline(polyline), sigma)
    for end in (chain[0], chain[-1]):
        polyline = _reverse_polyline(polyline, degrees[end] == 1, thickness, mask)
    polyline = _resample_polyline(polyline)

    last_index = len(polyline) - 1
    samples = np.empty((len(polyline), 6))
    for index in range(len(polyline)):
        previous_index = max(index - 1, 0)
        next_index = min(index + 1, last_index)
        chord_px = max(compute_distance(polyline, previous_index, next_index), 1e-9)
        for column in range(3):
            samples[index, column] = polyline[index, column]
        samples[index, NORMAL_X] = (polyline[previous_index, Y] - polyline[next_index, Y]) / chord_px
        samples[index, NORMAL_Y] = (polyline[next_index, X] - polyline[previous_index, X]) / chord_px
        samples[index, END_DISTANCE] = SAMPLE_SPACING_PX * min(index, last_index - index)
    return samples


def sample_chains(graph: Graph, chains: list[np.ndarray], mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples (count, 6) of all `chains` of the uint8 `mask`, and each chain's offset among them."""
    samples = [_sample_chain(graph.points, graph.degrees, chain, mask) for chain in chains]
    return np.concatenate(samples), np.cumsum([0, *map(len, samples)])
