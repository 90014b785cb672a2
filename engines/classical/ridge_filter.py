"""Eq 8 to 10: a directional ridge filter that responds to thin dark lines.

For each of eight directions, it takes the second derivative of a Gaussian along the normal and sums it along the
tangent. All images have shape (height, width), and offsets are (row, column) in pixels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

BACKGROUND_DOWNSCALE_FACTOR = 8  # Illumination and roughness vary slowly, so they are estimated at low resolution.
LOG_INTENSITY_LUT = (100 * np.log(np.arange(256) + 10.0)).astype(np.float32)
MEAN_DEVIATION_TO_STD = 1.25  # sqrt(pi / 2), for a normal distribution

# Clipping limits in units of local roughness. Without them, one bright stone or dark pit would respond as a line.
MAX_BRIGHTNESS = 1.2
MAX_DARKNESS = 3.8
MAX_DARKNESS_VALUE = 31  # The sum of eight samples must fit in uint8.
SMOOTHING_SIGMA_PX = 0.8

DIRECTION_COUNT = 8
TANGENT_STEPS_PX = (2, 4, 8)  # Three successive pairwise sums give eight samples at 2 px spacing.
NORMAL_OFFSET_PX = 3
PADDING_PX = 14

# The uint8 response is RESPONSE_OFFSET + RESPONSE_GAIN * (standard score).
RESPONSE_GAIN = 16
RESPONSE_OFFSET = 64
RESPONSE_STD_EPSILON = 2
SUBSAMPLE_SIDE_PX = 128


@dataclass(frozen=True)
class RidgeKernel:
    """The integer sampling offsets of one filter direction."""

    tangent_steps: np.ndarray  # (3, 2): the offset of each pairwise sum
    normal_offset: np.ndarray  # (2,): from the center line to one flank


def create_ridge_kernel(direction_index: int) -> RidgeKernel:
    """Return the kernel for lines at `direction_index` * 180 / DIRECTION_COUNT degrees from the x axis."""
    angle_rad = np.pi * direction_index / DIRECTION_COUNT
    tangent = np.array([np.sin(angle_rad), np.cos(angle_rad)])
    normal = np.array([np.cos(angle_rad), -np.sin(angle_rad)])
    return RidgeKernel(
        tangent_steps=np.rint(np.outer(TANGENT_STEPS_PX, tangent)).astype(int),
        normal_offset=np.rint(NORMAL_OFFSET_PX * normal).astype(int),
    )


_KERNELS = [create_ridge_kernel(direction_index) for direction_index in range(DIRECTION_COUNT)]


def subsample_pixels(image: np.ndarray) -> np.ndarray:
    """Return a strided view of at most about SUBSAMPLE_SIDE_PX ** 2 pixels, for estimating statistics."""
    stride = 1 + int(np.sqrt(image.size)) // SUBSAMPLE_SIDE_PX
    return image[::stride, ::stride]


def _downscale_image(image: np.ndarray) -> np.ndarray:
    height = image.shape[0] // BACKGROUND_DOWNSCALE_FACTOR
    width = image.shape[1] // BACKGROUND_DOWNSCALE_FACTOR
    cropped = image[: height * BACKGROUND_DOWNSCALE_FACTOR, : width * BACKGROUND_DOWNSCALE_FACTOR]
    return cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)


def _upscale_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR)


def normalize_illumination(gray_image: np.ndarray) -> np.ndarray:
    """Return the float32 log ratio of each uint8 pixel to its local background, approximately in percent."""
    log_image = cv2.LUT(gray_image, LOG_INTENSITY_LUT)
    background = cv2.blur(_downscale_image(log_image), (3, 3))
    log_image -= _upscale_image(background, gray_image.shape)
    return log_image


def compute_darkness(normalized_image: np.ndarray) -> np.ndarray:
    """Divide by the local roughness, clip and smooth. Return uint8 from 0 (bright) to MAX_DARKNESS_VALUE (dark)."""
    roughness = MEAN_DEVIATION_TO_STD * cv2.blur(_downscale_image(np.abs(normalized_image)), (9, 9)) + 1
    gain = 255 / (MAX_BRIGHTNESS + MAX_DARKNESS)
    darkness = _upscale_image(-gain / roughness, normalized_image.shape)
    darkness *= normalized_image
    darkness += gain * MAX_BRIGHTNESS
    cv2.threshold(darkness, 0, 0, cv2.THRESH_TOZERO, darkness)
    smoothed = cv2.GaussianBlur(cv2.convertScaleAbs(darkness), (5, 5), SMOOTHING_SIGMA_PX)
    return cv2.convertScaleAbs(smoothed, alpha=MAX_DARKNESS_VALUE / 255)


def _sum_along_tangent(padded_image: np.ndarray, kernel: RidgeKernel) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 sums along the center line and along the darker flank, for each pixel inside the padding.

    The sums are computed on the flattened image, where a shift in any direction is a contiguous slice.
    """
    padded_height, padded_width = padded_image.shape
    height = padded_height - 2 * PADDING_PX
    width = padded_width - 2 * PADDING_PX
    strides = (padded_width, 1)

    # After this loop, line_sums[index] is the sum of the eight samples that start at flat index `index`.
    line_sums = padded_image.ravel()
    for flat_step in (kernel.tangent_steps @ strides).tolist():
        line_sums = line_sums[flat_step:] + line_sums[:-flat_step]

    def crop_sums(start_offset: np.ndarray) -> np.ndarray:
        start_index = int(start_offset @ strides)
        return line_sums[start_index : start_index + height * padded_width].reshape(height, padded_width)[:, :width]

    # The line centered on the first pixel starts half of its length before that pixel.
    center_start = PADDING_PX - kernel.tangent_steps.sum(axis=0) // 2
    left_sums = crop_sums(center_start - kernel.normal_offset)
    right_sums = crop_sums(center_start + kernel.normal_offset)
    return crop_sums(center_start), cv2.max(left_sums, right_sums)


def _standardize_difference(center_sums: np.ndarray, flank_sums: np.ndarray) -> np.ndarray:
    """Return the standard score of `center_sums - flank_sums`, encoded as a uint8 response."""
    differences = subsample_pixels(center_sums).astype(np.float32) - subsample_pixels(flank_sums)
    mean = float(differences.mean())
    std = MEAN_DEVIATION_TO_STD * float(np.abs(differences - mean).mean())
    gain = RESPONSE_GAIN / (std + RESPONSE_STD_EPSILON)
    return cv2.addWeighted(center_sums, gain, flank_sums, -gain, RESPONSE_OFFSET - gain * mean)


def compute_ridge_response(darkness: np.ndarray) -> np.ndarray:
    """Return the uint8 maximum response over all directions to the output of `compute_darkness`.

    Each direction is standardized separately, which cancels directional road texture. A line is compared with its
    darker flank, not with the mean of both as in a Laplacian, so the step edge of a shadow or of paint has no response.
    """
    # Padding with the mean gives a crack along the image border a bright flank on both sides.
    padded_image = np.pad(darkness, PADDING_PX, constant_values=int(cv2.mean(darkness)[0]))
    max_response = np.zeros(darkness.shape, np.uint8)
    for kernel in _KERNELS:
        center_sums, flank_sums = _sum_along_tangent(padded_image, kernel)
        cv2.max(max_response, _standardize_difference(center_sums, flank_sums), max_response)
    return max_response
