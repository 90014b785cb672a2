"""Outlines and photometric features of spot candidates, from intensity profiles along radial rays.

A profile array has shape (candidate_count, RAY_COUNT, SAMPLE_COUNT), with samples ordered from the origin outward.
A per-ray array has shape (candidate_count, RAY_COUNT). Intensities are natural logarithms of linear intensity unless
they are uint8. This module runs on every frame, so it uses float32 and processes all candidates at once.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from calibration.points import as_complex, as_pairs
from calibration.spots.blob_detection import COLOR_IMAGE_NDIM, LaserColor
from crackgauge_core.imaging.color import SRGB_TO_LINEAR_LUT

RAY_COUNT = 40
SAMPLE_COUNT = 40
RAY_LENGTH_RATIO = 2.2  # to the expected spot radius
RAY_LENGTH_MARGIN_PX = 1.5
MIN_RADIUS_PX = 0.3
MEDIAN = 0.5

# The sampling pattern on the unit disk.
RAY_DIRECTIONS = as_pairs(np.exp(2j * np.pi * np.arange(RAY_COUNT) / RAY_COUNT))  # (RAY_COUNT, 2)
SAMPLE_RADII = ((np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT).astype(np.float32)  # (SAMPLE_COUNT,)
SAMPLE_OFFSETS = (RAY_DIRECTIONS[:, None] * SAMPLE_RADII[:, None]).astype(np.float32)  # (RAY_COUNT, SAMPLE_COUNT, 2)
_COMPLEX_DIRECTIONS = as_complex(RAY_DIRECTIONS)
_COMPLEX_OFFSETS = SAMPLE_OFFSETS.view(np.complex64)[..., 0]

# The samples of each ray that each measurement uses.
_CORE_SAMPLE_INDEX = 2
_PEAK_SAMPLES = slice(SAMPLE_COUNT // 3)
_FOREGROUND_SAMPLES = slice(SAMPLE_COUNT // 2)
_BACKGROUND_SAMPLES = slice(-9, None, 2)
_EDGE_SEARCH_SAMPLE_COUNT = SAMPLE_COUNT // 8 * 7
_HALO_RADIUS_RATIO = 1.1  # The halo is sampled at this multiple of the edge distance, plus the margin.
_HALO_MARGIN_PX = 2
_FLANK_OFFSET_PX = 1.5

# Linear operators. A matrix product is faster than the equivalent reduction or filter on arrays this small.
_SUM_OVER_SAMPLES = np.ones(_EDGE_SEARCH_SAMPLE_COUNT, np.float32)
_MEAN_OVER_ADJACENT_RAYS = sum(np.roll(np.eye(RAY_COUNT, dtype=np.float32), shift, 0) for shift in (-1, 0, 1)) / 3
_ELLIPSE_HARMONICS = _COMPLEX_DIRECTIONS[:, None] ** np.arange(-2, 3)  # Orders 0 to 2 approximate an offset ellipse.
_REMOVE_ELLIPSE_HARMONICS = np.eye(RAY_COUNT) - (_ELLIPSE_HARMONICS @ _ELLIPSE_HARMONICS.conj().T).real / RAY_COUNT

_NOISE_FLOOR = 0.004  # linear intensity below which a ratio of channels is noise
_BLACK_LOG_INTENSITY = float(np.log(3 * _NOISE_FLOOR))
_LOG_INTENSITY_TABLES = {
    "srgb": np.log(SRGB_TO_LINEAR_LUT + np.float32(_NOISE_FLOOR)),
    "linear": np.log(np.arange(256, dtype=np.float32) / 255 + np.float32(2 * _NOISE_FLOOR)),
}
# BGR weights. Chroma weights sum to 0, which cancels the road's reflectance because it scales all channels equally.
_CHROMA_WEIGHTS = {"red": np.array([-0.3, -0.7, 1], np.float32), "green": np.array([-0.4, 1, -0.6], np.float32)}
_INTENSITY_WEIGHTS = {
    "red": np.array([0.05, 0.1, 0.85], np.float32),
    "green": np.array([0.05, 0.85, 0.1], np.float32),
    "white": np.array([0.2, 0.4, 0.4], np.float32),
}
_MIN_CONTRAST = 0.01
_MAX_CHROMA_CONTRAST = 1.4  # Only a spot in a dark crack exceeds this, because it does not saturate the sensor there.
_FULL_CHROMA_PEAK = 0.8  # A ray with a lower normalized peak is amplified, by at most 1 / _MIN_CHROMA_PEAK_RATIO.
_MIN_CHROMA_PEAK_RATIO = 0.5

_MIN_RAY_WEIGHT = 0.02
_UNOCCLUDED_QUANTILE = 0.7  # The ray at this quantile of minimum intensity is assumed not to cross a crack.
_OCCLUSION_TOLERANCE = 0.4  # A ray that is darker than that by more than this loses weight...
_OCCLUSION_RANGE = 0.7  # ...linearly over this range.


@dataclass(frozen=True)
class SpotCandidates:
    """A table with one row per candidate. Arrays have shape (candidate_count,) unless noted."""

    origin_px: np.ndarray  # (candidate_count, 2): the origin of the rays, in image coordinates
    ray_length_px: np.ndarray
    edge_distance_px: np.ndarray  # per-ray: the distance from the origin to the outline
    ray_weights: np.ndarray  # per-ray: 1, or near 0 if a crack may have truncated the ray
    occluded_fraction: np.ndarray  # the fraction of rays that cross a crack
    center_px: np.ndarray  # (candidate_count, 2): the approximate center of the outline, in image coordinates
    radius_px: np.ndarray
    intensity_profiles: np.ndarray  # profile array, normalized to 0 on the road and 1 at the spot's peak
    contrast: np.ndarray  # the log ratio of the peak to the road: in chroma, or in intensity for a white spot
    halo: np.ndarray  # the fraction of `contrast` just outside the outline; near 0 for paint and aggregate
    peak_intensity: np.ndarray  # uint8: the maximum of any channel
    core_intensity: np.ndarray  # uint8: the minimum channel at the center; a laser saturates it and paint does not
    roughness: np.ndarray  # the outline's median deviation from an ellipse, divided by the radius

    def __len__(self) -> int:
        return len(self.origin_px)

    def __getitem__(self, selection: np.ndarray) -> "SpotCandidates":
        """Select rows by an index array or a boolean mask."""
        return SpotCandidates(*(column[selection] for column in vars(self).values()))

    def __add__(self, other: "SpotCandidates") -> "SpotCandidates":
        """Concatenate the rows of two tables."""
        column_pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return SpotCandidates(*(np.concatenate(column_pair) for column_pair in column_pairs))


def compute_laser_signal(image: np.ndarray, color: LaserColor, tone: str) -> np.ndarray:
    """Return each pixel's log chroma, or its log intensity for a white laser or a gray image."""
    log_image = cv2.LUT(image, _LOG_INTENSITY_TABLES[tone])
    if log_image.ndim != COLOR_IMAGE_NDIM:
        return log_image
    return log_image @ (_INTENSITY_WEIGHTS[color] if color == "white" else _CHROMA_WEIGHTS[color])


