"""View data for one page of the review's crack list."""

import numpy as np

from crackgauge.office.crack_table import REJECTED
from crackgauge.office.export.table_builders import REVIEW_STATES
from crackgauge.office.inventory import Inventory
from crackgauge.office.web.crack_detail import get_crack_path, read_crack_views
from crackgauge.office.web.metadata import ViewData, get_road_key
from crackgauge.office.web.query import Query, parse_number, parse_parameter

SORT_ORDERS = ("along the road", "widest first", "least sure first")  # Decisions do not affect these orders.


def build_crack_list(inventory: Inventory, query: Query, page_size: int) -> ViewData:
    """The `start` and `end` cursors are ranks among all cracks, so a decision does not shift later pages."""
    cracks = inventory.cracks
    sort_keys = [(cracks.chainage_m, cracks.road_index), (-cracks.width_mean_mm,), (cracks.confidence,)]
    sorted_rows = np.lexsort(sort_keys[parse_parameter(query, "order", SORT_ORDERS.index) or 0])
    listed_mask = inventory.select_one_segment(_filter_cracks(inventory, query), -cracks.width_mean_mm)
    ranks = np.flatnonzero(listed_mask[sorted_rows])
    start_index, end_index = _compute_page_bounds(ranks, query, page_size)
    is_selected = _match_crack_path(inventory, query.get("crack", ""))[sorted_rows[ranks]]
    for selected_index in np.flatnonzero(is_selected).tolist():
        if not start_index <= selected_index < end_index:
            start_index, end_index = selected_index, min(selected_index + page_size, len(ranks))
    return {
        "cracks": read_crack_views(inventory, sorted_rows[ranks[start_index:end_index]]),
        "start_index": start_index,
        "total_count": len(ranks),
        "previous_cursor": ranks[start_index] if start_index else None,
        "next_cursor": ranks[end_index] if end_index < len(ranks) else None,
    }


def _compute_page_bounds(ranks: np.ndarray, query: Query, page_size: int) -> tuple[int, int]:
    """Return the half-open index range of the requested page. It is empty only if `ranks` is."""
    start_cursor = parse_parameter(query, "start", int) or 0
    end_cursor = parse_parameter(query, "end", int)
    if end_cursor is not None:
        end_index = max(int(np.searchsorted(ranks, end_cursor)), min(len(ranks), 1))
        return max(end_index - page_size, 0), end_index
    start_index = min(int(np.searchsorted(ranks, start_cursor)), max(len(ranks) - 1, 0))
    return start_index, min(start_index + page_size, len(ranks))


def _match_crack_path(inventory: Inventory, crack_path: str) -> np.ndarray:
    mask = np.zeros(len(inventory.cracks), bool)
    id_text = crack_path.rpartition("/")[2]
    for survey_data, survey_rows in zip(inventory.surveys, inventory.survey_slices, strict=True):
        if id_text.isdecimal() and get_crack_path(survey_data, int(id_text)) == crack_path:
            mask[survey_rows] = np.isin(inventory.cracks.id[survey_rows], survey_data.get_segment_ids(int(id_text)))
    return mask


def _filter_cracks(inventory: Inventory, query: Query) -> np.ndarray:
    """Return the mask of cracks to list. It includes rejected cracks, so that a rejection can be reverted."""
    cracks = inventory.cracks
    mask = inventory.counted_mask | (inventory.selected_mask & (cracks.verdict == REJECTED))
    for name, column, parse in (
        ("review", cracks.verdict, REVIEW_STATES.index),
        ("severity", cracks.severity, inventory.standard.severities.index),
    ):
        if (value := parse_parameter(query, name, parse)) is not None:
            mask &= column == value
    if road_key := query.get("road"):
        mask &= np.array([get_road_key(road) == road_key for road in inventory.roads], bool)[cracks.road_index]
    if (from_m := parse_parameter(query, "from_m", parse_number)) is not None:
        mask &= cracks.to_m >= from_m
    if (to_m := parse_parameter(query, "to_m", parse_number)) is not None:
        mask &= cracks.from_m <= to_m
    return mask
