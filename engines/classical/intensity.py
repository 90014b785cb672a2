"""Eq 12 to 18: the intensity map O and the contrast map, over a 21x21 window. Images have shape (height, width)."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW_RADIUS_PX = 10
WINDOW_SIDE_PX = 2 * WINDOW_RADIUS_PX + 1
WINDOW_AREA_PX = WINDOW_SIDE_PX**2
GAUSSIAN_DENOMINATOR = 64  # k in Eq 12
MIN_BRIGHTER_FRACTION = 0.8  # The fraction of the window that must be brighter than a crack pixel.
MIN_INTENSITY = 2.0  # A lower limit on O. The paper's upper limit would reject the darkest cracks.
MIN_MEAN_DIFFERENCE = 3.0  # T in Eq 17, in gray levels
MIN_STD = 1.0  # In gray levels. It prevents division by zero in a uniform area.
TRIMMED_PIXEL_COUNT = 2  # Eq 15 excludes the minimum and the maximum.
BATCH_SIZE = 512  # This many windows fit in the CPU cache.

_SQUARED_OFFSETS = np.arange(-WINDOW_RADIUS_PX, WINDOW_RADIUS_PX + 1) ** 2
_SQUARED_DISTANCES = np.add.outer(_SQUARED_OFFSETS, _SQUARED_OFFSETS).ravel()
_GAUSSIAN_WEIGHTS = (np.exp(-_SQUARED_DISTANCES / GAUSSIAN_DENOMINATOR) / WINDOW_AREA_PX).astype(np.float32)
_UNIT_WEIGHTS = np.ones(WINDOW_AREA_PX, np.float32)


def _iterate_windows(roi_mask: np.ndarray, *images: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield batches of the flat indices of `roi_mask`'s nonzero pixels, with each image's windows around them.

    The windows are copies with shape (batch_size, WINDOW_AREA_PX).
    """
    padded_images = [np.pad(image, WINDOW_RADIUS_PX, "reflect") for image in images]
    window_views = [sliding_window_view(image, (WINDOW_SIDE_PX, WINDOW_SIDE_PX)) for image in padded_images]
    flat_indices = np.flatnonzero(roi_mask != 0)
    for start in range(0, len(flat_indices), BATCH_SIZE):
        batch_indices = flat_indices[start : start + BATCH_SIZE]
        rows, columns = np.divmod(batch_indices, roi_mask.shape[1])
        yield batch_indices, [view[rows, columns].reshape(-1, WINDOW_AREA_PX) for view in window_views]


def _count_per_window(window_masks: np.ndarray) -> np.ndarray:
    return window_masks.view(np.uint8).sum(axis=1, dtype=np.uint16)


def compute_intensity_map(image: np.ndarray, roi_mask: np.ndarray) -> np.ndarray:
    """Eq 12 and 13: return O, the weighted amount by which a pixel of the float32 `image` is darker than its window.

    The result is float32. It is 0 outside `roi_mask` and at pixels that fail Eq 13.
    """
    intensity_map = np.zeros(image.shape, np.float32)
    for flat_indices, (windows,) in _iterate_windows(roi_mask, image):
        windows -= windows[:, [WINDOW_AREA_PX // 2]]
        _, positive_differences = cv2.threshold(windows, 0, 0, cv2.THRESH_TOZERO, windows)
        intensities = positive_differences @ _GAUSSIAN_WEIGHTS
        is_dark = _count_per_window(positive_differences > 0) > MIN_BRIGHTER_FRACTION * WINDOW_AREA_PX
        intensity_map.flat[flat_indices] = intensities * (is_dark & (intensities > MIN_INTENSITY))
    return intensity_map


def _compute_trimmed_statistics(windows: np.ndarray, window_masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eq 15 and 16: return the trimmed mean and the standard deviation of the masked pixels of each uint8 window."""
    counts = np.maximum(_count_per_window(window_masks), 1).astype(int)
    masked_windows = windows * window_masks
    maxima = masked_windows.max(axis=1)
    minima = 255.0 - (~windows * window_masks).max(axis=1)
    values = masked_windows.astype(np.float32)
    sums = (values @ _UNIT_WEIGHTS).astype(float)
    squared_sums = np.einsum("ij,ij->i", values, values)
    trimmed_means = (sums - (maxima + minima)) / np.maximum(counts - TRIMMED_PIXEL_COUNT, 1)
    means = np.where(counts > TRIMMED_PIXEL_COUNT, trimmed_means, sums / counts)
    variances = (squared_sums - 2 * means * sums) / counts + means**2
    return means, np.sqrt(np.maximum(variances, MIN_STD**2))


def compute_contrast_map(gray_image: np.ndarray, intensity_map: np.ndarray) -> np.ndarray:
    """Eq 17: return the float32 contrast at each nonzero pixel of `intensity_map`.

    It compares the window's nonzero pixels with its other pixels, in the original uint8 `gray_image`.
    """
    contrast_map = np.zeros(gray_image.shape, np.float32)
    crack_mask = (intensity_map > 0).view(np.uint8)
    for flat_indices, (windows, window_masks) in _iterate_windows(crack_mask, gray_image, crack_mask):
        crack_means, crack_stds = _compute_trimmed_statistics(windows, window_masks)
        road_means, road_stds = _compute_trimmed_statistics(windows, 1 - window_masks)
        differences = np.abs(crack_means - road_means)
        is_significant = differences > MIN_MEAN_DIFFERENCE
        contrast_map.flat[flat_indices] = is_significant * differences / np.sqrt(crack_stds * road_stds)
    return contrast_map


def normalize_to_uint8(values: np.ndarray) -> np.ndarray:
    """Eq 18: min-max normalization to the range 0 to 255."""
    return cv2.normalize(values, np.empty(values.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
