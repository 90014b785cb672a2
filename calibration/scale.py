"""Estimation of one frame's scale in millimeters per pixel. Equation numbers refer to the paper in docs/scale.md."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from calibration.lens import ImageShape, rectify_points, unrectify_points
from calibration.points import as_complex, as_pairs
from calibration.rig import Rig
from calibration.spots.blob_detection import BoundingBox
from calibration.spots.center_estimation import CenterEstimate, estimate_centers
from calibration.spots.detection import SpotDetection, detect_spots, recover_occluded_spot
from calibration.spots.geometry import (
    SPOT_COUNT,
    compute_disagreement,
    compute_distances,
    compute_height_ratio,
    compute_pair_scales,
    match_spot_order,
    predict_third_spot,
)
from calibration.spots.line_detection import detect_laser_lines
from calibration.spots.radial_profile import SpotCandidates

NOMINAL_UNCERTAINTY = 0.1  # relative; covers suspension travel and vehicle load
MAX_UNCERTAINTY = 0.08
MAX_PATTERN_ERROR = 0.05

_Z_SCORE_95 = 1.96
_UNCERTAINTY_PER_DISAGREEMENT = 0.45
_SEARCH_MARGIN_FRACTION = 0.2  # of the spot pattern's extent
_SEARCH_MARGIN_PX = 8
_MIN_GLARE_RADIUS_RATIO = 1.3  # to the spot radius
_MAX_GLARE_HALO = 0.6
_LINE_GLARE_RADIUS_RATIO = 1.15  # to the glare's half width, so that adjacent circles cover its edges
_TRAVEL_ROTATIONS = {"up": 1, "down": -1, "left": -1j, "right": 1j}  # Each rotates the direction of travel to +y.


@dataclass(frozen=True)
class Spot:
    """A circle of laser light in image coordinates."""

    x: float
    y: float
    radius_px: float  # of the glare, inside which widths are not measured


@dataclass(frozen=True)
class Scale:
    """The size of a pixel on the road."""

    mm_per_px: float  # at the image center
    source: str  # "lasers", "given", "nominal", "neighbours" or "odometry"
    uncertainty: float  # relative, at 95% confidence


@dataclass(frozen=True)
class ScaleEstimate:
    """The result of scale estimation for one frame."""

    scale: Scale | None
    spots: tuple[Spot, ...] = ()  # spots 1, 2 and 3 in order, if the scale's source is "lasers"
    warnings: tuple[str, ...] = ()
    line_glare_circles: tuple[Spot, ...] = ()  # overlapping circles along the lines of a line fixture

    @property
    def glare_circles(self) -> tuple[Spot, ...]:
        """Circles that cover all laser light, to be excluded from width measurement."""
        return self.line_glare_circles or self.spots


def estimate_scale(image: np.ndarray, rig: Rig) -> ScaleEstimate:
    """Estimate the scale of a uint8 gray or BGR image. Raise `ImageSizeError` if its size is not the rig's."""
    rig.validate_image_size(image.shape)
    if rig.lasers is None:
        fixed_scale = None if rig.mm_per_px is None else Scale(rig.mm_per_px, "given", 0.0)
        return ScaleEstimate(fixed_scale, _select_confident_spots(detect_spots(image, rig.tone, coarse_only=True)))
    estimate = _estimate_from_lines(image, rig) if rig.lasers.fixture == "lines" else _estimate_from_dots(image, rig)
    if estimate.scale is None and rig.mm_per_px is not None:
        return replace(
            estimate,
            scale=Scale(rig.mm_per_px, "nominal", NOMINAL_UNCERTAINTY),
            warnings=(*estimate.warnings, "the rig's nominal scale (mm_per_px) is used instead"),
        )
    return estimate


def pixel_to_road(points_px: np.ndarray, shape: ImageShape, rig: Rig, mm_per_px: float) -> np.ndarray:
    """Convert image coordinates (x, y), shape (..., 2), to road coordinates (right, forward) in millimeters.

    The origin of road coordinates is the point under the image center.
    """
    y_up_points = as_complex(rectify_points(points_px, shape, rig.lens)).conj()
    return as_pairs(y_up_points * (mm_per_px * _TRAVEL_ROTATIONS[rig.travel]))


def road_to_pixel(points_mm: np.ndarray, shape: ImageShape, rig: Rig, mm_per_px: float) -> np.ndarray:
    """Invert `pixel_to_road`, for points in or near the image."""
    y_up_points = as_complex(points_mm) / (mm_per_px * _TRAVEL_ROTATIONS[rig.travel])
    return unrectify_points(as_pairs(y_up_points.conj()), shape, rig.lens)


