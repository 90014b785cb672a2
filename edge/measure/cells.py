"""A low-resolution raster of a crack, used to find its cells (enclosed regions of pavement) and its outline."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.polyline import split_at_offsets
from edge.measure.polylines import Polylines

NOMINAL_SIZE_PX = 256  # The raster's area is about the square of this, for any aspect ratio.
MAX_SIZE_PX = 8192
MARGIN_PX = 2
MIN_CELL_AREA_PX = 12  # A smaller hole is a rasterization artifact.
OUTLINE_TOLERANCE_PX = 0.7
_KERNEL_2X2 = np.ones((2, 2), np.uint8)
_KERNEL_3X3 = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class CrackRaster:
    """A binary image of a crack's centerlines. Polylines that cross or nearly touch are connected in it."""

    mask: np.ndarray
    origin: np.ndarray  # the polyline coordinates of pixel (0, 0)
    pixel_size: float  # in the unit of the polylines

    @classmethod
    def from_polylines(cls, polylines: Polylines) -> "CrackRaster":
        points = np.concatenate(polylines)[:, :2]
        coordinates_by_axis = points.T
        min_corner = np.array([coordinates.min() for coordinates in coordinates_by_axis])
        extent = np.array([np.ptp(coordinates) for coordinates in coordinates_by_axis])
        half_width = polylines[0][0, 2] / 2
        pixel_size = float(max(np.sqrt(extent.prod()) / NOMINAL_SIZE_PX, extent.max() / MAX_SIZE_PX, half_width, 1e-9))
        origin = min_corner - MARGIN_PX * pixel_size
        mask = np.zeros((extent[::-1] / pixel_size).astype(int) + 2 * MARGIN_PX + 2, np.uint8)
        points_px = np.rint((points - origin) / pixel_size).astype(np.int32)
        cv2.polylines(mask, split_at_offsets(points_px, np.cumsum([0, *map(len, polylines)])), False, 1)
        return cls(mask, origin, pixel_size)

    def find_cells(self) -> list[np.ndarray]:
        """Return the contour of each cell, shape (N, 2), in the unit of the polylines and relative to `origin`."""
        dilated_mask = cv2.dilate(self.mask, _KERNEL_2X2)
        contours, hierarchy = cv2.findContours(dilated_mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parent_indices = hierarchy[0, :, 3]
        return [
            (contour[:, 0] * self.pixel_size).astype(np.float32)
            for contour, parent_index in zip(contours, parent_indices, strict=True)
            if parent_index >= 0 and cv2.contourArea(contour) > MIN_CELL_AREA_PX
        ]

    def compute_outline(self, fragment_size: float) -> tuple[np.ndarray, float]:
        """Return the outline, shape (N, 2), and the area of the cracked region, in the unit of the polylines.

        The region is the morphological closing of the crack with a disk of radius `fragment_size`.
        """
        radius_px = int(min(fragment_size / self.pixel_size, NOMINAL_SIZE_PX)) + 2
        background = np.pad(1 - cv2.dilate(self.mask, _KERNEL_3X3), radius_px + 1, constant_values=1)
        dilated = cv2.distanceTransform(background, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius_px
        eroded = cv2.distanceTransform(dilated.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) > radius_px
        closed = eroded | (background == 0)
        contours, _ = cv2.findContours(closed.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if len(contours) == 1:
            outline_px = cv2.approxPolyDP(contours[0], OUTLINE_TOLERANCE_PX, True)
        else:
            outline_px = cv2.convexHull(np.concatenate(contours))
        # Subtract the one-pixel border that the 3 x 3 dilation added.
        area_px = cv2.contourArea(outline_px) - cv2.arcLength(outline_px, True)
        outline = (outline_px[:, 0] - radius_px - 1) * self.pixel_size + self.origin
        return outline, max(area_px, 1) * self.pixel_size**2
