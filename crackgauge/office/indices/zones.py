"""Crack length and width in the five lateral zones of AASHTO R 85.

Zone arrays have a last axis of size `ZONE_COUNT`, from left to right in the direction of travel.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from crackgauge.office.grading import NETWORK_TYPES
from crackgauge.office.indices.constants import ZoneConstants, load_constants
from crackgauge.office.inventory import Inventory
from crackgauge.office.lane_position import FROM_VEHICLE
from crackgauge.office.section_coverage import CoverageSamples, sample_coverage
from crackgauge.office.sections import Columns, RoadSections, collect_sections, divide_or_nan
from crackgauge_core.crack_types import CRACK_TYPES

ZONE_COUNT = 5
WHEEL_PATH_INDICES = [1, 3]
CRACK_CLASSES = ("longitudinal", "transverse", "pattern", "other")
MIN_ZONE_OBSERVED_PCT = 50  # A zone that is less visible and shows no crack has null lengths.
MIN_HALF_SPAN_M = 1e-4  # Gives an exactly longitudinal chunk a nonempty lateral interval.
_SECTION_KEYS = ("road", "section_id", "from_m", "to_m", "coverage_pct", "lane_seen_pct")


class ZoneCoverage(NamedTuple):
    observed_pct: np.ndarray  # Of each zone's width, over the measured length; shape (section_count, ZONE_COUNT).
    markings_pct: np.ndarray  # Of the measured length, where markings locate the lane; shape (section_count,).


def compute_zones(inventory: Inventory) -> Columns:
    """Return one row for each section and zone."""
    constants = load_constants(inventory.selection.index_constants_path).zones
    if not inventory.roads:
        return {}
    build_table = partial(_sum_zones, constants=constants, class_indices=_classify_cracks(inventory, constants))
    table = collect_sections(inventory, inventory.selection.effective_section_m, build_table)
    order = np.s_[:: 1 if constants.first_zone_side == "left" else -1]
    rows = {
        name: column[:, order].ravel() if column.ndim > 1 else column.repeat(ZONE_COUNT)
        for name, column in table.items()
    }
    return rows | {"zone": np.arange(len(rows["road"])) % ZONE_COUNT + 1}


def compute_zone_fractions(sections: RoadSections, constants: ZoneConstants) -> np.ndarray:
    """Return the fraction of each chunk in each zone. The outer zones include any crack beyond the lane's edges."""
    inventory = sections.inventory
    chunks = sections.chunks
    all_chunks = inventory.chunks
    left_m, right_m = np.nan_to_num([all_chunks.left_m[chunks.chunk_index], all_chunks.right_m[chunks.chunk_index]])
    extent_fractions = (all_chunks.start_fraction[chunks.chunk_index] + all_chunks.end_fraction[chunks.chunk_index]) / 2
    lane_center_m = np.zeros(len(chunks.rows))
    survey_indices = inventory.cracks.survey_index[chunks.rows]
    for survey_index in np.unique(survey_indices).tolist():
        survey_data = inventory.surveys[survey_index]
        mask = survey_indices == survey_index
        rows = np.searchsorted(survey_data.cracks.id, inventory.cracks.id[chunks.rows[mask]])
        from_m, to_m = survey_data.cracks.survey_from_m[rows], survey_data.cracks.survey_to_m[rows]
        lane = survey_data.get_lane(inventory.get_lane_width_m(survey_data))
        lane_center_m[mask] = lane.get_center_m(from_m + extent_fractions[mask] * (to_m - from_m))
    left_m, right_m = left_m - lane_center_m - MIN_HALF_SPAN_M, right_m - lane_center_m + MIN_HALF_SPAN_M
    return _compute_overlaps(left_m, right_m, _compute_zone_edges(constants, np.inf)) / (right_m - left_m)[:, None]


def compute_zone_coverage(sections: RoadSections, constants: ZoneConstants) -> ZoneCoverage:
    section_count = sections.chunks.section_count
    observed_m2 = np.zeros((section_count, ZONE_COUNT))
    zone_m2 = np.zeros((section_count, ZONE_COUNT))
    marked_m = np.zeros(section_count)
    for samples in sample_coverage(sections.road, sections.layout.edges_m):
        survey_data = samples.road_pass.survey_data
        lane_width_m = sections.inventory.get_lane_width_m(survey_data)
        lane = survey_data.get_lane(lane_width_m)
        zone_edges_m = _compute_zone_edges(constants, lane_width_m / 2)
        observed_widths_m = _compute_observed_widths(
            samples, lane.get_center_m(samples.survey_chainage_m), zone_edges_m
        )
        np.add.at(observed_m2, samples.section_index, observed_widths_m * samples.length_m[:, None])
        np.add.at(zone_m2, samples.section_index, np.diff(zone_edges_m) * samples.length_m[:, None])
        is_marked = lane.get_source_indices(samples.survey_chainage_m) != FROM_VEHICLE
        np.add.at(marked_m, samples.section_index, samples.length_m * is_marked)
    markings_pct = 100 * divide_or_nan(marked_m, sections.totals["measured_m"])
    return ZoneCoverage(100 * divide_or_nan(observed_m2, zone_m2), markings_pct)


