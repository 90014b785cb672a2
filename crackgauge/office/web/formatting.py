"""Jinja filters that format numbers, distances and dates."""

import math
from dataclasses import dataclass
from datetime import datetime

from crackgauge.office.estimates import format_estimate
from crackgauge.office.ticks import round_up_to_tick
from crackgauge.office.units import Unit, get_unit

MISSING_VALUE = "\N{EN DASH}"
METERS_PER_KM = 1000
MIN_DISTANCE_FOR_LONG_UNIT_M = 10_000
MIN_VALUE_WITHOUT_DECIMALS = 100
PERCENT_RANGES_WITH_DECIMAL = ((0, 10), (99, 100 - 1e-6))  # Open intervals.


def format_number(value: float | None, decimals: int | None = None) -> str:
    """Use thousands separators. By default, show about three significant digits and all integer digits."""
    if value is None or math.isnan(value):
        return MISSING_VALUE
    if decimals is None:
        decimals = 1 if abs(value) >= 1 else 2
        if abs(value) >= MIN_VALUE_WITHOUT_DECIMALS or value == 0:
            decimals = 0
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"  # Adding 0.0 converts -0.0 to 0.0.


@dataclass(frozen=True)
class UnitFormatter:
    """Formats metric values in `units`. A `name` is a quantity's name, which ends in its metric unit."""

    units: str

    def get_unit(self, name: str) -> Unit:
        return get_unit(name, self.units)

    def format_value(self, value: float | None, name: str, decimals: int | None = None) -> str:
        """Omit the unit. `decimals` applies to the metric unit; a larger unit has more."""
        factor = self.get_unit(name).factor
        if decimals is not None:
            decimals += max(0, round(-math.log10(factor)))
        return format_number(None if value is None else value * factor, decimals)

    def format_quantity(self, value: float | None, name: str, decimals: int | None = None) -> str:
        symbol = self.get_unit(name).symbol.replace("2", "\N{SUPERSCRIPT TWO}")
        return f"{self.format_value(value, name, decimals)}\N{NO-BREAK SPACE}{symbol}"

    def format_estimate(self, value: float, uncertainty: float, name: str) -> str:
        """Omit the unit."""
        factor = self.get_unit(name).factor
        return MISSING_VALUE if math.isnan(value) else format_estimate(value * factor, uncertainty * factor)

    @property
    def long_unit(self) -> Unit:
        """Kilometers or miles."""
        return self.get_unit("chainage_m") if self.units == "us" else Unit("km", 1 / METERS_PER_KM)

    def format_distance(self, distance_m: float) -> str:
        unit = self.long_unit if abs(distance_m) >= MIN_DISTANCE_FOR_LONG_UNIT_M else self.get_unit("length_m")
        return f"{format_number(distance_m * unit.factor)}\N{NO-BREAK SPACE}{unit.symbol}"

    def format_tick_distance(self, distance_m: float) -> str:
        """Format a distance that is round in the unit of chainage, without trailing zeros."""
        unit = self.long_unit if abs(distance_m) >= METERS_PER_KM else self.get_unit("chainage_m")
        return f"{distance_m * unit.factor:,.7g} {unit.symbol}"

    def round_up_distance(self, distance_m: float, name: str = "chainage_m") -> float:
        """Return the next distance in meters that is round in the output unit of `name`."""
        factor = self.get_unit(name).factor
        return round_up_to_tick(distance_m * factor) / factor


def format_percent(percent: float | None) -> str:
    """Add a decimal near 0 and 100, so that an incomplete value is never shown as 100%."""
    if percent is None or math.isnan(percent):
        return MISSING_VALUE
    if any(lower < percent < upper for lower, upper in PERCENT_RANGES_WITH_DECIMAL):
        return f"{format_number(min(percent, 99.9), 1)}%"
    return f"{format_number(percent, 0)}%"


def format_date(timestamp: datetime | None) -> str:
    return f"{timestamp.day} {timestamp:%b %Y}" if timestamp else "no date"
