"""Anchors: chainages of the earlier survey at which its shift onto the later one is measured.

GNSS gives the longitudinal shift to a few meters. Seeds narrow that to decimeters, by searching the whole GNSS error
with several cracks at once. Anchors are then measured near the seeds, on single cracks or on the road images.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from crackgauge.office.compare.crack_points import CrackPoints
from crackgauge.office.compare.links import Link
from crackgauge.office.compare.point_index import PointIndex
from crackgauge.office.compare.shift_search import ImageSearch, score_shifts
from crackgauge_core.jit import compile_kernel

GNSS_SEARCH_RADIUS_M = 10.0
LATERAL_SEARCH_RADIUS_M = 1.0
MAX_ANCHOR_DISTANCE_M = 100.0  # Further from any anchor, one of the vehicles may have been in another lane.

PROBE_SPACING_M = 1.5
MIN_PROBE_POINT_COUNT = 5
MAX_PROBE_POINT_COUNT = 40
PROBE_POINT_STRIDE = 2

SEED_BLOCK_LENGTH_M = 40.0
SEED_PROBE_COUNT = 5
SEED_CELL_SIZE_M = 0.02
SEED_SCORE_EXPONENT = 3  # Favors close fits, because any two cracks of one direction fit loosely.
MIN_SEED_SCORE = 0.15
MAX_SEED_SECOND_PEAK_RATIO = 0.75
SEED_PEAK_RADIUS_M = 0.5

ANCHOR_CELL_SIZE_M = 0.0125
MIN_ANCHOR_SCORE = 0.5
NEAR_PEAK_RATIO = 0.85
MAX_PEAK_EXTENT_M = 0.15  # Along an axis with a wider peak, the crack is too straight to measure the shift.
IMAGE_ANCHOR_SPACING_M = 1.5

# Bounds on the difference between two (lateral, longitudinal) shifts: a constant, and a rate per meter between them.
SHIFT_TOLERANCES_M = np.array([0.1, 0.15])
SHIFT_RATES = np.array([0.1, 0.02])
CHAIN_LOOKBACK_COUNT = 6
CHAIN_BREAK_PENALTY = 1.5  # in anchors; a break is a wheel slip or a reset of the odometer


class Probe(NamedTuple):
    """Points of one earlier crack, as in `CrackPoints`."""

    xy_m: np.ndarray
    orientations: np.ndarray


@dataclass(frozen=True, eq=False)
class AxisAnchors:
    """The measured shifts along one axis, in ascending chainage."""

    chainages_m: np.ndarray
    shifts_m: np.ndarray

    def get_distance_m(self, chainage_m: np.ndarray) -> np.ndarray:
        """Return the distance to the nearest anchor, which is infinite if there is none."""
        padded_m = np.r_[-np.inf, self.chainages_m, np.inf]
        indices = np.searchsorted(padded_m, chainage_m)
        return np.minimum(padded_m[indices] - chainage_m, chainage_m - padded_m[indices - 1])

    def get_shift_m(self, chainage_m: np.ndarray, default_m: np.ndarray | float = 0.0) -> np.ndarray:
        """Interpolate the anchors. `default_m` applies beyond `MAX_ANCHOR_DISTANCE_M`."""
        shifts_m = np.interp(chainage_m, self.chainages_m, self.shifts_m) if len(self.shifts_m) else 0.0
        return np.where(self.get_distance_m(chainage_m) <= MAX_ANCHOR_DISTANCE_M, shifts_m, default_m)


@dataclass(frozen=True, eq=False)
class Anchors:
    lateral: AxisAnchors
    longitudinal: AxisAnchors
    from_images: AxisAnchors  # the longitudinal anchors that the road images confirm


def find_anchors(link: Link, before: CrackPoints, after: PointIndex, image_search: ImageSearch) -> Anchors:
    probes, probe_chainages_m = _select_probes(before)
    seed_rows = _find_crack_seeds(link, probes, probe_chainages_m, after)
    image_rows = _find_image_seeds(link, _select_consistent_anchors(seed_rows, 1), image_search)
    seeds = _select_consistent_anchors(seed_rows + image_rows, 1)

    crack_rows = [
        (probe_chainages_m[index], *_match_probe(*probes[index], after, center_m, radii_m))
        for index, center_m, radii_m in _list_searches(seeds, probe_chainages_m)
    ]

    if image_search.is_available and len(seeds.shifts_m):
        chainages_m = _find_unanchored_cracks(before, after, seeds, crack_rows + image_rows)
        for index, center_m, radii_m in _list_searches(seeds, chainages_m):
            if (shift_m := image_search.find_shift(chainages_m[index], center_m, radii_m)) is not None:
                image_rows.append((chainages_m[index], *shift_m))
    rows = crack_rows + image_rows
    return Anchors(
        _select_consistent_anchors(rows, 0),
        _select_consistent_anchors(rows, 1),
        _select_consistent_anchors(image_rows, 1),
    )


def _find_unanchored_cracks(
    before: CrackPoints, after: PointIndex, seeds: AxisAnchors, rows: list[tuple[float, ...]]
) -> np.ndarray:
    """Return the chainages at which to search the images. Rendering is slow, so only cracks far from `rows` count."""
    after_m = after.chainages_m[::MIN_PROBE_POINT_COUNT]
    after_shifts_m = np.interp(after_m, seeds.chainages_m + seeds.shifts_m, seeds.shifts_m)
    chainages_m = np.r_[before.xy_m[::MIN_PROBE_POINT_COUNT, 1], after_m - after_shifts_m]
    distances_m = [_select_consistent_anchors(rows, axis).get_distance_m(chainages_m) for axis in (0, 1)]
    chainages_m = chainages_m[np.max(distances_m, axis=0) > IMAGE_ANCHOR_SPACING_M]
    return chainages_m[np.unique(chainages_m // IMAGE_ANCHOR_SPACING_M, return_index=True)[1]]


def _select_probes(points: CrackPoints) -> tuple[list[Probe], np.ndarray]:
    """Return a short part of the longest crack in each `PROBE_SPACING_M` of chainage, and their ascending chainages."""
    cell_indices = points.xy_m[:, 1] // PROBE_SPACING_M
    starts = np.flatnonzero((np.diff(cell_indices, prepend=np.nan) != 0) | (np.diff(points.rows, prepend=-1) != 0))
    counts = np.diff(starts, append=len(points))
    order = np.lexsort((-counts, cell_indices[starts]))
    run_indices = order[np.unique(cell_indices[starts[order]], return_index=True)[1]]
    run_indices = run_indices[counts[run_indices] >= MIN_PROBE_POINT_COUNT]
    probe_counts = np.minimum(counts[run_indices], MAX_PROBE_POINT_COUNT)
    probe_starts = starts[run_indices] + (counts[run_indices] - probe_counts) // 2
    probe_slices = [
        slice(start, start + count, PROBE_POINT_STRIDE)
        for start, count in zip(probe_starts.tolist(), probe_counts.tolist(), strict=True)
    ]
    probes = [Probe(points.xy_m[rows], points.orientations[rows]) for rows in probe_slices]
    return probes, points.xy_m[probe_starts + probe_counts // 2, 1]


def _find_crack_seeds(
    link: Link, probes: list[Probe], chainages_m: np.ndarray, targets: PointIndex
) -> list[tuple[float, ...]]:
    """Return rows of (chainage, NaN, longitudinal shift), at most one for each block."""
    radii_m = np.array([LATERAL_SEARCH_RADIUS_M, GNSS_SEARCH_RADIUS_M])
    block_indices = chainages_m // SEED_BLOCK_LENGTH_M
    rows: list[tuple[float, ...]] = []
    for block_index in np.unique(block_indices):
        indices = np.flatnonzero(block_indices == block_index)
        indices = indices[np.argsort([-len(probes[index].xy_m) for index in indices], kind="stable")[:SEED_PROBE_COUNT]]
        chainage_m = float(chainages_m[indices].mean())
        center_m = np.array([0, np.interp(chainage_m, link.chainages_m, link.shifts_m)])
        profiles = []
        for index in indices:
            _, profile = score_shifts(*probes[index], targets, center_m, radii_m, SEED_CELL_SIZE_M)
            drift_m = SHIFT_TOLERANCES_M[1] + SHIFT_RATES[1] * abs(chainages_m[index] - chainage_m)
            profiles.append(maximum_filter1d(profile, int(drift_m / SEED_CELL_SIZE_M) | 1))
        scores = (np.minimum(profiles, 1) ** SEED_SCORE_EXPONENT).mean(axis=0)
        shifts_m = center_m[1] - radii_m[1] + SEED_CELL_SIZE_M * np.arange(len(scores))
        shift_m = float(np.median(shifts_m[scores == scores.max()]))
        second_peak = scores[np.abs(shifts_m - shift_m) > SEED_PEAK_RADIUS_M].max()
        if scores.max() >= MIN_SEED_SCORE and second_peak <= MAX_SEED_SECOND_PEAK_RATIO * scores.max():
            rows.append((chainage_m, np.nan, shift_m))
    return rows


def _find_image_seeds(link: Link, crack_seeds: AxisAnchors, search: ImageSearch) -> list[tuple[float, ...]]:
    """Return rows of (chainage, lateral shift, longitudinal shift) for the blocks without a crack seed nearby."""
    edges_m = link.compute_interval_edges(SEED_BLOCK_LENGTH_M)
    chainages_m = (edges_m[1:] + edges_m[:-1]) / 2
    radii_m = np.array([LATERAL_SEARCH_RADIUS_M, GNSS_SEARCH_RADIUS_M])
    rows: list[tuple[float, ...]] = []
    for chainage_m in chainages_m[crack_seeds.get_distance_m(chainages_m) > SEED_BLOCK_LENGTH_M].tolist():
        center_m = np.array([0, np.interp(chainage_m, link.chainages_m, link.shifts_m)])
        if (shift_m := search.find_shift(chainage_m, center_m, radii_m)) is not None:
            rows.append((chainage_m, *shift_m))
    return rows


def _list_searches(seeds: AxisAnchors, chainages_m: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Return the index, and the center and radii of the search, for each of `chainages_m` that is near a seed."""
    distances_m = seeds.get_distance_m(chainages_m)
    centers_m = np.column_stack([np.zeros(len(chainages_m)), seeds.get_shift_m(chainages_m)])
    longitudinal_radii_m = 2 * SHIFT_TOLERANCES_M[1] + SHIFT_RATES[1] * distances_m
    radii_m = np.column_stack([np.full(len(chainages_m), LATERAL_SEARCH_RADIUS_M), longitudinal_radii_m])
    return [
        (index, centers_m[index], radii_m[index])
        for index in np.flatnonzero(distances_m <= MAX_ANCHOR_DISTANCE_M).tolist()
    ]


