"""A camera model: lens blur, motion blur, shot noise, sRGB encoding and JPEG compression."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.color import linear_to_srgb

READ_NOISE_INTENSITY = 0.005  # The linear intensity whose shot noise equals the sensor's read noise.


@dataclass(frozen=True)
class Camera:
    blur_px: float = 0.8  # The sigma of the Gaussian point spread function.
    motion_px: float = 0.0  # The length of the vertical motion blur.
    noise: float = 0.008  # The standard deviation at full scale; proportional to the square root of the intensity.
    gain: float = 1.0

    def capture_image(self, rng: np.random.Generator, intensity: np.ndarray) -> np.ndarray:
        """Convert linear `intensity`, grayscale or BGR, to a uint8 sRGB image of the same shape."""
        intensity = cv2.GaussianBlur(intensity * np.float32(self.gain), (0, 0), self.blur_px)
        if self.motion_px > 1:
            row_offsets = np.arange(-int(self.motion_px), int(self.motion_px) + 1)
            kernel = np.clip(self.motion_px / 2 + 0.5 - np.abs(row_offsets), 0, 1)
            intensity = cv2.filter2D(intensity, -1, kernel[:, None] / kernel.sum())
        noise_sigma = self.noise * np.sqrt(np.maximum(intensity, 0) + READ_NOISE_INTENSITY)
        return linear_to_srgb(intensity + noise_sigma * rng.standard_normal(intensity.shape, np.float32))


def apply_jpeg_compression(image: np.ndarray, quality: int) -> np.ndarray:
    """Encode `image` as JPEG with `quality` (0 to 100) and decode it again."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
