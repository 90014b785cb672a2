"""Geometry of the three-spot pattern. Values for pairs of spots are in the order 1-2, 2-3, 1-3."""

from itertools import permutations

import numpy as np

from calibration.points import as_complex, as_pairs
from calibration.rig import Rig

SPOT_COUNT = 3
MIN_PATTERN_COSINE = 0.85  # Two patterns match if one is rotated by less than about 30 degrees.
MIN_VERTICAL_ASPECT_RATIO = 1.3

_PERMUTATIONS = np.array(list(permutations(range(SPOT_COUNT))))
_PAIR_START_INDICES = np.array([0, 1, 0])
_PAIR_END_INDICES = np.array([1, 2, 2])


def compute_distances(spots: np.ndarray) -> np.ndarray:
    """Return the distances P12, P23 and P13 of Eq 9, shape (..., 3), between points of shape (..., 3, 2)."""
    complex_spots = as_complex(spots)
    return np.abs(complex_spots[..., _PAIR_END_INDICES] - complex_spots[..., _PAIR_START_INDICES])


def compute_pair_scales(distances_px: np.ndarray, rig: Rig) -> np.ndarray:
    """Return the three terms of Eq 9 in mm per pixel, shape (..., 3), for rectified distances. The scale is their mean.

    With divergent beams, the spacing at scale s is D + spread (s - s0), where s0 is `rig.mm_per_px`. This function
    sets that equal to P s and solves for s.
    """
    assert rig.lasers
    spread_px = np.array(rig.lasers.spread_px or 0.0)
    spacings_at_camera_mm = np.array(rig.lasers.spacings_mm) - spread_px * (rig.mm_per_px or 0)
    return spacings_at_camera_mm / np.maximum(distances_px - spread_px, 1e-6)


def compute_disagreement(pair_scales: np.ndarray) -> np.ndarray:
    """Return the relative difference between the maximum and minimum of scales of shape (..., 3)."""
    return pair_scales.max(-1) / pair_scales.min(-1) - 1


def compute_median_disagreement(pair_scales: np.ndarray) -> float:
    """Return the disagreement of the median pattern, for scales of shape (frame_count, 3) at any camera heights."""
    relative_scales = pair_scales / pair_scales.mean(1, keepdims=True)
    return float(compute_disagreement(np.median(relative_scales, 0)))


def compute_height_ratio(side_lengths: np.ndarray) -> float:
    """Return a triangle's height divided by its longest side, by Heron's formula.

    For nearly collinear spots, this is much more sensitive than the distances to a lateral offset of the inner spot.
    """
    a, b, c = sorted(side_lengths.tolist())
    return max((a + b + c) * (b + c - a) * (a + c - b) * (a + b - c), 0) ** 0.5 / (2 * c * c)


def match_spot_order(rectified_spots: np.ndarray, rig: Rig, reference_spots: np.ndarray | None) -> np.ndarray:
    """Return the indices that sort `rectified_spots`, shape (3, 2), into spots 1, 2 and 3.

    Use the order that matches `reference_spots`, whose origin and scale are arbitrary. If none matches, use the order
    that best fits the rig's spacings.
    """
    if reference_spots is not None:
        observed = as_complex(rectified_spots - rectified_spots.mean(0))
        reference = as_complex(reference_spots - reference_spots.mean(0))
        norm_product = np.linalg.norm(observed) * np.linalg.norm(reference) + 1e-9
        cosines = (observed[_PERMUTATIONS] @ reference.conj()).real / norm_product
        if cosines.max() > MIN_PATTERN_COSINE:
            return _PERMUTATIONS[cosines.argmax()]
    orders = argsort_by_position(rectified_spots)[_PERMUTATIONS]
    disagreements = compute_disagreement(compute_pair_scales(compute_distances(rectified_spots[orders]), rig))
    return orders[disagreements.round(9).argmin()]  # Rounding resolves ties in favor of the positional order.


def argsort_by_position(spots: np.ndarray) -> np.ndarray:
    """Return the indices that sort points of shape (3, 2) left to right, or top to bottom for a vertical pattern."""
    width, height = np.ptp(spots, axis=0)
    is_vertical = height > MIN_VERTICAL_ASPECT_RATIO * width
    return np.argsort(spots[:, 1] if is_vertical else spots[:, 0])


def predict_third_spot(pair_px: np.ndarray, spacings_mm: tuple[float, float, float]) -> np.ndarray:
    """Return every possible position of the third spot, shape (position_count, 2), given two spots of shape (2, 2)."""
    # Relative positions are (tangent, normal) offsets from the first spot, in units of the pair's distance.
    relative_positions = set()
    for base_mm, to_first_mm, to_second_mm in permutations(spacings_mm):
        tangent_offset = (base_mm**2 + to_first_mm**2 - to_second_mm**2) / (2 * base_mm**2)
        normal_offset = max((to_first_mm / base_mm) ** 2 - tangent_offset**2, 0) ** 0.5
        for sign in (1, -1):
            relative_positions.add((round(tangent_offset, 2), round(sign * normal_offset, 2)))
    first_spot, second_spot = as_complex(pair_px)
    return as_pairs(first_spot + (second_spot - first_spot) * as_complex(sorted(relative_positions)))
