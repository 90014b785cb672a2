"""Splitting of a cluster into cracks, and of a long crack into segments, in road coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.measure.branch_grouping import group_chains
from edge.measure.classification import CrackPattern, classify_crack
from edge.measure.graph import Graph
from edge.survey.clusters import (
    AHEAD,
    RIGHT,
    UNASSIGNED_CRACK_NUMBER,
    CrackCluster,
    CrackObservation,
    TrackedPolyline,
    compute_edge_lengths,
    find_true_runs,
)

SEGMENT_LENGTH_MM = 10_000.0
MAX_NETWORK_EXTENT_MM = 1.05 * SEGMENT_LENGTH_MM  # A network is split only above this, to avoid a very short remainder.
FINALIZATION_DISTANCE_MM = 3_000.0  # Within this distance of the camera, a polyline may still join a network.
MAX_CLUSTER_EXTENT_MM = SEGMENT_LENGTH_MM + FINALIZATION_DISTANCE_MM + 1000
MIN_CRACK_LENGTH_PX = 12  # Shorter cracks are artifacts of two frames that locate one polyline slightly differently.


@dataclass(frozen=True)
class Segment:
    """An entire crack, or a part of at most about SEGMENT_LENGTH_MM. It becomes one row in the store."""

    crack_number: int
    segment_index: int
    polylines: list[TrackedPolyline]
    pattern: CrackPattern  # Its outline is relative to `start_chainage_mm`.
    start_chainage_mm: float
    observations: dict[int, CrackObservation]  # by observation ID, in ascending order


def exceeds_max_extent(cluster: CrackCluster, camera_chainage_mm: float) -> bool:
    """Return whether `cluster` starts so far behind the camera that its first segment should be stored now."""
    start_chainage_mm = min(min(polyline.chainages_mm[0], polyline.chainages_mm[-1]) for polyline in cluster.polylines)
    return bool(camera_chainage_mm - start_chainage_mm > MAX_CLUSTER_EXTENT_MM)


def pop_final_segments(
    cluster: CrackCluster, allocate_crack_number: Callable[[], int], camera_chainage_mm: float = np.inf
) -> list[Segment]:
    """Remove from `cluster`, and return, the segments that end over FINALIZATION_DISTANCE_MM behind the camera."""
    final_chainage_mm = camera_chainage_mm - FINALIZATION_DISTANCE_MM
    min_length_mm = MIN_CRACK_LENGTH_PX * _compute_mean_mm_per_px(cluster)
    segments: list[Segment] = []
    remaining_polylines: list[TrackedPolyline] = []
    for polylines in _group_into_cracks(cluster):
        crack_number = int(max(polyline.crack_numbers.max() for polyline in polylines))
        is_new = crack_number == UNASSIGNED_CRACK_NUMBER
        is_final = _compute_end_chainage_mm(polylines) < final_chainage_mm
        if is_new and is_final and _compute_length_mm(polylines) < min_length_mm:
            continue

        final_parts, remainder = _split_crack(polylines, _has_scale(cluster), final_chainage_mm)
        if is_new and final_parts:
            crack_number = allocate_crack_number()
        segments += [_create_segment(cluster, crack_number, part, pattern) for part, pattern in final_parts]
        remaining_polylines += [
            replace(polyline, crack_numbers=np.full(len(polyline), crack_number)) for polyline in remainder
        ]
    _retain_polylines(cluster, remaining_polylines)
    return segments


def _group_into_cracks(cluster: CrackCluster) -> list[list[TrackedPolyline]]:
    """Group the polylines by the rule used for a single image. One frame may contain only the start of a branch."""
    if len(cluster.polylines) == 1:
        return [cluster.polylines]
    points = TrackedPolyline.concatenate(cluster.polylines)

    # Points with identical coordinates become one graph node. Complex keys sort faster than `np.unique(axis=0)`.
    coordinate_keys = points.road_points_mm[:, RIGHT] + 1j * points.road_points_mm[:, AHEAD]
    _, first_point_indices, node_indices = np.unique(coordinate_keys, return_index=True, return_inverse=True)
    nodes = points[first_point_indices]

    edges = _find_unique_edges(node_indices, [len(polyline) for polyline in cluster.polylines])
    graph = Graph.from_edges(nodes.road_points_mm / _compute_mean_mm_per_px(cluster), edges)
    return [[nodes[chain] for chain in chains] for chains in group_chains(graph)]


def _find_unique_edges(node_indices: np.ndarray, point_counts: Sequence[int]) -> np.ndarray:
    """Return the node pairs that are consecutive in a polyline, shape (edge_count, 2), in order of first occurrence.

    `node_indices` holds the node of each point of the concatenated polylines, whose sizes are `point_counts`.
    """
    pairs = np.column_stack([node_indices[:-1], node_indices[1:]])
    is_edge = pairs[:, 0] != pairs[:, 1]
    is_edge[np.cumsum(point_counts)[:-1] - 1] = False  # These pairs span two polylines.
    edges = np.sort(pairs[is_edge], axis=1)
    edge_keys = edges[:, 0] * len(node_indices) + edges[:, 1]
    _, first_indices = np.unique(edge_keys, return_index=True)
    return edges[np.sort(first_indices)]


def _split_crack(
    polylines: list[TrackedPolyline], has_scale: bool, final_chainage_mm: float
) -> tuple[list[tuple[list[TrackedPolyline], CrackPattern]], list[TrackedPolyline]]:
    """Return the polylines and pattern of each segment that ends before `final_chainage_mm`, and the remainder."""
    crack_pattern = _classify_polylines(polylines, has_scale)
    crack_start_mm = _compute_start_chainage_mm(polylines)
    is_network = crack_pattern.area is not None
    final_parts = []
    while polylines:
        part, remainder = _split_first_segment(polylines, is_network) if has_scale else (polylines, [])
        if _compute_end_chainage_mm(part) >= final_chainage_mm:
            break
        # The segments of a linear crack share its type. Each segment of a network has its own outline and area.
        is_entire_crack = not remainder and _compute_start_chainage_mm(part) == crack_start_mm
        pattern = _classify_polylines(part, has_scale) if is_network and not is_entire_crack else crack_pattern
        final_parts.append((part, pattern))
        polylines = remainder
    return final_parts, polylines


def _split_first_segment(
    polylines: list[TrackedPolyline], is_network: bool
) -> tuple[list[TrackedPolyline], list[TrackedPolyline]]:
    """Return the polylines of the first segment, and the remainder. Both contain the points at the split."""
    edge_mask = _select_first_segment_edges(polylines, is_network)
    edge_masks = np.split(edge_mask, np.cumsum([len(polyline) - 1 for polyline in polylines])[:-1])
    first_segment: list[TrackedPolyline] = []
    remainder: list[TrackedPolyline] = []
    for polyline, mask in zip(polylines, edge_masks, strict=True):
        first_segment += [polyline[start : stop + 1] for start, stop in find_true_runs(mask)]
        remainder += [polyline[start : stop + 1] for start, stop in find_true_runs(~mask)]
    return first_segment, remainder


def _select_first_segment_edges(polylines: list[TrackedPolyline], is_network: bool) -> np.ndarray:
    """Return a mask over all edges. SEGMENT_LENGTH_MM is chainage for a network and arc length for a linear crack."""
    midpoint_chainages_mm = np.concatenate(
        [(polyline.chainages_mm[1:] + polyline.chainages_mm[:-1]) / 2 for polyline in polylines]
    )
    if is_network:
        extent_mm = SEGMENT_LENGTH_MM if np.ptp(midpoint_chainages_mm) > MAX_NETWORK_EXTENT_MM else np.inf
        return midpoint_chainages_mm < midpoint_chainages_mm.min() + extent_mm
    edge_lengths_mm = np.concatenate([compute_edge_lengths(polyline.road_points_mm) for polyline in polylines])
    chainage_order = np.argsort(midpoint_chainages_mm, kind="stable")
    edge_mask = np.zeros(len(edge_lengths_mm), bool)
    edge_mask[chainage_order] = np.cumsum(edge_lengths_mm[chainage_order]) <= SEGMENT_LENGTH_MM
    return edge_mask


def _create_segment(
    cluster: CrackCluster, crack_number: int, polylines: list[TrackedPolyline], pattern: CrackPattern
) -> Segment:
    """Create the next segment of `crack_number`, and count it in `cluster`."""
    segment_index = cluster.stored_segment_counts.get(crack_number, 0)
    cluster.stored_segment_counts[crack_number] = segment_index + 1
    observations = _select_observations(cluster, polylines)
    return Segment(crack_number, segment_index, polylines, pattern, _compute_start_chainage_mm(polylines), observations)


def _retain_polylines(cluster: CrackCluster, polylines: list[TrackedPolyline]) -> None:
    """Reduce `cluster` to `polylines` and the observations and segment counts that they refer to."""
    crack_numbers = {int(polyline.crack_numbers[0]) for polyline in polylines}
    cluster.polylines = polylines
    cluster.observations = _select_observations(cluster, polylines)
    cluster.stored_segment_counts = {
        crack_number: count
        for crack_number, count in cluster.stored_segment_counts.items()
        if crack_number in crack_numbers
    }


def _select_observations(cluster: CrackCluster, polylines: list[TrackedPolyline]) -> dict[int, CrackObservation]:
    if not polylines:
        return {}
    observation_ids = np.unique(np.concatenate([polyline.observation_ids for polyline in polylines])).tolist()
    return {observation_id: cluster.observations[observation_id] for observation_id in observation_ids}


def _classify_polylines(polylines: list[TrackedPolyline], has_scale: bool) -> CrackPattern:
    origin_mm = (0, _compute_start_chainage_mm(polylines), 0)
    return classify_crack([polyline.road_points_mm - origin_mm for polyline in polylines], has_scale)


def _has_scale(cluster: CrackCluster) -> bool:
    return all(observation.scale for observation in cluster.observations.values())


def _compute_mean_mm_per_px(cluster: CrackCluster) -> float:
    """Without a scale, coordinates are in pixels and the factor is 1."""
    scales = [observation.scale for observation in cluster.observations.values()]
    return float(np.mean([scale.mm_per_px if scale else 1.0 for scale in scales]))


def _compute_start_chainage_mm(polylines: list[TrackedPolyline]) -> float:
    return float(min(polyline.chainages_mm.min() for polyline in polylines))


def _compute_end_chainage_mm(polylines: list[TrackedPolyline]) -> float:
    return float(max(polyline.chainages_mm.max() for polyline in polylines))


def _compute_length_mm(polylines: list[TrackedPolyline]) -> float:
    return float(sum(compute_edge_lengths(polyline.road_points_mm).sum() for polyline in polylines))
