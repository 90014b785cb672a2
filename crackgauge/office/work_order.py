"""The work order: stretches to treat, with their quantities and cost, cut at a budget."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from crackgauge.office.estimates import compute_uncertainty
from crackgauge.office.inventory import Inventory
from crackgauge.office.prices import Prices, load_prices
from crackgauge.office.roads import intervals
from crackgauge.office.roads.resurveys import find_resurveyed_intervals
from crackgauge.office.sections import Columns, RoadSections, collect_sections, sum_sealed_chunks, trim_to_cracks
from crackgauge_core.errors import SetupError

TOO_DENSE = "too dense to seal"
TREATMENTS = ("seal", "fill", TOO_DENSE)
MIN_DENSITY_LENGTH_M = 50  # In a shorter section, a few ordinary cracks would exceed the density limit.
_SECTION_KEYS = ("road", "section_id", "from_m", "to_m", "coverage_pct", "lane_seen_pct")


@dataclass(frozen=True)
class WorkOrderTotals:
    """Sums over the stretches that are sealed or filled within the budget. Costs are NaN without prices."""

    stretch_count: int = 0
    seal_m: float = 0.0
    seal_uncertainty_m: float = 0.0
    sealant_kg: float = 0.0
    sealant_uncertainty_kg: float = 0.0
    cost: float = np.nan
    cost_uncertainty: float = np.nan
    currency: str = ""
    budget: float | None = None
    deferred_count: int = 0  # Stretches beyond the budget.
    deferred_m: float = 0.0
    too_dense_count: int = 0
    resurveyed_m: float = 0.0  # Road of earlier surveys that is omitted, because a later survey covers it.


class WorkOrder(NamedTuple):
    rows: Columns  # In descending `seal_m`, with the stretches that are too dense last. Empty if no road is selected.
    totals: WorkOrderTotals


def compute_work_order(inventory: Inventory) -> WorkOrder:
    selection = inventory.selection
    prices = load_prices(selection.prices_path)
    if selection.budget is not None and not prices.has_prices:
        raise SetupError(f"--budget needs a price, and {selection.prices_path} sets none")
    resurveyed = find_resurveyed_intervals(inventory.roads)
    plan_treatments = partial(_plan_treatments, prices=prices, resurveyed_by_road=resurveyed)
    table = collect_sections(inventory, selection.effective_section_m, plan_treatments)
    if not table:
        return WorkOrder({}, WorkOrderTotals(currency=prices.currency, budget=selection.budget))

    stretches = {name: column[table["is_required"]] for name, column in table.items()}
    is_too_dense = stretches["treatment"] == TOO_DENSE
    order = np.lexsort((-stretches["seal_m"], is_too_dense))
    treated_rows = order[~is_too_dense[order]]
    is_funded = _select_within_budget(stretches["cost"][treated_rows], selection.budget)
    funded_rows = treated_rows[is_funded]
    rows = {name: column[np.r_[funded_rows, order[is_too_dense[order]]]] for name, column in stretches.items()}
    rows |= trim_to_cracks(rows) | {"rank": np.arange(len(rows["cost"])) + 1, "running_cost": rows["cost"].cumsum()}

    def sum_funded_bounds(bounds_name: str) -> tuple[float, float]:
        bounds = stretches[bounds_name][funded_rows].sum(axis=0)
        return float(bounds[0]), float(compute_uncertainty(bounds))

    totals = WorkOrderTotals(
        len(funded_rows),
        *sum_funded_bounds("seal_bounds_m"),
        *sum_funded_bounds("sealant_bounds_kg"),
        cost=float(stretches["cost"][funded_rows].sum()) if prices.has_prices else np.nan,
        cost_uncertainty=sum_funded_bounds("variable_cost_bounds")[1] if prices.has_prices else np.nan,
        currency=prices.currency,
        budget=selection.budget,
        deferred_count=int((~is_funded).sum()),
        deferred_m=float(stretches["seal_m"][treated_rows[~is_funded]].sum()),
        too_dense_count=int(is_too_dense.sum()),
        resurveyed_m=sum(map(intervals.sum_lengths, resurveyed)),
    )
    return WorkOrder(rows, totals)


def _select_within_budget(costs: np.ndarray, budget: float | None) -> np.ndarray:
    """Select each stretch in order if the remaining budget covers it. Return a boolean mask."""
    if budget is None:
        return np.ones(len(costs), bool)
    is_funded = np.zeros(len(costs), bool)
    for index, cost in enumerate(costs.tolist()):
        if cost <= budget:
            is_funded[index] = True
            budget = round(budget - cost, 2)
    return is_funded


def _plan_treatments(sections: RoadSections, prices: Prices, resurveyed_by_road: list[np.ndarray]) -> Columns:
    """Return columns whose first two axes are (section_count, treatment_count). `is_required` marks the stretches."""
    inventory = sections.inventory
    chunks = sections.chunks
    density_length_m = np.maximum(sections.totals["measured_m"], MIN_DENSITY_LENGTH_M)
    is_too_dense = 100 * chunks.sum_by_section(chunks.length_m) / density_length_m > prices.max_crack_m_per_100_m
    # Transverse cracks open and close with temperature, so they need a routed reservoir.
    is_working = chunks.has_type("transverse")
    is_working &= inventory.cracks.width_mean_mm[chunks.rows] <= prices.max_seal_width_mm
    chunk_treatments = np.select([is_too_dense[chunks.section_index], is_working], [TOO_DENSE, "seal"], "fill")
    is_current = ~intervals.contains_points(resurveyed_by_road[sections.road_index], (chunks.from_m + chunks.to_m) / 2)

    tables = []
    for treatment in TREATMENTS:
        is_treated = is_current & (chunk_treatments == treatment)
        table = {name: sections.totals[name] for name in _SECTION_KEYS}
        table |= sum_sealed_chunks(chunks, sections.seal_probability * is_treated)
        table["treatment"] = np.full(chunks.section_count, treatment, object)
        if treatment == TOO_DENSE:
            table["is_required"] = chunks.sum_by_section(is_treated) > 0
            table["seal_from_m"], table["seal_to_m"] = chunks.compute_section_extents(is_treated)
            kg_per_m = cost_per_m = np.full(chunks.section_count, np.nan)
        else:
            table["is_required"] = table["seal_m"] > 0
            kg_per_m = prices.compute_kg_per_m(treatment, table["width_mean_mm"])
            cost_per_m = prices.compute_cost_per_m(treatment, kg_per_m)
        table["sealant_bounds_kg"] = table["seal_bounds_m"] * kg_per_m[:, None]
        table["sealant_kg"] = table["sealant_bounds_kg"][:, 0]
        table["variable_cost_bounds"] = table["seal_bounds_m"] * cost_per_m[:, None]
        table["cost"] = (table["variable_cost_bounds"][:, 0] + prices.per_stretch).round(2)
        table["cost_uncertainty"] = compute_uncertainty(table["variable_cost_bounds"])
        tables.append(table)
    return {name: np.stack([table[name] for table in tables], axis=1) for name in tables[0]}
