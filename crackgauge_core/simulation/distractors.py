"""Road features that are not open cracks. Each `add_` function returns a modified copy of a grayscale surface."""

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import Shape, generate_noise, sample_log_uniform
from crackgauge_core.simulation.cracks import SyntheticCrack, generate_crack_path, render_coverage

STRAIGHT_SHADOW_PROBABILITY = 0.4
JOINT_SPALLING_PROBABILITY = 0.5
HIGHLIGHT_COUNT = 30


def sample_crossing_line(
    rng: np.random.Generator, shape: Shape, angle_rad: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the endpoints, both outside the image, of a line through its central region."""
    angle_rad = rng.uniform(0, np.pi) if angle_rad is None else angle_rad
    center = np.array(shape[::-1]) * rng.uniform(0.2, 0.8, 2)
    half_chord = 0.85 * np.hypot(*shape) * np.array([np.cos(angle_rad), np.sin(angle_rad)])
    return center - half_chord, center + half_chord


def _render_straight_band(
    rng: np.random.Generator, shape: Shape, width_px: float, angle_rad: float | None = None
) -> np.ndarray:
    centerline = np.linspace(*sample_crossing_line(rng, shape, angle_rad), int(1.7 * np.hypot(*shape)))
    return render_coverage(SyntheticCrack(centerline, np.full(len(centerline), width_px)), shape)


def add_shadow(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add the straight shadow of a pole or vehicle, or the irregular shadow of a tree."""
    if rng.random() < STRAIGHT_SHADOW_PROBABILITY:
        coverage = _render_straight_band(rng, surface.shape, sample_log_uniform(rng, 8, 250))
    else:
        noise = generate_noise(rng, surface.shape, sample_log_uniform(rng, 40, 300))
        coverage = (noise > rng.uniform(0, 0.8)).astype(np.float32)
    attenuation = rng.uniform(0.4, 0.85)
    return surface * (1 - attenuation * cv2.GaussianBlur(coverage, (0, 0), sample_log_uniform(rng, 1.5, 8)))


def add_road_marking(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add a worn painted line."""
    opacity = np.clip(rng.uniform(0.7, 3) + 0.5 * generate_noise(rng, surface.shape, rng.uniform(2, 8)), 0, 1)
    coverage = _render_straight_band(rng, surface.shape, sample_log_uniform(rng, 20, 150)) * opacity
    return surface + coverage * (rng.uniform(0.4, 0.7) - 0.8 * surface)


def add_joint(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add one sawn joint or two perpendicular ones: straight, of constant width except for spalling, partly filled."""
    shape = surface.shape
    width_px = sample_log_uniform(rng, 1.2, 16)
    angle_rad = rng.uniform(0, np.pi)
    angle_offsets = (0, np.pi / 2)[: rng.choice([1, 1, 2])]
    bands = [_render_straight_band(rng, shape, width_px, angle_rad + offset) for offset in angle_offsets]
    coverage = np.maximum.reduce(bands)
    spalling_score = 3 * cv2.GaussianBlur(coverage, (0, 0), 3) + 0.2 * generate_noise(rng, shape, rng.uniform(3, 9))
    spalling_coverage = np.clip(6 * (spalling_score - rng.uniform(1, 3)), 0, 1)
    if rng.random() < JOINT_SPALLING_PROBABILITY:
        coverage = np.maximum(coverage, spalling_coverage)
    depth = np.clip(1 + rng.uniform(0, 0.3) * generate_noise(rng, shape, sample_log_uniform(rng, 4, 60)), 0, 1)
    return surface * (1 - rng.uniform(0.35, 0.85) * coverage * depth)


def add_grooves(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add the parallel grooves of tining, brooming or milling."""
    side_px = int(np.hypot(*surface.shape))
    noise = generate_noise(rng, (side_px, int(rng.integers(2, 9))), rng.uniform(1, 4))
    stripes = cv2.resize(noise, (side_px, side_px))
    transform = cv2.getRotationMatrix2D((side_px / 2, side_px / 2), rng.uniform(0, 180), 1)
    transform[:, 2] -= (side_px - np.array(surface.shape[::-1])) / 2
    coverage = np.clip(cv2.warpAffine(stripes, transform, surface.shape[::-1]) - rng.uniform(0, 1.5), 0, 1)
    return surface * (1 - rng.uniform(0.2, 0.7) * coverage)


def add_sealant(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add a band of bitumen sealant, which is wider, smoother and brighter than an open crack."""
    start, end = sample_crossing_line(rng, surface.shape)
    band = generate_crack_path(rng, start, end, sample_log_uniform(rng, 10, 70), roughness=0.2, width_variation=0.2)
    coverage = cv2.GaussianBlur(render_coverage(band, surface.shape), (0, 0), 2.5)
    coverage = np.clip(2.5 * coverage * (1 + 0.25 * generate_noise(rng, surface.shape, 4)) - 0.6, 0, 1)
    sealant_reflectance = rng.uniform(0.33, 0.7) * (0.88 * surface.mean() + 0.12 * surface)
    return surface + coverage * (sealant_reflectance - surface)


def add_stains(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add oil stains or wet patches."""
    coarse_noise = generate_noise(rng, surface.shape, sample_log_uniform(rng, 15, 120))
    noise = coarse_noise + 0.2 * generate_noise(rng, surface.shape, 5)
    return surface * (1 - rng.uniform(0.3, 0.8) * np.clip(4 * (noise - rng.uniform(1, 2)), 0, 1))


def add_specular_highlights(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Add point reflections from aggregate grains."""
    intensities = rng.uniform(3, 25, HIGHLIGHT_COUNT)
    rows = rng.integers(surface.shape[0], size=HIGHLIGHT_COUNT)
    columns = rng.integers(surface.shape[1], size=HIGHLIGHT_COUNT)
    highlights = np.zeros_like(surface)
    highlights[rows, columns] = intensities
    return surface + cv2.GaussianBlur(highlights, (0, 0), rng.uniform(0.6, 1.3))


DISTRACTORS = (add_shadow, add_road_marking, add_joint, add_grooves, add_sealant, add_stains, add_specular_highlights)
