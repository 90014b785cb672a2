"""The image pyramid of the classical method, and the merging of its levels' results."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from engines.classical.linking import KERNEL_3X3

MIN_SIDE_PX = 20  # A smaller image has too few pixels to estimate the road texture.
LEVEL_COUNT = 6  # Each level detects cracks up to about 4 px wide, so six levels reach 128 px.
MIN_COVERED_FRACTION = 0.6
MAX_INTENSITY_RATIO = 1.1
MIN_EXTENSION_LENGTH_PX = 16
ADJACENCY_RADIUS_PX = 3
UPSCALED_MASK_THRESHOLD = 120  # of 255


@dataclass(frozen=True)
class LevelResult:
    """The cracks at one pyramid level. Both arrays are uint8 (height, width) and 0 outside the cracks."""

    probability: np.ndarray
    intensity: np.ndarray  # O of Eq 12

    def downscale_by_two(self) -> "LevelResult":
        """Return the 2x2 max pooling of this result, which has the shape of the next level."""
        kernel = np.ones((2, 2), np.uint8)
        return LevelResult(
            cv2.dilate(self.probability, kernel)[1::2, 1::2], cv2.dilate(self.intensity, kernel)[1::2, 1::2]
        )

    def merge_with(self, other: "LevelResult") -> "LevelResult":
        """Return the pixelwise maximum of two results of the same shape."""
        return LevelResult(np.maximum(self.probability, other.probability), np.maximum(self.intensity, other.intensity))


def iterate_pyramid(gray_image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `gray_image` and then each downscaling by two, while both sides are at least MIN_SIDE_PX."""
    for _ in range(LEVEL_COUNT):
        if min(gray_image.shape) < MIN_SIDE_PX:
            return
        yield gray_image
        height = gray_image.shape[0] // 2
        width = gray_image.shape[1] // 2
        gray_image = cv2.resize(gray_image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def _find_extensions(uncovered_mask: np.ndarray) -> np.ndarray:
    """Return a uint8 mask of the long components of `uncovered_mask`, dilated to touch the finer levels' cracks."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(uncovered_mask.view(np.uint8))
    is_long = np.maximum(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT]) >= MIN_EXTENSION_LENGTH_PX
    is_long[0] = False  # the background
    return cv2.dilate(is_long.take(np.asarray(labels, int)).view(np.uint8), KERNEL_3X3, iterations=2)


def remove_duplicates(result: LevelResult, finer_result: LevelResult) -> np.ndarray:
    """Return `result.probability` without the cracks that the finer levels already segmented.

    A crack is a duplicate if `finer_result` covers most of it and its intensity is not higher at this level. The long
    parts of a duplicate that `finer_result` does not cover are retained. Both results have the same shape.
    """
    label_count, labels = cv2.connectedComponents(result.probability)
    crack_mask = result.probability > 0
    covered_mask = cv2.dilate(finer_result.probability, KERNEL_3X3) > 0

    def sum_per_crack(image: np.ndarray) -> np.ndarray:
        return np.bincount(labels[crack_mask].astype(int), image[crack_mask], label_count)

    intensity_sums = sum_per_crack(cv2.dilate(result.intensity, KERNEL_3X3) * covered_mask)
    finer_intensity_sums = sum_per_crack(cv2.dilate(finer_result.intensity, KERNEL_3X3) * covered_mask)
    is_uncovered = sum_per_crack(covered_mask) < MIN_COVERED_FRACTION * sum_per_crack(crack_mask)
    is_new = is_uncovered | (intensity_sums > MAX_INTENSITY_RATIO * finer_intensity_sums)
    return result.probability * (_find_extensions(crack_mask & ~covered_mask) | is_new[labels])


def remove_adjacent_cracks(level_probability: np.ndarray, probability: np.ndarray, pyramid_level: int) -> np.ndarray:
    """Return `level_probability` without its components that are adjacent to a crack in the full-size `probability`."""
    factor = 1 << pyramid_level
    height, width = level_probability.shape
    block_maxima = cv2.dilate(probability, np.ones((factor, factor), np.uint8), anchor=(0, 0))[::factor, ::factor]
    adjacent_mask = cv2.dilate(block_maxima[:height, :width], KERNEL_3X3, iterations=ADJACENCY_RADIUS_PX) > 0
    _, labels = cv2.connectedComponents(level_probability)
    return level_probability * ~np.isin(labels, labels[adjacent_mask])


def accumulate_level(probability: np.ndarray, level_probability: np.ndarray, pyramid_level: int) -> None:
    """Upscale `level_probability` with smooth boundaries and merge it into the full-resolution `probability`."""
    upscaled = level_probability
    if pyramid_level > 0:
        factor = 1 << pyramid_level
        mask = cv2.compare(level_probability, np.zeros_like(level_probability), cv2.CMP_GT)
        dilated = cv2.dilate(level_probability, KERNEL_3X3)
        upscaled = cv2.resize(dilated, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
        upscaled *= cv2.resize(mask, None, fx=factor, fy=factor) > UPSCALED_MASK_THRESHOLD
    destination = probability[: upscaled.shape[0], : upscaled.shape[1]]
    np.maximum(destination, upscaled, out=destination)
