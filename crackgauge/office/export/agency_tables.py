"""Builders of the export tables in the agency's terms: zones, indices and the work order."""

from dataclasses import replace

import numpy as np

from crackgauge.office.estimates import format_estimate
from crackgauge.office.export.columns import Column, Table
from crackgauge.office.export.table_builders import (
    COVERAGE_COLUMNS,
    SEAL_UNCERTAINTY_COLUMN,
    SECTION_ID_COLUMN,
    build_interval_table,
)
from crackgauge.office.indices.table import INDEX_BASIS, compute_indices
from crackgauge.office.indices.zones import CRACK_CLASSES, compute_zones
from crackgauge.office.inventory import Inventory
from crackgauge.office.sections import Columns
from crackgauge.office.units import format_quantity, get_unit
from crackgauge.office.work_order import WorkOrderTotals, compute_work_order

_BASIS_COLUMN = Column("basis", "text")


def build_zone_table(inventory: Inventory) -> Table:
    columns = [SECTION_ID_COLUMN, Column("zone", "integer"), Column("crack_m", "float")]
    for name in CRACK_CLASSES:
        columns.append(Column(f"{name}_m", "float", f"{name[:5]}_m"))
        columns.append(Column(f"{name}_width_mm", "float", f"{name[:5]}_w_mm", 2))
    columns += [Column("zone_seen_pct", "float", "zone_pct", 1), Column("markings_pct", "float", "marks_pct", 1)]
    values = compute_zones(inventory)
    values |= _create_constant_column(values, "basis", INDEX_BASIS)
    return build_interval_table(inventory, "zones", [*columns, *COVERAGE_COLUMNS, _BASIS_COLUMN], values)


def build_index_table(inventory: Inventory) -> Table:
    columns = [
        SECTION_ID_COLUMN,
        Column("hpms_cracking_pct", "float", "hpms_pct", 0),
        Column("hpms_rating", "text", "hpms_rate"),
        Column("pci_cracking", "float", "pci_crack", 1),
        Column("pci_rating", "text"),
        Column("jtg_dr_pct", "float"),
        Column("jtg_pci", "float", decimals=1),
        Column("jtg_rating", "text"),
        Column("null_reason", "text", "null_why"),
        *COVERAGE_COLUMNS,
        Column("time_utc", "timestamp"),
        _BASIS_COLUMN,
    ]
    values = compute_indices(inventory)
    if values:
        values |= {"time_utc": values["time_ns"]} | _create_constant_column(values, "basis", INDEX_BASIS)
    return build_interval_table(inventory, "indices", columns, values)


def build_work_order_table(inventory: Inventory) -> Table:
    columns = [
        SECTION_ID_COLUMN,
        Column("rank", "integer"),
        Column("treatment", "text"),
        Column("seal_m", "float"),
        SEAL_UNCERTAINTY_COLUMN,
        Column("width_mean_mm", "float", "width_mm", 1),
        Column("sealant_kg", "float", decimals=2),
        Column("cost", "float", decimals=2),
        Column("cost_uncertainty", "float", "cost_unc", 2),
        Column("running_cost", "float", "cost_sum", 2),
        Column("currency", "text"),
        *COVERAGE_COLUMNS,
    ]
    rows, totals = compute_work_order(inventory)
    values = rows | _create_constant_column(rows, "currency", totals.currency or None)
    table = build_interval_table(inventory, "work-order", columns, values)
    return replace(table, summary=_summarize_work_order(totals, inventory.selection.units))


def _summarize_work_order(totals: WorkOrderTotals, units: str) -> str:
    length_text = format_quantity("seal_m", totals.seal_m, totals.seal_uncertainty_m, units)
    mass_text = format_quantity("sealant_kg", totals.sealant_kg, totals.sealant_uncertainty_kg, units)
    clauses = [f"Work order: {length_text} of crack", f"{mass_text} of sealant"]
    if not np.isnan(totals.cost):
        clauses.append(f"cost {format_estimate(totals.cost, totals.cost_uncertainty)} {totals.currency}".rstrip())
    if totals.deferred_count:
        clauses.append(f"stretches beyond the budget: {totals.deferred_count}")
    if totals.too_dense_count:
        clauses.append(f"stretches too dense to seal: {totals.too_dense_count}")
    if totals.resurveyed_m:
        unit = get_unit("resurveyed_m", units)
        clauses.append(
            f"earlier road omitted as surveyed again: {totals.resurveyed_m * unit.factor:,.0f} {unit.symbol}"
        )
    return "; ".join(clauses)


def _create_constant_column(values: Columns, name: str, text: str | None) -> Columns:
    return {name: np.full(len(values.get("road", ())), text, object)}
