"""Reduction of one link's matched points to one observation for each crack."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from crackgauge.office.compare.crack_points import are_parallel
from crackgauge.office.compare.matching import MATCH_DISTANCE_M, LinkMatch, MatchedSide
from crackgauge.office.compare.visibility import estimate_visible_fraction
from crackgauge.office.sections import divide_or_nan

# A crack without a counterpart is compared if both surveys show this fraction of it, or this length.
MIN_COMMON_FRACTION = 0.5
MIN_COMMON_LENGTH_M = 0.3
MIN_CHECKED_GROWTH_FRACTION = 0.05  # A smaller difference in length is never significant, so no image is rendered.
MAX_SIMILAR_LENGTH_RATIO = 2.0
MIN_ATTRIBUTED_FRACTION = 0.5  # With less of an earlier crack nearest to it, a crack is a duplicate detection.

# A crack is superseded where a later survey of its side is compared instead.
UNOBSERVED, UNREGISTERED, UNMATCHED, MATCHED, SUPERSEDED = range(5)

OBSERVATION_DTYPE = np.dtype(
    [
        ("row", int),  # in `SurveyData.cracks`
        ("status", np.int8),
        ("counterpart_row", int),  # the crack of the other survey that it overlaps most, or -1
        ("from_m", float),  # in the later survey's chainage
        ("to_m", float),
        ("length_m", float),  # on the road that both surveys show
        ("other_length_m", float),  # of the same crack in the earlier survey; this and the widths are for later cracks
        ("undetected_m", float),  # the unmatched length that the other survey's image shows
        ("clipping_uncertainty_m", float),  # of `length_m`, where the crack leaves the common view
        ("width_mm", float),  # the mean over the matched part
        ("other_width_mm", float),
    ]
)


@dataclass(frozen=True, eq=False)
class _CrackGroups:
    """The points of one side, grouped by crack. Results have one row for each crack."""

    side: MatchedSide
    after_xy_m: np.ndarray  # each point in the later survey's coordinates

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.side.points.rows, prepend=-1))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.side.points))

    @cached_property
    def rows(self) -> np.ndarray:
        return self.side.points.rows[self.starts]

    @cached_property
    def bounds_m(self) -> np.ndarray:
        """The minimum and maximum of `after_xy_m`, shape (2, crack_count, 2)."""
        return np.array([limit.reduceat(self.after_xy_m, self.starts) for limit in (np.minimum, np.maximum)])

    def sum_values(self, point_values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(point_values, self.starts)

    def sum_lengths_m(self, point_weights: np.ndarray | float) -> np.ndarray:
        return self.sum_values(self.side.points.lengths_m * point_weights)

    def find_main_counterparts(self) -> np.ndarray:
        """Return the counterpart that most of each crack's points have, or -1 if none has one."""
        is_matched = self.side.counterpart_rows >= 0
        crack_indices = np.repeat(np.arange(len(self.starts)), self.counts)[is_matched]
        pairs, pair_counts = np.unique(crack_indices << 32 | self.side.counterpart_rows[is_matched], return_counts=True)
        pairs = pairs[np.lexsort((-pair_counts, pairs >> 32))]
        matched_indices, first_indices = np.unique(pairs >> 32, return_index=True)
        counterpart_rows = np.full(len(self.starts), -1)
        counterpart_rows[matched_indices] = pairs[first_indices] & 0xFFFFFFFF
        return counterpart_rows