def measure_candidates(
    image: np.ndarray,
    origins_px: np.ndarray,
    expected_radii_px: np.ndarray,
    color: LaserColor,
    tone: str,
    ray_quantile: float = MEDIAN,
) -> SpotCandidates:
    """Measure a candidate around each of `origins_px`, shape (candidate_count, 2), in a uint8 gray or BGR image.

    The halo, and the contrast of a colored spot, are the `ray_quantile` of the rays' values. Use a higher quantile for
    a spot that is mostly occluded.
    """
    candidate_count = len(origins_px)
    profile_shape = (candidate_count, RAY_COUNT, SAMPLE_COUNT)
    ray_lengths_px = (RAY_LENGTH_RATIO * expected_radii_px + RAY_LENGTH_MARGIN_PX).astype(np.float32)
    sample_spacings_px = (ray_lengths_px / SAMPLE_COUNT)[:, None]
    samples = _sample_rays(image, origins_px, ray_lengths_px)

    log_channels = _convert_to_log_channels(samples, tone)
    is_gray = log_channels.shape[1] == 1
    log_intensity = (log_channels[:, 0] if is_gray else log_channels @ _INTENSITY_WEIGHTS[color]).reshape(profile_shape)
    intensity_profiles, intensity_contrast = _normalize_profiles(log_intensity, np.inf, MEDIAN)
    unoccluded_weights = _compute_unoccluded_weights(log_intensity)

    if color == "white":
        signal_profiles = intensity_profiles
        contrast = intensity_contrast
        edge_positions = _locate_edges(_fill_holes(signal_profiles), threshold=0.87, half_range=0.1)
        halo_indices = _get_halo_indices(_locate_first_edges(signal_profiles), sample_spacings_px)
        # In intensity, a crack is indistinguishable from the edge of the beam.
        ray_weights = unoccluded_weights
    else:
        log_chroma = _MEAN_OVER_ADJACENT_RAYS @ (log_channels @ _CHROMA_WEIGHTS[color]).reshape(profile_shape)
        signal_profiles, contrast = _normalize_profiles(log_chroma, _MAX_CHROMA_CONTRAST, ray_quantile)
        edge_positions = _locate_chroma_edges(signal_profiles)
        halo_indices = _get_halo_indices(edge_positions, sample_spacings_px)
        # Chroma remains valid inside a crack, unless the crack is black.
        ray_weights = _clip_values(log_intensity.ravel()[halo_indices] - _BLACK_LOG_INTENSITY, _MIN_RAY_WEIGHT, 1)

    edge_distances_px = edge_positions * sample_spacings_px
    radii_px = np.maximum(_select_quantile(edge_distances_px, MEDIAN), MIN_RADIUS_PX)
    center_offsets_px = as_pairs(edge_distances_px @ _COMPLEX_DIRECTIONS * (2 / RAY_COUNT))  # the first harmonic
    core_samples = samples[:, _CORE_SAMPLE_INDEX].reshape(candidate_count, RAY_COUNT, -1)
    return SpotCandidates(
        origin_px=origins_px,
        ray_length_px=ray_lengths_px,
        edge_distance_px=edge_distances_px,
        ray_weights=ray_weights,
        occluded_fraction=1 - unoccluded_weights.sum(1) / RAY_COUNT,
        center_px=origins_px + center_offsets_px,
        radius_px=radii_px,
        intensity_profiles=intensity_profiles,
        contrast=contrast,
        halo=_select_quantile(signal_profiles.ravel()[halo_indices], ray_quantile),
        peak_intensity=samples[:, _PEAK_SAMPLES].reshape(candidate_count, -1).max(1),
        core_intensity=_select_quantile(core_samples.min(-1), MEDIAN),
        roughness=_select_quantile(np.abs(edge_distances_px @ _REMOVE_ELLIPSE_HARMONICS), MEDIAN) / radii_px,
    )