@compile_kernel
def _locate_peak_m(scores: np.ndarray) -> float:
    """Return the distance of the peak from the first cell, or NaN if the peak is too low or too wide."""
    peak_index = 0
    for index in range(len(scores)):
        if scores[index] > scores[peak_index]:
            peak_index = index
    first_index = last_index = peak_index
    for index in range(len(scores)):
        if scores[index] >= NEAR_PEAK_RATIO * scores[peak_index]:
            first_index = min(first_index, index)
            last_index = index
    is_distinct = ANCHOR_CELL_SIZE_M * (last_index - first_index + 1) <= MAX_PEAK_EXTENT_M
    return ANCHOR_CELL_SIZE_M * peak_index if is_distinct and scores[peak_index] >= MIN_ANCHOR_SCORE else np.nan


@compile_kernel
def _match_probe(
    xy_m: np.ndarray, orientations: np.ndarray, targets: PointIndex, center_m: np.ndarray, radii_m: np.ndarray
) -> tuple[float, float]:
    """Return the shift, with NaN for an axis along which no crack matches or the match is ambiguous."""
    lateral_scores, longitudinal_scores = score_shifts(
        xy_m, orientations, targets, center_m, radii_m, ANCHOR_CELL_SIZE_M
    )
    return (
        center_m[0] - radii_m[0] + _locate_peak_m(lateral_scores),
        center_m[1] - radii_m[1] + _locate_peak_m(longitudinal_scores),
    )


