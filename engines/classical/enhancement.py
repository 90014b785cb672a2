"""Eq 1 to 7: contourlet-domain enhancement that preserves strong edges, amplifies weak edges and removes noise."""

from itertools import product

import cv2
import numpy as np

from engines.classical import nsct

DIRECTIONAL_DEPTHS = (2, 3)  # Four directions at the finest scale and eight at the next.
TILE_CORE_PX = 136
TILE_MARGIN_PX = 12  # Context on each side that is transformed with the core and then discarded.
PCA_VARIABLE_COUNT = 32  # One observation is this many consecutive pixels of a row.
PCA_ROW_STRIDE = 4
PCA_VARIANCE_FRACTION = 0.7
EDGE_THRESHOLD_RATIO = 0.5  # Relative to T, which is computed on the image and not on one subband.
GAIN_EXPONENT = 0.3  # p in Eq 7
MIN_THRESHOLD = 1e-6
MIN_MAGNITUDE = 1e-9


def compute_pca_threshold(image: np.ndarray) -> float:
    """Eq 1 to 6: return T, the median magnitude of the centered image reconstructed from its principal components."""
    observations = image.reshape(-1, PCA_VARIABLE_COUNT)
    centered = observations - observations.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)  # in ascending order
    cumulative_variances = np.cumsum(eigenvalues[::-1])
    component_count = np.searchsorted(cumulative_variances, PCA_VARIANCE_FRACTION * eigenvalues.sum()) + 1
    components = eigenvectors[:, ::-1][:, :component_count]
    return float(np.median(np.abs(centered @ components @ components.T)))


def apply_gains(subbands: np.ndarray, threshold: float) -> np.ndarray:
    """Eq 7: return the enhanced float32 `subbands` of one scale, shape (direction_count, height, width).

    A pixel is a strong edge if its mean magnitude over the directions reaches `threshold`, a weak edge if only its
    maximum does, and noise otherwise. The gains are 1, max((threshold / magnitude) ** p, 1) and 0.
    """
    magnitudes = np.abs(subbands)
    is_edge = magnitudes.max(axis=0) >= threshold
    is_weak_edge = is_edge & (magnitudes.mean(axis=0) < threshold)
    # The power is computed in place as exp(exponent * log(ratio)). Strong edges have exponent 0.
    threshold = max(threshold, MIN_THRESHOLD)
    gains = np.clip(magnitudes, MIN_MAGNITUDE, threshold, out=magnitudes)
    gains /= threshold
    np.log(gains, out=gains)
    gains *= is_weak_edge * np.float32(-GAIN_EXPONENT)
    np.exp(gains, out=gains)
    gains *= is_edge.astype(np.float32)
    return np.multiply(gains, subbands, out=gains)


def _enhance_tile(tile: np.ndarray) -> np.ndarray:
    threshold = EDGE_THRESHOLD_RATIO * compute_pca_threshold(tile[::PCA_ROW_STRIDE])
    scales, lowpass = nsct.decompose_image(tile, DIRECTIONAL_DEPTHS)
    return nsct.reconstruct_image([apply_gains(subbands, threshold) for subbands in scales], lowpass)


def enhance_image(image: np.ndarray, roi_mask: np.ndarray) -> np.ndarray:
    """Return a copy of the float32 `image` in which each tile that intersects `roi_mask` is enhanced."""
    enhanced_image = image.copy()
    tile_px = TILE_CORE_PX + 2 * TILE_MARGIN_PX
    padded_image = cv2.copyMakeBorder(image, TILE_MARGIN_PX, tile_px, TILE_MARGIN_PX, tile_px, cv2.BORDER_REFLECT)
    height, width = image.shape
    for top, left in product(range(0, height, TILE_CORE_PX), range(0, width, TILE_CORE_PX)):
        core = np.s_[top : top + TILE_CORE_PX, left : left + TILE_CORE_PX]
        if roi_mask[core].any():
            enhanced_tile = _enhance_tile(padded_image[top : top + tile_px, left : left + tile_px])
            core_height, core_width = image[core].shape
            enhanced_image[core] = enhanced_tile[TILE_MARGIN_PX:, TILE_MARGIN_PX:][:core_height, :core_width]
    return enhanced_image
