"""Conversion of a trigger's frames to the input of the crack tracker."""

from collections.abc import Sequence

import numpy as np

from calibration.rig import Rig
from calibration.scale import Scale
from edge.survey.clusters import WIDTH, CrackCluster, CrackObservation, TrackedPolyline, snap_endpoints
from edge.survey.crack_tracker import CrackDetection, FrameDetections
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.seam_joints import remove_seam_joints
from edge.survey.trigger_coverage import find_next_chainage_m
from edge.survey.trigger_odometry import Trigger
from edge.survey.views import CameraView, MountPose


def list_frame_detections(
    chainage_m: float, views: Sequence[CameraView], lookahead: Sequence[Trigger]
) -> list[FrameDetections]:
    """`views` are sorted from left to right."""
    frames = []
    for view, right_view in zip(views, [*views[1:], None], strict=True):
        footprint = view.footprint
        next_chainage_m = find_next_chainage_m(lookahead, view.camera_index)
        step_mm = np.inf if next_chainage_m is None else 1e3 * (next_chainage_m - chainage_m)
        frame = FrameDetections(
            remove_seam_joints(_create_detections(view.analysis, view.rig, view.scale, view.mount), view, views),
            footprint,
            view.scale.uncertainty,
            next_overlap_mm=footprint.length_mm - step_mm,
            right_overlap_mm=footprint.right_mm - right_view.footprint.left_mm if right_view else 0.0,
        )
        frames.append(frame)
    return frames


def create_untracked_clusters(
    analysis: FrameAnalysis, rig: Rig, scale: Scale | None, mount: MountPose
) -> list[CrackCluster]:
    """Return one cluster for each crack of a frame whose overlap with other frames is unknown."""
    frame_to_road_mm = np.array([0, 1e3 * analysis.frame.pose.chainage_m, 0])
    pixel_size = scale.mm_per_px if scale else 1.0
    clusters = []
    for detection in _create_detections(analysis, rig, scale, mount):
        polylines = [
            TrackedPolyline.from_observation(frame_points_mm + frame_to_road_mm, observation_id=0)
            for frame_points_mm in snap_endpoints(detection.frame_polylines_mm, pixel_size)
        ]
        clusters.append(CrackCluster(polylines, {0: detection.observation}))
    return clusters


def _create_detections(
    analysis: FrameAnalysis, rig: Rig, scale: Scale | None, mount: MountPose
) -> list[CrackDetection]:
    """Project the frame's cracks to vehicle coordinates, which are in pixels if `scale` is None."""
    mm_per_px = scale.mm_per_px if scale else 1.0
    detections = []
    for crack, crop in analysis.cracks:
        observation = CrackObservation(
            pose=analysis.frame.pose,
            scale=scale,
            confidence=float(crack.confidence),
            width_uncertainty_px=float(crack.width_uncertainty_px),
            below_resolution=bool(crack.below_resolution),
            crop=crop,
            is_filled=crack.is_filled,
        )
        polylines_mm = [
            np.column_stack([mount.camera_to_vehicle(polyline[:, :WIDTH]), polyline[:, WIDTH:]])
            for polyline in crack.project_to_road(analysis.image_shape, rig, mm_per_px)
        ]
        detections.append(CrackDetection(polylines_mm, observation))
    return detections
