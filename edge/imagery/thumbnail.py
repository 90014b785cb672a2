"""A downscaled, rectified frame with equalized lighting. Any thread can create one."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from calibration.lens import ImageShape, Lens
from calibration.rig import Rig
from calibration.scale import Scale, ScaleEstimate, pixel_to_road, road_to_pixel
from crackgauge_core.imaging.color import to_srgb
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.imagery.lighting import equalize_lighting

MAX_PIXELS_PER_MM = 160  # per millimeter of road length, over all cameras; this bounds the size per kilometer
MAX_THUMBNAIL_SIZE_PX = 1024
MAP_CACHE_SIZE = 16


@dataclass(frozen=True)
class Thumbnail:
    """The row index increases in the direction of travel, and the column index to the right."""

    pixels: np.ndarray  # uint8 sRGB, shape (row_count, column_count)
    downscale_factor: int
    origin_px: np.ndarray  # (right, ahead) of the outer corner of pixel [0, 0], in frame pixels from the frame center


def select_mm_per_px(swath_width_mm: float) -> int:
    """Return the smallest integer number of millimeters per pixel that satisfies `MAX_PIXELS_PER_MM`."""
    return math.ceil(math.sqrt(swath_width_mm / MAX_PIXELS_PER_MM))


def _select_downscale_factor(shape: ImageShape, scale: Scale | None, camera_count: int) -> int:
    """Return a factor that keeps the road image's resolution. A power of 2 is preferred, because it is fastest."""
    min_factor = math.ceil(max(shape) / MAX_THUMBNAIL_SIZE_PX)
    max_factor = 1
    if scale:
        max_factor = int(select_mm_per_px(camera_count * min(shape) * scale.mm_per_px) / scale.mm_per_px)
    power_of_two = 1 << max_factor.bit_length() >> 1
    return min(max(min_factor, power_of_two), *shape)


def create_thumbnail(pyramid: GrayPyramid, rig: Rig, estimate: ScaleEstimate, camera_count: int = 1) -> Thumbnail:
    """The frame's laser spots are inpainted, because they are not on the road."""
    shape = pyramid.shape
    downscale_factor = _select_downscale_factor(shape, estimate.scale, camera_count)
    downscaled_image = to_srgb(pyramid.get_level(downscale_factor), rig.tone).copy()
    for circle in estimate.glare_circles if rig.lasers else ():
        _fill_circle(
            downscaled_image,
            circle.x / downscale_factor,
            circle.y / downscale_factor,
            circle.radius_px / downscale_factor,
        )

    (x, y), origin_px = _compute_rectification_map(shape, rig.lens, rig.travel, downscale_factor)
    rectified_image = cv2.remap(downscaled_image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Thumbnail(equalize_lighting(rectified_image), downscale_factor, origin_px)


def _fill_circle(image: np.ndarray, x: float, y: float, radius_px: float) -> None:
    """Fill the circle, in place, with the median intensity of a square three times its size."""
    left, top = (max(0, int(center - 3 * radius_px)) for center in (x, y))
    neighborhood = image[top : int(y + 3 * radius_px) + 1, left : int(x + 3 * radius_px) + 1]
    if neighborhood.size:
        cv2.circle(image, (int(x), int(y)), math.ceil(radius_px), float(np.median(neighborhood)), cv2.FILLED)


@lru_cache(MAP_CACHE_SIZE)
def _compute_rectification_map(
    shape: ImageShape, lens: Lens | None, travel: str, downscale_factor: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each thumbnail pixel's x and y in the downscaled frame, shape (2, rows, columns), and `origin_px`.

    The thumbnail extends to the midpoints of the frame's four edges.
    """
    # A `Rig` is not hashable, so the cache cannot take it as a parameter.
    rig = Rig.model_validate({"image_size_px": shape[::-1], "lens": lens, "travel": travel})
    edge_midpoints_px = np.array([[0.5, 0], [0.5, 1], [0, 0.5], [1, 0.5]]) * shape[::-1] - 0.5
    rectified_midpoints = pixel_to_road(edge_midpoints_px, shape, rig, mm_per_px=1.0)
    origin_px = rectified_midpoints.min(axis=0)
    column_count, row_count = np.maximum(np.round(np.ptp(rectified_midpoints, axis=0) / downscale_factor), 1).astype(
        int
    )
    grid = np.stack(np.meshgrid(np.arange(column_count), np.arange(row_count)), axis=-1)
    frame_points_px = road_to_pixel(origin_px + downscale_factor * (grid + 0.5), shape, rig, mm_per_px=1.0)
    return np.ascontiguousarray(
        (np.moveaxis(frame_points_px, -1, 0) + 0.5) / downscale_factor - 0.5, np.float32
    ), origin_px
