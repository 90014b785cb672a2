"""The features from which the support vector machines (SVMs) classify a crack.

The feature names are keys of pattern.json. Only `fragment` depends on the size of the crack or on its unit.

- x_num, y_num: the peak-to-peak range of the projection histogram on each axis (equations 19 and 20).
- t_num: the log of the crack length over the diagonal of its bounding box (equation 21).
- lean: the normalized difference of the variances along y and x, from -1 (transverse) to 1 (longitudinal).
- cells: log(1 + the enclosed area in units of the median cell).
- enclosure: the fraction of the crack length that borders cells; 1 for an infinite square grid.
- squareness, uprightness: the cells' area over that of their minimum-area and axis-aligned bounding rectangles.
- fragment: the log of the fragment size.
"""

from dataclasses import dataclass
from math import hypot, log, log1p, prod, sqrt

import cv2
import numpy as np

from edge.measure.cells import CrackRaster
from edge.measure.polylines import Polylines, list_edges

HISTOGRAM_BIN_COUNT = 16
MIN_NETWORK_POLYLINE_COUNT = 3
MIN_ENCLOSURE = 0.25  # Below this, the few closed cells do not represent the fragment size.


@dataclass(frozen=True)
class CrackFeatures:
    values: dict[str, float]  # by feature name
    raster: CrackRaster | None  # None if the crack has too few polylines to be a network
    fragment_size: float  # the square root of the median cell area, in the unit of the polylines; 0 without cells


def compute_features(polylines: Polylines) -> CrackFeatures:
    edge_starts, edge_ends = (points.T for points in list_edges(polylines))
    edge_lengths = np.hypot(edge_ends[0] - edge_starts[0], edge_ends[1] - edge_starts[1]) + 1e-12
    total_length = float(edge_lengths.sum())
    # Each end of an edge has half of its weight, so that a polyline with two points also has an extent.
    x = np.concatenate([edge_starts[0], edge_ends[0]])
    y = np.concatenate([edge_starts[1], edge_ends[1]])
    weights = np.tile(edge_lengths / total_length / 2, 2)
    values = _compute_projection_features(x, y, weights, total_length) | {"cells": 0.0, "enclosure": 0.0}

    raster = CrackRaster.from_polylines(polylines) if len(polylines) >= MIN_NETWORK_POLYLINE_COUNT else None
    cells = raster.find_cells() if raster else []
    if raster is None or not cells:
        return CrackFeatures(values, raster, 0.0)

    cell_areas = np.array([cv2.contourArea(cell) for cell in cells])
    fragment_size = sqrt(_compute_area_weighted_median(cell_areas))
    rotated_box_areas = np.array([prod(cv2.minAreaRect(cell)[1]) for cell in cells])
    aligned_box_areas = np.array([np.ptp(cell, axis=0).prod() for cell in cells])
    values |= {
        "cells": log1p(cell_areas.sum() / fragment_size**2),
        "enclosure": min(2 * float(np.sqrt(cell_areas).sum()) / total_length, 1),
        "squareness": float(cell_areas.sum() / rotated_box_areas.sum()),
        "uprightness": float(cell_areas.sum() / aligned_box_areas.sum()),
    }
    if values["enclosure"] < MIN_ENCLOSURE:
        # Use the cell size of a square grid that has the same crack length per unit area.
        hull = cv2.convexHull(np.column_stack([x - x.min(), y - y.min()]).astype(np.float32))
        fragment_size = max(fragment_size, 2 * cv2.contourArea(hull) / total_length)
    values["fragment"] = log(fragment_size)
    return CrackFeatures(values, raster, fragment_size + raster.pixel_size)  # Rasterization shrinks a cell by a pixel.


def _compute_projection_features(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, total_length: float
) -> dict[str, float]:
    extent_x = float(np.ptp(x)) + 1e-9
    extent_y = float(np.ptp(y)) + 1e-9
    variance_x = _compute_weighted_variance(x, weights)
    variance_y = _compute_weighted_variance(y, weights)
    return {
        "x_num": _compute_histogram_range(x, weights, max(extent_x, extent_y)),
        "y_num": _compute_histogram_range(y, weights, max(extent_x, extent_y)),
        "t_num": log(total_length / hypot(extent_x, extent_y)),
        "lean": (variance_y - variance_x) / (variance_x + variance_y + 1e-18),
    }


def _compute_histogram_range(coordinates: np.ndarray, weights: np.ndarray, histogram_extent: float) -> float:
    """`weights` sum to 1 and the bins scale with the crack, so the result is independent of its size and width."""
    center = (coordinates.min() + coordinates.max()) / 2
    bins_per_unit = (HISTOGRAM_BIN_COUNT - 1) / histogram_extent
    bin_indices = ((coordinates - center) * bins_per_unit + HISTOGRAM_BIN_COUNT / 2).astype(int)
    histogram = np.bincount(bin_indices, weights, HISTOGRAM_BIN_COUNT)
    # Sum adjacent bins, because a straight crack lies on the boundary between the two central bins.
    return float(np.ptp(histogram[1:] + histogram[:-1]))


def _compute_weighted_variance(coordinates: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ (coordinates - weights @ coordinates) ** 2)


def _compute_area_weighted_median(areas: np.ndarray) -> float:
    sorted_areas = np.sort(areas)
    return float(sorted_areas[np.searchsorted(np.cumsum(sorted_areas), sorted_areas.sum() / 2)])
