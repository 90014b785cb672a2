"""The selected roads and their cracks: the input of every export and page."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from crackgauge.office.crack_chunks import CrackChunks, concatenate_chunks
from crackgauge.office.crack_projection import (
    NO_COUNTED_INTERVALS,
    CountedIntervals,
    CrackProjector,
    allocate_graded_table,
)
from crackgauge.office.crack_table import REJECTED, CrackTable, concatenate_tables
from crackgauge.office.roads.passes import group_into_roads
from crackgauge.office.selection import Selection
from crackgauge.office.survey_cache import SurveyCache
from crackgauge.office.survey_data import SurveyData


class Inventory:
    """`cracks` has one row per crack on a selected road. Each `*_mask` is a boolean array over those rows."""

    def __init__(self, cache: SurveyCache, selection: Selection) -> None:
        self.cache = cache
        self.selection = selection
        self.standard = cache.standard
        lanes = sorted({survey_data.metadata.lane for survey_data in cache.surveys} - {""})
        selection.validate_names([survey_data.survey.id for survey_data in cache.surveys], cache.route_names, lanes)
        surveys = [survey_data for survey_data in cache.surveys if selection.includes_survey(survey_data.survey)]
        roads = group_into_roads([road_pass for survey_data in surveys for road_pass in cache.get_passes(survey_data)])
        self.roads = [road for road in roads if selection.includes_road(road.route, road.lane)]
        surveys_on_roads = {road_pass.survey_data for road in self.roads for road_pass in road.passes}
        self.surveys = [survey_data for survey_data in surveys if survey_data in surveys_on_roads]
        self.cracks, self._counted_intervals_by_road = self._project_cracks()

    def _project_cracks(self) -> tuple[CrackTable, list[list[CountedIntervals]]]:
        if not self.surveys:
            return allocate_graded_table(self.cache.surveys[0].cracks, np.empty(0, int), self.standard, 0), []
        road_index_by_pass = {road_pass: index for index, road in enumerate(self.roads) for road_pass in road.passes}
        projector = CrackProjector(self.roads, road_index_by_pass, self.standard)
        intervals_by_road = [[NO_COUNTED_INTERVALS] for _ in self.roads]
        tables = []
        row_offset = 0
        for survey_index, survey_data in enumerate(self.surveys):
            passes = self.cache.get_passes(survey_data)
            table, counted_intervals = projector.project_survey(survey_data.cracks, passes, survey_index)
            for road_index, counted in counted_intervals:
                intervals_by_road[road_index].append(counted._replace(rows=row_offset + counted.rows))
            tables.append(table)
            row_offset += len(table)
        return concatenate_tables(tables), intervals_by_road

    def get_counted_intervals(self, road_index: int) -> CountedIntervals:
        """Return the counted crack intervals of all passes on one road."""
        columns = zip(*self._counted_intervals_by_road[road_index], strict=True)
        return CountedIntervals(*map(np.concatenate, columns))

    def get_lane_width_m(self, survey_data: SurveyData) -> float:
        return survey_data.metadata.lane_width_m or self.selection.lane_width_m

    @cached_property
    def survey_slices(self) -> list[slice]:
        """The rows of `cracks` for each of `surveys`."""
        boundaries = np.searchsorted(self.cracks.survey_index, range(len(self.surveys) + 1)).tolist()
        return [slice(start, stop) for start, stop in pairwise(boundaries)]

    @cached_property
    def selected_mask(self) -> np.ndarray:
        """Cracks of the selected types and widths."""
        return self.selection.filter_cracks(self.cracks)

    @cached_property
    def counted_mask(self) -> np.ndarray:
        """Selected cracks that contribute to the totals."""
        return self.selected_mask & (self.cracks.counted_fraction > 0)

    @cached_property
    def distinct_mask(self) -> np.ndarray:
        """`counted_mask` with only the first counted segment of each multi-segment crack."""
        return self.select_one_segment(self.counted_mask, self.cracks.id)

    def select_one_segment(self, mask: np.ndarray, sort_keys: np.ndarray) -> np.ndarray:
        """Return `mask` with one row for each multi-segment crack: that with the lowest of `sort_keys`."""
        mask = mask.copy()
        for survey_data, survey_rows in zip(self.surveys, self.survey_slices, strict=True):
            group_by_id = {row_id: index for index, group in enumerate(survey_data.segment_groups) for row_id in group}
            is_segment = np.isin(self.cracks.id[survey_rows], list(group_by_id))
            segment_rows = survey_rows.start + np.flatnonzero(mask[survey_rows] & is_segment)
            segment_rows = segment_rows[np.argsort(sort_keys[segment_rows], kind="stable")]
            group_indices = [group_by_id[row_id] for row_id in self.cracks.id[segment_rows].tolist()]
            _, first_indices = np.unique(group_indices, return_index=True)
            mask[np.delete(segment_rows, first_indices)] = False
        return mask

    @cached_property
    def total_length_mm(self) -> np.ndarray:
        """The total length of each row's crack: the row itself and the crack's other segments that are not rejected."""
        total_length_mm = self.cracks.length_mm.copy()
        for survey_data, survey_rows in zip(self.surveys, self.survey_slices, strict=True):
            cracks = survey_data.cracks
            length_by_id: dict[int, float] = {}
            for group in survey_data.segment_groups:
                rows = np.searchsorted(cracks.id, group)
                rows = rows[rows < len(cracks)]  # A running survey may have added segments.
                rows = rows[cracks.verdict[rows] != REJECTED]
                length_by_id |= dict.fromkeys(cracks.id[rows].tolist(), cracks.length_mm[rows].sum())
            rows = survey_rows.start + np.flatnonzero(np.isin(self.cracks.id[survey_rows], list(length_by_id)))
            total_length_mm[rows] = [length_by_id[row_id] for row_id in self.cracks.id[rows].tolist()]
        return total_length_mm

    @cached_property
    def chunks(self) -> CrackChunks:
        """The chunks of all rows of `cracks`, read from the profiles on first use. Requires a selected survey."""
        tables = []
        for survey_data, survey_rows in zip(self.surveys, self.survey_slices, strict=True):
            is_on_road = np.isin(survey_data.cracks.id, self.cracks.id[survey_rows])
            table_rows = (survey_rows.start + np.cumsum(is_on_road) - 1).astype(np.int32)
            chunks = survey_data.chunks
            if not is_on_road.all():
                chunks = chunks.select_rows(is_on_road[chunks.rows])
            tables.append(replace(chunks, rows=table_rows[chunks.rows]))
        return concatenate_chunks(tables)
