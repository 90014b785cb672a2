"""Comparison of the surveys before a time with those from that time on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

import numpy as np
from tqdm import tqdm

from crackgauge.office.compare.anchors import MAX_ANCHOR_DISTANCE_M
from crackgauge.office.compare.changes import ChangeTable, ObservedSide, build_change_table
from crackgauge.office.compare.links import Link, find_links
from crackgauge.office.compare.matching import match_link
from crackgauge.office.compare.observations import SUPERSEDED, observe_cracks
from crackgauge.office.compare.registration import Registration, create_registration
from crackgauge.office.compare.survey_view import SurveyView
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads import intervals
from crackgauge.office.selection import Selection, to_utc_datetime
from crackgauge.office.survey_cache import SurveyCache
from crackgauge_core.errors import InputError

CHUNK_LENGTH_M = 3000.0  # Links are matched in chunks, so that memory use is independent of their length.
CHUNK_OVERLAP_M = 5.0


@dataclass(frozen=True, eq=False)
class Comparison:
    before: Inventory
    after: Inventory
    changes: ChangeTable
    registrations: list[Registration]  # Latest surveys first.


def compare_surveys(survey_cache: SurveyCache, selection: Selection, split_time: datetime) -> Comparison:
    """Split the selected surveys by their start time. Raise `InputError` if either side has none.

    The type and width filters select the rows of the result; every crack takes part in the matching.
    """
    before, after = (ObservedSide(inventory) for inventory in _split_surveys(survey_cache, selection, split_time))
    get_view = cache(SurveyView)
    registrations: list[Registration] = []
    links = find_links(before.inventory.surveys, after.inventory.surveys)
    chunks = [chunk for link in links for chunk in _split_link(link)]
    for link, from_m, to_m in tqdm(chunks, "compare", leave=False, disable=None):
        match = match_link(link, get_view(link.before, link.sign), get_view(link.after, 1))
        before_observations, after_observations = observe_cracks(match)
        after_observations["counterpart_row"] = before.to_inventory_rows(
            link.before, after_observations["counterpart_row"]
        )
        after_index = after.inventory.surveys.index(link.after)
        registration = create_registration(link, match, registrations)
        registrations.append(registration)
        for side, survey_data, observations, superseded_intervals in (
            (before, link.before, before_observations, registration.superseded_before_intervals),
            (after, link.after, after_observations, registration.superseded_after_intervals),
        ):
            centers_m = (observations["from_m"] + observations["to_m"]) / 2
            observations["status"][intervals.contains_points(superseded_intervals, centers_m)] = SUPERSEDED
            is_in_chunk = (observations["from_m"] >= from_m) & (observations["from_m"] <= to_m)
            side.add_observations(survey_data, observations[is_in_chunk], after_index)
    return Comparison(before.inventory, after.inventory, build_change_table(before, after), registrations)


def _split_surveys(survey_cache: SurveyCache, selection: Selection, split_time: datetime) -> Iterator[Inventory]:
    surveys = Inventory(survey_cache, selection).surveys
    start_times = {
        data.survey.id: to_utc_datetime(data.progress.started_ns) for data in surveys if data.progress.started_ns
    }
    for side_name, is_later in (("before", False), ("on or after", True)):
        survey_ids = tuple(survey_id for survey_id, time in start_times.items() if (time >= split_time) == is_later)
        if not survey_ids:
            raise InputError(
                f"no selected survey started {side_name} {split_time:%Y-%m-%d %H:%M} UTC{_describe_times(start_times)}"
            )
        yield Inventory(survey_cache, replace(selection, surveys=survey_ids))


def _describe_times(start_times: dict[str, datetime]) -> str:
    if not start_times:
        return ""
    earliest, latest = (f"{limit(start_times.values()):%Y-%m-%dT%H:%M:%S}" for limit in (min, max))
    if earliest == latest:
        return f"; a comparison needs two surveys of the road, but the only start time is {earliest}"
    return f"; the split must be after the first start, {earliest}, and not after the last, {latest}"


def _split_link(link: Link) -> Iterator[tuple[Link, float, float]]:
    """Yield overlapping chunks of `link`, each with the interval of the later survey's chainage that it decides."""
    edges_m = link.compute_interval_edges(CHUNK_LENGTH_M)
    after_edges_m = edges_m + np.interp(edges_m, link.chainages_m, link.shifts_m)
    after_edges_m[[0, -1]] = (-np.inf, np.inf)
    for index in range(len(edges_m) - 1):
        bounds_m = (edges_m[index] - MAX_ANCHOR_DISTANCE_M, edges_m[index + 1] + MAX_ANCHOR_DISTANCE_M)
        rows = slice(*np.searchsorted(link.chainages_m, bounds_m))
        chunk = replace(link, chainages_m=link.chainages_m[rows], shifts_m=link.shifts_m[rows])
        yield chunk, after_edges_m[index] - CHUNK_OVERLAP_M, after_edges_m[index + 1] + CHUNK_OVERLAP_M
