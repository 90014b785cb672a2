"""Synthetic unbranched cracks with an exact centerline and width."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.polyline import (
    compute_arc_lengths,
    compute_tangents,
    gaussian_filter_1d,
    resample_polyline,
    smooth_polyline,
)
from crackgauge_core.simulation.asphalt import Shape, generate_noise

MAX_HEADING_RAD = 1.15  # The maximum angle between a crack and its chord.
PROJECTION_ITERATION_COUNT = 3
_GAUSSIAN_VARIANCE_REDUCTION = 3.54  # A Gaussian filter divides the variance of white noise by 2 sqrt(pi) sigma.
_HALF_PIXEL = 0.5


@dataclass(frozen=True)
class SyntheticCrack:
    centerline_px: np.ndarray  # Shape (point_count, 2), about 1 px apart. It can extend beyond the image.
    width_px: np.ndarray  # Shape (point_count,).

    @property
    def length_px(self) -> float:
        return float(compute_arc_lengths(self.centerline_px)[-1])

    @property
    def width_mean_px(self) -> float:
        return float(self.width_px.mean())

    def select_points(self, selection: slice | np.ndarray) -> "SyntheticCrack":
        """Return the crack restricted to `selection`: a slice, an index array or a boolean mask."""
        return SyntheticCrack(self.centerline_px[selection], self.width_px[selection])

    def clip_to_image(self, shape: Shape) -> "SyntheticCrack":
        """Return the part inside an image of `shape`. The crack must cross the image only once."""
        max_position = np.array(shape[::-1]) - _HALF_PIXEL
        is_inside = ((self.centerline_px >= -_HALF_PIXEL) & (self.centerline_px <= max_position)).all(axis=1)
        return self.select_points(is_inside)


def generate_noise_1d(rng: np.random.Generator, sample_count: int, sigma: float) -> np.ndarray:
    """Return white noise smoothed by a Gaussian of `sigma` samples and rescaled to unit variance."""
    margin = int(3 * sigma)
    noise = gaussian_filter_1d(rng.standard_normal(sample_count + 2 * margin), sigma)
    return noise[margin : margin + sample_count] * np.sqrt(_GAUSSIAN_VARIANCE_REDUCTION * sigma)


def generate_crack_path(
    rng: np.random.Generator,
    start: np.ndarray | tuple[float, float],
    end: np.ndarray | tuple[float, float],
    width_px: float,
    roughness: float = 0.4,
    width_variation: float = 0.15,
) -> SyntheticCrack:
    """Generate a random crack from `start` to `end` with a mean width of `width_px`.

    `roughness` is the standard deviation of the heading in radians, and `width_variation` that of the log width.
    """
    chord = np.subtract(end, start).astype(float)
    point_count = max(4, int(np.hypot(*chord)))
    correlation_length_px = rng.uniform(2, 14) + width_px / 2
    fine_noise = generate_noise_1d(rng, point_count, correlation_length_px)
    coarse_noise = generate_noise_1d(rng, point_count, 5 * correlation_length_px)
    headings = roughness * (0.8 * fine_noise + 0.6 * coarse_noise)

    # Integrate the headings, then subtract the linear trend so that both endpoints lie on the chord.
    chord_fractions = np.linspace(0, 1, point_count)
    lateral_offsets = np.cumsum(np.tan(np.clip(headings, -MAX_HEADING_RAD, MAX_HEADING_RAD)))
    lateral_offsets -= lateral_offsets[0] + chord_fractions * (lateral_offsets[-1] - lateral_offsets[0])
    chord_points = np.asarray(start) + np.outer(chord_fractions, chord)
    centerline = chord_points + np.outer(lateral_offsets, [-chord[1], chord[0]]) / point_count
    centerline = resample_polyline(smooth_polyline(centerline, 0.5 + width_px / 3), 1)

    width_factors = np.exp(width_variation * generate_noise_1d(rng, len(centerline), rng.uniform(4, 40) + width_px))
    return SyntheticCrack(centerline, width_px * width_factors / width_factors.mean())


def _find_nearby_pixels(
    centerline_px: np.ndarray, point_indices: np.ndarray, radius_px: int, shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    """Find the image pixels within `radius_px` of the points `centerline_px[point_indices]`.

    Return their (x, y), shape (pixel_count, 2), and for each the index of its approximately nearest centerline point.
    """
    rounded_points = centerline_px[point_indices].round().astype(int)
    origin = rounded_points.min(axis=0) - radius_px
    index_image = np.full(tuple(rounded_points.max(axis=0) - origin + radius_px + 1)[::-1], -1, np.int32)
    index_image[rounded_points[:, 1] - origin[1], rounded_points[:, 0] - origin[0]] = point_indices
    distances, labels = cv2.distanceTransformWithLabels(
        (index_image < 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, columns = np.nonzero(distances <= radius_px)
    pixels = np.column_stack([columns, rows]) + origin
    is_inside = ((pixels >= 0) & (pixels < shape[::-1])).all(axis=1)
    # OpenCV numbers the zero pixels from 1 in raster order.
    nearest_indices = index_image[index_image >= 0][labels[rows, columns][is_inside] - 1]
    return pixels[is_inside], nearest_indices


def _compute_centerline_distances(
    centerline_px: np.ndarray, pixels: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance to the centerline, and `indices` refined to its orthogonal projection."""
    tangents = compute_tangents(centerline_px)
    for _ in range(PROJECTION_ITERATION_COUNT):
        tangential_offsets = ((pixels - centerline_px[indices]) * tangents[indices]).sum(axis=1)
        indices = np.clip(indices + np.clip(tangential_offsets.round(), -2, 2).astype(int), 0, len(tangents) - 1)
    offsets = pixels - centerline_px[indices]
    normal_distances = np.abs(offsets[:, 0] * tangents[indices, 1] - offsets[:, 1] * tangents[indices, 0])
    distances_past_endpoint = np.maximum(np.abs((offsets * tangents[indices]).sum(axis=1)) - 1, 0)
    return np.hypot(normal_distances, distances_past_endpoint), indices


