"""Polylines with a width: the unbranched parts of a crack.

A polyline is a float array of shape (N, 3): two coordinates and the local width, all in the same unit. In an image the
columns are (x, y, width) in pixels. On the road they are (right, ahead, width) in millimeters. Polylines that meet at
a junction share an endpoint.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Polylines = Sequence[np.ndarray]

MAX_WIDTH_QUANTILE = 0.95  # The maximum width is this length-weighted quantile, which excludes outliers.


@dataclass(frozen=True)
class CrackSize:
    """The dimensions of a crack, in the unit of its polylines."""

    length: float
    width_mean: float
    width_max: float


def list_edges(polylines: Polylines) -> tuple[np.ndarray, np.ndarray]:
    """Return the start points and the end points of the edges of all `polylines`, each of shape (edge_count, 3)."""
    starts = np.concatenate([polyline[:-1] for polyline in polylines])
    return starts, np.concatenate([polyline[1:] for polyline in polylines])


def measure_polylines(polylines: Polylines) -> CrackSize:
    """Return the total length and the length-weighted mean and maximum width."""
    starts, ends = list_edges(polylines)
    edge_lengths = np.hypot(ends[:, 0] - starts[:, 0], ends[:, 1] - starts[:, 1])
    edge_widths = (starts[:, 2] + ends[:, 2]) / 2
    total_length = float(edge_lengths.sum())
    mean_width = float(np.average(edge_widths, weights=edge_lengths + 1e-9))
    width_order = np.argsort(edge_widths)
    cumulative_lengths = np.cumsum(edge_lengths[width_order])
    quantile_width = float(np.interp(MAX_WIDTH_QUANTILE * total_length, cumulative_lengths, edge_widths[width_order]))
    return CrackSize(total_length, mean_width, max(mean_width, quantile_width))
