"""Downscaled gray copies of one image. Each is computed once, from the next larger one."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_gray


class GrayPyramid:
    """Not thread-safe. OpenCV's area filter is several times faster for a factor of 2 than for any other."""

    def __init__(self, image: np.ndarray) -> None:
        """`image` is uint8 gray or BGR."""
        self.shape = (image.shape[0], image.shape[1])
        self._levels = {1: to_gray(image)}

    def get_level(self, downscale_factor: int) -> np.ndarray:
        """Return the mean of each complete square of `downscale_factor` pixels. The caller must not modify it."""
        if downscale_factor not in self._levels:
            odd_factor = downscale_factor // (downscale_factor & -downscale_factor)
            last_factor = odd_factor if odd_factor > 1 else 2
            source_image = self.get_level(downscale_factor // last_factor)
            row_count, column_count = (length // last_factor for length in source_image.shape)
            cropped_image = source_image[: last_factor * row_count, : last_factor * column_count]
            level_size = (column_count, row_count)
            self._levels[downscale_factor] = cv2.resize(cropped_image, level_size, interpolation=cv2.INTER_AREA)
        return self._levels[downscale_factor]
