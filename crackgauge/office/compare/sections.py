"""Section totals of a comparison, on the later surveys' roads. They count only road that both sides show."""

import numpy as np

from crackgauge.office.compare.changes import GONE, GROWN, NEW, NOT_COMPARED, ChangeTable
from crackgauge.office.compare.comparison import Comparison
from crackgauge.office.crack_projection import MIN_CRACK_EXTENT_M
from crackgauge.office.crack_table import group_rows
from crackgauge.office.roads import intervals
from crackgauge.office.roads.passes import Road, RoadPass
from crackgauge.office.sections import Columns, RoadSections, collect_sections


def compute_section_changes(comparison: Comparison, section_m: float) -> Columns:
    """Return one row for each section of `comparison.after.roads`. Lengths are NaN where nothing was compared."""
    changes = comparison.changes.select_rows(comparison.changes.change != NOT_COMPARED)
    lengths_m = {
        "before_m": changes.before_length_m,
        "after_m": changes.after_length_m,
        "change_m": changes.after_length_m - changes.before_length_m,
        "new_m": changes.after_length_m * (changes.change == NEW),
        "grown_m": changes.after_length_m * (changes.change == GROWN),
        "gone_m": changes.before_length_m * (changes.change == GONE),
    }
    surveys = comparison.after.surveys
    rows_by_survey = dict(zip(surveys, group_rows(changes.survey_index, len(surveys)), strict=True))

    def build_table(sections: RoadSections) -> Columns:
        road = comparison.after.roads[sections.road_index]
        edges_m, section_ids = sections.layout
        table = {name: np.zeros(len(section_ids)) for name in lengths_m}
        for road_pass in road.passes:
            rows, section_indices, fractions = _divide_rows(
                changes, rows_by_survey[road_pass.survey_data], road_pass, edges_m
            )
            for name, values_m in lengths_m.items():
                table[name] += np.bincount(section_indices, fractions * values_m[rows], len(section_ids))
        compared_m = intervals.sum_lengths_by_bin(_find_compared_intervals(comparison, road), edges_m)
        is_compared = (compared_m > 0) | (table["before_m"] + table["after_m"] > 0)
        return {
            **sections.locations,
            **{name: np.where(is_compared, values_m, np.nan) for name, values_m in table.items()},
            "compared_m": compared_m,
        }

    return collect_sections(comparison.after, section_m, build_table)


def _divide_rows(
    changes: ChangeTable, rows: np.ndarray, road_pass: RoadPass, edges_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Divide those of one survey's `rows` whose centers are in `road_pass` among the sections, by chainage.

    Return the row, the section index and the fraction of the crack for each part.
    """
    survey_bounds_m = np.stack([changes.survey_from_m[rows], changes.survey_to_m[rows]])
    centers_m = np.clip(survey_bounds_m.mean(axis=0), *road_pass.survey_data.extent or (0, 0))
    is_in_pass = (centers_m >= road_pass.from_m) & (centers_m <= road_pass.to_m)
    from_m, to_m = np.sort(road_pass.to_road_chainage(survey_bounds_m[:, is_in_pass]), axis=0)
    to_m = np.maximum(to_m, from_m + MIN_CRACK_EXTENT_M)
    parts = intervals.split_at_edges(from_m, to_m, edges_m[1:-1])
    fractions = (parts.to_m - parts.from_m) / (to_m - from_m)[parts.source_index]
    return rows[is_in_pass][parts.source_index], parts.bin_index, fractions


def _find_compared_intervals(comparison: Comparison, road: Road) -> np.ndarray:
    """Return an interval set in road chainage."""
    interval_sets = []
    for road_pass, counted in road.counted_intervals.items():
        for registration in comparison.registrations:
            if registration.link.after is road_pass.survey_data:
                survey_bounds_m = registration.after_intervals.clip(road_pass.from_m, road_pass.to_m)
                registered = intervals.merge_intervals(road_pass.to_road_chainage(survey_bounds_m))
                interval_sets.append(intervals.intersect_intervals(registered, counted))
    return intervals.merge_intervals(*interval_sets)
