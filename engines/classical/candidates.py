"""Screening: the connected components of the ridge response that may be cracks, and Eq 11's road marking test."""

from dataclasses import dataclass

import cv2
import numpy as np

from engines.classical.ridge_filter import subsample_pixels

# A normalized response is 0 at the image's median and 1 at TEXTURE_QUANTILE. Dense cracking raises that quantile,
# so the scale is limited to MAX_QUANTILE_RATIO times the distance from the median to ROBUST_QUANTILE.
TEXTURE_QUANTILE = 0.98
ROBUST_QUANTILE = 0.75
MAX_QUANTILE_RATIO = 4.8
MIN_RESPONSE_SCALE = 8
RIDGE_THRESHOLD = 0.95  # normalized response
BASELINE_RESPONSE = 0.7  # normalized response that contributes no score
MAX_RESPONSE = 3.0  # normalized response
BORDER_PX = 2

# The texture score is the component score at rank TEXTURE_BASE_RANK + image area / AREA_PER_TEXTURE_RANK_PX.
TEXTURE_BASE_RANK = 3
AREA_PER_TEXTURE_RANK_PX = 20_000
TEXTURE_SCORE_EPSILON = 15
RIDGE_THICKNESS_PX = 3
MAX_THICKNESS_RATIO = 4
# Multiple-comparison correction: the highest score of pure texture grows with the image area.
REFERENCE_AREA_PX = 1e5
AREA_CORRECTION_GAIN = 1.8
AREA_CORRECTION_EXPONENT = 0.16
# At coarse pyramid levels, a wide crack dominates the texture statistics, but the texture itself is averaged out.
# There, the evidence is also weighted by how much darker than its background a component is, in percent.
REFERENCE_DEPTH_PERCENT = 24
DEPTH_EXPONENT = 0.5

SEED_EVIDENCE = 0.88  # Without a component at or above this, the later stages are skipped.
MIN_EVIDENCE = 0.28  # A component above this may extend a crack.

MIN_EDGE_ASPECT_RATIO = 5  # It is below the paper's 10, because adjacent aggregate gaps widen a component.
MIN_SHADOW_ASPECT_RATIO = 14  # For the width from `_fit_band`, which excludes those gaps.
FLANK_OFFSET_PX = 5
MIN_SHADOW_INTENSITY_RATIO = 0.62  # Relative to the road. A wide crack is darker than this.
MIN_DUST_BAND_WIDTH_PX = 3  # A crack deviates from a straight line by more than the ridge response of paint does.
MAX_DUST_INTENSITY_RATIO = 1.5  # Relative to the road. A brighter line is paint or a laser line.


@dataclass(frozen=True)
class Candidate:
    """A connected component of the thresholded ridge response."""

    points: np.ndarray  # int32 (pixel_count, 2), as (x, y)
    evidence: float  # length times mean response, relative to the highest value expected of texture

    @property
    def pixel_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, columns) arrays that index this candidate's pixels in an image."""
        return self.points[:, 1], self.points[:, 0]


def _estimate_response_scale(response: np.ndarray) -> tuple[float, float]:
    """Return the median and the scale that normalize the uint8 `response`."""
    cumulative_counts = np.cumsum(np.bincount(subsample_pixels(response).ravel(), minlength=256))
    ranks = np.array([0.5, ROBUST_QUANTILE, TEXTURE_QUANTILE]) * cumulative_counts[-1]
    median, robust_value, texture_value = np.interp(ranks, cumulative_counts, np.arange(256) + 0.5)
    scale = min(texture_value - median, MAX_QUANTILE_RATIO * (robust_value - median))
    return median, max(scale, MIN_RESPONSE_SCALE)