def _compute_zone_edges(constants: ZoneConstants, half_lane_width_m: float) -> np.ndarray:
    outer_m = constants.wheel_path_outer_m
    right_edges_m = np.array([constants.wheel_path_inner_m, outer_m, max(outer_m, half_lane_width_m)])
    return np.r_[-right_edges_m[::-1], right_edges_m]


def _compute_overlaps(left_m: np.ndarray, right_m: np.ndarray, zone_edges_m: np.ndarray) -> np.ndarray:
    """Return the width of each lateral interval within each zone."""
    return np.diff(np.clip(zone_edges_m, left_m[:, None], right_m[:, None]), axis=1)


def _compute_observed_widths(
    samples: CoverageSamples, lane_center_m: np.ndarray, zone_edges_m: np.ndarray
) -> np.ndarray:
    """The full view is centered on the vehicle. Remove the strip of each camera that missed a sample."""
    survey_data = samples.road_pass.survey_data
    missed_m = np.zeros((len(lane_center_m), ZONE_COUNT))
    full_width_m = np.nan_to_num(samples.view_width_m)
    order = np.argsort(samples.survey_chainage_m)
    sorted_chainage_m = samples.survey_chainage_m[order]
    for gap in survey_data.strip_gaps:
        rows = order[slice(*np.searchsorted(sorted_chainage_m, (gap.from_m, gap.to_m)))]
        missed_m[rows] += _compute_overlaps(
            gap.left_m - lane_center_m[rows], gap.right_m - lane_center_m[rows], zone_edges_m
        )
        full_width_m[rows] += gap.right_m - gap.left_m
    view_m = _compute_overlaps(-full_width_m / 2 - lane_center_m, full_width_m / 2 - lane_center_m, zone_edges_m)
    return np.maximum(view_m - missed_m, 0)


def _classify_cracks(inventory: Inventory, constants: ZoneConstants) -> np.ndarray:
    """Return each crack's index into `CRACK_CLASSES`. Its angle follows from its lateral and longitudinal spread."""
    cracks = inventory.cracks
    chunks = inventory.chunks

    def compute_spread(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        center = (start.astype(float) + end) / 2
        mean = np.bincount(chunks.rows, chunks.length_fraction * center, len(cracks))
        variance = (center - mean[chunks.rows]) ** 2 + (end - start) ** 2 / 12
        return np.sqrt(np.bincount(chunks.rows, chunks.length_fraction * variance, len(cracks)))

    longitudinal_spread_m = compute_spread(chunks.start_fraction, chunks.end_fraction) * (cracks.to_m - cracks.from_m)
    angle_deg = np.degrees(np.arctan2(compute_spread(chunks.left_m, chunks.right_m), longitudinal_spread_m)).round(1)
    rules = {
        "pattern": np.isin(cracks.type, [CRACK_TYPES.index(name) for name in NETWORK_TYPES]),
        "other": inventory.total_length_mm < 1000 * constants.min_linear_length_m,
        "longitudinal": angle_deg <= constants.max_longitudinal_deg,
        "transverse": angle_deg >= constants.min_transverse_deg,
    }
    return np.select(list(rules.values()), [CRACK_CLASSES.index(name) for name in rules], CRACK_CLASSES.index("other"))


def _sum_zones(sections: RoadSections, constants: ZoneConstants, class_indices: np.ndarray) -> Columns:
    chunks = sections.chunks
    selected_length_m = chunks.length_m * sections.inventory.selected_mask[chunks.rows]
    zone_lengths_m = selected_length_m[:, None] * compute_zone_fractions(sections, constants)
    cell_indices = (class_indices[chunks.rows], chunks.section_index)
    lengths_m = np.zeros((len(CRACK_CLASSES), chunks.section_count, ZONE_COUNT))
    length_width_sums = np.zeros_like(lengths_m)
    np.add.at(lengths_m, cell_indices, zone_lengths_m)
    np.add.at(length_width_sums, cell_indices, zone_lengths_m * np.nan_to_num(chunks.width_mm)[:, None])

    coverage = compute_zone_coverage(sections, constants)
    # Zero would mean crack-free, so lengths are null in a zone that was out of view.
    is_valid = (coverage.observed_pct >= MIN_ZONE_OBSERVED_PCT) | (lengths_m.sum(axis=0) > 0)
    lengths_m = np.where(is_valid, lengths_m, np.nan)
    table = {name: sections.totals[name] for name in _SECTION_KEYS}
    table |= {
        "zone_seen_pct": coverage.observed_pct,
        "markings_pct": coverage.markings_pct,
        "crack_m": lengths_m.sum(axis=0),
    }
    for class_name, length_m, length_width_sum in zip(CRACK_CLASSES, lengths_m, length_width_sums, strict=True):
        table[f"{class_name}_m"] = length_m
        table[f"{class_name}_width_mm"] = divide_or_nan(length_width_sum, length_m)
    return table
