"""Builders of the export tables of cracks, sections, gaps and sealing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crackgauge.office.corrected_cracks import get_origin
from crackgauge.office.crack_table import REJECTED
from crackgauge.office.estimates import sum_estimate
from crackgauge.office.export.columns import BATCH_ROW_COUNT, Batch, Column, Table
from crackgauge.office.inventory import Inventory
from crackgauge.office.lane_position import LANE_SOURCES
from crackgauge.office.sections import CONDITIONS, Columns, rank_sealing_sections
from crackgauge.office.units import format_quantity
from crackgauge_core.antimeridian import wrap_longitude
from crackgauge_core.crack_types import CRACK_TYPES
from edge.store.corrections import REJECTION_REASONS

REVIEW_STATES = ("unreviewed", "accepted", "rejected")  # Indexed by `CrackTable.verdict`.

_ROAD_COLUMNS = [Column("route", "text"), Column("lane", "text"), Column("direction", "text"), Column("survey", "text")]
_INTERVAL_COLUMNS = [Column("from_m", "float"), Column("to_m", "float")]
_POSITION_COLUMNS = [Column("lon", "float", decimals=8), Column("lat", "float", decimals=8)]
_TIME_COLUMN = Column("time_utc", "timestamp")
_WIDTH_COLUMN = Column("width_mean_mm", "float", "width_mm")
_DAMAGED_AREA_COLUMN = Column("damaged_area_m2", "float", "damaged_m2", 6)
COVERAGE_COLUMNS = [Column("coverage_pct", "float", "cover_pct", 2), Column("lane_seen_pct", "float", "lane_pct", 1)]
_CONDITION_COLUMNS = [Column("condition", "text"), *COVERAGE_COLUMNS]
SEAL_UNCERTAINTY_COLUMN = Column("seal_uncertainty_m", "float", "sl_unc_m")
SECTION_ID_COLUMN = Column("section_id", "text")
CRACK_COLUMNS = [
    Column("crack_id", "text"),
    Column("segment", "integer"),
    *_ROAD_COLUMNS,
    Column("chainage_m", "float"),
    *_INTERVAL_COLUMNS,
    Column("offset_m", "float"),
    Column("lane_offset_m", "float", "lane_off_m"),
    Column("lane_source", "text", "lane_src"),
    Column("type", "text"),
    Column("severity", "text"),
    Column("length_mm", "float", decimals=2),
    _WIDTH_COLUMN,
    Column("width_max_mm", "float", "w_max_mm"),
    Column("width_uncertainty_mm", "float", "w_unc_mm"),
    Column("below_resolution", "boolean", "below_res"),
    Column("interior", "text"),
    _DAMAGED_AREA_COLUMN,
    Column("area_m2", "float", decimals=6),
    Column("fragment_mm", "float", "frag_mm", 1),
    Column("confidence", "float"),
    Column("review", "text"),
    Column("reject_reason", "text", "reason"),
    Column("detected_type", "text", "detected"),
    Column("counted_share", "float", "counted", 6),
    *_POSITION_COLUMNS,
    Column("fix", "text"),
    Column("position_uncertainty_m", "float", "pos_unc_m"),
    _TIME_COLUMN,
    Column("vehicle", "text"),
    Column("length_px", "float", decimals=1),
    Column("width_mean_px", "float", "width_px"),
    Column("mm_per_px", "float", decimals=6),
    Column("scale_source", "text", "scale_src"),
    Column("severity_range", "text", "sev_range"),
    Column("crack_length_mm", "float", "whole_mm", 2),
    Column("origin", "text"),
]
# Read from the store during an export, so that `CrackTable` does not hold them in memory.
STORED_FIELDS = (
    *("id", "crack_id", "segment", "offset_m", "width_max_mm", "width_uncertainty_mm", "below_resolution", "area_m2"),
    *("fragment_mm", "lon", "lat", "fix", "position_uncertainty_m", "time_ns", "length_px", "interior"),
    *("width_mean_px", "mm_per_px", "scale_source", "line"),
)
_INVENTORY_FIELDS = ("chainage_m", "from_m", "to_m", "length_mm", "width_mean_mm", "confidence", "damaged_area_m2")
# A severity with one of these names would duplicate a `<name>_m` column of the section table.
_RESERVED_PREFIXES = {*CRACK_TYPES, "ungraded", "from", "to", "measured", "crack", "seal", "lane_width", "unsettled"}


def build_crack_batch(inventory: Inventory, rows: np.ndarray, stored_rows: list[tuple[Any, ...]]) -> Batch:
    """Join `rows` of the crack table, all from one survey, with their `STORED_FIELDS` in the same order."""
    cracks = inventory.cracks
    survey_data = inventory.surveys[cracks.survey_index[rows[0]]]
    metadata = survey_data.metadata
    stored_columns = dict(zip(STORED_FIELDS, zip(*stored_rows, strict=True), strict=True))
    reason_indices = np.where(cracks.verdict[rows] == REJECTED, cracks.reason[rows], len(REJECTION_REASONS))
    return {
        **stored_columns,
        "row": rows,
        **{name: getattr(cracks, name)[rows] for name in _INVENTORY_FIELDS},
        **_build_road_columns(inventory, cracks.road_index[rows]),
        "survey": [metadata.survey] * len(rows),
        "vehicle": [metadata.vehicle or None] * len(rows),
        "type": _decode_labels(CRACK_TYPES, cracks.type[rows]),
        "detected_type": _decode_labels(CRACK_TYPES, cracks.detected_type[rows]),
        "severity": _decode_labels([*inventory.standard.severities, None], cracks.severity[rows]),
        "severity_range": inventory.standard.format_severity_ranges(
            cracks.min_severity[rows], cracks.max_severity[rows]
        ),
        "crack_length_mm": inventory.total_length_mm[rows],
        "origin": [get_origin(survey_data.manual_cracks.get(row_id)) for row_id in stored_columns["id"]],
        "review": _decode_labels(REVIEW_STATES, cracks.verdict[rows]),
        "reject_reason": _decode_labels([*REJECTION_REASONS, None], reason_indices),
        **_build_lane_columns(inventory, rows, np.array(stored_columns["offset_m"], float)),
        "counted_share": cracks.counted_fraction[rows],
        "time_utc": stored_columns["time_ns"],
        "geometry": stored_columns["line"],
    }


def build_crack_table(inventory: Inventory, include_uncounted: bool = False) -> Table:
    export_mask = inventory.selected_mask if include_uncounted else inventory.counted_mask
    return Table("cracks", CRACK_COLUMNS, int(export_mask.sum()), generate_crack_batches(inventory, export_mask))


def build_section_table(inventory: Inventory, sections: Columns) -> Table:
    length_values = _build_length_columns(inventory, sections)
    quantity_columns = [Column("crack_m", "float"), Column("seal_m", "float"), _DAMAGED_AREA_COLUMN, *length_values]
    quantity_columns += [Column("crack_uncertainty_m", "float", "crk_unc_m"), SEAL_UNCERTAINTY_COLUMN]
    quantity_columns.append(Column("unsettled_m", "float", "unsettl_m"))
    columns = [
        *_CONDITION_COLUMNS,
        Column("lane_width_m", "float", "lane_m"),
        Column("measured_m", "float"),
        Column("seen_m2", "float"),
        Column("cracking_pct", "float", "crack_pct", 2),
        Column("cracks", "integer"),
        Column("rejected", "integer"),
        *quantity_columns,
        _TIME_COLUMN,
        SECTION_ID_COLUMN,
    ]
    values = sections | {column.name: length_m for column, length_m in length_values.items()}
    if sections:
        # Zero would mean crack-free, so quantities are null where nothing was measured with a scale.
        is_unmeasured = (sections["seen_m2"] == 0) & (sections["crack_m"] == 0)
        for column in quantity_columns:
            values[column.name] = np.where(is_unmeasured, np.nan, values[column.name])
        for name in ("seen_m2", "lane_seen_pct", "cracking_pct"):
            values[name] = np.where(sections["unscaled_m"] > 0, np.nan, values[name])
        values["condition"] = _decode_labels(CONDITIONS, sections["condition"])
        values["time_utc"] = sections["time_ns"]
    table = build_interval_table(inventory, "sections", columns, values)
    return replace(table, summary=_summarize_sections(inventory, sections))


def build_sealing_table(inventory: Inventory, sections: Columns) -> Table:
    values = rank_sealing_sections(sections)
    if values:
        values["condition"] = _decode_labels(CONDITIONS, values["condition"])
    columns = [Column("rank", "integer"), Column("seal_m", "float"), Column("running_m", "float"), _WIDTH_COLUMN]
    columns += [*_CONDITION_COLUMNS, SEAL_UNCERTAINTY_COLUMN]
    table = build_interval_table(inventory, "sealing", columns, values)
    return replace(table, summary=_summarize_sections(inventory, sections))


def build_gap_table(inventory: Inventory) -> Table:
    """List each road's full-width gaps, then the strips that one of several cameras missed."""
    gaps: list[dict[str, Any]] = []
    for road_index, road in enumerate(inventory.roads):
        gaps += [gap._asdict() | {"road": road_index, "survey": gap.survey_id or None} for gap in road.gaps]
        gaps += [vars(gap) | {"road": road_index, "survey": survey_id} for gap, survey_id in road.strip_gaps]
    dtypes = {"road": int} | dict.fromkeys(("from_m", "to_m", "left_m", "right_m"), float)
    values = {
        name: np.array([gap.get(name) for gap in gaps], dtypes.get(name, object))
        for name in (*dtypes, "reason", "survey", "camera")
    }
    values["length_m"] = values["to_m"] - values["from_m"]
    columns = [Column("length_m", "float"), Column("reason", "text")]
    columns += [Column("camera", "text"), Column("left_m", "float"), Column("right_m", "float")]
    return build_interval_table(inventory, "gaps", columns, values)


