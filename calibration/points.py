"""Helpers for 2D points.

Modules exchange points as float arrays of shape (..., 2) that hold (x, y). Inside a function that rotates or projects
points, they may be viewed as complex numbers x + iy.
"""

import numpy as np
from numpy.typing import ArrayLike


def as_complex(points: ArrayLike) -> np.ndarray:
    """Convert points of shape (..., 2) to complex numbers of shape (...). The result may be a view of `points`."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[..., 0]


def as_pairs(complex_points: ArrayLike) -> np.ndarray:
    """Convert complex numbers of shape (...) to points of shape (..., 2). The result may be a view of the input."""
    return np.asarray(complex_points, np.complex128)[..., None].view(np.float64)


def compute_lengths(vectors: ArrayLike) -> np.ndarray:
    """Return the Euclidean lengths, shape (...), of vectors of shape (..., 2)."""
    return np.abs(as_complex(vectors))


def create_grid(x_values: np.ndarray, y_values: np.ndarray) -> np.ndarray:
    """Return every (x, y) combination, shape (len(y_values), len(x_values), 2)."""
    return np.stack(np.meshgrid(x_values, y_values), axis=-1)
