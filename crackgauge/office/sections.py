"""Totals and condition ratings of road sections, and the sealing list.

A section table maps a column name to an array with one row per section. To add a table, write a function over
`RoadSections` and pass it to `collect_sections`.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from crackgauge.office.crack_table import REJECTED, group_rows
from crackgauge.office.estimates import compute_uncertainty, sum_bounds
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads.intervals import TOLERANCE_M, sum_lengths_by_bin
from crackgauge.office.roads.section_layout import SectionLayout, create_section_layout
from crackgauge.office.section_chunks import SectionChunks, split_chunks
from crackgauge.office.section_coverage import sum_coverage
from crackgauge_core.crack_types import CRACK_TYPES

Columns = dict[str, np.ndarray]

CONDITIONS = ("good", "fair", "poor", "partly surveyed", "no scale", "not surveyed")
# Cracking percentages of the observed area: the limits for asphalt in 23 CFR 490.313.
FAIR_PCT = 5
POOR_PCT = 20
MIN_COVERAGE_PCT = 90  # Of a section's length, for a rating.
MIN_LANE_OBSERVED_PCT = 75  # Of the lane's width, for a rating: both wheel paths span 2.75 m of a 3.66 m lane.


class RoadSections:
    """The sections of one road, whose rows in the crack table are `crack_rows`."""

    def __init__(self, inventory: Inventory, road_index: int, layout: SectionLayout, crack_rows: np.ndarray) -> None:
        self.inventory = inventory
        self.road_index = road_index
        self.road = inventory.roads[road_index]
        self.layout = layout
        self.crack_rows = crack_rows

    @cached_property
    def chunks(self) -> SectionChunks:
        return split_chunks(self.inventory, self.road_index, self.layout.edges_m)

    @property
    def locations(self) -> Columns:
        """The columns of `totals` that identify a section. They need no crack profiles, which are slow to read."""
        edges_m = self.layout.edges_m
        return {
            "road": np.full(len(edges_m) - 1, self.road_index),
            "section_id": self.layout.section_ids,
            "from_m": edges_m[:-1],
            "to_m": edges_m[1:],
        }

    @cached_property
    def seal_probability(self) -> np.ndarray:
        """The probability that each chunk is to be sealed; 0 if the crack filters exclude it."""
        probability = self.chunks.compute_seal_probability(*self.inventory.selection.seal_width_mm)
        return probability * self.inventory.selected_mask[self.chunks.rows]

    @cached_property
    def totals(self) -> Columns:
        """One row for each interval between two edges, including any break in the road."""
        edges_m = self.layout.edges_m
        table = {
            **self.locations,
            **sum_coverage(self.inventory, self.road, edges_m),
            **_sum_cracking(self.inventory, self.chunks),
            **sum_sealed_chunks(self.chunks, self.seal_probability),
            **_count_cracks(self.inventory, self.crack_rows, edges_m),
        }
        table |= _compute_rates(table)
        table["null_reason"] = _find_missing_evidence(table)
        table["has_evidence"] = np.array([reason is None for reason in table["null_reason"]])
        table["condition"] = _rate_condition(table)
        return table

    def select_sections(self, table: Columns) -> Columns:
        """Drop the rows of `table` that are a break in the road without cracks."""
        keep_mask = sum_lengths_by_bin(self.road.extent, self.layout.edges_m) > TOLERANCE_M
        if not keep_mask.all():
            keep_mask |= (self.totals["cracks"] > 0) | (self.totals["crack_m"] > 0)
        return {name: column[keep_mask] for name, column in table.items()}


def collect_sections(
    inventory: Inventory,
    section_m: float,
    build_table: Callable[[RoadSections], Columns],
    use_agency_sections: bool = True,
) -> Columns:
    """Concatenate the result of `build_table` for all selected roads. It has no columns if no road is selected."""
    tables = []
    for road_index, crack_rows in enumerate(group_rows_by_road(inventory)):
        road = inventory.roads[road_index]
        layout = create_section_layout(
            road.extent, section_m, inventory.cache.get_agency_sections(road) if use_agency_sections else ()
        )
        sections = RoadSections(inventory, road_index, layout, crack_rows)
        tables.append(sections.select_sections(build_table(sections)))
    if not tables:
        return {}
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def compute_sections(inventory: Inventory, section_m: float) -> Columns:
    """Return the totals of the agency's sections, and of sections of `section_m` on all other road."""
    return collect_sections(inventory, section_m, lambda sections: sections.totals)


