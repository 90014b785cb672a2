"""Comparison of one frame's polylines with the points tracked from earlier frames, in frame coordinates.

A point is *matched* if a tracked point lies within the match tolerance. Each run of unmatched points is a new
polyline. An *anchor* is the index of the tracked point to which an end of a new polyline connects.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge.survey.clusters import WIDTH, find_true_runs
from edge.survey.nearest_points import find_nearest_points

# Multiples of the match tolerance.
MAX_DEVIATION_FACTOR = 2.0  # A run that leaves a tracked polyline by less than this is a duplicate of it.
MAX_BRIDGE_FACTOR = 4.0  # The longest gap that is bridged between a free end and a tracked point.

MIN_BRIDGE_COSINE = 0.7  # of the angle between a bridge and the tangent at the free end
TANGENT_POINT_COUNT = 8  # The tangent at an end is estimated over this many points.


@dataclass(frozen=True)
class NewPolyline:
    """A polyline that no earlier frame contains. An anchored end lies exactly on its tracked point."""

    frame_points_mm: np.ndarray  # (N, 3): right, ahead, width
    start_anchor: int | None
    end_anchor: int | None


@dataclass(frozen=True)
class _PolylineMatch:
    """One input polyline and the nearest tracked point of each of its N points."""

    frame_points_mm: np.ndarray  # (N, 3)
    nearest_indices: np.ndarray  # (N,)
    distances_mm: np.ndarray  # (N,)
    tolerance_mm: float  # includes half of the polyline's mean width

    @property
    def matched_mask(self) -> np.ndarray:
        return self.distances_mm < self.tolerance_mm


@dataclass(frozen=True)
class _RunEnd:
    """The connection at one end of a run of unmatched points."""

    anchor: int | None = None
    continues_tracked_polyline: bool = False
    is_junction: bool = False


class PolylineMatcher:
    """Finds the new parts of one frame's polylines. Create one instance per frame."""

    def __init__(
        self,
        tracked_points_mm: np.ndarray,
        cluster_ids: np.ndarray,
        tolerance_mm: float,
        max_ahead_mm: float,
        max_right_mm: float = np.inf,
    ) -> None:
        """`tracked_points_mm` has shape (M, 2) and `cluster_ids` (M,). Points past a maximum are never new."""
        self._tracked_points_mm = tracked_points_mm
        self._cluster_ids = cluster_ids
        self._tolerance_mm = tolerance_mm
        self._max_position_mm = np.array([max_right_mm, max_ahead_mm])
        self._linked_cluster_pairs: set[frozenset[int]] = set()

    def find_new_polylines(self, polylines_mm: Sequence[np.ndarray]) -> list[list[NewPolyline]]:
        """Return the new parts of each of `polylines_mm`, which are arrays of shape (N, 3)."""
        endpoint_counts = Counter(tuple(polyline[index, :2]) for polyline in polylines_mm for index in (0, -1))
        junctions = {endpoint for endpoint, count in endpoint_counts.items() if count > 1}
        return [list(self._extract_new_parts(match, junctions)) for match in self._match_points(polylines_mm)]

    def _match_points(self, polylines_mm: Sequence[np.ndarray]) -> Iterator[_PolylineMatch]:
        indices, distances_mm = find_nearest_points(np.concatenate(polylines_mm)[:, :2], self._tracked_points_mm)
        start = 0
        for polyline in polylines_mm:
            stop = start + len(polyline)
            tolerance_mm = self._tolerance_mm + float(polyline[:, WIDTH].mean()) / 2
            yield _PolylineMatch(polyline, indices[start:stop], distances_mm[start:stop], tolerance_mm)
            start = stop

    def _extract_new_parts(self, match: _PolylineMatch, junctions: set[tuple[float, ...]]) -> Iterator[NewPolyline]:
        new_mask = ~match.matched_mask & (match.frame_points_mm[:, :2] < self._max_position_mm).all(axis=1)
        for start, stop in find_true_runs(new_mask):
            run_start = self._classify_run_end(match, start, -1, junctions)
            run_end = self._classify_run_end(match, stop - 1, 1, junctions)
            is_duplicate = (
                (run_start.continues_tracked_polyline or run_end.continues_tracked_polyline)
                and not (run_start.is_junction or run_end.is_junction)
                and match.distances_mm[start:stop].max() < MAX_DEVIATION_FACTOR * match.tolerance_mm
            )
            if is_duplicate:
                new_mask[start:stop] = False
                continue
            polyline = self._extend_to_anchors(match.frame_points_mm[start:stop], run_start.anchor, run_end.anchor)
            if len(polyline.frame_points_mm) > 1:
                yield polyline
        yield from self._link_clusters(match, new_mask)

    def _classify_run_end(
        self, match: _PolylineMatch, end_index: int, outward_step: int, junctions: set[tuple[float, ...]]
    ) -> _RunEnd:
        """`outward_step` is -1 at the first point of a run and 1 at its last point."""
        neighbor_index = end_index + outward_step
        if 0 <= neighbor_index < len(match.frame_points_mm):
            if match.matched_mask[neighbor_index]:
                return _RunEnd(int(match.nearest_indices[neighbor_index]), continues_tracked_polyline=True)
            return _RunEnd()  # The polyline continues past `max_ahead_mm`.
        if tuple(match.frame_points_mm[end_index, :2]) in junctions:
            return _RunEnd(is_junction=True)
        return _RunEnd(self._find_bridge_anchor(match, end_index, outward_step))

    def _find_bridge_anchor(self, match: _PolylineMatch, end_index: int, outward_step: int) -> int | None:
        """Return the tracked point nearest to a free end, if it is close and the polyline points toward it."""
        if match.distances_mm[end_index] >= MAX_BRIDGE_FACTOR * self._tolerance_mm:
            return None
        points_mm = match.frame_points_mm[:, :2]
        anchor = int(match.nearest_indices[end_index])
        inner_index = np.clip(end_index - TANGENT_POINT_COUNT * outward_step, 0, len(points_mm) - 1)
        tangent_mm = points_mm[end_index] - points_mm[inner_index]
        bridge_mm = self._tracked_points_mm[anchor] - points_mm[end_index]
        is_aligned = tangent_mm @ bridge_mm >= MIN_BRIDGE_COSINE * np.hypot(*tangent_mm) * np.hypot(*bridge_mm)
        return anchor if is_aligned else None

    def _extend_to_anchors(self, run_mm: np.ndarray, start_anchor: int | None, end_anchor: int | None) -> NewPolyline:
        parts_mm = [run_mm]
        if start_anchor is not None:
            parts_mm.insert(0, self._create_anchor_point(start_anchor, run_mm[0, WIDTH]))
        if end_anchor is not None:
            parts_mm.append(self._create_anchor_point(end_anchor, run_mm[-1, WIDTH]))
        return NewPolyline(np.vstack(parts_mm), start_anchor, end_anchor)

    def _link_clusters(self, match: _PolylineMatch, new_mask: np.ndarray) -> Iterator[NewPolyline]:
        """Yield a two-point link where the polyline passes from one cluster to another with no new run between.

        This occurs where earlier frames detected one crack as several closely spaced components.
        """
        matched_indices = np.flatnonzero(match.matched_mask)
        matched_cluster_ids = self._cluster_ids[match.nearest_indices[matched_indices]]
        for transition in np.flatnonzero(np.diff(matched_cluster_ids)).tolist():
            before_index, after_index = matched_indices[transition : transition + 2]
            cluster_pair = frozenset(matched_cluster_ids[transition : transition + 2].tolist())
            if cluster_pair in self._linked_cluster_pairs or new_mask[before_index:after_index].any():
                continue
            self._linked_cluster_pairs.add(cluster_pair)
            anchors = match.nearest_indices[[before_index, after_index]].tolist()
            width_mm = match.frame_points_mm[before_index, WIDTH]
            yield NewPolyline(np.vstack([self._create_anchor_point(anchor, width_mm) for anchor in anchors]), *anchors)

    def _create_anchor_point(self, anchor: int, width_mm: float) -> np.ndarray:
        return np.append(self._tracked_points_mm[anchor], width_mm)
