"""Projection of one survey's cracks onto roads, and the intervals of them that count toward totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crackgauge.office.crack_table import REJECTED, CrackTable, SurveyCracks, group_rows
from crackgauge.office.grading import Standard
from crackgauge.office.roads import intervals
from crackgauge.office.roads.passes import Road, RoadPass

MIN_CRACK_EXTENT_M = 0.001  # Gives an exactly transverse crack a nonempty chainage interval.


class CountedIntervals(NamedTuple):
    """The intervals of cracks that are neither rejected nor measured again by a later pass."""

    rows: np.ndarray  # Row in the crack table, shape (interval_count,).
    bounds_m: np.ndarray  # (from_m, to_m) in road chainage, shape (interval_count, 2).
    fractions: np.ndarray  # Fraction of the crack's extent, shape (interval_count,).
    crack_bounds_m: np.ndarray  # That extent, clipped to the pass, shape (interval_count, 2).


NO_COUNTED_INTERVALS = CountedIntervals(np.empty(0, int), intervals.EMPTY, np.empty(0), intervals.EMPTY)


@dataclass(frozen=True)
class CrackProjector:
    roads: Sequence[Road]
    road_index_by_pass: Mapping[RoadPass, int]  # Contains only the passes on selected roads.
    standard: Standard

    def project_survey(
        self, cracks: SurveyCracks, passes: Sequence[RoadPass], survey_index: int
    ) -> tuple[CrackTable, list[tuple[int, CountedIntervals]]]:
        """Return the survey's cracks on selected roads, and (road index, counted intervals) for each pass.

        `passes` are all of the survey's passes in order. A crack belongs to the pass that contains its center.
        """
        pass_starts_m = [road_pass.from_m for road_pass in passes[1:]]
        pass_indices = np.searchsorted(pass_starts_m, cracks.survey_chainage_m, "right")
        is_pass_selected = np.array([road_pass in self.road_index_by_pass for road_pass in passes])
        source_rows = np.flatnonzero(is_pass_selected[pass_indices])
        table = allocate_graded_table(cracks, source_rows, self.standard, survey_index)
        counted_intervals = []
        for road_pass, rows in zip(passes, group_rows(pass_indices[source_rows], len(passes)), strict=True):
            if not len(rows):
                continue
            road_index = self.road_index_by_pass[road_pass]
            pass_rows = source_rows[rows]
            survey_bounds_m = np.stack([cracks.survey_from_m[pass_rows], cracks.survey_to_m[pass_rows]])
            table.road_index[rows] = road_index
            table.chainage_m[rows] = road_pass.to_road_chainage(cracks.survey_chainage_m[pass_rows])
            table.from_m[rows], table.to_m[rows] = np.sort(road_pass.to_road_chainage(survey_bounds_m), axis=0)
            superseded = self.roads[road_index].superseded_intervals[road_pass]
            counted = _compute_counted_intervals(table, rows, road_pass.extent, superseded)
            np.add.at(table.counted_fraction, counted.rows, counted.fractions)
            counted_intervals.append((road_index, counted))
        return table, counted_intervals


def allocate_graded_table(cracks: SurveyCracks, rows: np.ndarray, standard: Standard, survey_index: int) -> CrackTable:
    """Grade `rows` of `cracks`. The road and chainage columns and `counted_fraction` are zero-filled."""
    length_mm = cracks.length_mm[rows]
    width_mm = cracks.width_mean_mm[rows]
    grades = standard.grade_cracks(
        cracks.type[rows],
        width_mm,
        length_mm,
        cracks.area_m2[rows],
        cracks.fragment_mm[rows],
        cracks.width_uncertainty_mm[rows],
    )
    # A linear crack that a reviewer retyped as a network has no outline, so it keeps the area of its band.
    band_area_m2 = length_mm / 1000 * standard.band_m
    return CrackTable(
        id=cracks.id[rows],
        survey_index=np.full(len(rows), survey_index, np.int32),
        road_index=np.zeros(len(rows), np.int32),
        chainage_m=np.zeros(len(rows)),
        from_m=np.zeros(len(rows)),
        to_m=np.zeros(len(rows)),
        length_mm=length_mm,
        width_mean_mm=width_mm,
        width_uncertainty_mm=cracks.width_uncertainty_mm[rows],
        fragment_mm=cracks.fragment_mm[rows],
        confidence=cracks.confidence[rows],
        detected_type=cracks.detected_type[rows],
        type=cracks.type[rows],
        verdict=cracks.verdict[rows],
        reason=cracks.reason[rows],
        severity=grades.severity,
        min_severity=grades.min_severity,
        max_severity=grades.max_severity,
        damaged_area_m2=np.where(np.isnan(grades.damaged_area_m2), band_area_m2, grades.damaged_area_m2),
        counted_fraction=np.zeros(len(rows)),
    )


def _compute_counted_intervals(
    table: CrackTable, rows: np.ndarray, pass_extent: np.ndarray, superseded: np.ndarray
) -> CountedIntervals:
    """Clip the unrejected cracks among `rows` to `pass_extent`, and remove the interval set `superseded`."""
    rows = rows[table.verdict[rows] != REJECTED]
    pass_from_m, pass_to_m = pass_extent[[0, -1], [0, 1]]
    from_m = np.clip(table.from_m[rows], pass_from_m, pass_to_m - MIN_CRACK_EXTENT_M)
    to_m = np.clip(table.to_m[rows], from_m + MIN_CRACK_EXTENT_M, pass_to_m)
    source_index, bounds_m = intervals.subtract_from_each(from_m, to_m, superseded)
    fractions = (bounds_m[:, 1] - bounds_m[:, 0]) / (to_m - from_m)[source_index]
    return CountedIntervals(rows[source_index], bounds_m, fractions, np.column_stack([from_m, to_m])[source_index])
