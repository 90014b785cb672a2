"""Parsing of the review's query parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar

from crackgauge.office.selection import Selection
from crackgauge.office.units import convert_name, format_width, get_unit
from crackgauge_core.errors import SetupError

T = TypeVar("T")
Query = Mapping[str, str]

MAX_NUMBER = 1e9


def parse_number(text: str) -> float:
    if not math.fabs(number := float(text)) <= MAX_NUMBER:  # Also rejects NaN.
        raise ValueError(text)
    return number


# Each query parameter overrides the `Selection` field of the same name, which ends in the US unit with `--units us`.
FILTER_PARSERS: dict[str, Callable[[str], Any]] = {
    "surveys": lambda text: (text,),
    "route_names": lambda text: (text,),
    "types": lambda text: (text,),
    "since": date.fromisoformat,
    "until": date.fromisoformat,
    "min_width_mm": parse_number,
    "max_width_mm": parse_number,
    "section_m": parse_number,
}


def parse_parameter(query: Query, name: str, parse: Callable[[str], T]) -> T | None:
    """Return None if the parameter is absent or empty."""
    try:
        return parse(query[name]) if query.get(name) else None
    except ValueError:
        raise SetupError(f"invalid value for {name}: {query[name]!r}") from None


def get_filter_values(selection: Selection) -> dict[str, Any]:
    """Return the value of each filter's query parameter, in `selection.units`."""
    values = {}
    for name, parse in FILTER_PARSERS.items():
        value = getattr(selection, name)
        if value is not None and parse is parse_number:
            value = f"{value * get_unit(name, selection.units).factor:.10g}"
        values[convert_name(name, selection.units)] = value
    return values


def apply_filters(selection: Selection, query: Query) -> Selection:
    units = selection.units
    overrides: dict[str, Any] = {}
    for name, parse in FILTER_PARSERS.items():
        if (value := parse_parameter(query, convert_name(name, units), parse)) is not None:
            overrides[name] = value / get_unit(name, units).factor if parse is parse_number else value
    min_mm, max_mm = (overrides.get(name, getattr(selection, name)) for name in ("min_width_mm", "max_width_mm"))
    if min_mm is not None and max_mm is not None and min_mm > max_mm:
        min_text, max_text = (format_width(width_mm, units) for width_mm in (min_mm, max_mm))
        raise SetupError(f"the minimum width of {min_text} is over the maximum width of {max_text}")
    return replace(selection, **overrides)