def observe_cracks(match: LinkMatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the `OBSERVATION_DTYPE` arrays of the earlier and of the later survey's cracks."""
    before = _CrackGroups(match.before, match.before.other_xy_m)
    after = _CrackGroups(match.after, match.after.points.xy_m)
    before_observations = _observe_side(before)
    after_observations = _observe_side(after)
    before_observations["status"][np.isin(before.rows, after_observations["counterpart_row"])] = MATCHED
    _attribute_earlier_points(before, before_observations, after, after_observations)

    sides = [(before, before_observations), (after, after_observations)]
    ambiguous_indices = [_find_ambiguous_groups(*sides[0], *sides[1]), _find_ambiguous_groups(*sides[1], *sides[0])]
    image_checks = []
    for (groups, observations), indices, other in zip(sides, ambiguous_indices, (after, before), strict=True):
        observations["status"][indices] = UNREGISTERED
        is_longer = observations["length_m"] > (1 + MIN_CHECKED_GROWTH_FRACTION) * observations["other_length_m"]
        for index in np.flatnonzero((observations["status"] >= UNMATCHED) & is_longer).tolist():
            image_checks.append((observations["from_m"][index], observations, index, groups, other.side))
    # In chainage order, each image tile is decoded once for both sides.
    for _, observations, index, groups, other_side in sorted(image_checks, key=itemgetter(0)):
        observations["undetected_m"][index] = _measure_undetected_m(groups, index, other_side)
    return before_observations, after_observations


def _observe_side(groups: _CrackGroups) -> np.ndarray:
    side = groups.side
    observations = np.zeros(len(groups.rows), OBSERVATION_DTYPE)
    observations["row"] = groups.rows
    observations["counterpart_row"] = groups.find_main_counterparts()
    observations["from_m"], observations["to_m"] = groups.bounds_m[..., 1]
    observations["length_m"] = groups.sum_lengths_m(side.is_common)
    total_lengths_m = groups.sum_lengths_m(1.0)
    is_comparable = observations["length_m"] >= np.minimum(MIN_COMMON_FRACTION * total_lengths_m, MIN_COMMON_LENGTH_M)
    is_matched = observations["counterpart_row"] >= 0
    is_unregistered = groups.sum_lengths_m(side.is_observed) > MIN_COMMON_FRACTION * total_lengths_m
    observations["status"] = np.select(
        [is_matched, is_comparable, is_unregistered], [MATCHED, UNMATCHED, UNREGISTERED], UNOBSERVED
    )
    is_clipped = groups.sum_lengths_m(~side.is_common) > 0
    observations["clipping_uncertainty_m"] = is_clipped * side.uncertainties_m[groups.starts].max(axis=1)
    is_point_matched = side.counterpart_rows >= 0
    observations["width_mm"] = divide_or_nan(
        groups.sum_lengths_m(is_point_matched * side.points.widths_mm), groups.sum_lengths_m(is_point_matched)
    )
    return observations


def _attribute_earlier_points(
    before: _CrackGroups, before_observations: np.ndarray, after: _CrackGroups, after_observations: np.ndarray
) -> None:
    """Assign each point of a matched earlier crack to one later crack, so that cracks may split and merge."""
    points = before.side.points
    is_matched = before.side.counterpart_rows >= 0
    main_rows = np.repeat(before_observations["counterpart_row"], before.counts)
    after_rows = np.where(is_matched, before.side.counterpart_rows, main_rows)
    is_attributed = after_rows >= 0
    order = np.argsort(after.rows)
    crack_indices = order[np.searchsorted(after.rows[order], after_rows[is_attributed])]

    def sum_lengths_m(point_weights: np.ndarray) -> np.ndarray:
        return np.bincount(crack_indices, (points.lengths_m * point_weights)[is_attributed], len(after.rows))

    overlaps_m = sum_lengths_m(is_matched)
    is_duplicate = overlaps_m < MIN_ATTRIBUTED_FRACTION * after.sum_lengths_m(after.side.counterpart_rows >= 0)
    matched_common_m = after.sum_lengths_m(after.side.is_common & (after.side.counterpart_rows >= 0))
    # The matched part existed before, except for its tips, which match to within a tolerance. This bound holds even
    # where the alignment's error moves the border of the common view along the crack.
    is_complete = ~is_duplicate & (after.sum_lengths_m(~after.side.is_common) == 0)
    min_lengths_m = matched_common_m - 2 * MATCH_DISTANCE_M * is_complete
    after_observations["other_length_m"] = np.maximum(sum_lengths_m(before.side.is_common), min_lengths_m)
    after_observations["other_width_mm"] = divide_or_nan(
        sum_lengths_m(is_matched * points.widths_mm), overlaps_m * ~is_duplicate
    )
    before_observations["other_length_m"] = before_observations["length_m"] * (before_observations["status"] == MATCHED)


def _find_ambiguous_groups(
    groups: _CrackGroups, observations: np.ndarray, other: _CrackGroups, other_observations: np.ndarray
) -> list[int]:
    """Return the unmatched cracks that have a similar unmatched crack within the alignment's uncertainty."""
    is_candidate = other_observations["status"] != MATCHED
    other_min_m, other_max_m = other.bounds_m[:, is_candidate]
    other_counts = other.counts[is_candidate]
    other_orientations = np.exp(1j * np.angle(other.sum_values(other.side.points.orientations)[is_candidate]))
    orientations = np.exp(1j * np.angle(groups.sum_values(groups.side.points.orientations)))
    uncertainties_m = np.maximum.reduceat(groups.side.uncertainties_m, groups.starts)
    indices = []
    for index in np.flatnonzero(
        (observations["status"] == UNMATCHED) & (uncertainties_m.max(axis=1) > MATCH_DISTANCE_M)
    ):
        min_m, max_m = groups.bounds_m[:, index]
        is_near = ((other_max_m > min_m - uncertainties_m[index]) & (other_min_m < max_m + uncertainties_m[index])).all(
            axis=1
        )
        length_ratios = other_counts[is_near] / groups.counts[index]
        is_similar = (length_ratios < MAX_SIMILAR_LENGTH_RATIO) & (length_ratios > 1 / MAX_SIMILAR_LENGTH_RATIO)
        if (is_similar & are_parallel(orientations[index], other_orientations[is_near])).any():
            indices.append(int(index))
    return indices


def _measure_undetected_m(groups: _CrackGroups, crack_index: int, other: MatchedSide) -> float:
    side = groups.side
    indices = groups.starts[crack_index] + np.arange(groups.counts[crack_index])
    indices = indices[side.is_common[indices] & (side.counterpart_rows[indices] < 0)]
    fraction = estimate_visible_fraction(side.view, side.points.xy_m[indices], other.view, side.other_xy_m[indices])
    return fraction * float(side.points.lengths_m[indices].sum())