def _summarize_sections(inventory: Inventory, sections: Columns) -> str:
    if not sections or not sections["crack_m"].any():
        return ""
    crack_text, seal_text = (
        format_quantity(f"{name}_m", *sum_estimate(sections, name), inventory.selection.units)
        for name in ("crack", "seal")
    )
    return f"Crack length: {crack_text}; to seal: {seal_text}"


def _decode_labels(labels: Sequence[str | None], indices: np.ndarray) -> np.ndarray:
    return np.array(labels, object)[indices]


def _build_road_columns(inventory: Inventory, road_indices: np.ndarray) -> Columns:
    return {
        column.name: _decode_labels([getattr(road, column.name) or None for road in inventory.roads], road_indices)
        for column in _ROAD_COLUMNS
    }


def _build_lane_columns(inventory: Inventory, rows: np.ndarray, offsets_m: np.ndarray) -> Columns:
    """Locate `rows` of the crack table, all from one survey, in the lane. `offsets_m` are relative to the vehicle."""
    survey_data = inventory.surveys[inventory.cracks.survey_index[rows[0]]]
    cracks = survey_data.cracks
    survey_rows = np.searchsorted(cracks.id, inventory.cracks.id[rows])
    lane = survey_data.get_lane(inventory.get_lane_width_m(survey_data))
    lane_offsets_m, sources = lane.locate_boxes(
        cracks.survey_from_m[survey_rows], cracks.survey_to_m[survey_rows], offsets_m
    )
    sources[np.isnan(offsets_m)] = len(LANE_SOURCES)
    return {"lane_offset_m": lane_offsets_m, "lane_source": _decode_labels([*LANE_SOURCES, None], sources)}


