"""Closing the gaps in a centerline graph with straight edges, called bridges."""

import numpy as np

from crackgauge_core.jit import compile_kernel
from edge.measure.graph import THICKNESS, Graph, X, Y, add_edge, compute_distance

SHORT_GAP_BASE_PX = 30  # A short gap is up to this plus GAP_THICKNESSES times the mask's thickness.
GAP_THICKNESSES = 3
SHORT_GAP_MIN_COSINE = 0.6  # between the bridge and the line's direction at its tip
ADJACENT_MIN_COSINE = -0.2  # the same, for a gap under a quarter of the short gap's limit
SIDE_COST_FACTOR = 2.2  # A bridge to the side of a line costs this much more than one to a tip.
TIP_DIRECTION_PX = 20
LONG_GAP_BASE_PX = 120  # A long gap is up to this plus GAP_THICKNESSES times the mask's thickness.
LONG_GAP_MAX_FRACTION = 0.5  # of the shorter line's extent
LONG_GAP_MIN_COSINE = 0.7
LINE_DIRECTION_PX = 70
MIN_DETOUR_RATIO = 3  # A bridge must shorten the path between its two points by at least this factor.


@compile_kernel
def _search_graph(
    points: np.ndarray,
    neighbors: np.ndarray,
    degrees: np.ndarray,
    start: int,
    max_distance_px: float,
    distances: np.ndarray,
    queue: np.ndarray,
) -> np.ndarray:
    """Breadth-first search to a path length of `max_distance_px`. Return the visited points, as a view of `queue`.

    `distances` is scratch space that must be all negative, and is left so.
    """
    queue[0] = start
    distances[start] = 0
    head = 0
    count = 1
    while head < count:
        point = queue[head]
        head += 1
        for neighbor in neighbors[point, : degrees[point]]:
            distance = distances[point] + compute_distance(points, point, neighbor)
            if distances[neighbor] < 0 and distance <= max_distance_px:
                distances[neighbor] = distance
                queue[count] = neighbor
                count += 1
    for point in queue[:count]:
        distances[point] = -1
    return queue[:count]


@compile_kernel
def _describe_tips(
    points: np.ndarray, neighbors: np.ndarray, degrees: np.ndarray, tips: np.ndarray, path_length_px: float
) -> np.ndarray:
    """(tip_count, 4) over the last `path_length_px` of each line: outward unit x and y, max thickness, and extent."""
    distances = np.full(len(points), -1.0)
    queue = np.empty(len(points), np.int64)
    descriptions = np.zeros((len(tips), 4))
    for index, tip in enumerate(tips):
        x = 0.0
        y = 0.0
        length_px = path_length_px + points[tip, THICKNESS]
        for point in _search_graph(points, neighbors, degrees, tip, length_px, distances, queue):
            x += points[tip, X] - points[point, X]
            y += points[tip, Y] - points[point, Y]
            descriptions[index, 2] = max(descriptions[index, 2], points[point, THICKNESS])
            descriptions[index, 3] = max(descriptions[index, 3], compute_distance(points, tip, point))
        norm = (x * x + y * y) ** 0.5 + 1e-9
        descriptions[index, 0] = x / norm
        descriptions[index, 1] = y / norm
    return descriptions


@compile_kernel
def _compute_cosine(points: np.ndarray, tip: int, target: int, direction: np.ndarray) -> float:
    projection = (points[target, X] - points[tip, X]) * direction[0] + (points[target, Y] - points[tip, Y]) * direction[
        1
    ]
    return projection / (compute_distance(points, tip, target) + 1e-9)


@compile_kernel
def _find_short_bridges(
    points: np.ndarray,
    neighbors: np.ndarray,
    degrees: np.ndarray,
    tips: np.ndarray,
    descriptions: np.ndarray,
    max_gaps_px: np.ndarray,
    candidates: np.ndarray,
    ranges: np.ndarray,
) -> np.ndarray:
    """(tip_count, 2) cost and target of the cheapest bridge from each tip; the target is -1 where there is none.

    Tip i considers `candidates[ranges[i, 0] : ranges[i, 1]]`.
    """
    distances = np.full(len(points), -1.0)
    queue = np.empty(len(points), np.int64)
    connected_tip = np.full(len(points), -1)
    bridges = np.full((len(tips), 2), -1.0)
    for index, tip in enumerate(tips):
        max_gap_px = max_gaps_px[index]
        for point in _search_graph(points, neighbors, degrees, tip, 2 * max_gap_px, distances, queue):
            connected_tip[point] = tip
        bridges[index, 0] = 1.2 * max_gap_px
        for target in candidates[ranges[index, 0] : ranges[index, 1]]:
            if abs(points[target, X] - points[tip, X]) < bridges[index, 0] and connected_tip[target] != tip:
                gap_px = compute_distance(points, tip, target)
                cosine = _compute_cosine(points, tip, target, descriptions[index])
                cost = gap_px * (2 - cosine) * (1 if degrees[target] == 1 else SIDE_COST_FACTOR)
                min_cosine = ADJACENT_MIN_COSINE if gap_px < max_gap_px / 4 else SHORT_GAP_MIN_COSINE
                if cosine > min_cosine and cost < bridges[index, 0]:
                    bridges[index, 0] = cost
                    bridges[index, 1] = target
    return bridges


