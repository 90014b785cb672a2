"""Section boundaries along a road: the agency's own sections, and a fixed length elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crackgauge.office.roads import intervals

MIN_END_SECTION_M = 2.0  # A shorter remainder at the end of a road is merged into the adjacent section.
MAX_MERGED_FRACTION = 0.2  # Limits that remainder for short sections.
EDGE_DECIMALS = 6  # Edges that differ only by floating-point error are one edge.


class AgencySection(NamedTuple):
    from_m: float
    to_m: float
    section_id: str


class SectionLayout(NamedTuple):
    edges_m: np.ndarray  # Ascending, shape (section_count + 1,).
    section_ids: np.ndarray  # None outside the agency's sections, shape (section_count,).


def create_section_layout(
    extent: np.ndarray, section_m: float, agency_sections: Sequence[AgencySection] = ()
) -> SectionLayout:
    """Divide the interval set `extent`. `agency_sections` must be sorted and must not overlap."""
    agency_bounds_m = np.array([section[:2] for section in agency_sections]).reshape(-1, 2)
    margin_fraction = min(MIN_END_SECTION_M / section_m, MAX_MERGED_FRACTION)
    edge_arrays_m = [agency_bounds_m.ravel()]
    for from_m, to_m in intervals.subtract_intervals(extent, intervals.merge_intervals(agency_bounds_m)):
        first_multiple = np.ceil(from_m / section_m + margin_fraction)
        last_multiple = np.floor(to_m / section_m - margin_fraction)
        edge_arrays_m.append(np.r_[from_m, np.arange(first_multiple, last_multiple + 1) * section_m, to_m])
    edges_m = np.unique(np.concatenate(edge_arrays_m).round(EDGE_DECIMALS))
    section_ids = np.full(len(edges_m) - 1, None, object)
    first_edge_indices = np.searchsorted(edges_m, agency_bounds_m[:, 0].round(EDGE_DECIMALS))
    section_ids[first_edge_indices] = [section.section_id for section in agency_sections]
    return SectionLayout(edges_m, section_ids)