def _select_consistent_anchors(rows: list[tuple[float, ...]], axis: int) -> AxisAnchors:
    """Keep the longest chain of mutually consistent shifts along `axis`."""
    samples = np.reshape(rows, (-1, 3))[:, [0, 1 + axis]]
    samples = samples[~np.isnan(samples[:, 1])]
    chainages_m, shifts_m = samples[np.argsort(samples[:, 0])].T.copy()
    is_selected = _find_longest_chain(chainages_m, shifts_m, SHIFT_TOLERANCES_M[axis], SHIFT_RATES[axis])
    return AxisAnchors(chainages_m[is_selected], shifts_m[is_selected])


@compile_kernel
def _find_longest_chain(chainages_m: np.ndarray, shifts_m: np.ndarray, tolerance_m: float, rate: float) -> np.ndarray:
    """Return the mask of the chain with the highest score, by dynamic programming."""
    scores = np.ones(len(shifts_m))  # of the best chain that ends at each sample
    previous_indices = np.full(len(shifts_m), -1)
    best_index = -1
    for index in range(len(shifts_m)):
        for previous in range(max(0, index - CHAIN_LOOKBACK_COUNT), index):
            max_difference_m = tolerance_m + rate * (chainages_m[index] - chainages_m[previous])
            is_break = abs(shifts_m[index] - shifts_m[previous]) > max_difference_m
            score = scores[previous] + 1 - CHAIN_BREAK_PENALTY * is_break
            if score >= scores[index]:
                scores[index] = score
                previous_indices[index] = previous
        if best_index < 0 or scores[index] > scores[best_index]:
            best_index = index
    is_selected = np.zeros(len(shifts_m), np.bool_)
    while best_index >= 0:
        is_selected[best_index] = True
        best_index = previous_indices[best_index]
    return is_selected
