"""Removal of impulse noise: dead and hot pixels, which would mask a faint crack."""

import cv2
import numpy as np

MIN_IMPULSE_LEVELS = 50  # above the brightest of a pixel's eight neighbors, or below the darkest
MIN_IMPULSE_FRACTION = 0.008  # Sharp road texture has fewer such pixels than this, and is left unchanged.
SAMPLE_ROW_COUNT = 64

_NEIGHBORS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def _find_impulses(gray_image: np.ndarray) -> np.ndarray:
    excess = cv2.subtract(gray_image, cv2.dilate(gray_image, _NEIGHBORS))
    deficit = cv2.subtract(cv2.erode(gray_image, _NEIGHBORS), gray_image)
    return cv2.max(excess, deficit) >= MIN_IMPULSE_LEVELS


def remove_impulse_noise(gray_image: np.ndarray) -> np.ndarray:
    """Return the uint8 `gray_image` itself, or, if it has impulse noise, a copy with local medians in those pixels."""
    top = max((len(gray_image) - SAMPLE_ROW_COUNT) // 2, 0)
    if _find_impulses(gray_image[top : top + SAMPLE_ROW_COUNT]).mean() < MIN_IMPULSE_FRACTION:
        return gray_image
    median_image = cv2.medianBlur(gray_image, 3)
    return np.where(cv2.absdiff(gray_image, median_image) >= MIN_IMPULSE_LEVELS, median_image, gray_image)
