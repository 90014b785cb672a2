"""The seam between consecutive patches of one camera.

Odometry, steering, pitch and an uncalibrated tilt each displace a patch from the previous one. That displacement is
measured in their overlap and spread over the road between their centers, so errors do not accumulate, and the image
stays in the coordinates of the cracks.
"""

from itertools import combinations

import cv2
import numpy as np

from edge.imagery.patch import RoadPatch

TEMPLATE_COUNT = 8
MIN_TEMPLATE_SIZE_PX = 6
MAX_TEMPLATE_SIZE_PX = 48
SEARCH_FRACTION_OF_WIDTH = 0.04
SEARCH_FRACTION_OF_SPACING = 0.08
TEXTURE_WINDOW_PX = 9
MIN_CORRELATION = 0.25
MIN_INLIER_COUNT = 3
MAX_RESIDUAL_PX = 2.0
MAX_BLEND_ROW_COUNT = 24


def blend_patches(previous_patch: RoadPatch, current_patch: RoadPatch) -> RoadPatch:
    """Return the rows from the start of `previous_patch` to the center of `current_patch`. They must overlap."""
    rows = np.arange(previous_patch.start_row, current_patch.center_row)
    start_column = (previous_patch.start_column + current_patch.start_column) // 2
    columns = np.arange(start_column, (previous_patch.end_column + current_patch.end_column + 1) // 2)
    overlap_start = max(previous_patch.start_row, current_patch.start_row)
    overlap_end = min(previous_patch.end_row, current_patch.center_row)
    displacements = _estimate_displacements(previous_patch, current_patch, overlap_start, overlap_end, columns)

    row_fractions = (np.arange(len(rows), dtype=np.float32)[:, None] + 0.5) / len(rows)
    previous_pixels = _sample_patch(previous_patch, rows, columns, -row_fractions, displacements)
    current_pixels = _sample_patch(current_patch, rows, columns, 1 - row_fractions, displacements)
    blend_row_count = min((overlap_end - overlap_start) / 2, MAX_BLEND_ROW_COUNT)
    ramp = np.clip(0.5 + (rows + 0.5 - (overlap_start + overlap_end) / 2) / blend_row_count, 0, 1)
    weights = np.repeat(ramp.astype(np.float32)[:, None], len(columns), axis=1)
    pixels = cv2.blendLinear(previous_pixels, current_pixels, 1 - weights, weights)
    return RoadPatch(pixels, previous_patch.start_row, start_column, current_patch.mm_per_px)


def _sample_patch(
    patch: RoadPatch, rows: np.ndarray, columns: np.ndarray, row_weights: np.ndarray, displacements: np.ndarray
) -> np.ndarray:
    """Sample each grid point, moved by its row's weight times its column's (x, y) displacement."""
    x = (columns - patch.start_column).astype(np.float32) + row_weights * displacements[0]
    y = (rows - patch.start_row).astype(np.float32)[:, None] + row_weights * displacements[1]
    return cv2.remap(patch.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _estimate_displacements(
    previous_patch: RoadPatch, current_patch: RoadPatch, overlap_start: int, overlap_end: int, columns: np.ndarray
) -> np.ndarray:
    """Return the displacement from `previous_patch` to `current_patch`, shape (2, column_count); 0 without a match."""
    template_height = min((overlap_end - overlap_start) // 2, MAX_TEMPLATE_SIZE_PX)
    template_width = min(previous_patch.pixels.shape[1] // 4, MAX_TEMPLATE_SIZE_PX)
    if min(template_height, template_width) < MIN_TEMPLATE_SIZE_PX:
        return np.zeros((2, len(columns)), np.float32)
    spacing_px = current_patch.center_row - previous_patch.start_row
    radius_px = int(SEARCH_FRACTION_OF_WIDTH * len(columns) + SEARCH_FRACTION_OF_SPACING * spacing_px) + 1
    top_row = (overlap_start + overlap_end - template_height) // 2
    templates = _extract_texture(previous_patch.slice_rows(top_row, top_row + template_height).pixels)
    search_band = current_patch.slice_rows(
        max(current_patch.start_row, top_row - radius_px), top_row + template_height + radius_px
    )
    search_texture = _extract_texture(search_band.pixels)

    matches = []
    for left in np.linspace(0, templates.shape[1] - template_width, TEMPLATE_COUNT + 2)[1:-1].astype(int).tolist():
        expected_left = left + previous_patch.start_column - current_patch.start_column
        search_left = max(0, expected_left - radius_px)
        window = search_texture[:, search_left : max(0, expected_left + template_width + radius_px)]
        if window.shape[1] < template_width:
            continue
        correlations = cv2.matchTemplate(window, templates[:, left : left + template_width], cv2.TM_CCOEFF_NORMED)
        min_correlation, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
        if correlation > max(MIN_CORRELATION, min_correlation):  # A uniform template has equal correlations.
            column = previous_patch.start_column + left + template_width / 2
            matches.append((column, search_left + x - expected_left, search_band.start_row + y - top_row))
    return _fit_displacements(np.reshape(matches, (-1, 3)), columns).clip(-radius_px, radius_px).astype(np.float32)


def _extract_texture(pixels: np.ndarray) -> np.ndarray:
    return cv2.subtract(pixels, cv2.blur(pixels, (TEXTURE_WINDOW_PX, TEXTURE_WINDOW_PX)), dtype=cv2.CV_32F)


def _fit_displacements(matches: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Fit a linear function of the column to the largest consistent subset of the (column, x, y) `matches`."""
    if len(matches) >= MIN_INLIER_COUNT:
        first_matches, second_matches = matches[np.transpose(list(combinations(range(len(matches)), 2)))][:, :, None]
        slopes = (second_matches - first_matches) / (second_matches - first_matches)[..., :1]
        residuals = matches - first_matches - slopes * (matches - first_matches)[..., :1]
        inlier_masks = np.linalg.norm(residuals, axis=-1) <= MAX_RESIDUAL_PX
        inliers = matches[inlier_masks[inlier_masks.sum(axis=1).argmax()]]
        if len(inliers) >= MIN_INLIER_COUNT:
            slope, intercept = np.polyfit(inliers[:, 0], inliers[:, 1:], 1)
            return slope[:, None] * columns + intercept[:, None]
    return np.zeros((2, len(columns)))