def generate_crack_batches(inventory: Inventory, export_mask: np.ndarray) -> Iterator[Batch]:
    for survey_data, survey_rows in zip(inventory.surveys, inventory.survey_slices, strict=True):
        rows = survey_rows.start + np.flatnonzero(export_mask[survey_rows])
        if not len(rows):
            continue
        exported_ids = inventory.cracks.id[rows]
        for stored_rows in survey_data.read_crack_batches(STORED_FIELDS):
            # This join also skips cracks that a running survey added after the inventory was built.
            stored_ids = np.array([stored_row[0] for stored_row in stored_rows])
            id_indices = np.minimum(np.searchsorted(exported_ids, stored_ids), len(exported_ids) - 1)
            match_indices = np.flatnonzero(exported_ids[id_indices] == stored_ids)
            if len(match_indices):
                matched_rows = [stored_rows[index] for index in match_indices.tolist()]
                yield build_crack_batch(inventory, rows[id_indices[match_indices]], matched_rows)


def build_interval_table(inventory: Inventory, table_name: str, columns: list[Column], values: Columns) -> Table:
    """Add road names, geometry and the start position to `values`, which has `road`, `from_m` and `to_m`."""
    row_count = len(values.get("road", ()))

    def generate_batches() -> Iterator[Batch]:
        for start in range(0, row_count, BATCH_ROW_COUNT):
            batch = {name: column[start : start + BATCH_ROW_COUNT] for name, column in values.items()}
            geometries = []
            start_points = []
            for road_index, from_m, to_m in zip(batch["road"], batch["from_m"], batch["to_m"], strict=True):
                reference = inventory.roads[road_index].reference
                geometries.append(reference.encode_wkb(from_m, to_m))
                start_points.append(reference.locate_point(from_m))
            lon, lat = np.transpose(start_points)
            road_columns = _build_road_columns(inventory, batch["road"])
            yield {**road_columns, **batch, "geometry": geometries, "lon": wrap_longitude(lon), "lat": lat}

    all_columns = [*_ROAD_COLUMNS, *_INTERVAL_COLUMNS, *columns, *_POSITION_COLUMNS]
    return Table(table_name, all_columns, row_count, generate_batches())


