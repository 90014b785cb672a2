"""Coarse detection of laser light: subsampling, thresholding and blob extraction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

LaserColor = Literal["red", "green", "white"]  # "white" includes every laser on a monochrome camera.
BoundingBox = tuple[int, int, int, int]  # (left, top, right, bottom)

COLOR_IMAGE_NDIM = 3
SATURATED_INTENSITY = 250
MIN_PYRAMID_PIXEL_COUNT = 40_000
MAX_PYRAMID_PIXEL_COUNT = 16_000_000
PYRAMID_STRIDE_RATIO = 3
MIN_CHROMA_CONTRAST = 10  # of (red - green) / 2 relative to the image mean, in 8-bit levels
MIN_INTENSITY_CONTRAST = 30  # of white light relative to the image mean, in 8-bit levels
MAX_BLOB_COUNT = 10

_CHROMA_THRESHOLD_DIVISOR = 5  # The threshold is the peak contrast divided by this.
_SATURATED_THRESHOLD_MARGIN = 0.08  # below the peak, as a fraction of the peak contrast
_UNSATURATED_THRESHOLD_MARGIN = 0.4
_MAX_CONTOUR_COUNT = 4 * MAX_BLOB_COUNT
_MAX_RADIUS_FRACTION = 0.2  # of the mask's longer side
_MIN_SHAPE_TEST_RADIUS = 6
_MIN_COMPACTNESS = 0.4  # area / radius^2, which is pi for a disk
_MAX_FRAGMENT_COMPACTNESS = 2.2
_MIN_FRAGMENT_AREA_RATIO = 0.15
_MERGE_DISTANCE_RATIO = 1.2  # to the sum of the radii
_MIN_AREA_RATIO = 1 / 8  # to the third largest blob


@dataclass(slots=True)
class _Blob:
    """One or more contours and their minimum enclosing circle, in mask pixels."""

    contour: np.ndarray
    center: tuple[float, float]
    radius: float
    area: float


def generate_pyramid(image: np.ndarray, box: BoundingBox | None = None) -> Iterator[tuple[np.ndarray, int]]:
    """Yield (subsampled_image, stride) for `box` from coarse to fine, so that only small spots need the fine levels."""
    crop = image if box is None else image[box[1] : box[3], box[0] : box[2]]
    row_count, column_count = crop.shape[:2]
    pixel_count = row_count * column_count
    stride = max(1, min(round((pixel_count / MIN_PYRAMID_PIXEL_COUNT) ** 0.5), row_count, column_count))
    min_stride = math.ceil((pixel_count / MAX_PYRAMID_PIXEL_COUNT) ** 0.5)
    while stride > min_stride:
        aligned_crop = crop[: row_count - row_count % stride, : column_count - column_count % stride]
        level_size = (column_count // stride, row_count // stride)
        yield cv2.resize(aligned_crop, level_size, interpolation=cv2.INTER_NEAREST), stride
        stride //= PYRAMID_STRIDE_RATIO
    yield crop[::min_stride, ::min_stride], min_stride


def generate_laser_masks(image: np.ndarray) -> Iterator[tuple[LaserColor, np.ndarray]]:
    """Yield (color, binary_mask) for each laser color that a gray or BGR image may contain. White is last."""
    gray_image = image
    if image.ndim == COLOR_IMAGE_NDIM:
        _, green, red = cv2.split(image)
        yield from _threshold_chroma(cv2.addWeighted(red, 0.5, green, -0.5, 128))
        gray_image = cv2.max(red, green)
    peak = cv2.minMaxLoc(gray_image)[1]
    contrast = peak - cv2.mean(gray_image)[0]
    if contrast > MIN_INTENSITY_CONTRAST:
        margin = _SATURATED_THRESHOLD_MARGIN if peak > SATURATED_INTENSITY else _UNSATURATED_THRESHOLD_MARGIN
        yield "white", cv2.threshold(gray_image, peak - margin * contrast, 1, cv2.THRESH_BINARY)[1]


def _threshold_chroma(chroma: np.ndarray) -> Iterator[tuple[LaserColor, np.ndarray]]:
    """Yield the red and green masks of an image of (red - green) / 2 + 128."""
    background = cv2.mean(chroma)[0]
    min_chroma, max_chroma, _, _ = cv2.minMaxLoc(chroma)
    if (red_contrast := max_chroma - background) > MIN_CHROMA_CONTRAST:
        threshold = background + max(MIN_CHROMA_CONTRAST, red_contrast / _CHROMA_THRESHOLD_DIVISOR)
        yield "red", cv2.threshold(chroma, threshold, 1, cv2.THRESH_BINARY)[1]
    if (green_contrast := background - min_chroma) > MIN_CHROMA_CONTRAST:
        threshold = background - max(MIN_CHROMA_CONTRAST, green_contrast / _CHROMA_THRESHOLD_DIVISOR)
        yield "green", cv2.threshold(chroma, threshold, 1, cv2.THRESH_BINARY_INV)[1]


def detect_blobs(mask: np.ndarray) -> np.ndarray:
    """Return (x, y, radius) in mask pixels, shape (blob_count, 3), of the largest compact regions, largest first.

    Fragments of a spot that a crack divides are merged.
    """
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    max_radius = _MAX_RADIUS_FRACTION * max(mask.shape)
    blobs: list[_Blob] = []
    for contour in sorted(contours, key=len, reverse=True)[:_MAX_CONTOUR_COUNT]:
        # The contour passes through pixel centers, so add the outer half of each boundary pixel.
        blob = _create_blob(contour, cv2.contourArea(contour) + len(contour) / 2 + 0.5)
        is_elongated = blob.radius > _MIN_SHAPE_TEST_RADIUS and blob.area < _MIN_COMPACTNESS * blob.radius**2
        if blob.radius <= max_radius and not is_elongated:  # excludes road markings
            _insert_blob(blobs, blob)
    blobs.sort(key=lambda blob: -blob.area)
    # A blob much smaller than the third largest cannot be one of three similar spots.
    min_area = _MIN_AREA_RATIO * blobs[:3][-1].area if blobs else 0
    circles = [(*blob.center, blob.radius) for blob in blobs[:MAX_BLOB_COUNT] if blob.area >= min_area]
    return np.array(circles).reshape(-1, 3)


def _create_blob(contour: np.ndarray, area: float) -> _Blob:
    (x, y), radius = cv2.minEnclosingCircle(contour)
    return _Blob(contour, (x, y), radius + 0.5, area)


def _insert_blob(blobs: list[_Blob], blob: _Blob) -> None:
    """Append `blob` if it is isolated. Otherwise merge it with its neighbor if both are fragments, or discard it."""
    for index, neighbor in enumerate(blobs):
        if math.dist(blob.center, neighbor.center) < _MERGE_DISTANCE_RATIO * (blob.radius + neighbor.radius):
            is_neighbor_fragment = neighbor.area < _MAX_FRAGMENT_COMPACTNESS * neighbor.radius**2
            if is_neighbor_fragment and blob.area > _MIN_FRAGMENT_AREA_RATIO * neighbor.area:
                blobs[index] = _create_blob(np.concatenate([neighbor.contour, blob.contour]), neighbor.area + blob.area)
            return
    blobs.append(blob)
