"""Cracks too wide for CBU-Net's receptive field, which are segmented in a downscaled image."""

import math

import cv2
import numpy as np

from crackgauge_core.imaging.components import select_components
from engines.runtime import CELL_PX, NetworkImage, Runtime
from engines.segmentation import MASK_THRESHOLD
from engines.tiling import segment_cells

MIN_WIDTH_PX = 9  # in the downscaled image; narrower cracks are left to the next finer pyramid level
MAX_WIDTH_PX = 61
MAX_FLOOR_LEVEL_RATIO = 0.62  # of the surrounding gray level, about a third of its linear intensity
MAX_ROAD_LEVEL_RATIO = 1.2  # to the image's median
MIN_CORE_AREA_PX = 40
MIN_CORE_EXTENT_PX = 40  # the diagonal of its bounding box; voids and stains in coarse asphalt are shorter


def _create_square(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)


def _find_dark_cores(gray_image: np.ndarray) -> np.ndarray:
    """A 0/255 mask of the interior of dark regions between MIN_WIDTH_PX and MAX_WIDTH_PX wide."""
    smoothed = cv2.blur(gray_image, (3, 3))
    floor_level = cv2.dilate(smoothed, _create_square(MIN_WIDTH_PX - 4))
    road_level = cv2.morphologyEx(cv2.blur(gray_image, (9, 9)), cv2.MORPH_CLOSE, _create_square(MAX_WIDTH_PX))
    # Road between two painted lines is darker than its surroundings, but not than the rest of the road.
    road_level = np.minimum(road_level, np.uint8(min(MAX_ROAD_LEVEL_RATIO * np.median(smoothed[::4, ::4]), 255)))
    return cv2.compare(floor_level, cv2.convertScaleAbs(road_level, alpha=MAX_FLOOR_LEVEL_RATIO), cv2.CMP_LT)


def _select_long_cores(dark_cores: np.ndarray) -> np.ndarray:
    """A boolean mask of the components of the 0/255 `dark_cores` that are large enough for a crack."""
    contours = cv2.findContours(dark_cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    long_contours = [
        contour for contour in contours if math.hypot(*cv2.boundingRect(contour)[2:]) >= MIN_CORE_EXTENT_PX
    ]
    return (cv2.drawContours(np.zeros_like(dark_cores), long_contours, -1, 255, cv2.FILLED) & dark_cores) > 0


def segment_wide_cracks(runtime: Runtime, gray_image: np.ndarray) -> np.ndarray | None:
    """The uint8 probability of dark cracks of MIN_WIDTH_PX or more in the downscaled `gray_image`, or None."""
    dark_cores = _select_long_cores(_find_dark_cores(gray_image))
    if np.count_nonzero(dark_cores) < MIN_CORE_AREA_PX:
        return None
    rows, columns = np.nonzero(dark_cores)
    cells = np.zeros_like(gray_image[::CELL_PX, ::CELL_PX], bool)
    cells[rows // CELL_PX, columns // CELL_PX] = True
    probability = segment_cells(runtime, NetworkImage(gray_image), cells)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (MIN_WIDTH_PX,) * 2)
    probability = cv2.morphologyEx(probability, cv2.MORPH_OPEN, disk)
    mask = select_components(probability >= MASK_THRESHOLD, dark_cores, MIN_CORE_AREA_PX)
    return probability * cv2.dilate(mask.view(np.uint8), _create_square(3)) if mask.any() else None
