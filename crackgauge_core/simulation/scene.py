"""One synthetic frame with a crack and three laser spots, and its ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import Shape, render_asphalt, sample_asphalt_image, sample_log_uniform
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.crack_patterns import generate_alligator_cells, generate_crack_network
from crackgauge_core.simulation.cracks import SyntheticCrack, composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.distractors import sample_crossing_line
from crackgauge_core.simulation.fillings import fill_crack
from crackgauge_core.simulation.laser_spots import RED, LaserColor, apply_laser_illumination, render_laser_spots

ALLIGATOR_CELL_SIZE_PX = 100
ALLIGATOR_WIDTH_PX = 4
LASER_SPACING_MM = 50.0
MIN_MASK_WIDTH_PX = 2
MIN_MASK_COVERAGE = 0.5


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # uint8 sRGB, BGR or grayscale
    mask: np.ndarray  # See `render_crack_mask`.
    mm_per_px: float
    spots_px: np.ndarray  # Shape (spot_count, 2).
    crack: SyntheticCrack | None  # Clipped to the image.


def render_crack_mask(crack: SyntheticCrack, shape: Shape) -> np.ndarray:
    """Return a uint8 mask that is 255 inside the crack, which is widened to at least `MIN_MASK_WIDTH_PX`."""
    widened_crack = SyntheticCrack(crack.centerline_px, np.maximum(crack.width_px, MIN_MASK_WIDTH_PX))
    return np.where(render_coverage(widened_crack, shape) > MIN_MASK_COVERAGE, 255, 0).astype(np.uint8)


def compute_spot_centers(center_px: np.ndarray, spacing_px: float, angle_rad: float) -> np.ndarray:
    """Return three collinear, equidistant points around `center_px`, shape (3, 2)."""
    return center_px + spacing_px * np.outer([-1, 0, 1], [np.cos(angle_rad), np.sin(angle_rad)])


def render_scene(
    seed: int,
    *,
    shape: Shape = (1024, 1280),
    has_crack: bool = True,
    width_px: float | None = None,
    filling_ratio: float | None = None,
    laser_count: int = 3,
    color: LaserColor | None = RED,
    irregularity: float = 0.5,
    camera: Camera | None = None,
    background: np.ndarray | None = None,
) -> Scene:
    """Render the scene of `seed`. A `width_px` or `camera` of None is sampled at random.

    `background` is a grayscale road image that replaces the synthetic asphalt. A `color` of None gives a mono image.
    With a `filling_ratio`, the crack is filled with grit of that intensity relative to the road.
    """
    rng = np.random.default_rng(seed)
    if background is None:
        surface = render_asphalt(rng, shape, sample_log_uniform(rng, 10, 26))
    else:
        surface = sample_asphalt_image(rng, background, shape, rng.uniform(1, 1.5))

    visible_crack = None
    mask = np.zeros(shape, np.uint8)
    if has_crack:
        start, end = sample_crossing_line(rng, shape, rng.choice([0, np.pi / 2]) + rng.uniform(-0.2, 0.2))
        width_px = width_px or sample_log_uniform(rng, 2.5, 28)
        crack = generate_crack_path(rng, start, end, width_px, roughness=rng.uniform(0.15, 0.4))
        coverage = render_coverage(crack, shape)
        if filling_ratio is None:
            surface = composite_crack(rng, surface, coverage, rng.uniform(0.04, 0.22))
        else:
            surface = fill_crack(rng, surface, coverage, filling_ratio)
        visible_crack = crack.clip_to_image(shape)
        mask = render_crack_mask(crack, shape)

    spacing_px = shape[1] * rng.uniform(0.14, 0.32)
    angle_rad = rng.uniform(-0.12, 0.12)
    center_px = np.array(shape[::-1]) * rng.uniform([0.42, 0.2], [0.58, 0.8])
    spots_px = compute_spot_centers(center_px, spacing_px, angle_rad)[:laser_count]
    sigma_px = spacing_px * rng.uniform(0.018, 0.03)
    irradiance = render_laser_spots(rng, shape, spots_px, sigma_px, rng.uniform(15, 40), irregularity)
    camera = camera or Camera(blur_px=rng.uniform(0.5, 1.1), gain=rng.uniform(0.7, 1.2))
    image = camera.capture_image(rng, apply_laser_illumination(surface, irradiance, color))
    return Scene(apply_jpeg_compression(image, 92), mask, LASER_SPACING_MM / spacing_px, spots_px, visible_crack)


def render_alligator_image(seed: int, shape: Shape) -> np.ndarray:
    """Return a uint8 gray image that dense alligator cracking covers completely."""
    rng = np.random.default_rng(seed)
    row_count, column_count = (size // ALLIGATOR_CELL_SIZE_PX + 1 for size in shape)
    cells = generate_alligator_cells(rng, column_count, row_count)
    origin = np.concatenate(cells).min(axis=0) + 0.5
    cells_px = [ALLIGATOR_CELL_SIZE_PX * (cell - origin) for cell in cells]
    cracks = generate_crack_network(rng, cells_px, ALLIGATOR_WIDTH_PX, truncated_fraction=0)
    polylines = [crack.centerline_px.round().astype(np.int32) for crack in cracks]
    mask = cv2.polylines(np.zeros(shape, np.uint8), polylines, False, (255,), ALLIGATOR_WIDTH_PX, cv2.LINE_AA)
    return Camera().capture_image(rng, composite_crack(rng, render_asphalt(rng, shape), mask / np.float32(255)))
