"""The counted chunks of one road's cracks, split at section boundaries."""

from dataclasses import dataclass

import numpy as np

from crackgauge.office.estimates import compute_range_probability
from crackgauge.office.grading import Standard
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads import intervals
from crackgauge_core.crack_types import CRACK_TYPES

MIN_OVERHANG_M = 0.1  # A crack that extends less far across a boundary is not split there.


@dataclass(frozen=True, eq=False)
class SectionChunks:
    """Each array has shape (chunk_count,). Type and width filters are not applied."""

    rows: np.ndarray  # Row in the crack table.
    chunk_index: np.ndarray  # Row in `Inventory.chunks`.
    section_index: np.ndarray
    from_m: np.ndarray  # Road chainage within the section, as is `to_m`.
    to_m: np.ndarray
    length_m: np.ndarray  # 0 without a scale, as is `damaged_area_m2`.
    damaged_area_m2: np.ndarray
    type: np.ndarray
    width_mm: np.ndarray  # The local width.
    width_uncertainty_mm: np.ndarray
    fragment_mm: np.ndarray
    section_count: int

    def sum_by_section(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.section_index, values, self.section_count)

    def compute_severity_probabilities(self, standard: Standard) -> np.ndarray:
        """Return shape (severity_count + 1, chunk_count), with ungraded last."""
        return standard.compute_probabilities(self.type, self.width_mm, self.width_uncertainty_mm, self.fragment_mm)

    def compute_seal_probability(self, min_width_mm: float, max_width_mm: float) -> np.ndarray:
        """Alligator cracking is structural, so sealing excludes it."""
        probability = compute_range_probability(self.width_mm, self.width_uncertainty_mm, min_width_mm, max_width_mm)
        return probability * ~self.has_type("alligator")

    def has_type(self, *type_names: str) -> np.ndarray:
        return np.isin(self.type, [CRACK_TYPES.index(name) for name in type_names])

    def compute_section_extents(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the chainage range of the chunks in `mask` for each section; (inf, -inf) where there is none."""
        from_m = np.full(self.section_count, np.inf)
        to_m = np.full(self.section_count, -np.inf)
        np.minimum.at(from_m, self.section_index[mask], self.from_m[mask])
        np.maximum.at(to_m, self.section_index[mask], self.to_m[mask])
        return from_m, to_m


def split_chunks(inventory: Inventory, road_index: int, edges_m: np.ndarray) -> SectionChunks:
    """Intersect each counted crack interval with the sections, and each such part with its crack's chunks."""
    cracks = inventory.cracks
    chunks = inventory.chunks
    counted = inventory.get_counted_intervals(road_index)
    parts = intervals.split_at_edges(counted.bounds_m[:, 0], counted.bounds_m[:, 1], edges_m[1:-1])
    center_sections = np.searchsorted(edges_m[1:-1], counted.bounds_m.mean(axis=1), "right")[parts.source_index]
    part_sections = np.where(parts.to_m - parts.from_m < MIN_OVERHANG_M, center_sections, parts.bin_index)

    # From here, each array has one row per (part, chunk) pair.
    part_rows = counted.rows[parts.source_index].astype(chunks.rows.dtype)
    first_chunks = np.searchsorted(chunks.rows, part_rows)
    part_index, chunk_index = intervals.expand_ranges(first_chunks, np.searchsorted(chunks.rows, part_rows, "right"))
    crack_from_m, crack_to_m = counted.crack_bounds_m[parts.source_index[part_index]].T
    extent_fractions = np.stack([chunks.start_fraction[chunk_index], chunks.end_fraction[chunk_index]]).astype(float)
    if inventory.roads[road_index].direction == "decreasing":
        extent_fractions = 1 - extent_fractions[::-1]
    chunk_from_m, chunk_to_m = crack_from_m + extent_fractions * (crack_to_m - crack_from_m)
    from_m = np.maximum(chunk_from_m, parts.from_m[part_index])
    to_m = np.minimum(chunk_to_m, parts.to_m[part_index])
    weights = chunks.length_fraction[chunk_index] * (to_m - from_m) / (chunk_to_m - chunk_from_m)

    overlap_mask = weights > 0
    chunk_index = chunk_index[overlap_mask]
    section_index = part_sections[part_index[overlap_mask]]
    rows = chunks.rows[chunk_index]
    # Normalized, so that the sections' totals equal the crack table's lengths times `counted_fraction`.
    weights = weights[overlap_mask]
    crack_fraction = cracks.counted_fraction[rows] * weights / np.bincount(rows, weights)[rows]
    section_bounds_m = (edges_m[section_index], edges_m[section_index + 1])
    return SectionChunks(
        rows=rows,
        chunk_index=chunk_index,
        section_index=section_index,
        from_m=from_m[overlap_mask].clip(*section_bounds_m),
        to_m=to_m[overlap_mask].clip(*section_bounds_m),
        length_m=np.nan_to_num(cracks.length_mm[rows] / 1000) * crack_fraction,
        damaged_area_m2=np.nan_to_num(cracks.damaged_area_m2[rows]) * crack_fraction,
        type=cracks.type[rows],
        width_mm=chunks.width_mm[chunk_index].astype(float),
        width_uncertainty_mm=cracks.width_uncertainty_mm[rows],
        fragment_mm=cracks.fragment_mm[rows],
        section_count=len(edges_m) - 1,
    )
