"""Crack tracking across overlapping frames, so that each part of a crack is counted once.

Frame coordinates are the vehicle coordinates (`views`) of one trigger. For each trigger, the tracker:

1. transforms the tracked points into the frame's coordinates by the camera's motion (`motion`);
2. corrects that estimate by registering them with the frame's polylines (`point_matching`);
3. finds, camera by camera, the parts of those polylines that no earlier frame contains (`polyline_matching`);
4. converts these parts to road coordinates, and merges the clusters that they connect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from edge.measure.branch_grouping import DisjointSets
from edge.store.records import FramePose
from edge.survey.clusters import (
    AHEAD,
    CrackCluster,
    CrackObservation,
    TrackedPolyline,
    compute_edge_lengths,
    snap_endpoints,
)
from edge.survey.motion import FrameMotion, estimate_motion
from edge.survey.point_matching import count_matches, estimate_translation
from edge.survey.polyline_matching import MAX_BRIDGE_FACTOR, NewPolyline, PolylineMatcher
from edge.survey.views import Footprint

# The match tolerance is a fraction of the frame's width, which grows with the relative uncertainty of the scale.
MATCH_TOLERANCE_FRACTION = 0.01
SCALE_UNCERTAINTY_WEIGHT = 0.125

# Multiples of the match tolerance.
ENDPOINT_SNAP_FACTOR = 0.125
REGISTRATION_CELL_FACTOR = 0.5
MIN_DEFERRAL_OVERLAP_FACTOR = 3

_Anchors = tuple[int | None, int | None]  # of a polyline's start and end; see `polyline_matching`


@dataclass(frozen=True)
class CrackDetection:
    """One crack in one frame."""

    frame_polylines_mm: Sequence[np.ndarray]  # each (N, 3): right, ahead, width
    observation: CrackObservation


@dataclass(frozen=True)
class FrameDetections:
    """The cracks of one camera's frame."""

    detections: Sequence[CrackDetection]
    footprint: Footprint
    scale_uncertainty: float  # relative
    next_overlap_mm: float  # with the same camera's next frame
    right_overlap_mm: float = 0.0  # with the frame to its right

    @property
    def tolerance_mm(self) -> float:
        return self.footprint.width_mm * (MATCH_TOLERANCE_FRACTION + SCALE_UNCERTAINTY_WEIGHT * self.scale_uncertainty)

    def list_polylines(self) -> list[np.ndarray]:
        polylines_mm = [polyline for detection in self.detections for polyline in detection.frame_polylines_mm]
        return snap_endpoints(polylines_mm, ENDPOINT_SNAP_FACTOR * self.tolerance_mm)


@dataclass
class TrackedPoints:
    """The crack points that a later frame may contain again. The arrays have one row per point."""

    frame_points_mm: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # in the latest frame
    road_points_mm: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # as stored in the cluster
    cluster_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def __len__(self) -> int:
        return len(self.cluster_ids)

    def extend(self, frame_points_mm: np.ndarray) -> None:
        """Add rows, whose road coordinates and cluster IDs the caller must then set."""
        self.frame_points_mm = np.concatenate([self.frame_points_mm, frame_points_mm])
        self.road_points_mm = np.concatenate([self.road_points_mm, np.zeros_like(frame_points_mm)])
        self.cluster_ids = np.concatenate([self.cluster_ids, np.zeros(len(frame_points_mm), int)])

    def apply_mask(self, keep_mask: np.ndarray) -> None:
        self.frame_points_mm = self.frame_points_mm[keep_mask]
        self.road_points_mm = self.road_points_mm[keep_mask]
        self.cluster_ids = self.cluster_ids[keep_mask]


