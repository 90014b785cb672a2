"""From a mask to the graph of its centerlines."""

import math
from collections import defaultdict

import cv2
import numpy as np

from crackgauge_core.imaging.polyline import split_at_offsets
from crackgauge_core.imaging.thinning import thin_mask
from crackgauge_core.jit import compile_kernel
from edge.measure.graph import Graph

THINNING_THICKNESS_PX = 3.5  # A thicker component is downscaled to about this, so that thinning is fast and smooth.
DOWNSCALE_RATIO = 1.6  # Components of similar thickness share a downscale factor, and are thinned together.
ISOLATED_POINT_LENGTH_PX = 0.5


def sample_nearest_pixels(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values of `image` at the pixels nearest to `points`, whose first two columns are x and y."""
    columns, rows = (points[:, :2] + 0.5).astype(np.intp).T
    return image[rows.clip(0, image.shape[0] - 1), columns.clip(0, image.shape[1] - 1)]


@compile_kernel
def _find_adjacent_pixels(keys: np.ndarray, stride: int) -> np.ndarray:
    """(edge_count, 2) indices into the ascending pixel `keys`, each y * `stride` + x, which end with a large sentinel.

    Diagonal neighbors are adjacent only if no third pixel connects them, so that a corner is not a junction.
    """
    edges = np.empty((3 * len(keys), 2), np.int64)
    edge_count = 0
    first_below = 0
    for index in range(len(keys) - 1):
        key = keys[index]
        while keys[first_below] < key + stride - 1:
            first_below += 1
        has_southwest = keys[first_below] == key + stride - 1
        south = first_below + has_southwest
        has_south = keys[south] == key + stride
        has_east = keys[index + 1] == key + 1
        for neighbor, is_adjacent in (
            (index + 1, has_east),
            (south, has_south or (keys[south] == key + stride + 1 and not has_east)),
            (first_below, has_southwest and not has_south and keys[index - 1] != key - 1),
        ):
            if is_adjacent:
                edges[edge_count, 0] = index
                edges[edge_count, 1] = neighbor
                edge_count += 1
    return edges[:edge_count]


def _group_contours(mask: np.ndarray, min_perimeter_px: float) -> dict[float, list[np.ndarray]]:
    """The contours of the components and their holes, by downscale factor.

    A hole no wider than the crack is a stone in it, and is left out.
    """
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    children = defaultdict(list)
    for index, parent in enumerate(hierarchy[0, :, 3].tolist() if contours else []):
        children[parent].append(index)
    groups: dict[float, list[np.ndarray]] = defaultdict(list)
    for index in children[-1]:
        outline = contours[index]
        holes = [contours[child] for child in children[index]]
        perimeter_px = sum(cv2.arcLength(contour, True) for contour in (outline, *holes))
        if perimeter_px >= min_perimeter_px:
            area_px = cv2.contourArea(outline) - sum(map(cv2.contourArea, holes))
            thickness_px = 2 * area_px / max(perimeter_px, 1) + 1
            exponent = round(math.log(max(thickness_px / THINNING_THICKNESS_PX, 1), DOWNSCALE_RATIO))
            min_hole_area_px = (1.5 * thickness_px + 3) ** 2
            groups[DOWNSCALE_RATIO**exponent] += [outline, *(h for h in holes if cv2.contourArea(h) > min_hole_area_px)]
    return groups


def _thin_contours(contours: list[np.ndarray], downscale_factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, 3) x, y and thickness in image pixels, and the (edge_count, 2) edges among those points."""
    vertices = np.concatenate(contours)
    left, top, column_count, row_count = cv2.boundingRect(vertices)
    scaled_vertices = ((vertices - (left, top)) / downscale_factor).round().astype(np.int32)
    mask = np.zeros((int(row_count / downscale_factor) + 2, int(column_count / downscale_factor) + 2), np.uint8)
    cv2.fillPoly(mask, split_at_offsets(scaled_vertices, np.cumsum([0, *map(len, contours)])), 1)
    pixels, thickness = thin_mask(mask)
    points = np.column_stack([pixels * downscale_factor + (left, top), (thickness - 1) * downscale_factor + 1])
    stride = mask.shape[1] + 2
    keys = np.append(pixels[:, 1] * stride + pixels[:, 0], np.iinfo(np.int64).max)
    return points, _find_adjacent_pixels(keys, stride)


def build_skeleton_graph(mask: np.ndarray, probability: np.ndarray, min_perimeter_px: float = 0) -> Graph:
    """Thin the components of `mask` whose perimeter is at least `min_perimeter_px`. `probability` is uint8."""
    points = np.empty((0, 3))
    edges = np.empty((0, 2), int)
    for downscale_factor, contours in _group_contours(mask, min_perimeter_px).items():
        group_points, group_edges = _thin_contours(contours, downscale_factor)
        edges = np.concatenate([edges, group_edges + len(points)])
        points = np.concatenate([points, group_points])
    # A compact component thins to one point. It becomes a short segment, so that every point is in a chain.
    isolated = np.flatnonzero(np.bincount(edges.ravel(), minlength=len(points)) == 0)
    edges = np.concatenate([edges, np.column_stack([isolated, len(points) + np.arange(len(isolated))])])
    points = np.concatenate([points, points[isolated] + (ISOLATED_POINT_LENGTH_PX, 0, 0)])
    return Graph.from_edges(np.column_stack([points, sample_nearest_pixels(probability, points) / 255]), edges)
