"""The width estimator: a crack's center and width from the intensity profiles across it.

A strip is a stack of profiles, one for each sample point along the crack. The width network reads it in spans.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.color import srgb_to_linear
from crackgauge_core.imaging.polyline import gaussian_filter_1d
from crackgauge_core.jit import compile_kernel
from engines.segmentation import WidthNetwork

PROFILE_LENGTH = 40  # samples across the crack
FEATURE_COUNT = 3 * PROFILE_LENGTH + 1
OUTPUT_COUNT = 5  # center and width in samples, log of the mean width's expected error, filled logit, log of blur in px
DILATIONS = (1, 2, 6, 1)  # of the network's blocks, in profiles
CONTEXT_LENGTH = sum(DILATIONS)  # profiles that the network consumes at each end of a span
MAX_SPAN_LENGTH = 256  # profiles that share one estimate of blur and floor intensity
OPTIMAL_WIDTH_SAMPLES = 13  # The network is most accurate on a crack of this many samples.
MIN_STEP_PX = 0.6
MAX_POINT_SAMPLING_STEP_PX = 2.5  # A longer step averages several samples, or it could skip an edge.
MAX_RELATIVE_INTENSITY = 3
ROAD_SAMPLE_COUNT = 10  # at each end of a profile
ROAD_SMOOTHING_PROFILES = 12
TEXTURE_SMOOTHING_PROFILES = 4
MAX_REMAP_ROWS = 30_000  # OpenCV's limit is 32,767.

_ROAD_WEIGHTS = np.full(PROFILE_LENGTH, 1 / (2 * ROAD_SAMPLE_COUNT), np.float32)
_ROAD_WEIGHTS[ROAD_SAMPLE_COUNT:-ROAD_SAMPLE_COUNT] = 0


def compute_optimal_step(width_px: np.ndarray) -> np.ndarray:
    """The sampling step, in pixels, at which a crack of `width_px` is measured most accurately."""
    return np.maximum(width_px / OPTIMAL_WIDTH_SAMPLES, MIN_STEP_PX)


def sample_strip(gray_image: np.ndarray, centers: np.ndarray, normals: np.ndarray, step_px: np.ndarray) -> np.ndarray:
    """Sample the linear intensity across the crack, relative to the road beside it.

    `centers` and the unit `normals` are (count, 2) in image pixels, and `step_px` is (count,). Returns float32
    (count, PROFILE_LENGTH).
    """
    oversampling = int(np.ceil(step_px.max() / MAX_POINT_SAMPLING_STEP_PX))
    offsets = ((np.arange(PROFILE_LENGTH * oversampling) + 0.5) / oversampling - PROFILE_LENGTH / 2).astype(np.float32)
    centers = centers.astype(np.float32)
    steps = (normals * step_px[:, None]).astype(np.float32)
    chunks = []
    for start in range(0, len(centers), MAX_REMAP_ROWS):
        rows = slice(start, start + MAX_REMAP_ROWS)
        x, y = (centers[rows, axis, None] + steps[rows, axis, None] * offsets for axis in (0, 1))
        chunk = srgb_to_linear(cv2.remap(gray_image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
        chunks.append(cv2.resize(chunk, (PROFILE_LENGTH, len(chunk)), interpolation=cv2.INTER_AREA))
    intensity: np.ndarray = np.concatenate(chunks)
    road_intensity = gaussian_filter_1d(intensity @ _ROAD_WEIGHTS, ROAD_SMOOTHING_PROFILES)
    intensity /= road_intensity[:, None] + 1e-4
    return np.minimum(intensity, MAX_RELATIVE_INTENSITY, out=intensity)


@compile_kernel
def _gather_features(strip: np.ndarray, log_steps: np.ndarray, roughness: np.ndarray, rows: np.ndarray) -> np.ndarray:
    features = np.empty((len(rows), FEATURE_COUNT), np.float32)
    for index, row in enumerate(rows):
        features[index, 2 * PROFILE_LENGTH] = 2 * log_steps[row]
        for sample in range(PROFILE_LENGTH):
            features[index, sample] = strip[row, sample] - 1
            features[index, PROFILE_LENGTH + sample] = 2 * np.sqrt(strip[row, sample]) - 2
            features[index, 2 * PROFILE_LENGTH + 1 + sample] = 8 * roughness[row, sample] - 1
    return features


def compute_features(strip: np.ndarray, step_px: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The network's input (*rows.shape, FEATURE_COUNT) for the profiles of `strip` at the indices `rows`.

    The intensity deficit sums to the width, and its square root resolves the floor. The roughness along the crack
    outlines grit that is as bright as the road.
    """
    root_intensity = np.sqrt(strip)
    differences = cv2.absdiff(root_intensity, np.concatenate([root_intensity[:1], root_intensity[:-1]]))
    roughness = cv2.blur(differences, (1, 2 * TEXTURE_SMOOTHING_PROFILES + 1))
    features = _gather_features(strip, np.log(step_px, dtype=np.float32), roughness, rows.ravel())
    return features.reshape(*rows.shape, FEATURE_COUNT)


@dataclass(frozen=True)
class StripEstimate:
    """The network's output for each profile of a strip, as arrays of shape (count,)."""

    center_px: np.ndarray  # from the sample point, along its normal
    width_px: np.ndarray
    error_px: np.ndarray  # the expected absolute error of the mean width of the span
    filled_logit: np.ndarray  # positive where the crack's floor is grit or dust
    blur_px: np.ndarray  # standard deviation of the point spread function


def estimate_strip(network: WidthNetwork, strip: np.ndarray, step_px: np.ndarray) -> StripEstimate:
    """Run `network` on `strip`, split into equal spans that are mirrored at the strip's ends."""
    count = len(strip)
    span_count = math.ceil(count / MAX_SPAN_LENGTH)
    span_length = math.ceil(count / span_count)
    rows = np.arange(-CONTEXT_LENGTH, span_length + CONTEXT_LENGTH) + span_length * np.arange(span_count)[:, None]
    rows %= 2 * count
    rows = np.minimum(rows, 2 * count - 1 - rows)
    outputs = network(compute_features(strip, step_px, rows)).reshape(-1, OUTPUT_COUNT)[:count]
    center, width, log_error, filled_logit, log_blur = outputs.T
    return StripEstimate(center * step_px, width * step_px, np.exp(log_error) * step_px, filled_logit, np.exp(log_blur))
