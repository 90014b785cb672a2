"""The reduced, high-pass filtered copy of a frame that is compared with the adjacent cameras' frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_srgb
from crackgauge_core.imaging.pyramid import GrayPyramid

TARGET_SIDE_PX = 640
NEUTRAL_LEVEL = 128
HIGH_PASS_KERNEL_PX = (7, 7)
CONTRAST_GAIN = 12  # Saturates cracks and markings, so that they weigh no more in a correlation than aggregate does.


@dataclass(frozen=True)
class SeamTexture:
    pixels: np.ndarray  # uint8; NEUTRAL_LEVEL equals the local mean
    downscale_factor: int

    def to_image_pixels(self, texture_points_px: np.ndarray) -> np.ndarray:
        return (texture_points_px + 0.5) * self.downscale_factor - 0.5

    def from_image_pixels(self, image_points_px: np.ndarray) -> np.ndarray:
        return (image_points_px + 0.5) / self.downscale_factor - 0.5


def create_seam_texture(pyramid: GrayPyramid, tone: str) -> SeamTexture:
    """`tone` is `Rig.tone`."""
    downscale_factor = min(max(1, round(max(pyramid.shape) / TARGET_SIDE_PX)), *pyramid.shape)
    downscaled_image = to_srgb(pyramid.get_level(downscale_factor), tone)
    local_mean = cv2.blur(downscaled_image, HIGH_PASS_KERNEL_PX)
    pixels = cv2.addWeighted(downscaled_image, CONTRAST_GAIN, local_mean, -CONTRAST_GAIN, NEUTRAL_LEVEL)
    return SeamTexture(pixels, downscale_factor)