@compile_kernel
def _find_long_bridges(
    points: np.ndarray,
    tips: np.ndarray,
    descriptions: np.ndarray,
    max_gaps_px: np.ndarray,
    extents_px: np.ndarray,
    ranges: np.ndarray,
) -> np.ndarray:
    """(tip_count, 2) length and target of the shortest bridge between long lines that point at each other."""
    bridges = np.full((len(tips), 2), -1.0)
    for index, tip in enumerate(tips):
        bridges[index, 0] = max_gaps_px[index]
        for other in range(ranges[index, 0], ranges[index, 1]):
            gap_px = compute_distance(points, tip, tips[other])
            if (
                gap_px < min(bridges[index, 0], LONG_GAP_MAX_FRACTION * min(extents_px[index], extents_px[other]))
                and _compute_cosine(points, tip, tips[other], descriptions[index]) > LONG_GAP_MIN_COSINE
                and _compute_cosine(points, tips[other], tip, descriptions[other]) > LONG_GAP_MIN_COSINE
            ):
                bridges[index, 0] = gap_px
                bridges[index, 1] = tips[other]
    return bridges


@compile_kernel
def _insert_bridges(points: np.ndarray, neighbors: np.ndarray, degrees: np.ndarray, edges: np.ndarray) -> None:
    """Add each (tip, target) of `edges` in order, unless an earlier one has made it redundant."""
    distances = np.full(len(points), -1.0)
    queue = np.empty(len(points), np.int64)
    for index in range(len(edges)):
        tip = edges[index, 0]
        target = edges[index, 1]
        if degrees[tip] == 1 and degrees[target] < neighbors.shape[1]:
            max_detour_px = SHORT_GAP_BASE_PX + MIN_DETOUR_RATIO * compute_distance(points, tip, target)
            is_redundant = False
            for point in _search_graph(points, neighbors, degrees, tip, max_detour_px, distances, queue):
                is_redundant |= point == target
            if not is_redundant:
                add_edge(neighbors, degrees, tip, target)


def _sort_by_row(graph: Graph, is_selected: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(is_selected)
    return indices[np.argsort(graph.points[indices, Y], kind="stable")]


def _find_row_ranges(graph: Graph, tips: np.ndarray, candidates: np.ndarray, radii_px: np.ndarray) -> np.ndarray:
    """(tip_count, 2) slices of `candidates`, which is sorted by y, that lie within `radii_px` of each tip's y."""
    tip_rows = graph.points[tips, Y]
    return np.searchsorted(graph.points[candidates, Y], np.column_stack([tip_rows - radii_px, tip_rows + radii_px]))


def _insert_cheapest_first(graph: Graph, tips: np.ndarray, bridges: np.ndarray) -> None:
    edges = np.column_stack([tips, bridges[:, 1].astype(np.int64)])[np.argsort(bridges[:, 0], kind="stable")]
    _insert_bridges(graph.points, graph.neighbors, graph.degrees, edges[edges[:, 1] >= 0])


def bridge_gaps(graph: Graph) -> None:
    """Connect each tip to what lies just ahead of it, then connect long lines across stains and laser spots."""
    arrays = (graph.points, graph.neighbors, graph.degrees)
    tips = _sort_by_row(graph, graph.degrees == 1)
    descriptions = _describe_tips(*arrays, tips, float(TIP_DIRECTION_PX))
    max_gaps_px = SHORT_GAP_BASE_PX + GAP_THICKNESSES * descriptions[:, 2]
    candidates = _sort_by_row(graph, graph.degrees > 0)
    ranges = _find_row_ranges(graph, tips, candidates, max_gaps_px)
    _insert_cheapest_first(
        graph, tips, _find_short_bridges(*arrays, tips, descriptions, max_gaps_px, candidates, ranges)
    )

    tips = _sort_by_row(graph, graph.degrees == 1)
    descriptions = _describe_tips(*arrays, tips, float(LINE_DIRECTION_PX))
    extents_px = _describe_tips(*arrays, tips, 1.6 * LONG_GAP_BASE_PX / LONG_GAP_MAX_FRACTION)[:, 3].copy()
    max_gaps_px = LONG_GAP_BASE_PX + GAP_THICKNESSES * descriptions[:, 2]
    ranges = _find_row_ranges(graph, tips, tips, max_gaps_px)
    _insert_cheapest_first(
        graph, tips, _find_long_bridges(graph.points, tips, descriptions, max_gaps_px, extents_px, ranges)
    )
