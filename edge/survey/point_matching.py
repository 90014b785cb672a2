"""Registration of point sets: arrays of shape (N, 2) in frame coordinates."""

import cv2
import numpy as np

from edge.survey.clusters import AHEAD
from edge.survey.nearest_points import find_nearest_points

# A straight crack overlaps itself more as it is translated along its axis, gaining up to 1 mm of overlap per
# millimeter. A penalty above 1 prevents that translation.
TRANSLATION_PENALTY = 1.2
PROXIMITY_RADIUS_CELLS = 2


def count_matches(source_points_mm: np.ndarray, target_points_mm: np.ndarray, tolerance_mm: float) -> int:
    """Return the number of source points that are within `tolerance_mm` of a target point."""
    return int(np.count_nonzero(find_nearest_points(source_points_mm, target_points_mm)[1] < tolerance_mm))


def estimate_translation(
    source_points_mm: np.ndarray,
    target_points_mm: np.ndarray,
    point_spacing_mm: float,
    cell_size_mm: float,
    max_translation_mm: np.ndarray,
) -> np.ndarray:
    """Return the (right, ahead) translation that best aligns the source points with the target points.

    Both sets are rasterized at `cell_size_mm` and cross-correlated, up to `max_translation_mm` along each axis.
    A translation's score is the crack length that it aligns, minus a penalty on its magnitude.
    """
    zero_translation_mm = np.zeros(2)
    if not len(source_points_mm):
        return zero_translation_mm
    max_ahead_mm = source_points_mm[:, AHEAD].max() + max_translation_mm[AHEAD] + cell_size_mm
    target_points_mm = target_points_mm[target_points_mm[:, AHEAD] < max_ahead_mm].astype(np.float32)
    if not len(target_points_mm):
        return zero_translation_mm

    # Cell indices and grid sizes are (column, row). The source grid is the target grid plus the search margin.
    origin_mm = target_points_mm.min(axis=0) - cell_size_mm
    margin_cells = np.ceil(max_translation_mm / cell_size_mm).astype(int)
    target_cells = _to_cell_indices(target_points_mm, origin_mm, cell_size_mm)
    target_grid_size = target_cells.max(axis=0) + 2
    source_grid_size = target_grid_size + 2 * margin_cells
    source_cells = _to_cell_indices(source_points_mm, origin_mm, cell_size_mm) + margin_cells
    source_cells = source_cells[((source_cells >= 0) & (source_cells < source_grid_size)).all(axis=1)]
    if not len(source_cells):
        return zero_translation_mm

    target_length_grid_mm = np.zeros(target_grid_size[::-1], np.float32)
    np.add.at(target_length_grid_mm, (target_cells[:, 1], target_cells[:, 0]), point_spacing_mm)
    source_proximity_grid = _render_proximity_grid(source_cells, source_grid_size)
    aligned_lengths_mm = cv2.matchTemplate(source_proximity_grid, target_length_grid_mm, cv2.TM_CCORR)

    right_candidates_mm, ahead_candidates_mm = (
        -cell_size_mm * np.arange(-margin, margin + 1) for margin in margin_cells
    )
    scores = aligned_lengths_mm - TRANSLATION_PENALTY * np.hypot(right_candidates_mm, ahead_candidates_mm[:, None])
    best_row, best_column = np.unravel_index(scores.argmax(), scores.shape)
    return np.array([right_candidates_mm[best_column], ahead_candidates_mm[best_row]])


def _to_cell_indices(points_mm: np.ndarray, origin_mm: np.ndarray, cell_size_mm: float) -> np.ndarray:
    return ((points_mm.astype(np.float32) - origin_mm) / cell_size_mm).round().astype(int)


def _render_proximity_grid(cells: np.ndarray, grid_size: np.ndarray) -> np.ndarray:
    """Return a grid that is 1 at `cells` and decreases linearly to 0 at PROXIMITY_RADIUS_CELLS from them."""
    background_mask = np.ones(grid_size[::-1], np.uint8)
    background_mask[cells[:, 1], cells[:, 0]] = 0
    distances_cells = cv2.distanceTransform(background_mask, cv2.DIST_L2, 3)
    return np.maximum(1 - distances_cells / PROXIMITY_RADIUS_CELLS, 0)
