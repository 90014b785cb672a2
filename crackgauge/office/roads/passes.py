"""Roads, and the survey passes along them.

Survey chainage is the distance that a survey recorded. Road chainage is the route's chainage where a center line was
matched, and equals the survey chainage elsewhere.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crackgauge.office.roads import intervals
from crackgauge.office.roads.linear_referencing import LinearReference
from crackgauge.office.survey_data import SurveyData
from edge.store.records import StripGap

if TYPE_CHECKING:
    from crackgauge.office.roads.map_matching import RouteMatch, RouteNetwork

SNAP_DISTANCE_M = 3.2  # About 1.5 matching steps. A shorter unmatched interval joins the adjacent pass.
NOT_DRIVEN_REASON = "not driven"


@dataclass(frozen=True, eq=False)
class RoadPass:
    """An interval of one survey along one center line in one direction, or along no center line."""

    survey_data: SurveyData
    from_m: float  # Survey chainage, as is `to_m`.
    to_m: float
    match: "RouteMatch | None" = None

    @property
    def direction_sign(self) -> int:
        """1 if the road chainage increases in the direction of travel, otherwise -1."""
        return -1 if self.match and self.match.route_m[-1] < self.match.route_m[0] else 1

    @property
    def start_time_ns(self) -> float:
        return self.survey_data.get_time_ns(self.from_m)

    def to_road_chainage(self, survey_m: np.ndarray) -> np.ndarray:
        """Convert survey chainages of any shape. Beyond the matched samples, extrapolate at unit scale."""
        if not self.match:
            return survey_m
        offsets_m = self.match.route_m - self.direction_sign * self.match.survey_m
        return self.direction_sign * survey_m + np.interp(survey_m, self.match.survey_m, offsets_m)

    @cached_property
    def extent(self) -> np.ndarray:
        """The interval set that was driven, in road chainage."""
        driven_intervals = intervals.merge_intervals(self.to_road_chainage(np.array([self.from_m, self.to_m])))
        return (
            intervals.intersect_intervals(driven_intervals, self.match.route.reference.extent)
            if self.match
            else driven_intervals
        )

    @cached_property
    def gaps(self) -> list[tuple[np.ndarray, str]]:
        """Each gap's (from_m, to_m) in road chainage, and its reason."""
        gaps = [gap for gap in self.survey_data.gaps if gap.to_m > self.from_m and gap.from_m < self.to_m]
        survey_bounds_m = np.clip([(gap.from_m, gap.to_m) for gap in gaps], self.from_m, self.to_m)
        road_bounds_m = self.to_road_chainage(survey_bounds_m)
        return [(np.sort(bounds_m), gap.reason) for bounds_m, gap in zip(road_bounds_m, gaps, strict=True)]

    @cached_property
    def measured_intervals(self) -> np.ndarray:
        """`extent` without `gaps`."""
        gap_intervals = intervals.merge_intervals([bounds_m for bounds_m, _ in self.gaps])
        return intervals.subtract_intervals(self.extent, gap_intervals)

    @cached_property
    def intervals_by_precedence(self) -> list[np.ndarray]:
        """Interval sets in descending usability: measured with a scale, driven with a scale, measured, and driven."""
        survey_bounds_m = self.survey_data.unscaled_intervals.clip(self.from_m, self.to_m)
        unscaled_intervals = intervals.merge_intervals(self.to_road_chainage(survey_bounds_m))
        interval_sets = [self.measured_intervals, self.extent]
        return [
            *(intervals.subtract_intervals(interval_set, unscaled_intervals) for interval_set in interval_sets),
            *interval_sets,
        ]


def split_into_passes(survey_data: SurveyData, network: "RouteNetwork | None") -> list[RoadPass]:
    """Return passes that cover the entire survey in order, including the intervals that match no center line."""
    if survey_data.extent is None:
        return []
    matches = network.match_track(survey_data.track, survey_data.metadata.route) if network else []
    match_bounds_m = [_extend_to_route_ends(match) for match in matches]
    _snap_bounds(match_bounds_m, *survey_data.extent)
    unmatched_intervals = intervals.subtract_intervals(
        np.array([survey_data.extent]), intervals.merge_intervals(match_bounds_m)
    )
    passes = [
        RoadPass(survey_data, from_m, to_m, match)
        for (from_m, to_m), match in zip(match_bounds_m, matches, strict=True)
    ]
    passes += [RoadPass(survey_data, from_m, to_m) for from_m, to_m in unmatched_intervals.tolist()]
    return sorted(passes, key=lambda road_pass: road_pass.from_m)


def _extend_to_route_ends(match: "RouteMatch") -> list[float]:
    """Return [from_m, to_m] in survey chainage, extended to a route end that lies between two samples."""
    route_from_m, route_to_m = match.route.reference.extent[[0, -1], [0, 1]]

    def compute_extension_m(route_m: float) -> float:
        distance_to_end_m = min(route_m - route_from_m, route_to_m - route_m)
        return max(distance_to_end_m, 0) if distance_to_end_m < SNAP_DISTANCE_M else 0

    return [
        float(match.survey_m[0] - compute_extension_m(match.route_m[0])),
        float(match.survey_m[-1] + compute_extension_m(match.route_m[-1])),
    ]


def _snap_bounds(bounds_m: list[list[float]], survey_from_m: float, survey_to_m: float) -> None:
    """Close, in place, the short intervals between consecutive matches and at both ends of the survey."""
    for previous_bounds_m, next_bounds_m in pairwise(bounds_m):
        if next_bounds_m[0] - previous_bounds_m[1] < SNAP_DISTANCE_M:
            midpoint_m = (previous_bounds_m[1] + next_bounds_m[0]) / 2
            previous_bounds_m[1] = midpoint_m
            next_bounds_m[0] = midpoint_m
    if bounds_m and bounds_m[0][0] - survey_from_m < SNAP_DISTANCE_M:
        bounds_m[0][0] = survey_from_m
    if bounds_m and survey_to_m - bounds_m[-1][1] < SNAP_DISTANCE_M:
        bounds_m[-1][1] = survey_to_m


