"""Man-made objects whose edges resemble cracks. Each function takes and returns linear intensity (rows, columns)."""

import string

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import generate_noise, sample_log_uniform


def _create_rotated_grid(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Pixel coordinates in a frame of random rotation, whose origin is a random point of the image."""
    y, x = np.indices(shape, np.float32)
    x -= rng.uniform(0.15, 0.85) * shape[1]
    y -= rng.uniform(0.15, 0.85) * shape[0]
    angle = rng.uniform(0, 2 * np.pi)
    cosine, sine = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    return x * cosine + y * sine, y * cosine - x * sine


def _rasterize_band(distance_px: np.ndarray, width_px: float, softness_px: float = 1) -> np.ndarray:
    return np.clip((width_px / 2 - np.abs(distance_px)) / softness_px + 0.5, 0, 1)


def _compute_box_distance(rng: np.random.Generator, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Signed distance, negative inside, to a rounded rectangle of random size around the origin."""
    radius_px = rng.uniform(0, 25)
    outside_x = np.abs(x) - rng.uniform(40, 170)
    outside_y = np.abs(y) - rng.uniform(60, 300)
    corner_distance = np.hypot(np.maximum(outside_x, 0), np.maximum(outside_y, 0))
    return corner_distance + np.minimum(np.maximum(outside_x, outside_y), 0) - radius_px


def add_wire_shadows(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Parallel, slightly curved shadows with a penumbra, through which the road's texture shows."""
    x, y = _create_rotated_grid(rng, surface.shape)
    y += rng.normal(0, 2e-4) * x * x
    width_px = sample_log_uniform(rng, 3, 24)
    for offset_px in np.cumsum(rng.uniform(2, 8, rng.integers(1, 4))) * width_px:
        shadow = _rasterize_band(y - float(offset_px) + 3 * width_px, width_px, width_px * rng.uniform(0.5, 1.2))
        surface = surface * (1 - rng.uniform(0.2, 0.6) * shadow)
    return surface


def add_double_marking(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """Two painted lines, converging as in an oblique view, with a narrow strip of road between them."""
    x, y = _create_rotated_grid(rng, surface.shape)
    y = y / np.maximum(1 + rng.normal(0, 2e-3) * x, 0.2)
    width_px = sample_log_uniform(rng, 5, 60)
    gap_px = width_px * rng.uniform(0.3, 1.2)
    wear = np.clip(rng.uniform(0.8, 2.5) + 0.4 * generate_noise(rng, surface.shape, rng.uniform(1.5, 6)), 0, 1)
    paint = _rasterize_band(np.abs(y) - (gap_px + width_px) / 2, width_px) * wear
    return surface + paint * (sample_log_uniform(rng, 1.3, 5) * surface.mean() - 0.85 * surface)


def add_manhole_cover(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """A round or rectangular iron cover with a tread pattern and a dark gap at its rim."""
    x, y = _create_rotated_grid(rng, surface.shape)
    if rng.integers(3):
        distance_px = np.hypot(x, y * rng.uniform(1, 1.4)) - sample_log_uniform(rng, 35, 200)
    else:
        distance_px = _compute_box_distance(rng, x, y)
    frequency = 1 / sample_log_uniform(rng, 1.2, 6)
    tread = np.tanh(3 * np.sin(frequency * x) * np.sin(frequency * y + rng.uniform(0, 3)))
    iron = (
        sample_log_uniform(rng, 0.35, 1.3)
        * (0.75 * surface.mean() + 0.25 * surface)
        * (1 + rng.uniform(0, 0.5) * tread)
    )
    surface = surface + np.clip(0.5 - distance_px, 0, 1) * (iron - surface)
    for inset_px in np.cumsum([rng.uniform(0, 8), *rng.uniform(5, 25, rng.integers(3))]):
        gap = _rasterize_band(distance_px + float(inset_px), sample_log_uniform(rng, 1, 7))
        surface = surface * (1 - rng.uniform(0.4, 0.9) * gap)
    return surface


def add_patch(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """A rectangle of newer asphalt, with a band of bitumen along its edge."""
    x, y = _create_rotated_grid(rng, surface.shape)
    distance_px = _compute_box_distance(rng, x, y) + rng.uniform(0, 1.5) * generate_noise(rng, surface.shape, 6)
    road_intensity = surface.mean()
    patch = sample_log_uniform(rng, 0.3, 1.3) * (
        road_intensity + rng.uniform(0.3, 1) * (surface[::-1] - road_intensity)
    )
    surface = surface + np.clip(0.5 - distance_px, 0, 1) * (patch - surface)
    return surface * (1 - rng.uniform(0, 0.45) * _rasterize_band(distance_px, sample_log_uniform(rng, 3, 20), 2))


def add_printed_card(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """A ruler or comparator card with text, tick marks and a thin shadow at its edge."""
    x, y = _create_rotated_grid(rng, surface.shape)
    distance_px = _compute_box_distance(rng, x, y)
    ink = np.zeros(surface.shape, np.uint8)
    font_scale = sample_log_uniform(rng, 0.3, 1.5)
    for row in range(0, surface.shape[0], int(font_scale * rng.uniform(35, 90))):
        text = "".join(rng.choice(list(string.ascii_letters + string.digits + " " * 12), rng.integers(3, 30)))
        cv2.putText(ink, text, (int(rng.integers(200)), row), cv2.FONT_HERSHEY_SIMPLEX, font_scale, 255, 2)
    period_px = sample_log_uniform(rng, 6, 50)
    ticks = _rasterize_band(y % period_px - period_px / 2, period_px * rng.uniform(0.08, 0.35))
    ink_fraction = np.where(distance_px > -rng.uniform(20, 70), ticks, ink / np.float32(255))
    opacity = rng.uniform(0.5, 1)
    card = sample_log_uniform(rng, 0.7, 4) * (opacity * surface.mean() + (1 - opacity) * surface)
    card = card * (1 - rng.uniform(0.6, 0.95) * ink_fraction)
    surface = surface + np.clip(0.5 - distance_px, 0, 1) * (card - surface)
    return surface * (1 - rng.uniform(0.2, 0.8) * _rasterize_band(distance_px - 1, sample_log_uniform(rng, 1.5, 7), 2))


ROAD_OBJECTS = (add_wire_shadows, add_double_marking, add_manhole_cover, add_patch, add_printed_card)
