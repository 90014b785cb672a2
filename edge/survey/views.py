"""One camera's frame, positioned in vehicle coordinates.

Vehicle coordinates are (right, ahead) in millimeters from the point that the camera and antenna offsets start from.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.points import as_complex, as_pairs
from calibration.rig import Rig
from calibration.scale import Scale, pixel_to_road, road_to_pixel
from edge.config import CameraMount
from edge.survey.frame_analysis import FrameAnalysis


@dataclass(frozen=True)
class MountPose:
    """The vehicle coordinates of a frame's center, and the frame's rotation."""

    right_mm: float = 0.0
    ahead_mm: float = 0.0
    yaw_rad: float = 0.0  # clockwise, seen from above

    @classmethod
    def from_config(cls, mount: CameraMount) -> "MountPose":
        return cls(1e3 * mount.offset_right_m, 1e3 * mount.offset_ahead_m, math.radians(mount.yaw_deg))

    def camera_to_vehicle(self, points_mm: np.ndarray) -> np.ndarray:
        """Convert (right, ahead) points of shape (..., 2), relative to the frame's center, to vehicle coordinates."""
        return as_pairs(as_complex(points_mm) * cmath.exp(-1j * self.yaw_rad) + complex(self.right_mm, self.ahead_mm))

    def vehicle_to_camera(self, points_mm: np.ndarray) -> np.ndarray:
        return as_pairs((as_complex(points_mm) - complex(self.right_mm, self.ahead_mm)) * cmath.exp(1j * self.yaw_rad))


@dataclass(frozen=True)
class Footprint:
    """The road that a frame covers, in vehicle coordinates. It covers `near_mm` to `far_mm` across its full width."""

    near_mm: float
    far_mm: float
    width_mm: float
    center_right_mm: float = 0.0

    @property
    def length_mm(self) -> float:
        return self.far_mm - self.near_mm

    @property
    def left_mm(self) -> float:
        return self.center_right_mm - self.width_mm / 2

    @property
    def right_mm(self) -> float:
        return self.center_right_mm + self.width_mm / 2


@dataclass(frozen=True)
class CameraView:
    """A usable frame that has a scale."""

    analysis: FrameAnalysis
    rig: Rig
    scale: Scale
    mount: MountPose

    @property
    def camera_index(self) -> int:
        return self.analysis.frame.camera_index

    def pixel_to_vehicle(self, points_px: np.ndarray) -> np.ndarray:
        """Convert image coordinates (x, y) of shape (..., 2) to vehicle coordinates."""
        camera_points_mm = pixel_to_road(points_px, self.analysis.image_shape, self.rig, self.scale.mm_per_px)
        return self.mount.camera_to_vehicle(camera_points_mm)

    def vehicle_to_pixel(self, points_mm: np.ndarray) -> np.ndarray:
        camera_points_mm = self.mount.vehicle_to_camera(points_mm)
        return road_to_pixel(camera_points_mm, self.analysis.image_shape, self.rig, self.scale.mm_per_px)

    @cached_property
    def footprint(self) -> Footprint:
        """Lens distortion, tilt and yaw can make the projected image differ from an upright rectangle."""
        corners_px = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * self.analysis.image_shape[::-1] - 0.5
        right_mm, ahead_mm = np.sort(self.pixel_to_vehicle(corners_px), axis=0).T.tolist()
        mean_width_mm = (right_mm[2] + right_mm[3] - right_mm[0] - right_mm[1]) / 2
        return Footprint(ahead_mm[1], ahead_mm[2], mean_width_mm, center_right_mm=sum(right_mm) / 4)
