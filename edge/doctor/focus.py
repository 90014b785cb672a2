"""Estimates optical blur from the edges of the aggregate in a road image."""

import cv2
import numpy as np

FINE_SIGMA_PX = 1.0
COARSE_SIGMA_PX = 2.5
EDGE_PIXEL_FRACTION = 0.02
MIN_GRADIENT_MAGNITUDE = 0.5  # Gray levels per pixel.
MIN_GRADIENT_AGREEMENT = 0.6  # Between the two pixel subsets; a lower value indicates noise.
MIN_VALID_FRACTION = 0.25
MIN_RESPONSE_RATIO = 1.01  # The estimate diverges at a ratio of 1.


def _compute_gradient(gray_image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the Gaussian-smoothed (x, y) gradient, shape (height, width, 2)."""
    smoothed_image = cv2.GaussianBlur(gray_image.astype(np.float32), (0, 0), sigma_px)
    x_gradient = cv2.Sobel(smoothed_image, -1, 1, 0, ksize=1, scale=0.5)
    y_gradient = cv2.Sobel(smoothed_image, -1, 0, 1, ksize=1, scale=0.5)
    return np.dstack([x_gradient, y_gradient])


def estimate_blur_px(gray_image: np.ndarray, valid_mask: np.ndarray) -> float | None:
    """Return the Gaussian sigma of the sharpest edges in `valid_mask`, or None if there is only noise.

    Both arrays have shape (height, width). The peak gradient of an edge with blur s, after smoothing with sigma t,
    is proportional to 1 / sqrt(s^2 + t^2), so the ratio at two values of t gives s independently of contrast.
    Noise resembles sharp edges, so edges are selected on one half of a checkerboard and measured on the other.
    """
    if valid_mask.mean() < MIN_VALID_FRACTION:
        return None
    checkerboard = np.indices(gray_image.shape).sum(axis=0) % 2
    selection_image = 2.0 * gray_image * checkerboard
    measurement_image = 2.0 * gray_image * (1 - checkerboard)

    reference_gradients = _compute_gradient(selection_image, FINE_SIGMA_PX)[valid_mask]
    magnitudes = np.hypot(*reference_gradients.T)
    edge_mask = magnitudes >= max(np.quantile(magnitudes, 1 - EDGE_PIXEL_FRACTION), MIN_GRADIENT_MAGNITUDE)
    if not edge_mask.any():
        return None

    def measure_response(sigma_px: float) -> float:
        """Return the mean projection of the measured gradients, relative to the reference gradients."""
        gradients = _compute_gradient(measurement_image, sigma_px)[valid_mask][edge_mask]
        dot_products = (gradients * reference_gradients[edge_mask]).sum(axis=1)
        return float(np.mean(dot_products / magnitudes[edge_mask] ** 2))

    fine_response = measure_response(FINE_SIGMA_PX)
    if fine_response < MIN_GRADIENT_AGREEMENT:
        return None
    squared_ratio = max(fine_response / max(measure_response(COARSE_SIGMA_PX), 1e-6), MIN_RESPONSE_RATIO) ** 2
    blur_variance = (COARSE_SIGMA_PX**2 - squared_ratio * FINE_SIGMA_PX**2) / (squared_ratio - 1)
    return float(np.sqrt(max(blur_variance, 0)))