@dataclass
class CrackTracker:
    """Accumulates the cracks of consecutive frames into clusters. All fields are saved in the checkpoint."""

    clusters: dict[int, CrackCluster] = field(default_factory=dict)  # by cluster ID
    points: TrackedPoints = field(default_factory=TrackedPoints)
    previous_pose: FramePose | None = None
    last_id: int = 0  # Clusters and observations share one ID sequence.

    def add_trigger(
        self, pose: FramePose, frames: Sequence[FrameDetections], motion: FrameMotion | None = None
    ) -> None:
        """Add the frames of one trigger, from left to right.

        `motion` is the measured motion since the previous trigger. If it is None, it is estimated from the poses.
        """
        tolerance_mm = max(frame.tolerance_mm for frame in frames)
        rear_footprint = min((frame.footprint for frame in frames), key=lambda footprint: footprint.near_mm)
        motion_error_mm = self._advance_to_frame(pose, motion, rear_footprint, tolerance_mm)
        cracked_frames = [(frame, frame.list_polylines()) for frame in frames if frame.detections]
        if not cracked_frames:
            return
        all_polylines_mm = [polyline for _, polylines_mm in cracked_frames for polyline in polylines_mm]
        self._register_points(all_polylines_mm, rear_footprint, tolerance_mm, motion_error_mm)
        for frame, polylines_mm in cracked_frames:
            new_parts = self._create_matcher(frame).find_new_polylines(polylines_mm)
            self._add_new_polylines(frame.detections, new_parts, 1e3 * pose.chainage_m)

    def _create_matcher(self, frame: FrameDetections) -> PolylineMatcher:
        """Widths are inaccurate at the image border, so the far and right borders are left to overlapping frames."""
        footprint = frame.footprint
        can_defer = frame.next_overlap_mm > MIN_DEFERRAL_OVERLAP_FACTOR * frame.tolerance_mm
        return PolylineMatcher(
            self.points.frame_points_mm,
            self.points.cluster_ids,
            frame.tolerance_mm,
            max_ahead_mm=footprint.far_mm - frame.tolerance_mm if can_defer else np.inf,
            max_right_mm=footprint.right_mm - frame.right_overlap_mm / 2 if frame.right_overlap_mm > 0 else np.inf,
        )

    def pop_finished_clusters(self) -> list[CrackCluster]:
        """Remove and return the clusters that have no tracked point, and therefore cannot grow."""
        if not self.clusters:
            return []
        active_ids = set(np.unique(self.points.cluster_ids).tolist())
        return [self.clusters.pop(cluster_id) for cluster_id in sorted(self.clusters.keys() - active_ids)]

    def pop_all_clusters(self) -> list[CrackCluster]:
        """Discard the tracked points, then remove and return every cluster."""
        self.points = TrackedPoints()
        return self.pop_finished_clusters()

    def _allocate_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _advance_to_frame(
        self, pose: FramePose, motion: FrameMotion | None, footprint: Footprint, tolerance_mm: float
    ) -> np.ndarray:
        """Transform the tracked points to the frame at `pose`, and discard those too far behind it to be matched.

        Returns the (right, ahead) error bound of the transform in millimeters.
        """
        previous_pose = self.previous_pose
        self.previous_pose = pose
        if previous_pose is None or not self.points:
            return np.zeros(2)
        motion = motion or estimate_motion(previous_pose, pose, footprint.far_mm - footprint.near_mm)
        self.points.frame_points_mm = motion.transform_points(self.points.frame_points_mm)
        min_ahead_mm = footprint.near_mm - motion.max_error_mm[AHEAD] - MAX_BRIDGE_FACTOR * tolerance_mm
        self.points.apply_mask(self.points.frame_points_mm[:, AHEAD] > min_ahead_mm)
        return motion.max_error_mm

    def _register_points(
        self, polylines_mm: list[np.ndarray], footprint: Footprint, tolerance_mm: float, max_error_mm: np.ndarray
    ) -> None:
        """Translate the tracked points, by at most `max_error_mm`, onto the frame's polylines.

        Parallel cracks overlap more as they are translated along their axis, which can outweigh a short transverse
        one. A translation is therefore rejected if it reduces the matches of the points that stay inside `footprint`.
        """
        points_mm = self.points.frame_points_mm
        target_points_mm = np.concatenate(polylines_mm)[:, :2]
        translation_mm = estimate_translation(
            points_mm,
            target_points_mm,
            point_spacing_mm=float(np.median(compute_edge_lengths(target_points_mm))),
            cell_size_mm=REGISTRATION_CELL_FACTOR * tolerance_mm,
            max_translation_mm=max_error_mm,
        )
        if not translation_mm.any():
            return
        visible_points_mm = points_mm[points_mm[:, AHEAD] + min(translation_mm[AHEAD], 0) > footprint.near_mm]
        match_count = count_matches(visible_points_mm, target_points_mm, tolerance_mm)
        if count_matches(visible_points_mm + translation_mm, target_points_mm, tolerance_mm) >= match_count:
            self.points.frame_points_mm = points_mm + translation_mm

    def _add_new_polylines(
        self, detections: Sequence[CrackDetection], new_parts: list[list[NewPolyline]], chainage_mm: float
    ) -> None:
        """`new_parts` has one list for each polyline of each detection, in order."""
        observation_ids = [self._allocate_id() for _ in detections]
        remaining_parts = iter(new_parts)
        observed_polylines = [
            (polyline, observation_id, detection.observation)
            for observation_id, detection in zip(observation_ids, detections, strict=True)
            for parts in islice(remaining_parts, len(detection.frame_polylines_mm))
            for polyline in parts
        ]
        if not observed_polylines:
            return
        start_index = len(self.points)
        self.points.extend(np.concatenate([polyline.frame_points_mm for polyline, _, _ in observed_polylines])[:, :2])
        merged_ids = DisjointSets()  # The points are relabeled once, at the end.
        endpoint_indices: dict[tuple[float, ...], int] = {}
        for polyline, observation_id, observation in observed_polylines:
            # An end without an anchor may share a junction with a polyline added earlier in this frame.
            start_point, end_point = (tuple(polyline.frame_points_mm[index, :2].tolist()) for index in (0, -1))
            anchors = (
                endpoint_indices.get(start_point) if polyline.start_anchor is None else polyline.start_anchor,
                endpoint_indices.get(end_point) if polyline.end_anchor is None else polyline.end_anchor,
            )
            road_points_mm = self._convert_to_road_coordinates(polyline.frame_points_mm, anchors, chainage_mm)
            cluster_id = self._merge_clusters(anchors, CrackCluster([], {observation_id: observation}), merged_ids)
            self.clusters[cluster_id].polylines.append(TrackedPolyline.from_observation(road_points_mm, observation_id))

            stop_index = start_index + len(road_points_mm)
            self.points.road_points_mm[start_index:stop_index] = road_points_mm[:, :2]
            self.points.cluster_ids[start_index:stop_index] = cluster_id
            endpoint_indices[start_point] = start_index
            endpoint_indices[end_point] = stop_index - 1
            start_index = stop_index
        old_ids, id_indices = np.unique(self.points.cluster_ids, return_inverse=True)
        self.points.cluster_ids = np.array([merged_ids.find_root(old_id) for old_id in old_ids.tolist()])[id_indices]

    def _merge_clusters(self, anchors: _Anchors, cluster: CrackCluster, merged_ids: DisjointSets) -> int:
        """Merge `cluster` with the clusters of `anchors`, and return the new ID of the result."""
        cluster_id = self._allocate_id()
        for anchor in anchors:
            if anchor is None:
                continue
            anchor_cluster_id = merged_ids.find_root(int(self.points.cluster_ids[anchor]))
            if merged_ids.merge_sets(cluster_id, anchor_cluster_id):  # False at the second anchor of a closed loop
                anchor_cluster = self.clusters.pop(anchor_cluster_id)
                anchor_cluster.extend(cluster)
                cluster = anchor_cluster
        self.clusters[cluster_id] = cluster
        return cluster_id

    def _convert_to_road_coordinates(self, points_mm: np.ndarray, anchors: _Anchors, chainage_mm: float) -> np.ndarray:
        """Convert a polyline of shape (N, 3), so that its anchored ends equal their anchors' stored coordinates.

        The residual at each anchor is distributed linearly along the polyline, so that it adds no length.
        """
        road_points_mm = points_mm.astype(np.float64)
        road_points_mm[:, AHEAD] += chainage_mm
        positions_mm = road_points_mm[:, :2]
        anchored_ends_mm = {
            end_index: self.points.road_points_mm[anchor]
            for end_index, anchor in zip((0, -1), anchors, strict=True)
            if anchor is not None
        }
        residuals_mm = np.zeros((2, 2))
        for end_index, anchor_mm in anchored_ends_mm.items():
            residuals_mm[end_index] = anchor_mm - positions_mm[end_index]
        if residuals_mm.any():
            positions_mm += np.linspace(residuals_mm[0], residuals_mm[-1], len(positions_mm))
        for end_index, anchor_mm in anchored_ends_mm.items():
            positions_mm[end_index] = anchor_mm  # Junctions are found by exact equality, so remove rounding error.
        return road_points_mm
