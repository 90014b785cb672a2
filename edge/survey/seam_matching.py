"""Point correspondences in the overlap of two adjacent cameras, found by correlating the road's texture.

The overlap can be only a few pixels wide, so the templates are narrow patches along the right camera's left border.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from calibration.lens import get_image_center
from edge.survey.seam_texture import NEUTRAL_LEVEL, SeamTexture
from edge.survey.views import CameraView

PATCH_COUNT = 10
MIN_INLIER_COUNT = 4
MIN_CORRELATION = 0.4  # Unrelated asphalt reaches about 0.3 in a search window.
MAX_ROTATION_RAD = 0.1  # This limit and the next are relative to the views' current poses and scales.
MAX_SCALE_ERROR = 0.15

# In texture pixels.
PATCH_WIDTH_PX = 8
PATCH_LENGTH_PX = 56
BORDER_MARGIN_PX = 1
INLIER_TOLERANCE_PX = 1.5

_AFFINE_BASIS_PX = np.array([[0, 0], [1, 0], [0, 1]], float)


@dataclass(frozen=True)
class SeamMatch:
    """The image coordinates of the same road points in two cameras. Each array has shape (point_count, 2)."""

    left_points_px: np.ndarray
    right_points_px: np.ndarray


def match_seam(left: CameraView, right: CameraView, search_fraction: float) -> SeamMatch | None:
    """Return the correspondences that agree on one similarity transform, or None if there are too few.

    `search_fraction` bounds the error of the views' relative position, as a fraction of a frame's longer side.
    """
    left_texture = left.analysis.seam_texture
    right_texture = right.analysis.seam_texture
    if left_texture is None or right_texture is None:
        return None
    radius_px = round(search_fraction * max(right_texture.pixels.shape))
    origins_px, patch_size_px = _list_border_patches(right, right_texture)
    center_offset_px = (patch_size_px - 1) / 2

    # Over one search window, the mapping from the right texture to the left texture is affine.
    basis_px = right_texture.to_image_pixels((origins_px + center_offset_px)[:, None] + _AFFINE_BASIS_PX)
    mapped_px = left_texture.from_image_pixels(left.vehicle_to_pixel(right.pixel_to_vehicle(basis_px)))
    left_points_px = []
    right_points_px = []
    for origin_px, (center_px, *axis_ends_px) in zip(origins_px, mapped_px, strict=True):
        jacobian = (np.array(axis_ends_px) - center_px).T
        window_to_left = np.column_stack([jacobian, center_px - jacobian @ (center_offset_px + radius_px)])
        window = _sample_window(left_texture, window_to_left, patch_size_px + 2 * radius_px)
        (x, y), (stop_x, stop_y) = origin_px, origin_px + patch_size_px
        peak_px = _find_correlation_peak(window, right_texture.pixels[y:stop_y, x:stop_x])
        if peak_px is not None:
            left_points_px.append(center_px + jacobian @ (peak_px - radius_px))
            right_points_px.append(origin_px + center_offset_px)
    if len(left_points_px) < MIN_INLIER_COUNT:
        return None
    match = SeamMatch(
        left_texture.to_image_pixels(np.array(left_points_px)), right_texture.to_image_pixels(np.array(right_points_px))
    )
    tolerance_mm = INLIER_TOLERANCE_PX * right_texture.downscale_factor * right.scale.mm_per_px
    return _select_inliers(match, left, right, tolerance_mm)


def _list_border_patches(view: CameraView, texture: SeamTexture) -> tuple[np.ndarray, np.ndarray]:
    """Return the top-left corners, shape (N, 2), and the (width, height) of patches on the vehicle's left side."""
    center_px = get_image_center(view.analysis.image_shape)
    center_right_mm, *axis_rights_mm = view.pixel_to_vehicle(center_px + _AFFINE_BASIS_PX)[:, 0]
    rightward_steps_mm = np.array(axis_rights_mm) - center_right_mm
    lateral_axis = int(np.abs(rightward_steps_mm).argmax())

    patch_size_px = np.full(2, PATCH_LENGTH_PX)
    patch_size_px[lateral_axis] = PATCH_WIDTH_PX
    max_origin_px = np.array(texture.pixels.shape[::-1]) - patch_size_px - BORDER_MARGIN_PX
    if (max_origin_px < BORDER_MARGIN_PX).any():
        return np.zeros((0, 2), int), patch_size_px
    origins_px = np.linspace(BORDER_MARGIN_PX, max_origin_px, PATCH_COUNT).round().astype(int)
    is_left_border_first = rightward_steps_mm[lateral_axis] > 0
    origins_px[:, lateral_axis] = BORDER_MARGIN_PX if is_left_border_first else max_origin_px[lateral_axis]
    return origins_px, patch_size_px


def _sample_window(texture: SeamTexture, window_to_texture: np.ndarray, size_px: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(texture.pixels, window_to_texture, size_px.tolist(), flags=flags, borderValue=NEUTRAL_LEVEL)


def _find_correlation_peak(window: np.ndarray, patch: np.ndarray) -> np.ndarray | None:
    """Return the subpixel (x, y) of the patch's top-left corner in `window`, or None if it is not found there."""
    correlations = cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)
    _, peak_correlation, _, (x, y) = cv2.minMaxLoc(correlations)
    is_interior = 0 < x < correlations.shape[1] - 1 and 0 < y < correlations.shape[0] - 1
    if peak_correlation < MIN_CORRELATION or not is_interior:
        return None
    # The vertex of the parabola through the peak and its two neighbors, for each axis.
    previous_correlations, next_correlations = np.array(
        [correlations[y, [x - 1, x + 1]], correlations[[y - 1, y + 1], x]], float
    ).T
    return np.array([x, y]) + (next_correlations - previous_correlations) / np.maximum(
        2 * (2 * peak_correlation - previous_correlations - next_correlations), 1e-9
    )


def _select_inliers(match: SeamMatch, left: CameraView, right: CameraView, tolerance_mm: float) -> SeamMatch | None:
    transform, inlier_mask = cv2.estimateAffinePartial2D(
        right.pixel_to_vehicle(match.right_points_px),
        left.pixel_to_vehicle(match.left_points_px),
        ransacReprojThreshold=tolerance_mm,
    )
    if transform is None or np.count_nonzero(inlier_mask) < MIN_INLIER_COUNT:
        return None
    correction = complex(*transform[:, 0])
    if abs(np.angle(correction)) > MAX_ROTATION_RAD or abs(abs(correction) - 1) > MAX_SCALE_ERROR:
        return None
    is_inlier = inlier_mask.ravel() != 0
    return SeamMatch(match.left_points_px[is_inlier], match.right_points_px[is_inlier])
