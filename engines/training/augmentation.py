"""Photometric augmentation of uint8 gray crops."""

import cv2
import numpy as np

from crackgauge_core.simulation.asphalt import generate_noise
from engines.training.synthetic_samples import sample_flag


def _vary_sharpness(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Blur some images, by a different amount on each axis, and sharpen others."""
    amount = float(rng.choice([0, 1, -0.8], p=[0.72, 0.15, 0.13]))
    if not amount:
        return image
    blurred = cv2.GaussianBlur(image, (7, 7), sigmaX=rng.uniform(0.3, 1.5), sigmaY=rng.uniform(0.3, 1.5))
    return cv2.addWeighted(image, 1 - amount, blurred, amount, 0)


def _add_shadow(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    shape = (image.shape[0], image.shape[1])
    field = generate_noise(rng, shape, 100) + rng.random() * generate_noise(rng, shape, 28)
    field += 0.15 * generate_noise(rng, shape, 8)
    shadow = (1 + np.tanh((field - rng.uniform(0, 0.8)) * rng.uniform(1.5, 12))) / 2
    return (image * (1 - rng.uniform(0.2, 0.7) * shadow)).round().astype(np.uint8)


def _vary_tone(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Change the contrast, gain and gamma."""
    mean_intensity = float(image[::8, ::8].mean())
    lookup_table = ((np.arange(256) - mean_intensity) * rng.lognormal(0, 0.25) + mean_intensity) * rng.lognormal(
        -0.05, 0.2
    )
    lookup_table = 255 * np.clip(lookup_table / 255, 0, 1) ** rng.lognormal(0, 0.2)
    return cv2.LUT(image, lookup_table.round().astype(np.uint8))


def augment_image(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Vary the sharpness, tone, shadow and sensor noise of `image`, (rows, columns)."""
    image = _vary_tone(rng, _vary_sharpness(rng, image))
    if sample_flag(rng, 0.12):
        image = _add_shadow(rng, image)
    if sample_flag(rng, 0.12):
        image = cv2.add(image, rng.uniform(1, 8) * rng.standard_normal(image.shape, np.float32), dtype=cv2.CV_8U)
    return image
