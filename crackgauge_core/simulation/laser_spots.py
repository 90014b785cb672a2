"""Rendering of laser spots on the road surface."""

import numpy as np

from crackgauge_core.simulation.asphalt import Shape, generate_noise

LaserColor = tuple[float, float, float]  # The sensor's relative response in the B, G and R channels.

RED: LaserColor = (0.04, 0.06, 1.0)
GREEN: LaserColor = (0.12, 1.0, 0.08)
WHITE: LaserColor = (1.0, 1.0, 1.0)
HALO_SIGMA_RATIO = 1.7


def render_laser_spots(
    rng: np.random.Generator,
    shape: Shape,
    centers_px: np.ndarray,
    sigma_px: float,
    peak: float = 25,
    irregularity: float = 0.5,
) -> np.ndarray:
    """Return the laser irradiance relative to the ambient irradiance, as float32 of `shape`.

    Each spot at `centers_px`, shape (spot_count, 2), is an elliptical Gaussian with speckle and an off-center halo.
    `irregularity` ranges from 0, a circular Gaussian of `sigma_px` and height `peak`, to 1.
    """
    irradiance = np.zeros(shape, np.float32)
    stretch = np.exp(irregularity * rng.uniform(0, 0.3))
    rotation_rad = rng.uniform(0, np.pi)
    radius_px = int(7 * sigma_px) + 2
    for x, y in centers_px:
        rows = np.arange(max(int(y) - radius_px, 0), min(int(y) + radius_px, shape[0]))
        columns = np.arange(max(int(x) - radius_px, 0), min(int(x) + radius_px, shape[1]))
        if not (len(rows) and len(columns)):
            continue
        # Offsets from the center as x + iy, along the ellipse's axes and in units of sigma.
        spot_rotation_rad = rotation_rad + irregularity * rng.normal(0, 0.2)
        spot_sigma_px = sigma_px * np.exp(irregularity * rng.normal(0, 0.06))
        offsets = (columns - x + 1j * (rows[:, None] - y)) * np.exp(-1j * spot_rotation_rad)
        offsets = (offsets.real / stretch + 1j * offsets.imag * stretch) / spot_sigma_px

        core = np.exp(-(np.abs(offsets) ** 2) / 2)
        halo_center = irregularity * rng.uniform(0.4, 1.6) * np.exp(2j * np.pi * rng.random())
        halo_peak = irregularity * rng.uniform(0.02, 0.1)
        halo = halo_peak * np.exp(-(np.abs(offsets - halo_center) ** 2) / (2 * HALO_SIGMA_RATIO**2))
        speckle = np.exp(0.35 * irregularity * generate_noise(rng, (len(rows), len(columns)), rng.uniform(1.2, 3)))
        spot_peak = peak * np.exp(irregularity * rng.normal(0, 0.2))
        irradiance[np.ix_(rows, columns)] += spot_peak * (core + halo) * speckle
    return irradiance


def apply_laser_illumination(surface: np.ndarray, irradiance: np.ndarray, color: LaserColor | None) -> np.ndarray:
    """Return the linear intensity of `surface` under ambient and laser light: BGR, or grayscale if `color` is None."""
    if color is None:
        return surface * (1 + irradiance)
    return surface[..., None] * (1 + irradiance[..., None] * np.array(color, np.float32))