def render_coverage(crack: SyntheticCrack, shape: Shape) -> np.ndarray:
    """Return the fraction of each pixel's area that lies inside `crack`, as float32 of `shape`."""
    coverage = np.zeros(shape, np.float32)
    accumulate_coverage(coverage, crack)
    return coverage


def accumulate_coverage(coverage: np.ndarray, crack: SyntheticCrack) -> None:
    """Set `coverage`, in place, to its maximum with the coverage of `crack`."""
    shape = (coverage.shape[0], coverage.shape[1])
    centerline = crack.centerline_px
    radius_px = int(crack.width_px.max() / 2) + 3
    is_near_image = ((centerline > -radius_px) & (centerline < np.array(shape[::-1]) + radius_px)).all(axis=1)
    point_indices = np.flatnonzero(is_near_image)
    if len(point_indices) <= 1:
        return
    pixels, nearest_indices = _find_nearby_pixels(centerline, point_indices, radius_px, shape)
    distances, nearest_indices = _compute_centerline_distances(centerline, pixels, nearest_indices)
    half_widths = crack.width_px[nearest_indices] / 2
    inside_near_edge = np.clip(half_widths - distances + _HALF_PIXEL, 0, 1)
    beyond_far_edge = np.clip(_HALF_PIXEL - half_widths - distances, 0, 1)
    columns, rows = pixels.T
    coverage[rows, columns] = np.maximum(coverage[rows, columns], inside_near_edge - beyond_far_edge)


def composite_crack(
    rng: np.random.Generator, surface: np.ndarray, coverage: np.ndarray, relative_reflectance: float = 0.12
) -> np.ndarray:
    """Blend a textured crack interior into `surface`, with `coverage` as alpha.

    The interior's mean reflectance is `relative_reflectance` times that of `surface`.
    """
    shape = (surface.shape[0], surface.shape[1])
    surface_texture_weight = rng.uniform(0, 1) ** 2
    interior = relative_reflectance * (surface_texture_weight * surface + (1 - surface_texture_weight) * surface.mean())
    interior *= np.maximum(1 + rng.uniform(0.1, 0.45) * generate_noise(rng, shape, rng.uniform(2, 10)), 0.05)
    return surface + coverage * (interior - surface)
