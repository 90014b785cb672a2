"""The non-subsampled contourlet transform (da Cunha, Zhou and Do, 2006), with periodic boundaries.

The pyramid and the directional tree use the same two-channel filter bank. Its filters are polynomials in a prototype
response x: analysis by x and 1 - x, and synthesis by x(3 - 2x) and (1 - x)(1 + 2x), whose products sum to one.
The filters are upsampled instead of subsampling the image, and each cascade is one product in the frequency domain.
"""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import cv2
import numpy as np

Offset = tuple[int, int]  # x, y
UpsamplingMatrix = tuple[Offset, Offset]

PYRAMID_ORDER = 2
FAN_ORDER = 8

# For each tree level, the matrices that upsample the fan filter to split each wedge of the previous level: the plain
# fan, its quincunx form, then four parallelograms. This order sorts the resulting wedges by angle.
FAN_TREE: tuple[tuple[UpsamplingMatrix, ...], ...] = (
    (((1, 0), (0, 1)),),
    (((1, 1), (1, -1)), ((1, -1), (1, 1))),
    (((1, 1), (1, 0)), ((1, 0), (1, -1)), ((1, -1), (0, 1)), ((0, 1), (1, 1))),
)


class _FilterPair(NamedTuple):
    """The frequency responses of one channel, each with the image's shape."""

    analysis: np.ndarray
    synthesis: np.ndarray


def _evaluate_halfband(cosine: np.ndarray, order: int) -> np.ndarray:
    """Evaluate the maximally flat half-band polynomial, which is 0 at `cosine` = -1 and 1 at `cosine` = 1."""
    x = (1 + cosine) / 2
    return x**order * sum(comb(order - 1 + power, power) * (1 - x) ** power for power in range(order))


def _split_channel(channel: _FilterPair, x: np.ndarray) -> tuple[_FilterPair, _FilterPair]:
    """Return the passband and stopband channels of `channel` followed by the bank with prototype response `x`."""
    passband = _FilterPair(channel.analysis * x, channel.synthesis * x * (3 - 2 * x))
    stopband = _FilterPair(channel.analysis * (1 - x), channel.synthesis * (1 - x) * (1 + 2 * x))
    return passband, stopband


def _split_directions(highpass: _FilterPair, depth: int, omega_x: np.ndarray, omega_y: np.ndarray) -> list[_FilterPair]:
    """Split `highpass` into 2 ** `depth` wedges. The angular frequencies are in radians per pixel."""
    wedges = [highpass]
    for matrices in FAN_TREE[:depth]:
        child_wedges: list[_FilterPair] = []
        for wedge, matrix in zip(wedges, matrices, strict=True):
            first_cosine, second_cosine = (np.cos(x * omega_x + y * omega_y) for x, y in matrix)
            child_wedges += _split_channel(wedge, _evaluate_halfband((first_cosine - second_cosine) / 2, FAN_ORDER))
        wedges = child_wedges
    return wedges


def _pack_spectrum(response: np.ndarray) -> np.ndarray:
    """Convert a frequency response to OpenCV's packed (CCS) format for real images."""
    return cv2.dft(np.fft.ifft2(response).real.copy()).astype(np.float32)


def _invert_spectrum(spectrum: np.ndarray) -> np.ndarray:
    return cv2.idft(spectrum, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)


@lru_cache(maxsize=4)
def _create_filter_bank(shape: tuple[int, ...], depths: tuple[int, ...]) -> list[_FilterPair]:
    """Return the packed spectra of every subband's filters, followed by those of the lowpass channel."""
    omega_y, omega_x = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(size) for size in shape), indexing="ij")
    lowpass = _FilterPair(np.ones(shape), np.ones(shape))
    channels: list[_FilterPair] = []
    for depth in depths:
        response_x = _evaluate_halfband(np.cos(omega_x), PYRAMID_ORDER)
        response_y = _evaluate_halfband(np.cos(omega_y), PYRAMID_ORDER)
        lowpass, highpass = _split_channel(lowpass, response_x * response_y)
        channels += _split_directions(highpass, depth, omega_x, omega_y)
        omega_x = 2 * omega_x
        omega_y = 2 * omega_y
    channels.append(lowpass)
    return [_FilterPair(_pack_spectrum(analysis), _pack_spectrum(synthesis)) for analysis, synthesis in channels]


def decompose_image(image: np.ndarray, depths: tuple[int, ...]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the subbands of each scale, finest first, and the lowpass image, all float32.

    The subbands of a scale have shape (2 ** depth, height, width). On screen, their directions are ordered
    counterclockwise, starting from lines that descend to the right at 45 degrees.
    """
    spectrum = cv2.dft(image.astype(np.float32))
    filter_bank = _create_filter_bank(image.shape, depths)
    channels = np.stack([_invert_spectrum(cv2.mulSpectrums(spectrum, pair.analysis, 0)) for pair in filter_bank])
    *scales, lowpass = np.split(channels, np.cumsum([2**depth for depth in depths]))
    return scales, lowpass[0]


def reconstruct_image(scales: list[np.ndarray], lowpass: np.ndarray) -> np.ndarray:
    """Invert `decompose_image`."""
    depths = tuple(len(subbands).bit_length() - 1 for subbands in scales)
    channels = [subband for subbands in scales for subband in subbands] + [lowpass]
    spectrum = np.zeros_like(lowpass)
    for channel, pair in zip(channels, _create_filter_bank(lowpass.shape, depths), strict=True):
        spectrum += cv2.mulSpectrums(cv2.dft(channel), pair.synthesis, 0)
    return _invert_spectrum(spectrum)
