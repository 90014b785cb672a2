"""Removal of a sawn joint that one camera recognized from the detections of its neighbor, in vehicle coordinates.

A joint is recognized by its straightness over a long distance. A camera's part of it may be too short or too spalled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.survey.clusters import RIGHT, WIDTH, compute_edge_lengths
from edge.survey.crack_tracker import CrackDetection
from edge.survey.views import CameraView
from engines.joints import ERASE_MARGIN_PX, MIN_JOINT_LENGTH_PX, MIN_SEED_LENGTH_PX

MIN_CROSSING_COSINE = 0.7  # between a joint and the lateral axis. A joint along the seam does not continue past it.
DIRECTION_TOLERANCE_RAD = 0.01  # the error of a joint's fitted direction, and lens distortion
MIN_INLIER_FRACTION = 0.9  # of a polyline's points; its end at a junction leaves the joint


@dataclass(frozen=True)
class _JointExtension:
    """The straight continuation of a joint from the point where it leaves its frame."""

    origin_mm: np.ndarray  # (right, ahead)
    direction: np.ndarray  # unit (right, ahead)
    half_width_mm: float
    min_length_mm: float  # A shorter polyline may be the part of a crack that crosses the joint.

    def contains_polyline(self, polyline_mm: np.ndarray) -> bool:
        offsets_mm = polyline_mm[:, :WIDTH] - self.origin_mm
        deviations_mm = np.abs(offsets_mm @ (-self.direction[1], self.direction[0]))
        is_inlier = deviations_mm < self.half_width_mm + DIRECTION_TOLERANCE_RAD * np.abs(offsets_mm @ self.direction)
        return is_inlier.mean() >= MIN_INLIER_FRACTION and compute_edge_lengths(polyline_mm).sum() >= self.min_length_mm


def remove_seam_joints(
    detections: list[CrackDetection], view: CameraView, views: Sequence[CameraView]
) -> list[CrackDetection]:
    """Return the `detections` of `view` without the polylines that continue a joint of another of `views`."""
    extensions = [extension for other in views if other is not view for extension in _extend_joints(other, view)]
    if not extensions:
        return detections
    remaining_detections = []
    for detection in detections:
        polylines_mm = [
            polyline_mm
            for polyline_mm in detection.frame_polylines_mm
            if not any(extension.contains_polyline(polyline_mm) for extension in extensions)
        ]
        if polylines_mm:
            remaining_detections.append(replace(detection, frame_polylines_mm=polylines_mm))
    return remaining_detections


def _extend_joints(source: CameraView, target: CameraView) -> Iterator[_JointExtension]:
    """Yield an extension for each joint of `source` that crosses the seam into `target`."""
    mm_per_px = source.scale.mm_per_px
    footprint = target.footprint
    for joint in source.analysis.joints:
        points_mm = source.pixel_to_vehicle(joint.points)
        center_distances_mm = np.abs(points_mm[:, RIGHT] - footprint.center_right_mm)
        if center_distances_mm.min() > footprint.width_mm / 2:
            continue
        end_mm = points_mm[center_distances_mm.argmin()]
        near_points_mm = points_mm[np.linalg.norm(points_mm - end_mm, axis=1) < MIN_JOINT_LENGTH_PX * mm_per_px]
        center_mm = near_points_mm.mean(axis=0)
        direction = np.linalg.svd(near_points_mm - center_mm, full_matrices=False)[2][0]
        if abs(direction[RIGHT]) >= MIN_CROSSING_COSINE:
            yield _JointExtension(
                origin_mm=center_mm + direction * ((end_mm - center_mm) @ direction),
                direction=direction,
                half_width_mm=(joint.width_px / 2 + ERASE_MARGIN_PX) * mm_per_px,
                min_length_mm=MIN_SEED_LENGTH_PX * mm_per_px,
            )
