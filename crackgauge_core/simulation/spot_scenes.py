"""Difficult scenes for laser spot detection: irregular spots among specular highlights, paint and cracks."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import render_asphalt, sample_asphalt_image, sample_log_uniform
from crackgauge_core.simulation.camera import Camera, apply_jpeg_compression
from crackgauge_core.simulation.cracks import composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.distractors import add_road_marking, add_specular_highlights
from crackgauge_core.simulation.laser_spots import GREEN, RED, LaserColor, apply_laser_illumination, render_laser_spots
from crackgauge_core.simulation.scene import LASER_SPACING_MM, Scene, compute_spot_centers

ROAD_MARKING_PROBABILITY = 0.3


@dataclass(frozen=True)
class SpotConfig:
    color: LaserColor | None = RED  # None simulates a mono camera.
    sigma_px: float = 6.0
    spacing_px: float = 250.0
    in_crack: bool = False  # A crack, at most as wide as a spot, passes through one spot.


SPOT_CONFIGS = {
    "red": SpotConfig(),
    "green": SpotConfig(GREEN),
    "mono": SpotConfig(None),
    "red, in a crack": SpotConfig(in_crack=True),
    "mono, in a crack": SpotConfig(None, in_crack=True),
    "red, 4 px across": SpotConfig(sigma_px=0.9, spacing_px=80),
    "red, 70 px across": SpotConfig(sigma_px=16, spacing_px=300),
}


def _add_crack_through_spot(
    rng: np.random.Generator, surface: np.ndarray, spot_px: np.ndarray, sigma_px: float
) -> np.ndarray:
    center_px = spot_px + rng.normal(0, sigma_px, 2)
    half_chord = np.array([rng.uniform(-0.4, 0.4), 1]) * 40
    width_px = sigma_px * rng.uniform(0.5, 5)
    crack = generate_crack_path(rng, center_px - half_chord, center_px + half_chord, width_px, roughness=0.1)
    return composite_crack(rng, surface, render_coverage(crack, surface.shape), sample_log_uniform(rng, 0.003, 0.22))


def _draw_false_spot(
    rng: np.random.Generator, intensity: np.ndarray, center_px: np.ndarray, config: SpotConfig
) -> None:
    """Draw a specular highlight, a bright stone or paint of the laser's color into `intensity`, in place."""
    size_px = 2 * config.sigma_px * rng.uniform(0.7, 1.2)
    highlight = (2, (8, 8, 8))
    stone = (size_px, (1.1, 1.1, 1.1))
    paint = (size_px, (0.9,) if config.color is None else tuple(0.7 * channel for channel in config.color))
    radius_px, color = [highlight, stone, paint][rng.integers(3)]
    cv2.circle(intensity, (round(center_px[0]), round(center_px[1])), round(radius_px), color, cv2.FILLED)


def render_spot_scene(
    seed: int, config: SpotConfig, background: np.ndarray | None = None, laser_failed: bool = False
) -> Scene:
    """Render a small scene with three spots. If `laser_failed`, a false spot replaces one of them.

    `background` is a grayscale road image that replaces the synthetic asphalt.
    """
    rng = np.random.default_rng(seed)
    shape = (int(config.spacing_px), int(2.8 * config.spacing_px))
    if background is None:
        surface = render_asphalt(rng, shape)
    else:
        surface = sample_asphalt_image(rng, background, shape, rng.uniform(1, 1.5))
    center_px = np.array(shape[::-1]) / 2 + rng.uniform(-0.1, 0.1, 2) * config.spacing_px
    spots_px = compute_spot_centers(center_px, config.spacing_px, rng.uniform(-0.15, 0.15))
    affected_index = int(rng.integers(3))
    if rng.random() < ROAD_MARKING_PROBABILITY:
        surface = add_road_marking(rng, surface)
    if config.in_crack:
        surface = _add_crack_through_spot(rng, surface, spots_px[affected_index], config.sigma_px)

    active_spots_px = np.delete(spots_px, affected_index, 0) if laser_failed else spots_px
    sigma_px = config.sigma_px * rng.uniform(0.8, 1.2)
    irradiance = render_laser_spots(
        rng, shape, active_spots_px, sigma_px, peak=rng.uniform(12, 50), irregularity=rng.uniform(0.4, 1)
    )
    intensity = apply_laser_illumination(surface, irradiance, config.color)
    highlights = add_specular_highlights(rng, np.zeros_like(surface))
    intensity += highlights if config.color is None else highlights[..., None]
    if laser_failed:
        _draw_false_spot(rng, intensity, spots_px[affected_index], config)
    image = Camera(blur_px=rng.uniform(0.5, 1.1), gain=rng.uniform(0.6, 1.2)).capture_image(rng, intensity)
    mm_per_px = LASER_SPACING_MM / config.spacing_px
    return Scene(apply_jpeg_compression(image, 90), np.zeros(shape, np.uint8), mm_per_px, active_spots_px, None)
