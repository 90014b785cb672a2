"""The length and area of each section that the counted passes cover."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crackgauge.office.inventory import Inventory
from crackgauge.office.roads import intervals
from crackgauge.office.roads.passes import Road, RoadPass
from crackgauge.office.survey_data import UNFINISHED_REASON


class CoverageSamples(NamedTuple):
    """One pass's counted road, split at track points and section boundaries. Arrays have shape (sample_count,)."""

    road_pass: RoadPass
    section_index: np.ndarray
    length_m: np.ndarray
    survey_chainage_m: np.ndarray  # Of the sample's midpoint.
    view_width_m: np.ndarray  # NaN if the survey has no scale.


def sample_coverage(road: Road, edges_m: np.ndarray) -> Iterator[CoverageSamples]:
    """Yield the samples of each pass, latest first. Each metre belongs to at most one pass."""
    for road_pass, counted_intervals in road.counted_intervals.items():
        track_chainage_m, view_width_m = road_pass.survey_data.view_widths
        is_in_pass = (track_chainage_m > road_pass.from_m) & (track_chainage_m < road_pass.to_m)
        survey_m = np.r_[road_pass.from_m, track_chainage_m[is_in_pass], road_pass.to_m][:: road_pass.direction_sign]
        road_m = road_pass.to_road_chainage(survey_m)
        samples = intervals.split_at_edges(
            counted_intervals[:, 0], counted_intervals[:, 1], np.union1d(edges_m, road_m)
        )
        midpoints_m = (samples.from_m + samples.to_m) / 2
        survey_midpoints_m = np.interp(midpoints_m, road_m, survey_m)
        yield CoverageSamples(
            road_pass=road_pass,
            section_index=np.searchsorted(edges_m[1:-1], midpoints_m),
            length_m=samples.to_m - samples.from_m,
            survey_chainage_m=survey_midpoints_m,
            view_width_m=np.interp(survey_midpoints_m, track_chainage_m, view_width_m),
        )


def sum_coverage(inventory: Inventory, road: Road, edges_m: np.ndarray) -> dict[str, np.ndarray]:
    """Return the lengths and areas of each section, and the start time of the latest pass that counts in it."""
    section_count = len(edges_m) - 1
    table = {name: np.zeros(section_count) for name in ("measured_m", "seen_m2", "lane_m2", "unscaled_m")}
    latest_time_ns = np.full(section_count, np.nan)
    for road_pass, section_index, length_m, _, view_width_m in sample_coverage(road, edges_m):
        measured_m = np.bincount(section_index, length_m, section_count)
        table["measured_m"] += measured_m
        table["lane_m2"] += measured_m * inventory.get_lane_width_m(road_pass.survey_data)
        table["seen_m2"] += np.bincount(section_index, length_m * np.nan_to_num(view_width_m), section_count)
        table["unscaled_m"] += np.bincount(section_index, length_m * np.isnan(view_width_m), section_count)
        latest_time_ns[(measured_m > 0) & np.isnan(latest_time_ns)] = road_pass.start_time_ns
    unfinished_intervals = intervals.merge_intervals([gap[:2] for gap in road.gaps if gap.reason == UNFINISHED_REASON])
    return table | {
        "road_m": intervals.sum_lengths_by_bin(road.extent, edges_m),
        "unfinished_m": intervals.sum_lengths_by_bin(unfinished_intervals, edges_m),
        "time_ns": latest_time_ns,
    }
