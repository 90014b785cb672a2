"""Road surface textures, as linear reflectance."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import srgb_to_linear

Shape = tuple[int, int]  # (rows, columns)

BINDER_GRAY_VALUE = 100
MIN_PIXELS_PER_STONE = 150


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_noise(rng: np.random.Generator, shape: Shape, feature_size_px: float) -> np.ndarray:
    """Return smooth float32 noise with zero mean, about unit variance and a correlation length of `feature_size_px`."""
    coarse_shape = (int(shape[0] / feature_size_px) + 3, int(shape[1] / feature_size_px) + 3)
    coarse_noise = rng.standard_normal(coarse_shape, np.float32)
    noise = cv2.resize(coarse_noise, None, fx=feature_size_px, fy=feature_size_px, interpolation=cv2.INTER_CUBIC)
    return noise[: shape[0], : shape[1]]


def render_asphalt(rng: np.random.Generator, shape: Shape, stone_size_px: float = 14) -> np.ndarray:
    """Render irregular hexagonal stones of three sizes, up to `stone_size_px`, in a dark binder."""
    gray_image = np.full(shape, BINDER_GRAY_VALUE, np.uint8)
    for size_px, area_fraction in ((stone_size_px / 4, 0.25), (stone_size_px / 2, 0.4), (stone_size_px, 0.3)):
        max_stone_count = shape[0] * shape[1] // MIN_PIXELS_PER_STONE
        stone_count = min(int(area_fraction * shape[0] * shape[1] / size_px**2), max_stone_count)
        angles = np.arange(6) * np.pi / 3 + rng.uniform(0, 0.9, (stone_count, 6)) + rng.uniform(0, 7, (stone_count, 1))
        radii = size_px * rng.uniform(0.3, 0.8, (stone_count, 6)) * rng.lognormal(0, 0.25, (stone_count, 1))
        centers = rng.uniform(0, shape[::-1], (stone_count, 1, 2))
        polygons = (centers + radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], -1)).astype(np.int32)
        for polygon, gray_value in zip(polygons, rng.normal(128, 20, stone_count).tolist(), strict=True):
            cv2.fillConvexPoly(gray_image, polygon, gray_value)
    log_texture = (
        0.14 * generate_noise(rng, shape, 1.6)
        + 0.08 * generate_noise(rng, shape, 4)
        + 0.05 * generate_noise(rng, shape, 150)
    )
    return srgb_to_linear(gray_image) * np.exp(log_texture)


def sample_asphalt_image(rng: np.random.Generator, image: np.ndarray, shape: Shape, zoom: float) -> np.ndarray:
    """Return a randomly rotated crop of the uint8 sRGB `image`, magnified by `zoom` and reflected at the borders."""
    angle_deg = float(90 * rng.integers(4) + rng.choice([0, rng.uniform(0, 90)]))
    transform = cv2.getRotationMatrix2D((0, 0), angle_deg, 1 / zoom)
    crop_center = np.array(image.shape[1::-1]) * rng.uniform(0.3, 0.7, 2)
    transform[:, 2] = crop_center - transform[:, :2] @ np.array(shape[::-1]) / 2
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return srgb_to_linear(cv2.warpAffine(image, transform, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT))