def _find_ridge_pixels(response: np.ndarray, threshold: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns) of the pixels above `threshold`, excluding the image border."""
    ridge_mask = response > threshold
    ridge_mask[:BORDER_PX] = False
    ridge_mask[-BORDER_PX:] = False
    ridge_mask[:, :BORDER_PX] = False
    ridge_mask[:, -BORDER_PX:] = False
    return np.divmod(np.flatnonzero(ridge_mask), response.shape[1])


def _label_components(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's component label, and each label's bounding box diagonal in pixels.

    Labeling at half resolution is faster and connects across gaps of 1 to 2 px.
    """
    half_mask = np.zeros([(size + 1) // 2 for size in shape], np.uint8)
    half_mask[rows >> 1, columns >> 1] = 1
    _, label_image, stats, _ = cv2.connectedComponentsWithStats(half_mask)
    lengths_px = 2 * np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    return label_image[rows >> 1, columns >> 1], lengths_px


def find_candidates(
    response: np.ndarray, image_area_px: int, evidence_gain: float = 1, normalized_image: np.ndarray | None = None
) -> list[Candidate]:
    """Return the components above MIN_EVIDENCE, or an empty list if none reaches SEED_EVIDENCE.

    Args:
        response: The uint8 ridge response of one tile, shape (height, width).
        image_area_px: The pixel count of the entire image at this pyramid level.
        evidence_gain: A factor on each component's evidence.
        normalized_image: The tile from `normalize_illumination`. If it is given, evidence is weighted by depth.
    """
    median, scale = _estimate_response_scale(response)
    rows, columns = _find_ridge_pixels(response, int(median + RIDGE_THRESHOLD * scale))
    labels, lengths_px = _label_components(rows, columns, response.shape)
    label_count = len(lengths_px)

    pixel_scores = np.minimum((response[rows, columns] - median) / scale, MAX_RESPONSE) - BASELINE_RESPONSE
    areas_px = np.maximum(np.bincount(labels, minlength=label_count), 1)
    scores = np.bincount(labels, pixel_scores, label_count) / areas_px * lengths_px

    texture_rank = min(label_count - 1, TEXTURE_BASE_RANK + response.size // AREA_PER_TEXTURE_RANK_PX)
    texture_score = np.sort(scores)[::-1][texture_rank] + TEXTURE_SCORE_EPSILON
    # Aggregate gaps form branched clusters, which have more area per unit length than a line.
    thickness_penalties = np.clip(areas_px / lengths_px / RIDGE_THICKNESS_PX, 1, MAX_THICKNESS_RATIO) ** 0.5
    area_correction = AREA_CORRECTION_GAIN * (image_area_px / REFERENCE_AREA_PX) ** AREA_CORRECTION_EXPONENT
    evidence = evidence_gain * scores / texture_score / thickness_penalties / area_correction
    if normalized_image is not None:
        depths_percent = np.bincount(labels, -normalized_image[rows, columns], label_count) / areas_px
        evidence *= (np.maximum(depths_percent, 0) / REFERENCE_DEPTH_PERCENT) ** DEPTH_EXPONENT
    if evidence.max() < SEED_EVIDENCE:
        return []
    points = np.column_stack([columns, rows]).astype(np.int32)
    selected_labels = np.flatnonzero(evidence > MIN_EVIDENCE)
    return [Candidate(points[labels == label], float(evidence[label])) for label in selected_labels]


def _compute_mean_intensity(gray_image: np.ndarray, points: np.ndarray) -> float:
    """Return the mean of `gray_image` at the (x, y) `points`, which are clamped to the image."""
    columns, rows = np.clip(points, 0, np.array(gray_image.shape[::-1]) - 1).T
    return float(gray_image[rows, columns].mean())


def _fit_band(candidate: Candidate) -> tuple[float, float]:
    """Return the length and width in pixels of a straight band fitted to `candidate`, ignoring outliers."""
    line = cv2.fitLine(candidate.points.astype(np.float32), cv2.DIST_L1, 0, 0.01, 0.01).ravel()
    tangent_x, tangent_y = line[:2]
    offsets = candidate.points - line[2:]
    length_px = np.ptp(offsets @ (tangent_x, tangent_y))
    width_px = 4 * np.median(np.abs(offsets @ (-tangent_y, tangent_x)))  # exact for a uniform band
    return float(length_px), float(width_px)


def is_marking(candidate: Candidate, gray_image: np.ndarray, reject_shadows: bool) -> bool:
    """Eq 11: return whether `candidate` is long and straight without the intensity profile of a crack.

    That is a step edge, such as the edge of paint, or, if `reject_shadows`, a low-contrast band such as the shadow of
    a pole. A straight line that is much darker than both of its flanks remains a candidate.
    """
    _, side_lengths_px, angle_deg = cv2.minAreaRect(candidate.points)
    length_px = max(side_lengths_px)
    width_px = min(side_lengths_px)
    if length_px <= MIN_EDGE_ASPECT_RATIO * width_px:
        return False
    normal_rad = np.radians(angle_deg + 90 if side_lengths_px[0] > side_lengths_px[1] else angle_deg)
    flank_offset = np.rint(FLANK_OFFSET_PX * np.array([np.cos(normal_rad), np.sin(normal_rad)])).astype(int)
    center_intensity = _compute_mean_intensity(gray_image, candidate.points)
    left_intensity = _compute_mean_intensity(gray_image, candidate.points + flank_offset)
    right_intensity = _compute_mean_intensity(gray_image, candidate.points - flank_offset)
    flank_intensity = min(left_intensity, right_intensity)

    is_step_edge = abs(left_intensity - right_intensity) > 2 * (flank_intensity - center_intensity)
    if is_step_edge:
        return True
    if reject_shadows and center_intensity > MIN_SHADOW_INTENSITY_RATIO * flank_intensity:
        band_length_px, band_width_px = _fit_band(candidate)
        return band_length_px > MIN_SHADOW_ASPECT_RATIO * band_width_px
    return False


def is_paint(candidate: Candidate, gray_image: np.ndarray) -> bool:
    """Return whether `candidate`, a bright line in `gray_image`, is too straight or too bright to be a crack."""
    road_intensity = float(np.median(subsample_pixels(gray_image)))
    intensity = _compute_mean_intensity(gray_image, candidate.points)
    _, band_width_px = _fit_band(candidate)
    return intensity > MAX_DUST_INTENSITY_RATIO * road_intensity or band_width_px < MIN_DUST_BAND_WIDTH_PX
