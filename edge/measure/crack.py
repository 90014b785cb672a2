"""A crack measured in one image, and its projection onto the road."""

from dataclasses import dataclass

import numpy as np

from calibration.rig import Rig
from calibration.scale import pixel_to_road
from calibration.width_response import WidthFeatures
from crackgauge_core.imaging.polyline import split_at_offsets


def _compute_tangents(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Unit tangents (count, 2) of concatenated polylines, where polyline i is `points[offsets[i] : offsets[i + 1]]`."""
    previous_indices = np.arange(len(points)) - 1
    next_indices = previous_indices + 2
    previous_indices[offsets[:-1]] += 1
    next_indices[offsets[1:] - 1] -= 1
    chords = points[next_indices] - points[previous_indices]
    return chords / np.maximum(np.hypot(chords[:, 0], chords[:, 1]), 1e-9)[:, None]


@dataclass(frozen=True)
class Crack:
    polylines: tuple[np.ndarray, ...]  # (x, y, width) in pixels, about 2 px apart; see `edge.measure.polylines`
    confidence: float
    width_uncertainty_px: float  # of the mean width, at 95%
    below_resolution: bool
    width_features: WidthFeatures | None = None  # the inputs of the model that `calibrate width` fits
    is_filled: bool = False  # with grit or dust, over most of its length
    is_blurred: bool = False  # by defocus or motion; `width_uncertainty_px` includes the effect

    def project_to_road(self, image_shape: tuple[int, int], rig: Rig, mm_per_px: float) -> tuple[np.ndarray, ...]:
        """Return (right, ahead, width) polylines in millimeters from the image center, corrected for lens and tilt."""
        points_px = np.concatenate(self.polylines)
        centers_px = points_px[:, :2]
        offsets = np.cumsum([0, *map(len, self.polylines)])
        tangents_px = _compute_tangents(centers_px, offsets)
        normals_px = tangents_px[:, ::-1] * (-1, 1)
        sample_points_px = np.concatenate([centers_px, centers_px + normals_px, centers_px + tangents_px])
        centers_mm, normal_ends_mm, tangent_ends_mm = np.split(
            pixel_to_road(sample_points_px, image_shape, rig, mm_per_px), 3
        )
        normals_mm = normal_ends_mm - centers_mm
        tangents_mm = tangent_ends_mm - centers_mm

        # A pixel's projected area divided by its length along the crack is its width, even if tilt shears it.
        pixel_areas_mm2 = np.abs(normals_mm[:, 0] * tangents_mm[:, 1] - normals_mm[:, 1] * tangents_mm[:, 0])
        widths_mm = points_px[:, 2] * pixel_areas_mm2 / np.maximum(np.hypot(*tangents_mm.T), 1e-12)
        return tuple(split_at_offsets(np.column_stack([centers_mm, widths_mm]), offsets))


def compute_width_uncertainty_mm(
    width_mm: float, width_uncertainty_px: float, mm_per_px: float, scale_uncertainty: float
) -> float:
    """Combine the uncertainty of a width in pixels with the relative uncertainty of the scale, in quadrature."""
    return float(np.hypot(mm_per_px * width_uncertainty_px, width_mm * scale_uncertainty))


def describe_interior(is_filled: bool) -> str:
    """Return the value of the `interior` field in results, stores and exports."""
    return "filled" if is_filled else "open"
