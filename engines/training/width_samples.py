"""Training strips for the width network, from synthetic cracks of exact width and from labeled real ones."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.polyline import (
    compute_arc_lengths,
    compute_normals,
    gaussian_filter_1d,
    resample_polyline,
    smooth_polyline,
)
from crackgauge_core.imaging.thinning import skeletonize_mask
from crackgauge_core.simulation import distractors
from crackgauge_core.simulation.asphalt import render_asphalt, sample_asphalt_image, sample_log_uniform
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.cracks import (
    SyntheticCrack,
    composite_crack,
    generate_crack_path,
    generate_noise_1d,
    render_coverage,
)
from engines import width_estimator
from engines.training.synthetic_samples import render_filled_crack, sample_flag

STRIP_LENGTH = 128  # profiles; a shorter strip is mirrored to this length
IMAGE_WIDTH_PX = 320
POINT_SPACING_PX = 2
MIN_POINT_COUNT = 16
MIN_LABEL_WIDTH_PX = 7  # A thinner label is the width of the annotation brush, not of the crack.
MIN_STRAIGHTNESS = 0.65  # chord over arc length; a contour that turns around a tip has less
MAX_ROAD_CONTRAST_OF_CONCRETE = 0.7
MIN_FILLED_WIDTH_PX = 3.5
FILLED_RELATIVE_INTENSITY = 0.3  # A crack whose floor is brighter than this fraction of the road is filled.
MIN_DEFOCUS_PX = 1.3


@dataclass(frozen=True)
class AnnotatedCrack:
    gray_image: np.ndarray
    points: np.ndarray  # (count, 3): x, y and width in pixels, POINT_SPACING_PX apart
    tolerance: float = 0.0  # relative width error that the label cannot resolve
    blur_px: float = np.nan  # standard deviation of the point spread function, where known
    is_filled: float = np.nan  # 0 or 1, where known


def _generate_crack(rng: np.random.Generator) -> SyntheticCrack:
    width_ranges = ((2, 30), (0.2, 2.5), (20, 160))
    width_px = sample_log_uniform(rng, *width_ranges[rng.choice(3, p=[0.75, 0.17, 0.08])])
    is_straight = sample_flag(rng, 0.1)  # as on the calibration target
    end = (IMAGE_WIDTH_PX, float(rng.choice([0, rng.normal(0, 40)])))
    crack = generate_crack_path(
        rng, (0, 0), end, width_px, *((0, 0) if is_straight else rng.uniform([0.1, 0.03], [0.6, 0.3]))
    )
    width_roughness = rng.uniform(0, 0.25) if not is_straight and sample_flag(rng, 0.3) else 0
    widths_px = crack.width_px * np.exp(width_roughness * generate_noise_1d(rng, len(crack.width_px), 1 + width_px / 4))
    top = crack.centerline_px[:, 1].min() - 2 * width_px - 30 + rng.random()
    return SyntheticCrack(crack.centerline_px - (0, top), widths_px)


def _generate_edge_shading(rng: np.random.Generator, crack: SyntheticCrack, shape: tuple[int, int]) -> np.ndarray:
    """An intensity factor that runs along the crack but is outside it: streaks, and stained or chipped edges."""
    x, y = crack.centerline_px.T
    row_offsets = np.arange(shape[0])[:, None] - np.interp(np.arange(shape[1]), x, y)
    offsets = np.arange(-shape[0], shape[0], 0.25)
    edge_distance = np.maximum(np.abs(offsets) - crack.width_mean_px / 2, 0)
    shoulders = np.where(offsets < 0, *rng.uniform(-0.55, 0.2, 2)) * np.exp(
        -edge_distance / sample_log_uniform(rng, 0.7, 4)
    )
    streaks = rng.uniform(0, 0.25) * generate_noise_1d(rng, len(offsets), sample_log_uniform(rng, 2, 12))
    return np.exp(shoulders + streaks).astype(np.float32)[(4 * (row_offsets + shape[0])).astype(int)]


def _render_road(
    rng: np.random.Generator, roads: list[np.ndarray], crack: SyntheticCrack, contrast: float
) -> np.ndarray:
    shape = (int(crack.centerline_px[:, 1].max() + 2 * crack.width_mean_px + 30), IMAGE_WIDTH_PX)
    if sample_flag(rng, 0.88):
        areas = np.array([road.size for road in roads])
        road = roads[rng.choice(len(roads), p=areas / areas.sum())]
        surface = sample_asphalt_image(rng, road, shape, sample_log_uniform(rng, 0.6, 2.2))
    else:
        surface = render_asphalt(rng, shape, sample_log_uniform(rng, 6, 30))
    surface = surface.mean() * (surface / surface.mean() + 1e-3) ** contrast
    for add_distractor in (
        distractors.add_shadow,
        distractors.add_stains,
        distractors.add_specular_highlights,
        distractors.add_road_marking,
    ):
        if sample_flag(rng, 0.04):
            surface = add_distractor(rng, surface)
    if sample_flag(rng, 0.08 if contrast > MAX_ROAD_CONTRAST_OF_CONCRETE else 0.5):
        surface = surface * _generate_edge_shading(rng, crack, shape)
    return surface.astype(np.float32)


def _apply_camera_processing(rng: np.random.Generator, gray_image: np.ndarray, is_concrete: bool) -> np.ndarray:
    """A contrast curve, sharpening and JPEG compression, as consumer cameras apply them."""
    if sample_flag(rng, 0.45 if is_concrete else 0.03):
        pivot = float(np.median(gray_image)) + 1
        gray_image = np.clip(pivot * (gray_image / pivot) ** rng.uniform(1, 2.2), 0, 255).round().astype(np.uint8)
    if sample_flag(rng, 0.25 if is_concrete else 0.06):
        sharpening_amount = rng.uniform(0.3, 1.3)
        blurred = cv2.GaussianBlur(gray_image, (0, 0), rng.uniform(0.8, 1.6))
        gray_image = cv2.addWeighted(gray_image, 1 + sharpening_amount, blurred, -sharpening_amount, 0)
    return apply_jpeg_compression(gray_image, int(rng.integers(75, 98))) if sample_flag(rng, 0.8) else gray_image


def render_crack(rng: np.random.Generator, roads: list[np.ndarray]) -> AnnotatedCrack:
    """Render one open or filled crack, on anything from plain concrete to coarse asphalt, through a random camera."""
    crack = _generate_crack(rng)
    width_px = crack.width_mean_px
    contrast = float(rng.choice([1, rng.uniform(0.2, 1.1), 0], p=[0.57, 0.3, 0.13]))
    is_concrete = contrast < MAX_ROAD_CONTRAST_OF_CONCRETE
    road = _render_road(rng, roads, crack, contrast)
    coverage = render_coverage(crack, road.shape)
    if contrast and width_px > MIN_FILLED_WIDTH_PX and sample_flag(rng, 0.3):
        surface = render_filled_crack(rng, road, coverage, width_px, require_contrast=False)
    else:
        floor_ratio = rng.uniform(0, 0.04) if is_concrete and sample_flag(rng, 0.6) else rng.uniform(0.01, 0.25)
        if width_px > MIN_FILLED_WIDTH_PX and sample_flag(rng, 0.08):  # smooth dust
            floor_ratio = rng.uniform(0.25, 0.65) if sample_flag(rng, 0.7) else rng.uniform(1.4, 2.2)
        surface = (
            composite_crack(rng, road, coverage, floor_ratio) if contrast else road * (1 - (1 - floor_ratio) * coverage)
        )
    floor_intensity = np.sum(coverage * (surface - (1 - coverage) * road)) / np.sum(coverage * coverage * road)
    is_defocused = sample_flag(rng, 0.1)
    camera = Camera(
        blur_px=sample_log_uniform(rng, 1.1, 4.5)
        if is_defocused
        else float(np.clip(rng.normal(0.75, 0.25), 0.15, 1.5)),
        motion_px=sample_log_uniform(rng, 1, 5)
        if sample_flag(rng, 0.13)
        else sample_log_uniform(rng, 4, 14) * sample_flag(rng, 0.03),
        noise=sample_log_uniform(rng, 0.002, 0.03) * (bool(contrast) or sample_flag(rng, 0.5)),
        gain=sample_log_uniform(rng, 0.4, 1.5),
    )
    return AnnotatedCrack(
        _apply_camera_processing(rng, camera.capture_image(rng, surface.astype(np.float32)), is_concrete),
        np.column_stack([crack.centerline_px, crack.width_px])[::POINT_SPACING_PX],
        blur_px=float(np.hypot(camera.blur_px, camera.motion_px / np.sqrt(12))),
        is_filled=float(floor_intensity > FILLED_RELATIVE_INTENSITY),
    )


def sample_labeled_cracks(
    rng: np.random.Generator, gray_image: np.ndarray, mask: np.ndarray, width_ratio: float, tolerance: float, count: int
) -> list[AnnotatedCrack]:
    """Cut up to `count` runs out of a labeled image, most of them downscaled by 1 to 8.

    A crack is assumed to be `width_ratio` times as wide as its `mask`, within the relative `tolerance`.
    """
    contours, _ = cv2.findContours(skeletonize_mask(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    label_widths = 2 * cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) - 1
    lengths = np.array([len(contour) for contour in contours])
    cracks = []
    for index in rng.choice(len(contours), count, p=lengths / lengths.sum()) if contours else ():
        downscale_factor = sample_log_uniform(rng, 1, 8) if sample_flag(rng, 0.55) else 1.0
        start = rng.integers(lengths[index])
        path = contours[index][start : start + int(downscale_factor * sample_log_uniform(rng, 50, 300)), 0]
        points = np.column_stack([path, label_widths[path[:, 1], path[:, 0]]])
        length_px = compute_arc_lengths(points)[-1]
        is_usable = (
            length_px > downscale_factor * POINT_SPACING_PX * MIN_POINT_COUNT
            and np.hypot(*(path[-1] - path[0])) > MIN_STRAIGHTNESS * length_px
            and points[:, 2].mean() >= MIN_LABEL_WIDTH_PX
        )
        if is_usable:
            points = smooth_polyline(points, 1.5)
            points = np.column_stack(
                [(points[:, :2] + 0.5) / downscale_factor - 0.5, points[:, 2] * width_ratio / downscale_factor]
            )
            image = cv2.resize(
                gray_image, None, fx=1 / downscale_factor, fy=1 / downscale_factor, interpolation=cv2.INTER_AREA
            )
            cracks.append(AnnotatedCrack(image, resample_polyline(points, POINT_SPACING_PX), tolerance))
    return cracks


def sample_training_strip(rng: np.random.Generator, crack: AnnotatedCrack) -> tuple[np.ndarray, np.ndarray]:
    """Sample a strip whose centerline and step are as inaccurate as a mask's, or as an earlier estimate's.

    Returns features (STRIP_LENGTH + 2 * CONTEXT_LENGTH, FEATURE_COUNT) and targets (STRIP_LENGTH, 6): the center, the
    width and one pixel, in samples, then `tolerance`, `is_filled` and `blur_px`.
    """
    count = min(int(rng.choice([24, 64, STRIP_LENGTH], p=[0.15, 0.2, 0.65])), len(crack.points))
    start = rng.integers(len(crack.points) - count + 1)
    points = crack.points[start : start + count][:: rng.choice([1, -1])]
    width_px = points[:, 2].mean()
    centers = smooth_polyline(points[:, :2], rng.uniform(0.8, 1.5) + 0.15 * width_px)
    directions = compute_normals(centers) * rng.choice([1, -1])
    if sample_flag(rng, 0.35):
        offset_px = (0.8 + 0.12 * width_px) * rng.uniform(0.2, 2)
        step_px = np.full(count, sample_log_uniform(rng, max(1, width_px / 30), max(1.3, width_px / 3.5)))
    else:
        offset_px = (0.25 + 0.02 * width_px) * rng.random()
        step_px = width_estimator.compute_optimal_step(gaussian_filter_1d(points[:, 2], 12) * rng.lognormal(0, 0.2))
    centers += (
        directions * offset_px * (0.7 * generate_noise_1d(rng, count, rng.uniform(2, 12)) + 0.7 * rng.normal())[:, None]
    )
    strip = width_estimator.sample_strip(crack.gray_image, centers, directions, step_px)
    targets_px = np.column_stack([((points[:, :2] - centers) * directions).sum(axis=1), points[:, 2], np.ones(count)])
    constants = np.tile([crack.tolerance, crack.is_filled, crack.blur_px], (count, 1))
    rows = np.pad(np.arange(count), (0, STRIP_LENGTH - count), mode="symmetric")
    features = width_estimator.compute_features(
        strip, step_px, np.pad(rows, width_estimator.CONTEXT_LENGTH, "symmetric")
    )
    return features.astype(np.float16), np.hstack([targets_px / step_px[:, None], constants])[rows].astype(np.float32)