def _estimate_from_lines(image: np.ndarray, rig: Rig) -> ScaleEstimate:
    lines = detect_laser_lines(image, rig.tone, rig.lens)
    if lines is None:
        return ScaleEstimate(None, (), ("three parallel laser lines were not detected",))
    estimate = _estimate_from_centers(lines.centers, lines.glare_half_widths_px, image.shape[:2], rig)
    point_counts = [len(polyline) for polyline in lines.polylines_px]
    radii_px = np.repeat(_LINE_GLARE_RADIUS_RATIO * lines.glare_half_widths_px, point_counts)
    return replace(estimate, line_glare_circles=_create_spots(np.concatenate(lines.polylines_px), radii_px))


def _estimate_from_dots(image: np.ndarray, rig: Rig) -> ScaleEstimate:
    """Return the estimate from the first detection in which exactly one triple of spots matches the rig."""
    detections: list[SpotDetection] = []
    rejected_estimates: list[ScaleEstimate] = []
    for detection in _search_for_spots(image, rig):
        detections.append(detection)
        # The only triple of a detection is always evaluated, because its warning describes the mismatch.
        is_ambiguous = len(detection.candidates) > SPOT_COUNT
        pattern_test = partial(_has_plausible_shape, image.shape[:2], rig) if is_ambiguous else None
        estimates = _estimate_from_triples(detection.generate_triples(pattern_test), image.shape[:2], rig)
        has_scale = any(estimate.scale for estimate in estimates)
        if not has_scale and len(confident_spots := detection.select_confident_candidates()):
            if len(detection.candidates) == SPOT_COUNT:
                rejected_estimates += estimates
            if len(confident_spots) <= SPOT_COUNT and detection.color != "white":
                estimates = _estimate_with_occluded_spot(image, SpotDetection(detection.color, confident_spots), rig)
        valid_estimates = [estimate for estimate in estimates if estimate.scale]
        if len(valid_estimates) == 1:
            return valid_estimates[0]
        if valid_estimates:
            warning = "more than one triple of spots matches the rig's spacings_mm"
            return ScaleEstimate(None, _select_confident_spots(detections), (warning,))
    return rejected_estimates[0] if rejected_estimates else _describe_failed_search(detections)


def _has_plausible_shape(shape: ImageShape, rig: Rig, centers_px: np.ndarray, radius_px: float) -> bool:
    """Return False if the triple cannot match the rig, even if each center is wrong by `radius_px`."""
    distances_px = compute_distances(rectify_points(centers_px, shape, rig.lens))
    return bool(_compute_shape_error(distances_px, rig) <= MAX_PATTERN_ERROR + 2 * radius_px / distances_px.max())


def _compute_shape_error(distances_px: np.ndarray, rig: Rig) -> float:
    assert rig.lasers
    return abs(compute_height_ratio(distances_px) - compute_height_ratio(np.array(rig.lasers.spacings_mm)))


def _describe_failed_search(detections: list[SpotDetection]) -> ScaleEstimate:
    spots = _select_confident_spots(detections)
    if len(spots) < SPOT_COUNT:
        warning = f"detected {len(spots) or 'fewer than 2'} of the 3 laser spots"
    else:
        warning = f"no triple of the {len(spots)} spot candidates has similar profiles and the rig's spacings_mm"
    return ScaleEstimate(None, spots, (warning,))


def _search_for_spots(image: np.ndarray, rig: Rig) -> Iterator[SpotDetection]:
    """Yield detections near the calibrated spot positions, then in the full image."""
    if rig.lasers and rig.lasers.spots_px and (box := _compute_search_box(np.array(rig.lasers.spots_px), image.shape)):
        yield from detect_spots(image, rig.tone, box)
    yield from detect_spots(image, rig.tone)


def _compute_search_box(spots_px: np.ndarray, shape: tuple[int, ...]) -> BoundingBox | None:
    """Return the bounding box of `spots_px` with a margin for height changes, or None if it is outside the image."""
    margin_px = _SEARCH_MARGIN_FRACTION * np.ptp(spots_px, axis=0).max() + _SEARCH_MARGIN_PX
    left, top = np.maximum(spots_px.min(0) - margin_px, 0).astype(int).tolist()
    right, bottom = np.minimum(spots_px.max(0) + margin_px, (shape[1], shape[0])).astype(int).tolist()
    return (left, top, right, bottom) if right > left and bottom > top else None


