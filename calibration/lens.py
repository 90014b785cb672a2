"""Correction of measured points for lens distortion and camera tilt.

Points have shape (..., 2) and use one of two coordinate systems, both with x to the right and y down:

- Image coordinates (`*_px`): pixels, with the origin at the center of the top-left pixel.
- Rectified coordinates (`rectified_*`): pixels of an ideal camera that points straight down, with the origin at the
  image center, where they are the same size as image pixels.

The correction does not depend on the camera's height above the road.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from calibration.points import as_complex, as_pairs, compute_lengths, create_grid
from crackgauge_core.fileio.yaml_config import Settings

ImageShape = tuple[int, int]  # (row_count, column_count)
_BoundedCoefficient = Annotated[float, Field(gt=-0.6, lt=0.6)]

SAMPLE_GRID_SIZE = 7
_INVERSION_ITERATION_COUNT = 20
_INVERSION_STEP_SIZE = 0.8


class Lens(Settings):
    """The `lens` section of the rig file. Lengths are in half diagonals of the image, measured from its center."""

    radial: tuple[float, float, float] = (0, 0, 0)  # (k1, k2, k3): r maps to r (1 + k1 r^2 + k2 r^4 + k3 r^6)
    axis: tuple[_BoundedCoefficient, _BoundedCoefficient] = (0, 0)  # the principal point
    perspective: tuple[_BoundedCoefficient, _BoundedCoefficient] = (0, 0)  # tilt: projective terms for x and y
    stretch: tuple[_BoundedCoefficient, _BoundedCoefficient] = (0, 0)  # tilt: foreshortening, z + stretch * conj(z)


def get_image_center(shape: ImageShape) -> np.ndarray:
    """Return the center in image coordinates, shape (2,)."""
    return np.array([shape[1] - 1, shape[0] - 1]) / 2


def get_half_diagonal_px(shape: ImageShape) -> float:
    """Return the distance from the image center to a corner pixel."""
    return abs(complex(shape[1] - 1, shape[0] - 1) / 2)


def rectify_points(points_px: np.ndarray, shape: ImageShape, lens: Lens | None) -> np.ndarray:
    """Convert image coordinates to rectified coordinates. Without a `lens`, only the origin changes."""
    centered_px = points_px - get_image_center(shape)
    if lens is None:
        return centered_px
    half_diagonal_px = get_half_diagonal_px(shape)
    normalized = as_complex(centered_px) / half_diagonal_px
    principal_point = complex(*lens.axis)
    undistorted_center = _undistort_points(np.array(-principal_point), lens)
    undistorted = _undistort_points(normalized - principal_point, lens) - undistorted_center
    return as_pairs(_correct_tilt(undistorted, lens) * half_diagonal_px)


def _undistort_points(complex_points: np.ndarray, lens: Lens) -> np.ndarray:
    """Remove radial distortion from points that are relative to the principal point, in half diagonals."""
    radius_squared = complex_points.real**2 + complex_points.imag**2
    k1, k2, k3 = lens.radial
    return complex_points * (1 + radius_squared * (k1 + radius_squared * (k2 + radius_squared * k3)))


def _correct_tilt(complex_points: np.ndarray, lens: Lens) -> np.ndarray:
    """Remove perspective and foreshortening, preserving area at the image center."""
    perspective_x, perspective_y = lens.perspective
    projected = complex_points / (1 + perspective_x * complex_points.real + perspective_y * complex_points.imag)
    stretch = complex(*lens.stretch)
    return (projected + stretch * projected.conj()) / np.sqrt(1 - abs(stretch) ** 2)


def unrectify_points(rectified_points: np.ndarray, shape: ImageShape, lens: Lens | None) -> np.ndarray:
    """Invert `rectify_points` by fixed-point iteration, which converges for points in or near the image."""
    points_px = rectified_points + get_image_center(shape)
    if lens is None:
        return points_px
    for _ in range(_INVERSION_ITERATION_COUNT):
        residuals = rectified_points - rectify_points(points_px, shape, lens)
        points_px = points_px + _INVERSION_STEP_SIZE * residuals
    return points_px


def compute_pixel_sizes(points_px: np.ndarray, shape: ImageShape, lens: Lens | None) -> np.ndarray:
    """Return the size on the road of the pixel at each point, relative to the center pixel.

    The result has shape (2, ...): the size along x, then along y.
    """
    pixel_sides = [
        rectify_points(points_px + offset, shape, lens) - rectify_points(points_px - offset, shape, lens)
        for offset in np.eye(2) / 2
    ]
    return compute_lengths(pixel_sides)


def create_sample_points(shape: ImageShape, grid_size: int = SAMPLE_GRID_SIZE) -> np.ndarray:
    """Return a regular grid from corner to corner in image coordinates, shape (grid_size ** 2, 2)."""
    x_values = np.linspace(0, shape[1] - 1, grid_size)
    y_values = np.linspace(0, shape[0] - 1, grid_size)
    return create_grid(x_values, y_values).reshape(-1, 2)
