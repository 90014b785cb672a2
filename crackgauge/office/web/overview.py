"""View data for the report and for the review's overview page."""

from functools import cached_property
from itertools import islice

import numpy as np

from crackgauge.office import sections
from crackgauge.office.crack_table import ACCEPTED, REJECTED
from crackgauge.office.estimates import sum_estimate
from crackgauge.office.indices.table import INDEX_BASIS, compute_indices
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads import intervals
from crackgauge.office.roads.passes import Road
from crackgauge.office.ticks import round_up_to_tick
from crackgauge.office.units import get_unit
from crackgauge.office.web.charts import Axes, build_stacked_bar_paths, compute_bar_length_m, create_strip_axes
from crackgauge.office.web.crack_detail import add_graphics, read_crack_views
from crackgauge.office.web.formatting import UnitFormatter
from crackgauge.office.web.map import MapSize, fit_projection, group_into_areas
from crackgauge.office.web.map_layers import build_map_view
from crackgauge.office.web.metadata import (
    ViewData,
    add_start_position,
    build_page_metadata,
    build_road_labels,
    iterate_rows,
)
from crackgauge.office.work_order import compute_work_order
from crackgauge_core.crack_types import CRACK_TYPES

SECTION_M_BY_MAX_ROAD_M = {2_000: 10, 300_000: 100, np.inf: 1000}
MAX_TABLE_ROW_COUNT = 25
MAX_CRACK_CARD_COUNT = 6
CANDIDATES_PER_CARD = 10  # Several candidates can be segments of the same crack.
MAX_CRACK_MARKER_COUNT = 300  # More markers would obscure the road.
MAX_STRIP_CHART_COUNT = 24
MAX_WORK_ROW_COUNT = 1000
MAX_MAP_COUNT = 12
MAP_SIZE = MapSize(width=1000, min_height=170, max_height=440, margin=56)
STRIP_CHART_SIZE = (1000, 150)  # SVG (width, height).
HISTOGRAM_SIZE = (520, 230)
MAX_HISTOGRAM_BIN_COUNT = 32
MIN_HISTOGRAM_RANGE_MM = 0.5


def build_overview_context(inventory: Inventory) -> ViewData:
    """Return the variables of overview.html. `overview` is None if no road is selected."""
    return {"metadata": build_page_metadata(inventory), "overview": Overview(inventory) if inventory.roads else None}


def _compute_length_m(gap: ViewData) -> float:
    return gap["to_m"] - gap["from_m"]