def _build_severity_prefixes(severities: Sequence[str]) -> list[str]:
    """Convert severity names to unique column prefixes, numbering them if any name collides."""
    prefixes = [re.sub(r"\W+", "_", name.lower()) for name in severities]
    if len(set(prefixes) - _RESERVED_PREFIXES) < len(prefixes):
        return [f"severity_{number}" for number in range(1, len(prefixes) + 1)]
    return prefixes


def _build_length_columns(inventory: Inventory, sections: Columns) -> dict[Column, np.ndarray]:
    """Return each section's crack length by type, by severity and by both, and the severities' uncertainties."""
    prefixes = _build_severity_prefixes(inventory.standard.severities)
    lengths_m = sections.get("lengths_m", np.zeros((0, len(CRACK_TYPES), len(prefixes) + 1)))
    columns = {}
    for type_index, type_name in enumerate(CRACK_TYPES):
        columns[Column(f"{type_name}_m", "float", f"{type_name[:5]}_m")] = lengths_m[:, type_index].sum(axis=1)
    for severity_index, prefix in enumerate(prefixes):
        column = Column(f"{prefix}_m", "float", f"sev{severity_index + 1}_m")
        columns[column] = lengths_m[..., severity_index].sum(axis=1)
    columns[Column("ungraded_m", "float", "none_m")] = lengths_m[..., -1].sum(axis=1)
    for type_index, type_name in enumerate(CRACK_TYPES):
        for severity_index, prefix in enumerate(prefixes):
            column = Column(f"{type_name}_{prefix}_m", "float", f"{type_name[:2]}_sev{severity_index + 1}_m")
            columns[column] = lengths_m[:, type_index, severity_index]
    uncertainties_m = sections.get("severity_uncertainty_m", lengths_m[:, 0])
    for severity_index, prefix in enumerate(prefixes):
        column = Column(f"{prefix}_uncertainty_m", "float", f"s{severity_index + 1}_unc_m")
        columns[column] = uncertainties_m[:, severity_index]
    return columns
