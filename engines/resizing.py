"""Padding and downscaling of gray images."""

import cv2
import numpy as np


def pad_image(gray_image: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Mirror `gray_image` at its bottom and right to at least this size."""
    bottom = max(row_count - gray_image.shape[0], 0)
    right = max(column_count - gray_image.shape[1], 0)
    return cv2.copyMakeBorder(gray_image, 0, bottom, 0, right, cv2.BORDER_REFLECT) if bottom or right else gray_image


def downscale_image(gray_image: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each square of `factor` pixels, a power of 2. Partial squares at the edges are completed."""
    for _ in range(factor.bit_length() - 1):  # OpenCV has a much faster path for a factor of 2.
        padded = pad_image(gray_image, *(side + side % 2 for side in gray_image.shape))
        gray_image = cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return gray_image
