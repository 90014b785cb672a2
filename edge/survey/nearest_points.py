"""Exact nearest-neighbor search in the plane.

The index is a binary tree of the bounding boxes of points that are consecutive in Morton order. Node 1 is the root, and
node k has the children 2k and 2k + 1. Each search starts from the previous query's result as its bound, so queries
along a polyline are fastest.
"""

import numpy as np

from crackgauge_core.jit import compile_kernel

LEAF_POINT_COUNT = 8
_MIN_X, _MIN_Y, _MAX_X, _MAX_Y = range(4)
_GRID_SIZE = 256  # A Morton code then has 16 bits, for which NumPy's stable sort is a radix sort.
_SPREAD_BITS = np.array([int(f"{cell:b}", 4) for cell in range(_GRID_SIZE)], np.uint16)  # Bit k moves to bit 2k.


def find_nearest_points(query_points: np.ndarray, reference_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of, and the distance to, the nearest reference point of each query point.

    Both arrays have shape (N, 2). If `reference_points` is empty, every distance is infinite.
    """
    indices = np.zeros(len(query_points), np.int64)
    distances = np.full(len(query_points), np.inf)
    if not len(reference_points):
        return indices, distances
    order = _argsort_by_morton_code(reference_points)
    points = np.ascontiguousarray(reference_points.take(order, axis=0), np.float64)
    leaf_count = 1 << (len(points) // LEAF_POINT_COUNT).bit_length()
    boxes = np.empty((2 * leaf_count, 4))
    _compute_boxes(points, boxes)
    _search_tree(np.array(query_points, np.float64, order="C"), points, boxes, indices, distances)
    return order[indices], distances


def _argsort_by_morton_code(points: np.ndarray) -> np.ndarray:
    x, y = (coordinates - coordinates.min() for coordinates in points.T)
    cells_per_unit = (_GRID_SIZE - 1) / max(x.max(), y.max(), 1.0)
    x_bits, y_bits = (_SPREAD_BITS.take((offsets * cells_per_unit).astype(np.uint8)) for offsets in (x, y))
    return np.argsort(x_bits | y_bits << 1, kind="stable")


@compile_kernel
def _compute_boxes(points: np.ndarray, boxes: np.ndarray) -> None:
    """A node with no point gets an inverted box, whose distance from any point is infinite."""
    leaf_count = len(boxes) // 2
    for node in range(len(boxes) - 1, 0, -1):
        for axis in range(2):
            minimum = np.inf
            maximum = -np.inf
            if node < leaf_count:
                minimum = min(boxes[2 * node, _MIN_X + axis], boxes[2 * node + 1, _MIN_X + axis])
                maximum = max(boxes[2 * node, _MAX_X + axis], boxes[2 * node + 1, _MAX_X + axis])
            else:
                start = (node - leaf_count) * LEAF_POINT_COUNT
                for index in range(start, min(start + LEAF_POINT_COUNT, len(points))):
                    minimum = min(minimum, points[index, axis])
                    maximum = max(maximum, points[index, axis])
            boxes[node, _MIN_X + axis] = minimum
            boxes[node, _MAX_X + axis] = maximum


@compile_kernel
def _search_tree(
    queries: np.ndarray, points: np.ndarray, boxes: np.ndarray, indices: np.ndarray, distances: np.ndarray
) -> None:
    """Write each query's result."""
    leaf_count = len(boxes) // 2
    best_index = 0
    for query_index in range(len(queries)):
        x = queries[query_index, 0]
        y = queries[query_index, 1]
        best_squared_distance = (points[best_index, 0] - x) ** 2 + (points[best_index, 1] - y) ** 2
        node = 1
        while node:
            x_gap = max(boxes[node, _MIN_X] - x, x - boxes[node, _MAX_X], 0.0)
            y_gap = max(boxes[node, _MIN_Y] - y, y - boxes[node, _MAX_Y], 0.0)
            if x_gap**2 + y_gap**2 < best_squared_distance:
                if node < leaf_count:
                    node *= 2
                    continue
                start = (node - leaf_count) * LEAF_POINT_COUNT
                for index in range(start, min(start + LEAF_POINT_COUNT, len(points))):
                    squared_distance = (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2
                    if squared_distance < best_squared_distance:
                        best_squared_distance = squared_distance
                        best_index = index
            while node & 1:  # Ascend from each right child. The root's parent, 0, ends the search.
                node >>= 1
            if node:
                node += 1
        indices[query_index] = best_index
        distances[query_index] = np.sqrt(best_squared_distance)