def measure_flank_intensities(candidates: SpotCandidates) -> np.ndarray:
    """Return each candidate's normalized intensity just outside its saturated core, as the median over its rays.

    A beam's intensity decays gradually there. That of a solid object falls as steeply as the lens's blur allows.
    """
    profiles = candidates.intensity_profiles
    running_minima = np.minimum.accumulate(profiles[..., :_EDGE_SEARCH_SAMPLE_COUNT], -1)
    edge_positions = _locate_edges(running_minima, threshold=0.85, half_range=0.1)
    offsets = _FLANK_OFFSET_PX * SAMPLE_COUNT / candidates.ray_length_px[:, None]
    positions = _clip_values(edge_positions - 0.5 + offsets, 0, SAMPLE_COUNT - 1)
    interpolation_weights = np.maximum(1 - np.abs(positions[..., None] - np.arange(SAMPLE_COUNT)), 0)
    return _select_quantile((profiles * interpolation_weights).sum(-1), MEDIAN)


def _sample_rays(image: np.ndarray, origins_px: np.ndarray, ray_lengths_px: np.ndarray) -> np.ndarray:
    """Return a uint8 image with one row per ray, shape (candidate_count * RAY_COUNT, SAMPLE_COUNT[, 3])."""
    complex_origins = as_complex(origins_px).astype(np.complex64)
    complex_points = complex_origins[:, None, None] + ray_lengths_px[:, None, None] * _COMPLEX_OFFSETS
    coordinate_map = complex_points.view(np.float32).reshape(-1, SAMPLE_COUNT, 2)
    return cv2.remap(image, coordinate_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _convert_to_log_channels(samples: np.ndarray, tone: str) -> np.ndarray:
    """Return the log intensities of all samples, shape (total_sample_count, channel_count)."""
    # Smoothing along each ray before the logarithm also suppresses JPEG chroma subsampling artifacts.
    log_samples = cv2.LUT(cv2.blur(samples, (3, 1)), _LOG_INTENSITY_TABLES[tone])
    return log_samples.reshape(len(samples) * SAMPLE_COUNT, -1)


def _normalize_profiles(
    profiles: np.ndarray, max_contrast: float, ray_quantile: float
) -> tuple[np.ndarray, np.ndarray]:
    """Map each candidate's background to 0 and its peak to 1. Return (normalized_profiles, contrast).

    The divisor is limited to `max_contrast`; the returned contrast is not.
    """
    background = _select_quantile(profiles[..., _BACKGROUND_SAMPLES].reshape(len(profiles), -1), MEDIAN)
    peak = _select_quantile(profiles[..., _FOREGROUND_SAMPLES].max(-1), ray_quantile)
    contrast = np.maximum(peak - background, _MIN_CONTRAST)
    return (profiles - background[:, None, None]) / np.minimum(contrast, max_contrast)[:, None, None], contrast


def _compute_unoccluded_weights(log_intensity: np.ndarray) -> np.ndarray:
    """Return per-ray weights: 1, decreasing toward 0 for a ray that is darker than the others because of a crack."""
    ray_minima = (_MEAN_OVER_ADJACENT_RAYS @ log_intensity).min(-1)
    relative_minima = ray_minima - _select_quantile(ray_minima, _UNOCCLUDED_QUANTILE)[:, None]
    return _clip_values(1 + (relative_minima + _OCCLUSION_TOLERANCE) / _OCCLUSION_RANGE, _MIN_RAY_WEIGHT, 1)


def _fill_holes(profiles: np.ndarray) -> np.ndarray:
    """Return the running maximum from the outside inward, in that order, so the last sample is the ray's peak.

    This fills a saturated core, which has no chroma, and a crack that crosses the spot.
    """
    return np.maximum.accumulate(profiles[..., _EDGE_SEARCH_SAMPLE_COUNT - 1 :: -1], -1)


def _locate_edges(monotonic_profiles: np.ndarray, threshold: float, half_range: float) -> np.ndarray:
    """Return per-ray edge positions, in samples, as the number of samples above `threshold`.

    A sample within `half_range` of the threshold counts fractionally, which gives subsample precision.
    """
    ramp_values = _clip_values(monotonic_profiles - (threshold - half_range), 0, 2 * half_range)
    return ramp_values @ _SUM_OVER_SAMPLES / (2 * half_range)


def _locate_first_edges(intensity_profiles: np.ndarray) -> np.ndarray:
    """Return the per-ray position, in samples, where the intensity first falls. Brighter areas beyond are ignored."""
    running_minima = np.minimum.accumulate(intensity_profiles[..., :_EDGE_SEARCH_SAMPLE_COUNT], -1)
    return _locate_edges(running_minima, threshold=0.8, half_range=0.1)


def _locate_chroma_edges(chroma_profiles: np.ndarray) -> np.ndarray:
    """Return the per-ray position, in samples, of a colored spot's outline."""
    filled_profiles = _fill_holes(chroma_profiles)
    # On bright aggregate the sensor saturates before the chroma peaks, so scale such a ray by its own peak.
    peak_ratios = _clip_values(filled_profiles[..., -1:] / _FULL_CHROMA_PEAK, _MIN_CHROMA_PEAK_RATIO, 1)
    return _locate_edges(filled_profiles / peak_ratios, threshold=0.65, half_range=0.15)


def _get_halo_indices(edge_positions: np.ndarray, sample_spacings_px: np.ndarray) -> np.ndarray:
    """Return per-ray indices into a flattened profile array, of the sample just outside each edge."""
    halo_positions = _HALO_RADIUS_RATIO * edge_positions + _HALO_MARGIN_PX / sample_spacings_px
    ray_start_indices = SAMPLE_COUNT * np.arange(edge_positions.size).reshape(edge_positions.shape)
    return ray_start_indices + np.minimum(halo_positions, SAMPLE_COUNT - 1).astype(int)


def _select_quantile(values: np.ndarray, quantile: float) -> np.ndarray:
    """Return each row's `quantile` without interpolation. Several times faster than `np.quantile` on small arrays."""
    return np.sort(values, 1).take(int(quantile * values.shape[1]), 1)


def _clip_values(values: np.ndarray, min_value: float, max_value: float) -> np.ndarray:
    """Equivalent to `np.clip`, with less overhead on small arrays."""
    return np.minimum(np.maximum(values, min_value), max_value)
