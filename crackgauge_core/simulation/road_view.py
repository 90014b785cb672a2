"""The area of road that one simulated camera shows at one instant, and its rendering.

Ground positions and directions are complex numbers, east + 1j * north, in meters.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.polyline import resample_polyline
from crackgauge_core.simulation.asphalt import Shape
from crackgauge_core.simulation.cracks import SyntheticCrack

POLYGON_FRACTION_BITS = 4


@dataclass(frozen=True)
class GroundTexture:
    """A reflectance image that is fixed to the ground, and repeated by reflection at its borders."""

    image: np.ndarray
    up_direction: complex  # the ground direction of decreasing row index
    mm_per_px: float
    origin_column: float  # of the ground's origin, which is in row 0


@dataclass(frozen=True)
class RoadView:
    center_m: complex
    up_direction: complex  # the unit ground vector of the image's up direction
    mm_per_px: float
    shape: Shape

    @property
    def center_px(self) -> np.ndarray:
        return (np.array(self.shape[::-1]) - 1) / 2

    def to_pixels(self, positions_m: np.ndarray) -> np.ndarray:
        """Convert N ground positions to (x, y), shape (N, 2)."""
        up_left_px = 1e3 * (positions_m - self.center_m) / self.up_direction / self.mm_per_px
        return self.center_px - np.column_stack([up_left_px.imag, up_left_px.real])

    def project_crack(self, positions_m: np.ndarray, widths_mm: np.ndarray) -> SyntheticCrack:
        points_px = resample_polyline(np.column_stack([self.to_pixels(positions_m), widths_mm / self.mm_per_px]), 1)
        return SyntheticCrack(points_px[:, :2], points_px[:, 2])

    def render_polygon(self, positions_m: np.ndarray) -> np.ndarray:
        """Return the fraction of each pixel that the polygon covers, as float32."""
        coverage = np.zeros(self.shape, np.uint8)
        vertices = (self.to_pixels(positions_m) * (1 << POLYGON_FRACTION_BITS)).round().astype(np.int32)
        cv2.fillPoly(coverage, [vertices], 255, cv2.LINE_AA, POLYGON_FRACTION_BITS)
        return coverage / np.float32(255)

    def sample_texture(self, texture: GroundTexture) -> np.ndarray:
        """Return the reflectance at each pixel. Points in this method are complex numbers x + 1j * y."""
        zoom = (self.up_direction / texture.up_direction).conjugate() * self.mm_per_px / texture.mm_per_px
        up_left_px = 1e3 * self.center_m / texture.up_direction / texture.mm_per_px
        center = complex(texture.origin_column - up_left_px.imag, -up_left_px.real)
        origin = center - zoom * complex(*self.center_px)
        # OpenCV's coordinates are 16-bit integers, so remove whole periods of the reflected texture.
        period_px = 2 * len(texture.image)
        image_to_texture = np.array(
            [[zoom.real, -zoom.imag, origin.real % period_px], [zoom.imag, zoom.real, origin.imag % period_px]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            texture.image, image_to_texture, self.shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
        )
