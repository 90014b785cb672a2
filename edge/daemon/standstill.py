"""Detects a stationary vehicle from camera frames alone, for when neither the wheel nor GNSS gives a speed."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_gray

# The grid is coarse enough to be insensitive to engine vibration.
GRID_COLUMN_COUNT = 40
GRID_ROW_COUNT = 32
SUBSAMPLING_STEP_PX = 3
MIN_MATCHING_FRACTION = 0.75  # Of the grid cells. Frames of unrelated road match in half of them.


class StandstillDetector:
    def __init__(self) -> None:
        self.is_stationary = False
        self._reference_texture = np.zeros((GRID_ROW_COUNT - 1, GRID_COLUMN_COUNT - 1), np.float32)

    def add_frame(self, image: np.ndarray) -> None:
        """Set `is_stationary` if `image`, 8-bit gray or BGR, matches the last frame that showed motion."""
        gray_image = to_gray(image[::SUBSAMPLING_STEP_PX, ::SUBSAMPLING_STEP_PX]).astype(np.float32)
        cell_means = cv2.resize(gray_image, (GRID_COLUMN_COUNT, GRID_ROW_COUNT), interpolation=cv2.INTER_AREA)
        # The mixed second difference cancels illumination gradients and longitudinal lines.
        texture = np.diff(np.diff(cell_means, axis=0), axis=1)
        matching_fraction = np.mean(texture * self._reference_texture > 0)
        self.is_stationary = bool(matching_fraction > MIN_MATCHING_FRACTION)
        if not self.is_stationary:
            self._reference_texture = texture