def group_rows_by_road(inventory: Inventory) -> list[np.ndarray]:
    """Return the crack table's row indices for each road."""
    return group_rows(inventory.cracks.road_index, len(inventory.roads))


def compute_road_sections(inventory: Inventory, road_index: int, section_m: float, crack_rows: np.ndarray) -> Columns:
    """Return the totals of one road in sections of `section_m`, ignoring the agency's sections."""
    layout = create_section_layout(inventory.roads[road_index].extent, section_m)
    sections = RoadSections(inventory, road_index, layout, crack_rows)
    return sections.select_sections(sections.totals)


def rank_sealing_sections(sections: Columns) -> Columns:
    """Return the sections with sealable cracks in descending `seal_m`, each trimmed to the extent of those cracks."""
    if not sections:
        return {}
    order = np.argsort(-sections["seal_m"], kind="stable")[: np.count_nonzero(sections["seal_m"])]
    ranked = {name: column[order] for name, column in sections.items()}
    return ranked | trim_to_cracks(ranked) | {"rank": np.arange(len(order)) + 1, "running_m": ranked["seal_m"].cumsum()}


def trim_to_cracks(table: Columns) -> Columns:
    """Return `seal_from_m` and `seal_to_m` as `from_m` and `to_m`, widened to whole metres within the section."""
    from_m = np.floor(table["seal_from_m"].round(2))
    to_m = np.maximum(np.ceil(table["seal_to_m"].round(2)), from_m + 1)
    return {"from_m": np.maximum(from_m, table["from_m"]), "to_m": np.minimum(to_m, table["to_m"])}


def sum_sealed_chunks(chunks: SectionChunks, probability: np.ndarray) -> Columns:
    """Sum the length of `chunks`, each sealed with its `probability`, and find the chainage range that contains it."""
    bounds_m = sum_bounds(chunks.section_index, chunks.section_count, chunks.length_m, probability)
    length_width_sum = chunks.sum_by_section(chunks.length_m * probability * np.nan_to_num(chunks.width_mm))
    seal_from_m, seal_to_m = chunks.compute_section_extents(probability > 0)
    return {
        "seal_m": bounds_m[:, 0],
        "seal_bounds_m": bounds_m,
        "seal_uncertainty_m": compute_uncertainty(bounds_m),
        "width_mean_mm": divide_or_nan(length_width_sum, bounds_m[:, 0]),
        "seal_from_m": seal_from_m,
        "seal_to_m": seal_to_m,
    }


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0)


def _sum_cracking(inventory: Inventory, chunks: SectionChunks) -> Columns:
    """Sum lengths and areas. `lengths_m` has shape (section_count, type_count, severity_count + 1), ungraded last."""
    is_selected = inventory.selected_mask[chunks.rows]
    length_m = chunks.length_m * is_selected
    probabilities = chunks.compute_severity_probabilities(inventory.standard)
    cell_index = chunks.section_index * len(CRACK_TYPES) + chunks.type
    cell_count = chunks.section_count * len(CRACK_TYPES)
    cell_bounds_m = np.stack([sum_bounds(cell_index, cell_count, length_m, row) for row in probabilities], axis=1)
    cell_bounds_m = cell_bounds_m.reshape(chunks.section_count, len(CRACK_TYPES), len(probabilities), 3)
    severity_bounds_m = cell_bounds_m.sum(axis=1)
    crack_bounds_m = np.repeat(chunks.sum_by_section(length_m)[:, None], 3, axis=1)
    return {
        "crack_m": crack_bounds_m[:, 0],
        "crack_bounds_m": crack_bounds_m,
        "crack_uncertainty_m": compute_uncertainty(crack_bounds_m),
        "lengths_m": cell_bounds_m[..., 0],
        "severity_m": severity_bounds_m[..., 0],
        "severity_bounds_m": severity_bounds_m,
        "severity_uncertainty_m": compute_uncertainty(severity_bounds_m),
        "unsettled_m": chunks.sum_by_section(length_m * (np.count_nonzero(probabilities, axis=0) > 1)),
        "damaged_area_m2": chunks.sum_by_section(chunks.damaged_area_m2 * is_selected),
        "unfiltered_damaged_area_m2": chunks.sum_by_section(chunks.damaged_area_m2),
        "unscaled_crack_count": chunks.sum_by_section(np.isnan(chunks.width_mm)),
    }