class Overview:
    """Each public attribute is view data. Properties are lazy, so that earlier sections can be streamed first."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.road_labels = build_road_labels(inventory)
        self._units = inventory.selection.units
        self.road_m = sum(intervals.sum_lengths(road.extent) for road in inventory.roads)
        metric_section_m = next(length for limit, length in SECTION_M_BY_MAX_ROAD_M.items() if self.road_m <= limit)
        default_section_m = UnitFormatter(self._units).round_up_distance(metric_section_m)
        self.section_m = inventory.selection.section_m or default_section_m
        self.gap_count = sum(len(road.gaps) for road in inventory.roads)
        self.strip_gap_count = sum(len(road.strip_gaps) for road in inventory.roads)
        self._sections = sections.compute_sections(inventory, self.section_m)

    @cached_property
    def totals(self) -> ViewData:
        """Sums over all selected roads. `lengths_m` has shape (type_count, severity_count + 1), ungraded last."""
        table = self._sections
        inventory = self._inventory
        cracks = inventory.cracks
        sums = {name: table[name].sum() for name in ("measured_m", "seen_m2", "crack_m", "seal_m", "damaged_area_m2")}
        observed_m2 = sums.pop("seen_m2")
        scaled_m = sums["measured_m"] - table["unscaled_m"].sum()
        observed_width_m = observed_m2 / scaled_m if observed_m2 else None
        lane_width_m = table["lane_m2"].sum() / sums["measured_m"] if sums["measured_m"] else None
        lane_coverage = observed_width_m / lane_width_m if observed_width_m and lane_width_m else None
        section_lengths_m = table["to_m"] - table["from_m"]
        return sums | {
            "has_scale": observed_m2 > 0 or sums["crack_m"] > 0,
            "estimates": {name: sum_estimate(table, name) for name in ("crack", "seal", "severity")},
            "unsettled_m": table["unsettled_m"].sum(),
            "crack_count": int(inventory.distinct_mask.sum()),
            "unscaled_count": int(np.isnan(cracks.length_mm[inventory.distinct_mask]).sum()),
            "accepted_count": int((inventory.selected_mask & (cracks.verdict == ACCEPTED)).sum()),
            "rejected_count": int((inventory.selected_mask & (cracks.verdict == REJECTED)).sum()),
            "sealing_row_count": int(np.count_nonzero(table["seal_m"])),
            "cracking_pct": min(100, 100 * sums["damaged_area_m2"] / observed_m2) if observed_width_m else None,
            "observed_width_m": observed_width_m,
            "lane_width_m": lane_width_m,
            "lane_coverage_pct": min(100, 100 * lane_coverage) if lane_coverage else None,
            "lengths_m": table["lengths_m"].sum(axis=0),
            "counts_by_type": np.bincount(cracks.type[inventory.distinct_mask], minlength=len(CRACK_TYPES)),
            "lengths_by_condition_m": np.bincount(table["condition"], section_lengths_m, len(sections.CONDITIONS)),
        }

    @cached_property
    def _condition_runs(self) -> list[ViewData]:
        """Maximal runs of adjacent sections that have the same road and condition."""
        table = self._sections
        is_boundary = (np.diff(table["road"]) != 0) | (np.diff(table["condition"]) != 0)
        is_boundary |= table["from_m"][1:] != table["to_m"][:-1]
        runs = {name: table[name][np.r_[True, is_boundary]] for name in ("road", "condition", "from_m")}
        runs["to_m"] = table["to_m"][np.r_[is_boundary, True]]
        return list(iterate_rows(runs))

    @cached_property
    def _gaps(self) -> list[ViewData]:
        """The gaps of the whole width, longest first. `survey_id` is empty for road that was not driven."""
        gaps: list[ViewData] = [
            {"road": road_index, "from_m": from_m, "to_m": to_m, "reason": reason, "survey_id": survey_id}
            for road_index, road in enumerate(self._inventory.roads)
            for from_m, to_m, reason, survey_id in road.gaps
        ]
        return sorted(gaps, key=_compute_length_m, reverse=True)

    @cached_property
    def gap_rows(self) -> list[ViewData]:
        """The longest gaps. A row with a `camera` is a strip that this camera missed while others worked."""
        strip_gaps = [
            vars(gap) | {"road": road_index}
            for road_index, road in enumerate(self._inventory.roads)
            for gap, _ in road.strip_gaps
        ]
        gaps = sorted(self._gaps + strip_gaps, key=_compute_length_m, reverse=True)
        return [add_start_position(self._inventory, gap) for gap in gaps[:MAX_TABLE_ROW_COUNT]]

    @cached_property
    def sealing_rows(self) -> list[ViewData]:
        rows = iterate_rows(sections.rank_sealing_sections(self._sections))
        return [add_start_position(self._inventory, row) for row in islice(rows, MAX_TABLE_ROW_COUNT)]

    @cached_property
    def areas(self) -> list[dict[int, Road]]:
        return group_into_areas(self._inventory.roads)

    @cached_property
    def maps(self) -> list[ViewData]:
        """One for each area, up to `MAX_MAP_COUNT`."""
        cracks = self._inventory.cracks
        crack_locations = []
        if self.totals["crack_count"] <= MAX_CRACK_MARKER_COUNT:
            distinct_mask = self._inventory.distinct_mask
            crack_locations = list(zip(cracks.road_index[distinct_mask], cracks.chainage_m[distinct_mask], strict=True))
        layers = (self._condition_runs, self._gaps, crack_locations, self.sealing_rows)
        projections = (fit_projection(roads, MAP_SIZE) for roads in self.areas[:MAX_MAP_COUNT])
        return [build_map_view(projection, self._units, *layers) for projection in projections]

    @cached_property
    def indices(self) -> ViewData:
        """The sections with the lowest PCI first, and those without an index last."""
        table = compute_indices(self._inventory)
        order = np.argsort(table["pci_cracking"], kind="stable")
        return {
            "basis": INDEX_BASIS,
            "section_count": len(order),
            "rows": list(iterate_rows({name: column[order[:MAX_TABLE_ROW_COUNT]] for name, column in table.items()})),
        }

    @cached_property
    def work_order(self) -> ViewData:
        table, totals = compute_work_order(self._inventory)
        rows = [add_start_position(self._inventory, row) for row in islice(iterate_rows(table), MAX_WORK_ROW_COUNT)]
        return {"rows": rows, "row_count": len(table["rank"]), "totals": totals, "is_priced": not np.isnan(totals.cost)}

    @cached_property
    def strip_charts(self) -> list[ViewData]:
        """Crack length by chainage, for the roads with the greatest crack length, in road order."""
        inventory = self._inventory
        crack_lengths_m = np.bincount(self._sections["road"], self._sections["crack_m"], len(inventory.roads))
        road_indices = np.argsort(-crack_lengths_m, kind="stable")[:MAX_STRIP_CHART_COUNT]
        rows_by_road = sections.group_rows_by_road(inventory)
        return [self._build_strip_chart(index, rows_by_road[index]) for index in sorted(road_indices.tolist())]

    def _build_strip_chart(self, road_index: int, crack_rows: np.ndarray) -> ViewData:
        road = self._inventory.roads[road_index]
        bar_length_m = compute_bar_length_m(road.extent, self._units)
        bars = sections.compute_road_sections(self._inventory, road_index, bar_length_m, crack_rows)
        heights = bars["lengths_m"].sum(axis=1)
        axes, chainage_symbol = create_strip_axes(STRIP_CHART_SIZE, road.extent, heights.sum(axis=1).max(), self._units)
        return {
            "road": road_index,
            "chainage_symbol": chainage_symbol,
            "bar_length_m": bar_length_m,
            "axes": axes,
            "bar_paths": build_stacked_bar_paths(axes, bars["from_m"], bars["to_m"], heights),
            "condition_runs": [run for run in self._condition_runs if run["road"] == road_index],
            "gaps": road.gaps,
        }

    @cached_property
    def histogram(self) -> ViewData | None:
        """Crack length by mean width. The last bin includes the outliers above 1.5 times the 99th percentile."""
        cracks = self._inventory.cracks
        rows = np.flatnonzero(self._inventory.counted_mask & ~np.isnan(cracks.width_mean_mm))
        if not len(rows):
            return None
        widths_mm = cracks.width_mean_mm[rows]
        lengths_m = cracks.length_mm[rows] / 1000 * cracks.counted_fraction[rows]
        range_mm = 1.05 * max(min(widths_mm.max(), 1.5 * np.percentile(widths_mm, 99)), MIN_HISTOGRAM_RANGE_MM)
        bin_width_mm = round_up_to_tick(range_mm / MAX_HISTOGRAM_BIN_COUNT)
        bin_count = int(range_mm / bin_width_mm) + 1
        bin_indices = np.minimum((widths_mm / bin_width_mm + 1e-9).astype(int), bin_count - 1)

        series_count = len(self._inventory.standard.severities) + 1
        flat_indices = bin_indices * series_count + cracks.severity[rows]
        heights = np.bincount(flat_indices, lengths_m, bin_count * series_count).reshape(bin_count, series_count)
        bin_edges_mm = np.arange(bin_count + 1) * bin_width_mm
        factors = [get_unit(name, self._units).factor for name in ("width_mm", "crack_m")]
        axes = Axes(*HISTOGRAM_SIZE, 0, bin_edges_mm[-1], heights.sum(axis=1).max(), *factors)
        bar_paths = build_stacked_bar_paths(axes, bin_edges_mm[:-1], bin_edges_mm[1:], heights)
        return {"axes": axes, "bar_paths": bar_paths, "max_width_mm": widths_mm.max()}

    @cached_property
    def worst_cracks(self) -> list[ViewData]:
        """Cracks by descending severity and then width. A segmented crack is represented by its worst segment."""
        inventory = self._inventory
        rows = np.flatnonzero(inventory.counted_mask)
        severities = inventory.cracks.severity[rows]
        severity_ranks = np.where(severities == len(inventory.standard.severities), -1, severities)  # Ungraded last.
        order = np.lexsort((-np.nan_to_num(inventory.cracks.width_mean_mm[rows]), -severity_ranks))
        view_by_crack_id: dict[str, ViewData] = {}
        for crack_view in read_crack_views(inventory, rows[order[: CANDIDATES_PER_CARD * MAX_CRACK_CARD_COUNT]]):
            view_by_crack_id.setdefault(crack_view["crack_id"], crack_view)
        crack_views = islice(view_by_crack_id.values(), MAX_CRACK_CARD_COUNT)
        return [add_graphics(inventory, crack_view, thumbnail=True) for crack_view in crack_views]
