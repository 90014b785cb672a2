"""Cracks that are not dark and open: filled with grit or dust, faint, or lit from one side."""

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import generate_noise, sample_log_uniform


def fill_crack(rng: np.random.Generator, surface: np.ndarray, coverage: np.ndarray, floor_ratio: float) -> np.ndarray:
    """Composite a crack filled with grit, whose mean intensity is `floor_ratio` times that of the road.

    `surface` is linear intensity and `coverage` the fraction of each pixel inside the crack, both (rows, columns).
    """
    shape = (surface.shape[0], surface.shape[1])
    grit = np.exp(
        rng.uniform(0.15, 0.8) * generate_noise(rng, shape, sample_log_uniform(rng, 1, 5))
        + rng.uniform(0, 0.25) * generate_noise(rng, shape, sample_log_uniform(rng, 6, 40))
    )
    road_intensity = cv2.blur(surface, (61, 61))
    return surface + coverage * (floor_ratio * road_intensity * grit / grit.mean() - surface)


def shade_walls(rng: np.random.Generator, surface: np.ndarray, coverage: np.ndarray, depth_px: float) -> np.ndarray:
    """Darken the floor where a wall `depth_px` high shadows it: on one side in oblique light, otherwise on both."""
    shape = (surface.shape[0], surface.shape[1])
    angle = rng.uniform(0, 2 * np.pi)
    obliqueness = rng.choice([0.0, 1.0])
    translation = np.array([[1, 0, np.cos(angle)], [0, 1, np.sin(angle)]])
    translation[:, 2] *= depth_px * obliqueness
    lit_fraction = cv2.warpAffine(coverage, translation, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    lit_fraction = cv2.GaussianBlur(lit_fraction, (0, 0), 0.3 + depth_px * (1 - 0.8 * obliqueness))
    variation = 1 + rng.uniform(0, 0.7) * generate_noise(rng, shape, sample_log_uniform(rng, 4, 30))
    shadow = coverage * np.clip((3 - 2 * obliqueness) * (1 - lit_fraction) * variation, 0, 1)
    return surface * (1 - rng.uniform(0.55, 0.95) * shadow)


def fill_crack_partly(rng: np.random.Generator, open_surface: np.ndarray, filled_surface: np.ndarray) -> np.ndarray:
    """Alternate between two renderings of one crack, as where debris lies in parts of it."""
    shape = (open_surface.shape[0], open_surface.shape[1])
    filled_fraction = np.clip(
        0.5 + 2 * (generate_noise(rng, shape, sample_log_uniform(rng, 6, 70)) + rng.normal(0, 0.5)), 0, 1
    )
    return open_surface + filled_fraction * (filled_surface - open_surface)
