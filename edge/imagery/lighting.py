"""Removal of exposure changes, vignetting and large shadows from one image, which needs no other image."""

import cv2
import numpy as np

ROAD_INTENSITY = 118  # sRGB; the road surface is scaled to this middle gray.
GRID_SIZE = 32  # The illumination is estimated on this many cells along the image's longer side.
MEDIAN_WINDOW_SIZE = 17  # in cells; a marking or patch under half as wide keeps its contrast
FIT_ITERATION_COUNT = 4
FIT_RESIDUAL_SCALE = 0.05  # in log intensity; cells with a much larger residual have little weight
LOG_QUANTIZATION_SCALE = 64  # `cv2.medianBlur` accepts large windows only for 8-bit images.


def equalize_lighting(gray_image: np.ndarray) -> np.ndarray:
    """Divide a uint8 sRGB image by its illumination, and return a uint8 image whose road is at `ROAD_INTENSITY`."""
    row_count, column_count = gray_image.shape
    cell_size_px = max(1, max(gray_image.shape) // GRID_SIZE)
    grid_size = (max(1, column_count // cell_size_px), max(1, row_count // cell_size_px))
    log_intensity = np.log(cv2.resize(gray_image, grid_size, interpolation=cv2.INTER_AREA) + 1.0)
    log_vignetting = _fit_quadratic_surface(log_intensity)
    log_illumination = log_vignetting + _apply_median_filter(log_intensity - log_vignetting)
    gains = (ROAD_INTENSITY * np.exp(-log_illumination)).astype(np.float32)
    return cv2.multiply(gray_image, cv2.resize(gains, (column_count, row_count)), dtype=cv2.CV_8U)


def _fit_quadratic_surface(values: np.ndarray) -> np.ndarray:
    """Fit by iteratively reweighted least squares, so that markings do not bias the surface."""
    y, x = (np.indices(values.shape) / GRID_SIZE).reshape(2, -1)
    design = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    surface = np.full(values.size, np.median(values))
    for _ in range(FIT_ITERATION_COUNT):
        weights = 1 / (1 + ((values.ravel() - surface) / FIT_RESIDUAL_SCALE) ** 2)
        weighted_design = design.T * weights
        surface = design @ np.linalg.lstsq(weighted_design @ design, weighted_design @ values.ravel(), rcond=None)[0]
    return surface.reshape(values.shape)


def _apply_median_filter(log_residuals: np.ndarray) -> np.ndarray:
    """A median preserves the edge of a shadow. The border is reflected, so that a marking there is not extended."""
    margin = MEDIAN_WINDOW_SIZE // 2
    quantized_image = np.clip(128.5 + LOG_QUANTIZATION_SCALE * log_residuals, 0, 255).astype(np.uint8)
    filtered_image = cv2.medianBlur(np.pad(quantized_image, margin, "reflect"), MEDIAN_WINDOW_SIZE)
    return (filtered_image[margin:-margin, margin:-margin] - 128.0) / LOG_QUANTIZATION_SCALE
