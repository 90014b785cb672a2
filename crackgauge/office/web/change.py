"""View data for the page on the change between two sets of surveys."""

import numpy as np

from crackgauge.office.compare.changes import CHANGES, GROWN, NEW
from crackgauge.office.compare.comparison import Comparison
from crackgauge.office.compare.repeatability import compute_repeatability
from crackgauge.office.compare.sections import compute_section_changes
from crackgauge.office.web.charts import build_stacked_bar_paths, compute_bar_length_m, create_strip_axes
from crackgauge.office.web.crack_detail import read_crack_views
from crackgauge.office.web.metadata import ViewData, build_page_metadata, build_road_labels, iterate_rows

MAX_TABLE_ROW_COUNT = 12
MAX_STRIP_CHART_COUNT = 6
STRIP_CHART_SIZE = (1000, 120)


def build_change_view(comparison: Comparison) -> ViewData:
    sections = compute_section_changes(comparison, comparison.after.selection.effective_section_m)
    changed_m = np.nan_to_num(sections["new_m"] + sections["grown_m"])
    order = np.argsort(-changed_m, kind="stable")[: min(np.count_nonzero(changed_m), MAX_TABLE_ROW_COUNT)]
    road_order = np.argsort(-np.bincount(sections["road"], changed_m), kind="stable")
    compared_roads = road_order[np.isin(road_order, sections["road"][sections["compared_m"] > 0])]
    return {
        "before_surveys": build_page_metadata(comparison.before)["surveys"],
        "after_surveys": build_page_metadata(comparison.after)["surveys"],
        "road_labels": build_road_labels(comparison.after),
        "counts": dict(zip(CHANGES, np.bincount(comparison.changes.change, minlength=len(CHANGES)), strict=True)),
        "totals": {name: np.nansum(sections[name]) for name in ("new_m", "grown_m", "gone_m", "before_m", "after_m")},
        "agreement": compute_repeatability(comparison, sections),
        "sections": list(iterate_rows({name: column[order] for name, column in sections.items()})),
        "strip_charts": _build_strip_charts(comparison, sorted(compared_roads[:MAX_STRIP_CHART_COUNT].tolist())),
        "cracks": _read_changed_cracks(comparison),
    }


def _build_strip_charts(comparison: Comparison, road_indices: list[int]) -> list[ViewData]:
    roads = comparison.after.roads
    units = comparison.after.selection.units
    if not road_indices:
        return []
    bar_length_m = max(compute_bar_length_m(roads[road_index].extent, units) for road_index in road_indices)
    table = compute_section_changes(comparison, bar_length_m)
    charts = []
    for road_index in road_indices:
        bars = {name: column[table["road"] == road_index] for name, column in table.items()}
        heights = np.nan_to_num(np.column_stack([bars["new_m"], bars["grown_m"]]))
        axes, symbol = create_strip_axes(STRIP_CHART_SIZE, roads[road_index].extent, heights.sum(axis=1).max(), units)
        charts.append(
            {
                "road": road_index,
                "axes": axes,
                "chainage_symbol": symbol,
                "bar_paths": build_stacked_bar_paths(axes, bars["from_m"], bars["to_m"], heights),
                "uncompared_bounds_m": np.column_stack([bars["from_m"], bars["to_m"]])[np.isnan(bars["new_m"])],
            }
        )
    return charts


def _read_changed_cracks(comparison: Comparison) -> list[ViewData]:
    """Return the grown cracks whose open area increased most, and then as many new ones."""
    changes = comparison.changes.select_rows(np.isin(comparison.changes.change, (NEW, GROWN)))
    cracks = comparison.after.cracks
    length_mm = cracks.length_mm[changes.after_row]
    width_mm = cracks.width_mean_mm[changes.after_row]
    earlier_area_mm2 = np.nan_to_num((length_mm - changes.length_change_mm) * (width_mm - changes.width_change_mm))
    views = []
    order = np.argsort(earlier_area_mm2 - length_mm * width_mm, kind="stable")
    rows_by_change = [order[changes.change[order] == change][: MAX_TABLE_ROW_COUNT // 2] for change in (GROWN, NEW)]
    for row in np.concatenate(rows_by_change):
        change = {name: column[row] for name, column in vars(changes).items()}
        views += [view | {"change": change} for view in read_crack_views(comparison.after, changes.after_row[[row]])]
    return views