class RoadGap(NamedTuple):
    """An interval of road chainage that no pass measured."""

    from_m: float
    to_m: float
    reason: str
    survey_id: str  # Empty if the interval was not driven.


@dataclass(frozen=True, eq=False)
class Road:
    """One lane of a route in one direction. Without a center line, one survey in its own chainage."""

    route: str
    lane: str
    direction: str  # "increasing" or "decreasing" chainage; empty without a center line.
    survey: str  # Empty with a center line.
    reference: LinearReference
    extent: np.ndarray  # An interval set in road chainage.
    passes: list[RoadPass]  # Latest first.

    @cached_property
    def superseded_intervals(self) -> dict[RoadPass, np.ndarray]:
        """For each pass, latest first, the interval set where another pass counts instead.

        Each metre counts for the latest of the most usable passes over it.
        """
        assigned = dict.fromkeys(self.passes, intervals.EMPTY)
        all_assigned = intervals.EMPTY
        for interval_sets in zip(*(road_pass.intervals_by_precedence for road_pass in self.passes), strict=True):
            for road_pass, interval_set in zip(self.passes, interval_sets, strict=True):
                unassigned = intervals.subtract_intervals(interval_set, all_assigned)
                assigned[road_pass] = intervals.merge_intervals(assigned[road_pass], unassigned)
                all_assigned = intervals.merge_intervals(all_assigned, unassigned)
        return {
            road_pass: intervals.subtract_intervals(all_assigned, assigned_intervals)
            for road_pass, assigned_intervals in assigned.items()
        }

    @cached_property
    def counted_intervals(self) -> dict[RoadPass, np.ndarray]:
        """For each pass, latest first, the interval set that it measured and that counts."""
        return {
            road_pass: intervals.subtract_intervals(road_pass.measured_intervals, superseded)
            for road_pass, superseded in self.superseded_intervals.items()
        }

    @cached_property
    def gaps(self) -> list[RoadGap]:
        """The unmeasured intervals in chainage order, each with the reason from the latest pass over it."""
        gaps = []
        covered_intervals = intervals.merge_intervals(*self.counted_intervals.values())
        for road_pass in self.passes:
            if not road_pass.gaps:
                continue
            bounds_m = np.array([bounds for bounds, _ in road_pass.gaps]).clip(self.extent[0, 0], self.extent[-1, 1])
            gap_indices, remainders = intervals.subtract_from_each(bounds_m[:, 0], bounds_m[:, 1], covered_intervals)
            for gap_index, (from_m, to_m) in zip(gap_indices, remainders.tolist(), strict=True):
                _, reason = road_pass.gaps[gap_index]
                gaps.append(RoadGap(from_m, to_m, reason, road_pass.survey_data.survey.id))
            covered_intervals = intervals.merge_intervals(covered_intervals, bounds_m)
        not_driven = intervals.subtract_intervals(self.extent, covered_intervals)
        gaps += [RoadGap(from_m, to_m, NOT_DRIVEN_REASON, "") for from_m, to_m in not_driven.tolist()]
        return sorted(gaps)

    @cached_property
    def strip_gaps(self) -> list[tuple[StripGap, str]]:
        """Each interval of counted road that one camera missed, in road chainage, and the id of its survey."""
        strip_gaps = []
        for road_pass, counted in self.counted_intervals.items():
            for gap in road_pass.survey_data.strip_gaps:
                survey_bounds_m = np.clip((gap.from_m, gap.to_m), road_pass.from_m, road_pass.to_m)
                bounds_m = intervals.merge_intervals(road_pass.to_road_chainage(survey_bounds_m))
                for from_m, to_m in intervals.intersect_intervals(bounds_m, counted).tolist():
                    strip_gaps.append((replace(gap, from_m=from_m, to_m=to_m), road_pass.survey_data.survey.id))
        return strip_gaps


class _RoadKey(NamedTuple):
    route: str
    lane: str
    direction: str
    survey: str


def _get_road_key(road_pass: RoadPass) -> _RoadKey:
    metadata = road_pass.survey_data.metadata
    if not road_pass.match:
        return _RoadKey(metadata.route, metadata.lane, "", metadata.survey)
    direction = "increasing" if road_pass.direction_sign > 0 else "decreasing"
    return _RoadKey(road_pass.match.route.name, metadata.lane, direction, "")


def _create_road(key: _RoadKey, passes: list[RoadPass]) -> Road:
    if match := passes[0].match:
        reference = match.route.reference
        extent = intervals.merge_intervals(reference.extent)
    else:
        reference = passes[0].survey_data.track
        extent = intervals.merge_intervals(*(road_pass.extent for road_pass in passes))
    return Road(*key, reference, extent, passes)


def group_into_roads(passes: list[RoadPass]) -> list[Road]:
    """Group passes by route, lane and direction. Roads with a center line sort first."""
    passes_by_key: dict[_RoadKey, list[RoadPass]] = {}
    for road_pass in sorted(passes, key=lambda road_pass: (road_pass.start_time_ns, road_pass.from_m), reverse=True):
        passes_by_key.setdefault(_get_road_key(road_pass), []).append(road_pass)
    sorted_keys = sorted(passes_by_key, key=lambda key: (bool(key.survey), key))
    return [_create_road(key, passes_by_key[key]) for key in sorted_keys]