def _estimate_with_occluded_spot(image: np.ndarray, detection: SpotDetection, rig: Rig) -> list[ScaleEstimate]:
    """Use the two least occluded spots of `detection` to locate a third that a crack partly occludes."""
    assert rig.lasers
    pair = detection.candidates[detection.candidates.occluded_fraction.argsort()[:2]]
    predicted_px = predict_third_spot(pair.center_px, rig.lasers.spacings_mm)
    triples = recover_occluded_spot(image, SpotDetection(detection.color, pair), predicted_px, rig.tone)
    return _estimate_from_triples(triples, image.shape[:2], rig)


def _estimate_from_triples(triples: Iterable[SpotCandidates], shape: ImageShape, rig: Rig) -> list[ScaleEstimate]:
    return [
        _estimate_from_centers(estimate_centers(triple), _compute_glare_radii(triple), shape, rig) for triple in triples
    ]


def _estimate_from_centers(
    centers: CenterEstimate, glare_radii_px: np.ndarray, shape: ImageShape, rig: Rig
) -> ScaleEstimate:
    """Apply Eq 9 to three spots. The scale is None if their pattern is not the rig's or is too uncertain."""
    assert rig.lasers
    rectified_spots = rectify_points(centers.points_px, shape, rig.lens)
    reference_spots = np.array(rig.lasers.spots_px) if rig.lasers.spots_px else None
    order = match_spot_order(rectified_spots, rig, reference_spots)
    rectified_spots = rectified_spots[order]
    spots = _create_spots(centers.points_px[order], glare_radii_px[order])

    distances_px = compute_distances(rectified_spots)
    pair_scales = compute_pair_scales(distances_px, rig)
    disagreement = float(compute_disagreement(pair_scales))
    pattern_error = max(disagreement, _compute_shape_error(distances_px, rig))
    if not 0 <= pattern_error <= MAX_PATTERN_ERROR:
        distances = ", ".join(f"{distance_px:.0f}" for distance_px in distances_px)
        warning = (
            f"the distances between the laser spots ({distances} px) deviate by {pattern_error:.0%} from the "
            f"proportions of the rig's spacings_mm; the limit is {MAX_PATTERN_ERROR:.0%}"
        )
        return ScaleEstimate(None, spots, (warning,))

    # Disagreement between the pairs reveals center errors that the per-spot error estimates do not include.
    uncertainty_terms = [
        _Z_SCORE_95 * _propagate_center_errors(rectified_spots, centers.errors_px[order]),
        _UNCERTAINTY_PER_DISAGREEMENT * disagreement,
        rig.lasers.uncertainty,
    ]
    uncertainty = float(np.linalg.norm(uncertainty_terms))
    if uncertainty > MAX_UNCERTAINTY:
        warning = (
            f"the scale's uncertainty is {uncertainty:.0%}, above the limit of {MAX_UNCERTAINTY:.0%}: "
            "the laser spots' outlines are too irregular for their distances"
        )
        return ScaleEstimate(None, spots, (warning,))
    return ScaleEstimate(Scale(float(pair_scales.mean()), "lasers", uncertainty), spots)


def _propagate_center_errors(rectified_spots: np.ndarray, errors_px: np.ndarray) -> float:
    """Return the relative standard deviation of Eq 9 that results from errors, shape (3,), in the spot centers."""
    complex_spots = as_complex(rectified_spots)
    offsets = complex_spots[:, None] - complex_spots
    log_distance_gradients = offsets / (np.abs(offsets) ** 2 + np.eye(SPOT_COUNT))  # The identity avoids 0 / 0.
    sensitivities = np.abs(log_distance_gradients.sum(1))
    return float(np.linalg.norm(sensitivities * errors_px)) / SPOT_COUNT


def _select_confident_spots(detections: Iterable[SpotDetection]) -> tuple[Spot, ...]:
    """Return the confident spots of the first detection that has the most of them, counting at most three."""
    candidate_sets = (detection.select_confident_candidates() for detection in detections)
    best_candidates = max(candidate_sets, key=lambda candidates: min(len(candidates), SPOT_COUNT), default=None)
    return (
        ()
        if best_candidates is None
        else _create_spots(best_candidates.center_px, _compute_glare_radii(best_candidates))
    )


def _compute_glare_radii(candidates: SpotCandidates) -> np.ndarray:
    return candidates.radius_px * (_MIN_GLARE_RADIUS_RATIO + np.clip(candidates.halo, 0, _MAX_GLARE_HALO)) + 1


def _create_spots(centers_px: np.ndarray, radii_px: np.ndarray) -> tuple[Spot, ...]:
    circles = zip(centers_px.tolist(), radii_px.tolist(), strict=True)
    return tuple(Spot(x, y, radius_px) for (x, y), radius_px in circles)
