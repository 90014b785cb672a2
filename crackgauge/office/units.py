"""Conversion of output quantities to US customary units. A quantity's name ends in its unit."""

from typing import NamedTuple

import numpy as np

from crackgauge.office.estimates import format_estimate
from crackgauge.office.roads.measures import METERS_PER_UNIT

CHAINAGE_NAMES = ("from_m", "to_m", "chainage_m")  # Also as the end of a longer name.
KG_PER_LB = 0.45359237


class Unit(NamedTuple):
    symbol: str
    factor: float  # Converts from the metric unit.


_MILE = Unit("mi", 1 / METERS_PER_UNIT["mi"])
_FOOT = Unit("ft", 1 / METERS_PER_UNIT["ft"])
_INCH = Unit("in", 1 / 25.4)
_US_UNIT_BY_SYMBOL = {"m": _FOOT, "mm": _INCH, "m2": Unit("ft2", _FOOT.factor**2), "kg": Unit("lb", 1 / KG_PER_LB)}


def get_unit(name: str, units: str) -> Unit:
    """Return the output unit of the quantity `name`. `units` is "metric" or "us"."""
    symbol = _get_metric_symbol(name)
    if units != "us" or symbol not in _US_UNIT_BY_SYMBOL:
        return Unit(symbol, 1.0)
    if f"_{name}".endswith(tuple(f"_{chainage_name}" for chainage_name in CHAINAGE_NAMES)):
        return _MILE
    if symbol == "mm" and "length" in name:
        return Unit(_FOOT.symbol, _FOOT.factor / 1000)
    return _US_UNIT_BY_SYMBOL[symbol]


def convert_name(name: str, units: str) -> str:
    """Replace the unit in `name`: "seal_m" becomes "seal_ft" in US units."""
    metric_symbol = _get_metric_symbol(name)
    symbol = get_unit(name, units).symbol
    return "_".join(symbol if word == metric_symbol else word for word in name.split("_"))


def convert_quantity(name: str, values: np.ndarray, units: str) -> tuple[str, np.ndarray]:
    return convert_name(name, units), np.asarray(values, float) * get_unit(name, units).factor


def format_quantity(name: str, value: float | np.ndarray, uncertainty: float | np.ndarray, units: str) -> str:
    """Return an estimate of the quantity `name` with its unit, such as "120 ± 15 ft"."""
    unit = get_unit(name, units)
    return f"{format_estimate(value * unit.factor, uncertainty * unit.factor)} {unit.symbol}"


def format_width(width_mm: float, units: str) -> str:
    """Return a width that has no uncertainty, with its unit, such as "0.25 in"."""
    unit = get_unit("width_mm", units)
    return f"{width_mm * unit.factor:.4g} {unit.symbol}"


def _get_metric_symbol(name: str) -> str:
    return name.removesuffix("_per_px").rpartition("_")[2]
