"""The camera's motion between two frames, from their registration or else from their poses."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from crackgauge_core.geodesy import wrap_angle_deg
from edge.store.records import FramePose
from edge.survey.odometry.registration import ImageMotion
from edge.survey.views import MountPose

MIN_TURN_RADIUS_MM = 5000.0  # A larger heading change than this radius allows is GNSS noise.


@dataclass(frozen=True)
class _ErrorModel:
    constant_mm: float
    fraction_of_distance: float

    def compute_max_error_mm(self, distance_mm: float) -> float:
        return self.constant_mm + self.fraction_of_distance * distance_mm


_LATERAL_ERROR = _ErrorModel(15.0, 0.04)
_WHEEL_DISTANCE_ERROR = _ErrorModel(25.0, 0.05)
_GNSS_DISTANCE_ERROR = _ErrorModel(60.0, 0.15)
_IMAGE_ERROR = _ErrorModel(15.0, 0.06)


@dataclass(frozen=True)
class FrameMotion:
    """A similarity transform from the previous frame's coordinates to the current frame's."""

    translation_mm: np.ndarray  # (right, ahead) of the current frame's center, in the previous frame
    rotation_rad: float  # positive for a right turn
    max_error_mm: np.ndarray  # (right, ahead) bound on the error of `translation_mm`
    scale_factor: float = 1.0  # absorbs the error of the two frames' scales, and an uncalibrated tilt

    def transform_points(self, frame_points_mm: np.ndarray) -> np.ndarray:
        """Convert points of shape (N, 2) from the previous frame's coordinates to the current frame's."""
        right_mm, ahead_mm = self.scale_factor * (frame_points_mm - self.translation_mm).T
        cosine = math.cos(self.rotation_rad)
        sine = math.sin(self.rotation_rad)
        return np.column_stack([right_mm * cosine - ahead_mm * sine, right_mm * sine + ahead_mm * cosine])

    def convert_to_vehicle(self, previous_mount: MountPose, mount: MountPose) -> "FrameMotion":
        """Convert a camera's motion to the vehicle's, given the camera's pose in the previous and the current frame."""
        origin_mm = mount.vehicle_to_camera(np.zeros(2)) / self.scale_factor
        right_mm, ahead_mm = self.translation_mm.tolist()
        previous_origin_mm = MountPose(right_mm, ahead_mm, self.rotation_rad).camera_to_vehicle(origin_mm)
        return replace(
            self,
            translation_mm=previous_mount.camera_to_vehicle(previous_origin_mm),
            rotation_rad=self.rotation_rad + previous_mount.yaw_rad - mount.yaw_rad,
        )


def convert_image_motion(image_motion: ImageMotion, previous_mm_per_px: float, mm_per_px: float) -> FrameMotion:
    """Convert a registration to millimeters. Its error bound covers the distortion of an uncalibrated lens."""
    translation_mm = previous_mm_per_px * image_motion.translation_px
    zoom, counterclockwise_rad = cmath.polar(image_motion.zoom_rotation)
    return FrameMotion(
        translation_mm=np.array([translation_mm.real, translation_mm.imag]),
        rotation_rad=-counterclockwise_rad,
        max_error_mm=np.full(2, _IMAGE_ERROR.compute_max_error_mm(abs(translation_mm))),
        scale_factor=mm_per_px / (previous_mm_per_px * zoom),
    )


def estimate_motion(previous_pose: FramePose, pose: FramePose, frame_length_mm: float) -> FrameMotion:
    """Model the motion as an arc, from the changes in chainage and heading.

    The error bound grows with the distance traveled, up to `frame_length_mm`.
    """
    distance_mm = 1e3 * (pose.chainage_m - previous_pose.chainage_m)
    rotation_rad = 0.0
    if previous_pose.heading_deg is not None and pose.heading_deg is not None:
        max_rotation_rad = distance_mm / MIN_TURN_RADIUS_MM
        heading_change_rad = math.radians(wrap_angle_deg(pose.heading_deg - previous_pose.heading_deg))
        rotation_rad = min(max(heading_change_rad, -max_rotation_rad), max_rotation_rad)
    chord_direction = np.array([math.sin(rotation_rad / 2), math.cos(rotation_rad / 2)])

    error_models = (_LATERAL_ERROR, _WHEEL_DISTANCE_ERROR if pose.is_from_wheel else _GNSS_DISTANCE_ERROR)
    max_error_mm = [model.compute_max_error_mm(min(distance_mm, frame_length_mm)) for model in error_models]
    return FrameMotion(distance_mm * chord_direction, rotation_rad, np.array(max_error_mm))