def _count_cracks(inventory: Inventory, rows: np.ndarray, edges_m: np.ndarray) -> Columns:
    """Count each crack in the section that contains the center of its first counted segment."""
    section_index = np.searchsorted(edges_m[1:-1], inventory.cracks.chainage_m[rows], "right")
    is_rejected = inventory.selected_mask[rows] & (inventory.cracks.verdict[rows] == REJECTED)
    return {
        "cracks": np.bincount(section_index[inventory.distinct_mask[rows]], minlength=len(edges_m) - 1),
        "rejected": np.bincount(section_index[is_rejected], minlength=len(edges_m) - 1),
    }


def _compute_rates(table: Columns) -> Columns:
    return {
        "coverage_pct": np.minimum(100 * np.nan_to_num(divide_or_nan(table["measured_m"], table["road_m"])), 100),
        "lane_seen_pct": np.minimum(100 * divide_or_nan(table["seen_m2"], table["lane_m2"]), 100),
        "lane_width_m": divide_or_nan(table["lane_m2"], table["measured_m"]),
        # Damage bands can overlap and can extend beyond a narrow field of view.
        "cracking_pct": np.minimum(100 * divide_or_nan(table["damaged_area_m2"], table["seen_m2"]), 100),
    }


def _find_missing_evidence(table: Columns) -> np.ndarray:
    """Return the first reason why a section cannot be rated, or None if it can."""
    rules = {
        "not surveyed": (table["measured_m"] == 0) & (table["unfinished_m"] == 0),
        "no scale": (table["unscaled_m"] > 0) | (table["unscaled_crack_count"] > 0),
        "survey not finished": table["unfinished_m"] > 0,
        f"under {MIN_COVERAGE_PCT}% of the length measured": table["coverage_pct"].round(2) < MIN_COVERAGE_PCT,
        f"under {MIN_LANE_OBSERVED_PCT}% of the lane seen": table["lane_seen_pct"].round(1) < MIN_LANE_OBSERVED_PCT,
    }
    return np.array([*rules, None], object)[np.select(list(rules.values()), range(len(rules)), len(rules))]


def _rate_condition(table: Columns) -> np.ndarray:
    """Return indices into `CONDITIONS`, by the first rule that holds. Crack filters do not affect the rating."""
    reason = table["null_reason"]
    has_evidence = table["has_evidence"]
    # Without evidence for the entire section, the unobserved area is assumed crack-free, which gives a lower bound.
    total_area_m2 = np.fmax(table["road_m"] * table["lane_width_m"], table["seen_m2"])
    rated_area_m2 = np.where(has_evidence, table["seen_m2"], total_area_m2)
    cracking_pct = 100 * divide_or_nan(table["unfiltered_damaged_area_m2"], rated_area_m2)
    rules = {
        "not surveyed": reason == "not surveyed",
        "poor": cracking_pct > POOR_PCT,
        "no scale": reason == "no scale",
        "partly surveyed": ~has_evidence,
        "fair": cracking_pct >= FAIR_PCT,
    }
    return np.select(list(rules.values()), [CONDITIONS.index(name) for name in rules], CONDITIONS.index("good"))
