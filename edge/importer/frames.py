"""The image operations that photos and videos share."""

from pathlib import Path

import numpy as np
import simplejpeg

from calibration.rig import Rig
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.survey.odometry.features import TextureFeatures, extract_features
from edge.survey.odometry.registration import register_features

JPEG_QUALITY = 95
FRAME_DIRECTORY_NAME = "frames"
_UNCALIBRATED_RIG = Rig()


class FrameWriter:
    """Writes numbered image files into a recording's directory."""

    def __init__(self, recording_directory: Path) -> None:
        self._recording_directory = recording_directory
        self._frame_count = 0
        (recording_directory / FRAME_DIRECTORY_NAME).mkdir()

    def write_frame(self, content: bytes, suffix: str = ".jpg") -> str:
        """Return the new file's path, relative to the recording's directory."""
        image_name = f"{FRAME_DIRECTORY_NAME}/{self._frame_count:07}{suffix}"
        (self._recording_directory / image_name).write_bytes(content)
        self._frame_count += 1
        return image_name


def encode_jpeg(image: np.ndarray) -> bytes:
    """Encode a contiguous uint8 gray or BGR image. Chroma is not subsampled, because laser spots are found by color."""
    if not image.shape[2:]:
        return simplejpeg.encode_jpeg(image[..., None], JPEG_QUALITY, "GRAY", "Gray")
    return simplejpeg.encode_jpeg(image, JPEG_QUALITY, "BGR", "444")


def compute_features(image: np.ndarray) -> TextureFeatures:
    return extract_features(GrayPyramid(image), _UNCALIBRATED_RIG)


def measure_step_px(previous_features: TextureFeatures, current_features: TextureFeatures) -> float | None:
    """Return how far the road moved between two frames, or None if their textures do not match."""
    motion = register_features(previous_features, current_features)
    return None if motion is None else abs(motion.step_px)
