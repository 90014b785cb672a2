"""Removal of the branches of a centerline graph that are thinning artifacts, or that the evidence does not support.

The evidence of a path is the integral along it of the crack probability minus a neutral probability, in pixels.
"""

import numpy as np

from crackgauge_core.jit import compile_kernel
from edge.measure.graph import (
    PATH_DEGREE,
    PROBABILITY,
    THICKNESS,
    Graph,
    compute_distance,
    remove_edge,
    trace_path,
)

SPUR_BASE_PX = 4  # Thinning turns each bump of the outline into a spur, up to this plus SPUR_THICKNESSES long.
SPUR_THICKNESSES = 1.2
REFERENCE_THICKNESS_PX = 5  # A thicker crack needs more evidence for a branch: its mask leaks farther among stones.
MAX_ITERATION_COUNT = 4  # Removing a branch can turn its junction into a tip.


@compile_kernel
def compute_edge_probability(points: np.ndarray, first: int, second: int) -> float:
    """The mean probability along an edge. It is 0 on a bridge, which is longer than the mask is thick."""
    if compute_distance(points, first, second) > 1.5 + max(points[first, THICKNESS], points[second, THICKNESS]):
        return 0.0
    return (points[first, PROBABILITY] + points[second, PROBABILITY]) / 2


@compile_kernel
def _count_unsupported_edges(
    points: np.ndarray, path: np.ndarray, is_branch: bool, neutral_probability: float, min_branch_evidence_px: float
) -> int:
    """The number of edges to remove from the tip at `path[0]`, to maximize the remaining path's evidence."""
    evidence_px = 0.0
    min_evidence_px = 0.0
    edge_count = 0
    for index in range(1, len(path)):
        probability = compute_edge_probability(points, path[index - 1], path[index])
        evidence_px += compute_distance(points, path[index - 1], path[index]) * (probability - neutral_probability)
        if evidence_px < min_evidence_px:
            min_evidence_px = evidence_px
            edge_count = index
    is_spur = (
        compute_distance(points, path[0], path[-1]) < SPUR_BASE_PX + SPUR_THICKNESSES * points[path[-1], THICKNESS]
    )
    required_evidence_px = min_branch_evidence_px * max(points[path[-1], THICKNESS] / REFERENCE_THICKNESS_PX, 1.0)
    if is_branch and (is_spur or evidence_px - min_evidence_px < required_evidence_px):
        return len(path) - 1
    return edge_count


@compile_kernel
def _count_path_points(neighbors: np.ndarray, degrees: np.ndarray, tips: np.ndarray) -> np.ndarray:
    path = np.empty(len(degrees) + 1, np.int64)
    counts = np.empty(len(tips), np.int64)
    for index, tip in enumerate(tips):
        counts[index] = trace_path(neighbors, degrees, tip, neighbors[tip, 0], path)
    return counts


@compile_kernel
def _prune_tips(
    points: np.ndarray,
    neighbors: np.ndarray,
    degrees: np.ndarray,
    tips: np.ndarray,
    neutral_probability: float,
    min_branch_evidence_px: float,
) -> bool:
    """Return whether any junction lost a branch."""
    buffer = np.empty(len(degrees) + 1, np.int64)
    has_changed = False
    for tip in tips:
        if degrees[tip] == 1:
            path = buffer[: trace_path(neighbors, degrees, tip, neighbors[tip, 0], buffer)]
            is_branch = degrees[path[-1]] > PATH_DEGREE
            edge_count = _count_unsupported_edges(points, path, is_branch, neutral_probability, min_branch_evidence_px)
            has_changed |= is_branch and edge_count == len(path) - 1
            for index in range(edge_count):
                remove_edge(neighbors, degrees, path[index], path[index + 1])
    return has_changed


def prune_branches(graph: Graph, neutral_probability: float = 0, min_branch_evidence_px: float = 0) -> None:
    """Remove spurs, tips of negative evidence, and branches with less than `min_branch_evidence_px`.

    Short branches are removed first, so that a fork keeps its longer branch.
    """
    for _ in range(MAX_ITERATION_COUNT):
        tips = np.flatnonzero(graph.degrees == 1)
        tips = tips[np.argsort(_count_path_points(graph.neighbors, graph.degrees, tips), kind="stable")]
        arrays = (graph.points, graph.neighbors, graph.degrees)
        if not _prune_tips(*arrays, tips, float(neutral_probability), float(min_branch_evidence_px)):
            break
