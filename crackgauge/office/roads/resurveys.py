"""Road away from the center lines that a later survey covers again. Along a center line, `Road` decides that."""

from collections.abc import Sequence

import numpy as np

from crackgauge.office.roads import intervals
from crackgauge.office.roads.passes import Road
from crackgauge.office.survey_data import SurveyData

CAMPAIGN_DURATION_NS = 30 * 86_400 * 10**9  # Surveys that are closer in time can be of adjacent lanes.
BOUNDS_MARGIN_DEG = 0.001


def find_resurveyed_intervals(roads: Sequence[Road]) -> list[np.ndarray]:
    """Return the interval set of each road that a later survey measured in the same lane and direction, by GNSS."""
    roads_by_survey = {road.passes[0].survey_data: road for road in roads if road.survey}
    bounds = {data: _compute_bounds(data) for data in roads_by_survey if data.track.parts}
    resurveyed = dict.fromkeys(roads, intervals.EMPTY)
    for later, (later_min, later_max) in bounds.items():
        candidates = [
            earlier
            for earlier, (earlier_min, earlier_max) in bounds.items()
            if _can_supersede(later, earlier) and (earlier_min < later_max).all() and (later_min < earlier_max).all()
        ]
        if not candidates:
            continue
        from crackgauge.office.compare.links import find_links  # Imported lazily, because SciPy and PROJ load slowly.

        later_passes = roads_by_survey[later].passes
        measured = intervals.merge_intervals(*(road_pass.intervals_by_precedence[0] for road_pass in later_passes))
        for link in find_links(candidates, [later]):
            if link.sign > 0:
                later_chainages_m = np.maximum.accumulate(link.chainages_m + link.shifts_m)
                earlier_bounds_m = np.interp(measured, later_chainages_m, link.chainages_m)
                road = roads_by_survey[link.before]
                resurveyed[road] = intervals.merge_intervals(resurveyed[road], earlier_bounds_m)
    return [intervals.intersect_intervals(resurveyed[road], road.extent) for road in roads]


def _can_supersede(later: SurveyData, earlier: SurveyData) -> bool:
    """GNSS cannot distinguish lanes, so surveys of one campaign must have the same lane label."""
    age_ns = (later.progress.started_ns or 0) - (earlier.progress.started_ns or 0)
    has_same_lane_label = later.metadata.lane == earlier.metadata.lane != ""
    return age_ns > (0 if has_same_lane_label else CAMPAIGN_DURATION_NS)


def _compute_bounds(survey_data: SurveyData) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum (lon, lat) of the track, with a margin."""
    positions = np.concatenate(survey_data.track.parts)[:, 1:]
    return positions.min(axis=0) - BOUNDS_MARGIN_DEG, positions.max(axis=0) + BOUNDS_MARGIN_DEG
