"""Keypoints and descriptors of the road's texture: the stones and pores of a downscaled frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from calibration.points import as_complex
from calibration.rig import Rig
from calibration.scale import pixel_to_road
from crackgauge_core.imaging.pyramid import GrayPyramid
from crackgauge_core.jit import compile_kernel

MAX_PIXEL_COUNT = 140_000  # The frame is halved until it has no more pixels than this.
MAX_KEYPOINT_COUNT = 700
DESCRIPTOR_NORM = 127  # Integer descriptors have exact dot products, so matches are equal on every host.

# In downscaled pixels.
SMOOTHING_SIGMA_PX = 1.0
BACKGROUND_SIZE_PX = 7
SUPPRESSION_SIZE_PX = 5
DESCRIPTOR_RADIUS_PX = 6
DESCRIPTOR_STRIDE_PX = 2

DESCRIPTOR_SIDE = 2 * DESCRIPTOR_RADIUS_PX // DESCRIPTOR_STRIDE_PX + 1  # in samples


@dataclass(frozen=True)
class TextureFeatures:
    points_px: np.ndarray  # (N,) complex: right + 1j * ahead of the center, rectified, at full resolution
    descriptors: np.ndarray  # (N, 49) int8, each with a norm of about DESCRIPTOR_NORM
    downscale_factor: int


def extract_features(pyramid: GrayPyramid, rig: Rig) -> TextureFeatures:
    """Return the features of a frame. "Ahead" is the direction `rig.travel`."""
    downscale_factor = select_downscale_factor(pyramid)
    band_pass = compute_band_pass(pyramid.get_level(downscale_factor))
    pixel_indices, small_points_px = _detect_blobs(band_pass)
    image_points_px = (small_points_px + 0.5) * downscale_factor - 0.5
    points_px = as_complex(pixel_to_road(image_points_px, pyramid.shape, rig, mm_per_px=1.0))
    return TextureFeatures(points_px, _compute_descriptors(band_pass, pixel_indices), downscale_factor)


def select_downscale_factor(pyramid: GrayPyramid) -> int:
    """Return the smallest power of two whose level has at most MAX_PIXEL_COUNT pixels."""
    downscale_factor = 1
    small_image = pyramid.get_level(downscale_factor)
    while small_image.size > MAX_PIXEL_COUNT and min(small_image.shape) > 1:
        downscale_factor *= 2
        small_image = pyramid.get_level(downscale_factor)
    return downscale_factor


def compute_band_pass(small_image: np.ndarray) -> np.ndarray:
    """Return the texture of a downscaled frame as float32, without its sensor noise and illumination."""
    smoothed_image = cv2.GaussianBlur(small_image.astype(np.float32), (5, 5), SMOOTHING_SIGMA_PX)
    return smoothed_image - cv2.blur(smoothed_image, (BACKGROUND_SIZE_PX, BACKGROUND_SIZE_PX))


def _detect_blobs(band_pass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer and the subpixel (x, y) coordinates, each of shape (N, 2), of the strongest extrema."""
    magnitude = np.abs(band_pass)
    is_extremum = magnitude == cv2.dilate(magnitude, np.ones((SUPPRESSION_SIZE_PX, SUPPRESSION_SIZE_PX), np.uint8))
    flat_indices = np.flatnonzero(is_extremum)
    strengths, vertex_offsets_px = _fit_extrema(band_pass, flat_indices)
    selected_indices = np.argsort(-strengths, kind="stable")[: min(MAX_KEYPOINT_COUNT, np.count_nonzero(strengths))]
    pixel_indices = np.column_stack(np.divmod(flat_indices[selected_indices], band_pass.shape[1])[::-1])
    return pixel_indices, pixel_indices + vertex_offsets_px[selected_indices]


@compile_kernel
def _fit_extrema(image: np.ndarray, flat_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each extremum's strength, and the (x, y) offset to the vertex of a parabola along each axis.

    Strength is the determinant of the Hessian. It is low on joints, grooves and markings, which match along their axis.
    It is 0 at a saddle, and where the descriptor would cross the border.
    """
    row_count, column_count = image.shape
    strengths = np.zeros(len(flat_indices), np.float32)
    offsets_px = np.zeros((len(flat_indices), 2), np.float32)
    for index in range(len(flat_indices)):
        y, x = divmod(flat_indices[index], column_count)
        if min(x, y, column_count - 1 - x, row_count - 1 - y) < DESCRIPTOR_RADIUS_PX:
            continue
        x_curvature = image[y, x - 1] + image[y, x + 1] - 2 * image[y, x]
        y_curvature = image[y - 1, x] + image[y + 1, x] - 2 * image[y, x]
        mixed_derivative = (image[y + 1, x + 1] + image[y - 1, x - 1] - image[y - 1, x + 1] - image[y + 1, x - 1]) / 4
        strengths[index] = max(x_curvature * y_curvature - mixed_derivative**2, 0.0)
        offsets_px[index, 0] = (image[y, x - 1] - image[y, x + 1]) / (2 * x_curvature)
        offsets_px[index, 1] = (image[y - 1, x] - image[y + 1, x]) / (2 * y_curvature)
    return strengths, offsets_px


@compile_kernel
def _compute_descriptors(band_pass: np.ndarray, pixel_indices: np.ndarray) -> np.ndarray:
    """Sample a grid around each keypoint. The signed square root keeps one bright stone from dominating it."""
    descriptors = np.zeros((len(pixel_indices), DESCRIPTOR_SIDE**2), np.int8)
    samples = np.zeros(DESCRIPTOR_SIDE**2, np.float32)
    for keypoint_index in range(len(pixel_indices)):
        left = pixel_indices[keypoint_index, 0] - DESCRIPTOR_RADIUS_PX
        top = pixel_indices[keypoint_index, 1] - DESCRIPTOR_RADIUS_PX
        total = 0.0
        squared_total = 0.0
        for row in range(DESCRIPTOR_SIDE):
            for column in range(DESCRIPTOR_SIDE):
                value = band_pass[top + DESCRIPTOR_STRIDE_PX * row, left + DESCRIPTOR_STRIDE_PX * column]
                sample = math.copysign(math.sqrt(abs(value)), value)
                samples[DESCRIPTOR_SIDE * row + column] = sample
                total += sample
                squared_total += abs(value)
        mean = total / len(samples)
        gain = DESCRIPTOR_NORM / math.sqrt(max(squared_total - mean * total, 1e-12))
        for index in range(len(samples)):
            descriptors[keypoint_index, index] = np.rint((samples[index] - mean) * gain)
    return descriptors
