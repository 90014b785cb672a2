"""Images on a pixel grid that is fixed in road coordinates."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge.imagery.thumbnail import Thumbnail


@dataclass(frozen=True)
class FramePlacement:
    """The position of one frame's center in road coordinates."""

    chainage_m: float
    mm_per_px: float  # of the frame
    right_m: float = 0.0  # of the vehicle's center line
    yaw_rad: float = 0.0  # clockwise, seen from above


@dataclass(frozen=True)
class RoadPatch:
    """Grid row k starts at chainage k * `mm_per_px`, and grid column k that far right of the vehicle's center line."""

    pixels: np.ndarray  # uint8, shape (row_count, column_count)
    start_row: int
    start_column: int
    mm_per_px: int

    @property
    def end_row(self) -> int:
        return self.start_row + len(self.pixels)

    @property
    def end_column(self) -> int:
        return self.start_column + self.pixels.shape[1]

    @property
    def center_row(self) -> int:
        return self.start_row + len(self.pixels) // 2

    def slice_rows(self, start_row: int, end_row: int) -> "RoadPatch":
        """Both arguments are grid rows, and `start_row` must not precede the patch."""
        pixels = self.pixels[start_row - self.start_row : end_row - self.start_row]
        return replace(self, pixels=pixels, start_row=start_row)


def project_thumbnail(thumbnail: Thumbnail, placement: FramePlacement, mm_per_px: int) -> RoadPatch:
    """Resample `thumbnail` onto the grid of `mm_per_px`. The patch includes every pixel that it partly covers."""
    thumbnail_size = np.array(thumbnail.pixels.shape[::-1])
    size = thumbnail_size * thumbnail.downscale_factor * placement.mm_per_px / mm_per_px
    frame_center = 1e3 * np.array([placement.right_m, placement.chainage_m]) / mm_per_px
    origin = frame_center + thumbnail.origin_px * placement.mm_per_px / mm_per_px
    start = np.floor(origin).astype(int)
    patch_size = np.ceil(origin + size).astype(int) - start

    reduced_size = np.clip(np.round(size), 1, thumbnail_size).astype(int)
    downscaled_image = cv2.resize(thumbnail.pixels, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
    cosine = math.cos(placement.yaw_rad)
    sine = math.sin(placement.yaw_rad)
    rotation = np.array([[cosine, sine], [-sine, cosine]])
    pixel_size = size / reduced_size
    first_pixel_center = frame_center + rotation @ (origin + pixel_size / 2 - frame_center)
    transform = np.column_stack([rotation * pixel_size, first_pixel_center - start - 0.5])
    pixels = cv2.warpAffine(downscaled_image, transform, patch_size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    return RoadPatch(pixels, int(start[1]), int(start[0]), mm_per_px)
