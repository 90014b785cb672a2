"""Conversions between 8-bit sRGB values, linear intensity and grayscale (IEC 61966-2-1)."""

import cv2
import numpy as np

GRAYSCALE_NDIM = 2
_SRGB_LINEAR_SEGMENT_END = 0.04045
_MAX_LINEAR_INDEX = 65535

_NORMALIZED_VALUES = np.arange(256) / 255
SRGB_TO_LINEAR_LUT = np.where(
    _NORMALIZED_VALUES <= _SRGB_LINEAR_SEGMENT_END,
    _NORMALIZED_VALUES / 12.92,
    ((_NORMALIZED_VALUES + 0.055) / 1.055) ** 2.4,
).astype(np.float32)
"""The linear intensity, 0 to 1, of each 8-bit sRGB value."""

_LINEAR_TO_SRGB_LUT = (
    np.interp(np.linspace(0, 1, _MAX_LINEAR_INDEX + 1), SRGB_TO_LINEAR_LUT, np.arange(256)).round().astype(np.uint8)
)


def srgb_to_linear(image: np.ndarray) -> np.ndarray:
    """Convert a uint8 sRGB image to float32 linear intensity, 0 to 1."""
    return cv2.LUT(image, SRGB_TO_LINEAR_LUT)


def linear_to_srgb(intensity: np.ndarray) -> np.ndarray:
    """Convert linear intensity, clipped to the range 0 to 1, to uint8 sRGB."""
    return _LINEAR_TO_SRGB_LUT[(np.clip(intensity, 0, 1) * _MAX_LINEAR_INDEX + 0.5).astype(np.uint16)]


def to_gray(image: np.ndarray) -> np.ndarray:
    """Convert a BGR image to shape (rows, columns). A grayscale image is returned without copying."""
    return image if image.ndim == GRAYSCALE_NDIM else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


_LINEAR_UINT8_TO_SRGB_LUT = linear_to_srgb(_NORMALIZED_VALUES)


def to_srgb(image: np.ndarray, tone: str) -> np.ndarray:
    """Convert a uint8 image from the camera's transfer function, `tone` ("srgb" or "linear"), to sRGB."""
    return cv2.LUT(image, _LINEAR_UINT8_TO_SRGB_LUT) if tone == "linear" else image
