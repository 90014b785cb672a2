"""Geometry of polylines: arrays of shape (point_count, 2) with columns x and y, in any one unit of length."""

from itertools import pairwise

import cv2
import numpy as np

_MIN_SEGMENT_LENGTH = 1e-9  # Avoids division by zero at duplicate points.


def compute_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the cumulative length at each point, shape (point_count,), starting at 0."""
    segments = polyline[1:] - polyline[:-1]
    arc_lengths = np.zeros(len(polyline))
    arc_lengths[1:] = np.hypot(segments[:, 0], segments[:, 1]).cumsum()
    return arc_lengths


def resample_polyline(polyline: np.ndarray, spacing: float) -> np.ndarray:
    """Return equidistant points about `spacing` apart, with the same endpoints. Additional columns are interpolated."""
    arc_lengths = compute_arc_lengths(polyline)
    sample_count = max(2, round(arc_lengths[-1] / spacing) + 1)
    sample_arc_lengths = np.linspace(0, arc_lengths[-1], sample_count)
    return np.column_stack([np.interp(sample_arc_lengths, arc_lengths, column) for column in polyline.T])


def gaussian_filter_1d(values: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter along axis 0. `sigma` is in samples; the kernel is truncated at 3 sigma."""
    row = values.reshape(1, len(values), -1)  # OpenCV filters a row several times faster than a column.
    kernel_size = 2 * int(3 * sigma + 0.999) + 1
    return cv2.GaussianBlur(row, (kernel_size, 1), sigma).reshape(values.shape)


def smooth_polyline(polyline: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter of `sigma` points. Padding by point reflection keeps both endpoints fixed."""
    padding = min(int(3 * sigma) + 1, len(polyline) - 1)
    start_padding = 2 * polyline[0] - polyline[padding:0:-1]
    end_padding = 2 * polyline[-1] - polyline[-2 : -padding - 2 : -1]
    padded = np.concatenate([start_padding, polyline, end_padding])
    return gaussian_filter_1d(padded, min(sigma, padding / 3))[padding:-padding]


def compute_tangents(polyline: np.ndarray) -> np.ndarray:
    """Return unit tangents, shape (point_count, 2), by central differences (one-sided at the endpoints)."""
    differences = np.empty_like(polyline)
    differences[1:-1] = polyline[2:] - polyline[:-2]
    differences[0] = polyline[1] - polyline[0]
    differences[-1] = polyline[-1] - polyline[-2]
    return differences / np.maximum(np.hypot(differences[:, 0], differences[:, 1]), _MIN_SEGMENT_LENGTH)[:, None]


def compute_normals(polyline: np.ndarray) -> np.ndarray:
    """Return unit normals, shape (point_count, 2): each tangent (x, y) rotated to (-y, x)."""
    return compute_tangents(polyline)[:, ::-1] * np.array([-1, 1], polyline.dtype)


def split_at_offsets(values: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    """Return the views `values[offsets[i] : offsets[i + 1]]`. This is ten times as fast as `np.split`."""
    return [values[start:stop] for start, stop in pairwise(offsets.tolist())]
