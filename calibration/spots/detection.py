"""Detection of laser spots, and rejection of specular highlights, bright aggregate and paint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from calibration.points import compute_lengths
from calibration.spots.blob_detection import (
    COLOR_IMAGE_NDIM,
    SATURATED_INTENSITY,
    BoundingBox,
    LaserColor,
    detect_blobs,
    generate_laser_masks,
    generate_pyramid,
)
from calibration.spots.geometry import SPOT_COUNT, compute_distances
from calibration.spots.radial_profile import SpotCandidates, measure_candidates, measure_flank_intensities

PatternTest = Callable[[np.ndarray, float], bool]  # takes three approximate centers and the largest radius, in pixels

# Limits for one candidate. `SpotCandidates` defines the features.
MIN_CONTRAST = {"red": 0.15, "green": 0.15, "white": 0.45}
HIGH_CHROMA_CONTRAST = 0.5
HIGH_INTENSITY_CONTRAST = 1
HIGH_PEAK_INTENSITY = 200
SATURATED_CORE_INTENSITY = 180
MAX_ROUGHNESS = 0.3
MIN_HALO = 0.15
MIN_RADIUS_PX = 0.8
MAX_RADIUS_TO_RAY_LENGTH = 0.7
MIN_BORDER_DISTANCE_RADII = 0.7
MAX_HIGHLIGHT_RADIUS_PX = 4.0  # A smaller white spot is indistinguishable from a specular highlight.

# Limits for a set of candidates.
MIN_CONFIDENT_COUNT = 2
MAX_WHITE_RADIUS_SPREAD = 0.4  # as a fraction of the largest radius
MAX_WHITE_RADIUS_RATIO = 1.7
MAX_COLORED_RADIUS_RATIO = 2
MIN_HALO_RATIO = 0.55  # to the median halo
HALO_TOLERANCE = 0.04
MIN_FLANK_RATIO = 0.7  # of a white spot's flank intensity to the mean of the other two
MIN_INNER_FLANK_RATIO = 0.9  # stricter, because an object midway between two spots would double the scale
PEAK_INTENSITY_TOLERANCE = 20
MIN_SEPARATION_RADII = 4.5
MIN_DISTRACTOR_RADIUS_RATIO = 0.7  # to the triple's smallest radius
MAX_DISTRACTOR_COUNT = 2

# Limits for a third spot that a crack mostly occludes.
OCCLUDED_RAY_QUANTILE = 0.8
MIN_OCCLUDED_FRACTION = 0.15
MAX_OCCLUDED_MEAN_WEIGHT = 0.7
MIN_OCCLUDED_HALO_RATIO = 0.7  # to the smaller halo of the other two spots
MIN_VISIBLE_OUTLINE_FRACTION = 0.2
OUTLINE_TOLERANCE_RADII = 0.5

# The coarse-to-fine search.
MAX_REFINEMENT_COUNT = 3
_BROAD_BEAM_HALO = 0.5
_BLOB_RADIUS_MARGIN = 0.3  # in mask pixels
_CHROMA_BLOB_RADIUS_RATIO = 0.72  # A chroma mask includes the halo, so it is larger than the spot.
_MAX_FINE_STRIDE = 2
_MIN_WHITE_RADIUS_STRIDES = 0.7
_RESOLVED_RADIUS_STRIDES = 1.5


@dataclass(frozen=True)
class SpotDetection:
    """The spot candidates of one color at one pyramid level."""

    color: LaserColor
    candidates: SpotCandidates

    @property
    def has_laser_color(self) -> np.ndarray:
        """A boolean mask of the candidates whose chroma and intensity only a laser can produce."""
        has_high_contrast = self.candidates.contrast > HIGH_CHROMA_CONTRAST
        return (self.color != "white") & has_high_contrast & (self.candidates.peak_intensity > HIGH_PEAK_INTENSITY)

    def select_confident_candidates(self) -> SpotCandidates:
        """Return the candidates that can be classified as laser spots without a match to the rig's pattern.

        A single such candidate is discarded, because it is as likely to be a leaf or aggregate.
        """
        candidates = self.candidates
        has_laser_color = self.has_laser_color
        is_large = candidates.radius_px > MAX_HIGHLIGHT_RADIUS_PX
        is_distinctive = is_large & (len(candidates) <= SPOT_COUNT) if self.color == "white" else has_laser_color
        is_saturated = candidates.peak_intensity >= SATURATED_INTENSITY
        has_saturated_core = has_laser_color & (candidates.core_intensity > SATURATED_CORE_INTENSITY)
        has_beam_profile = ~is_large | (candidates.halo > MIN_HALO) | has_saturated_core
        indices = np.flatnonzero(is_distinctive & is_saturated & has_beam_profile)
        no_indices = indices[:0]
        if len(indices) < MIN_CONFIDENT_COUNT:
            return candidates[no_indices]
        if self.color == "white":
            radii_px = candidates.radius_px[indices]
            return candidates[no_indices if np.ptp(radii_px) > MAX_WHITE_RADIUS_SPREAD * radii_px.max() else indices]
        return candidates if len(candidates) == SPOT_COUNT else candidates[indices]

    def generate_triples(self, pattern_test: PatternTest | None = None) -> Iterator[SpotCandidates]:
        """Yield each combination of three candidates that can originate from one fixture, and passes `pattern_test`."""
        has_laser_color = self.has_laser_color
        has_saturated_core = has_laser_color & (self.candidates.core_intensity > SATURATED_CORE_INTENSITY)
        for combination in combinations(range(len(self.candidates)), SPOT_COUNT):
            indices = np.array(combination)
            min_radius_px, _, max_radius_px = sorted(self.candidates.radius_px[indices].tolist())
            if (
                self._has_similar_radii(min_radius_px, max_radius_px)
                and self._has_similar_profiles(indices, min_radius_px, has_saturated_core)
                and compute_distances(self.candidates.origin_px[indices]).min() >= MIN_SEPARATION_RADII * max_radius_px
                and (has_laser_color[indices].sum() >= MIN_CONFIDENT_COUNT or self._has_few_distractors(min_radius_px))
                and (pattern_test is None or pattern_test(self.candidates.center_px[indices], max_radius_px))
                and (self.color != "white" or self._has_similar_flanks(indices))
            ):
                yield self.candidates[indices]

    def _has_similar_radii(self, min_radius_px: float, max_radius_px: float) -> bool:
        if self.color == "white":
            return max_radius_px <= MAX_WHITE_RADIUS_RATIO * min_radius_px
        return max_radius_px <= MAX_COLORED_RADIUS_RATIO * min_radius_px + 1

    def _has_similar_profiles(self, indices: np.ndarray, min_radius_px: float, has_saturated_core: np.ndarray) -> bool:
        """Compare halos, which a crack affects less than peaks. Compare peaks if the spots are too small for that."""
        if min_radius_px > MAX_HIGHLIGHT_RADIUS_PX:
            halos = self.candidates.halo[indices]
            _, median_halo, _ = sorted(halos.tolist())
            return bool(((halos > MIN_HALO_RATIO * median_halo - HALO_TOLERANCE) | has_saturated_core[indices]).all())
        min_peak, median_peak, _ = sorted(self.candidates.peak_intensity[indices].tolist())
        return min_peak > median_peak - PEAK_INTENSITY_TOLERANCE

    def _has_similar_flanks(self, indices: np.ndarray) -> bool:
        """Without color, only its sharper edge distinguishes a saturated white disc from a laser spot."""
        triple = self.candidates[indices]
        if triple.radius_px.max() <= MAX_HIGHLIGHT_RADIUS_PX:
            return True  # The lens's blur determines the flank of a spot this small.
        intensities = measure_flank_intensities(triple)
        min_ratios = np.full(SPOT_COUNT, MIN_FLANK_RATIO)
        min_ratios[compute_lengths(triple.center_px - triple.center_px.mean(0)).argmin()] = MIN_INNER_FLANK_RATIO
        return bool((intensities >= min_ratios * (intensities.sum() - intensities) / 2).all())

    def _has_few_distractors(self, min_radius_px: float) -> bool:
        """Limit the other candidates of similar size: among many highlights, some triple matches any pattern."""
        distractor_count = (self.candidates.radius_px > MIN_DISTRACTOR_RADIUS_RATIO * min_radius_px).sum() - SPOT_COUNT
        return bool(distractor_count <= (0 if min_radius_px < MAX_HIGHLIGHT_RADIUS_PX else MAX_DISTRACTOR_COUNT))


def detect_spots(
    image: np.ndarray, tone: str, box: BoundingBox | None = None, coarse_only: bool = False
) -> Iterator[SpotDetection]:
    """Yield the detections inside `box` of a uint8 gray or BGR image, from the coarsest pyramid level to the finest.

    With `coarse_only`, search only the coarsest level, and only for colored spots.
    """
    if coarse_only and image.ndim != COLOR_IMAGE_NDIM:
        return
    box_origin_px = box[:2] if box else (0, 0)
    skip_white = coarse_only
    for subsampled_image, stride in generate_pyramid(image, box):
        min_confident_radius_px = 0.0
        for color, mask in generate_laser_masks(subsampled_image):
            if (color == "white" and skip_white) or not len(blobs := detect_blobs(mask)):
                continue
            origins_px = box_origin_px + stride * blobs[:, :2]
            radius_ratio = 1 if color == "white" else _CHROMA_BLOB_RADIUS_RATIO
            radii_px = stride * (blobs[:, 2] + _BLOB_RADIUS_MARGIN) * radius_ratio
            candidates = _filter_candidates(_refine_candidates(image, origins_px, radii_px, color, tone), color, image)
            if not len(candidates) or (color == "white" and _is_undersampled(candidates, stride)):
                continue
            detection = SpotDetection(color, candidates)
            yield detection
            if color != "white" and len(confident_spots := detection.select_confident_candidates()):
                skip_white = True
                min_confident_radius_px = confident_spots.radius_px.min()
        if coarse_only or min_confident_radius_px > _RESOLVED_RADIUS_STRIDES * stride:
            return  # A finer level cannot contain another spot of that size.


def _is_undersampled(candidates: SpotCandidates, stride: int) -> bool:
    """Return whether subsampling may have skipped highlights of this size, which would undercount the distractors."""
    min_radius_px = max(MAX_HIGHLIGHT_RADIUS_PX, _MIN_WHITE_RADIUS_STRIDES * stride)
    return stride > _MAX_FINE_STRIDE and candidates.radius_px.max() <= min_radius_px


def _refine_candidates(
    image: np.ndarray, origins_px: np.ndarray, radii_px: np.ndarray, color: LaserColor, tone: str
) -> SpotCandidates:
    """Measure the candidates repeatedly, updating the ray origins and radii until they converge."""
    for _ in range(MAX_REFINEMENT_COUNT):
        candidates = measure_candidates(image, origins_px, radii_px, color, tone)
        has_stable_center = compute_lengths(candidates.center_px - origins_px) < 0.25 * radii_px
        radius_changes_px = candidates.radius_px - radii_px
        has_stable_radius = (radius_changes_px < 0.2 * radii_px) & (radius_changes_px > -0.35 * radii_px)
        if (has_stable_center & has_stable_radius).all():
            break
        origins_px = candidates.center_px
        # Do not shorten the rays of a broad, unsaturated beam: they must still end on the background.
        is_broad = candidates.halo > _BROAD_BEAM_HALO
        radii_px = np.maximum(candidates.radius_px, np.where(is_broad, radii_px, 0))
    return candidates


def _filter_candidates(candidates: SpotCandidates, color: LaserColor, image: np.ndarray) -> SpotCandidates:
    """Return the candidates that have the features of a laser spot. Of overlapping candidates, retain the first."""
    centers_px = candidates.center_px
    radii_px = candidates.radius_px
    bottom_right_px = (image.shape[1] - 1, image.shape[0] - 1)
    border_distances_px = np.minimum(centers_px, bottom_right_px - centers_px).min(1)
    is_small_colored = (color != "white") & (radii_px < MAX_HIGHLIGHT_RADIUS_PX)
    is_bright = candidates.peak_intensity >= np.where(is_small_colored, HIGH_PEAK_INTENSITY, SATURATED_INTENSITY)
    high_contrast = HIGH_INTENSITY_CONTRAST if color == "white" else HIGH_CHROMA_CONTRAST
    has_beam_profile = (candidates.halo > MIN_HALO) & (candidates.contrast > high_contrast)
    indices = np.flatnonzero(
        (candidates.contrast > MIN_CONTRAST[color])
        & (candidates.roughness < MAX_ROUGHNESS)
        & (is_bright | has_beam_profile)
        & (radii_px > MIN_RADIUS_PX)
        & (radii_px < MAX_RADIUS_TO_RAY_LENGTH * candidates.ray_length_px)
        & (border_distances_px > MIN_BORDER_DISTANCE_RADII * radii_px)
    )
    if not len(indices):
        return candidates[indices]
    distances_px = compute_lengths(centers_px[indices, None] - centers_px[indices])
    overlap_matrix = distances_px < radii_px[indices, None] + radii_px[indices]
    return candidates[indices[overlap_matrix.argmax(1) == np.arange(len(indices))]]


def recover_occluded_spot(
    image: np.ndarray, pair: SpotDetection, predicted_px: np.ndarray, tone: str
) -> Iterator[SpotCandidates]:
    """Yield the two spots of `pair` plus a third, for each predicted position that contains a partly occluded spot.

    `predicted_px` holds image coordinates, shape (position_count, 2).
    """
    radii_px = np.full(len(predicted_px), pair.candidates.radius_px.mean())
    candidates = measure_candidates(image, predicted_px, radii_px, pair.color, tone, OCCLUDED_RAY_QUANTILE)
    candidates = replace(candidates, radius_px=radii_px)
    is_on_outline = np.abs(candidates.edge_distance_px / radii_px[:, None] - 1) < OUTLINE_TOLERANCE_RADII
    visible_outline_fractions = (candidates.ray_weights * is_on_outline).mean(1)
    has_dark_rays = candidates.occluded_fraction > MIN_OCCLUDED_FRACTION
    has_invalid_rays = candidates.ray_weights.mean(1) < MAX_OCCLUDED_MEAN_WEIGHT
    is_occluded_spot = (
        (candidates.contrast > HIGH_CHROMA_CONTRAST)
        & (candidates.halo > MIN_OCCLUDED_HALO_RATIO * pair.candidates.halo.min())
        & (visible_outline_fractions > MIN_VISIBLE_OUTLINE_FRACTION)
        & (has_dark_rays | has_invalid_rays)
    )
    for index in np.flatnonzero(is_occluded_spot):
        yield pair.candidates + candidates[np.array([index])]
