"""A resized copy of an image, for drawing annotations."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import GRAYSCALE_NDIM


class ScaledCanvas:
    """A BGR copy of a grayscale or BGR image, resized by `scale_factor`."""

    def __init__(self, image: np.ndarray, scale_factor: float) -> None:
        self.scale_factor = scale_factor
        size_px = [max(1, round(side_px * scale_factor)) for side_px in image.shape[1::-1]]
        resized = cv2.resize(image, size_px, interpolation=cv2.INTER_AREA)
        self.image = cv2.cvtColor(resized, cv2.COLOR_GRAY2BGR) if resized.ndim == GRAYSCALE_NDIM else resized

    def to_canvas_point(self, x: float, y: float) -> tuple[int, int]:
        """Convert source image pixels to canvas pixels."""
        return round(x * self.scale_factor), round(y * self.scale_factor)
