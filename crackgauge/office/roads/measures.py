"""The names and units under which agencies store route names and measures."""

import re
import unicodedata
from collections.abc import Iterable

METERS_PER_UNIT = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "mi": 1609.344}
MAX_UNIT_RATIO = 1.2  # Between the measures in an inferred unit and the geodesic length. Km and miles differ by 1.6.
NAME_KEYS = ("route", "route_id", "routeid", "route_name", "ref", "name", "road", "id")

_UNIT_BY_SUFFIX = {
    **{unit: unit for unit in METERS_PER_UNIT},
    **dict.fromkeys(("mp", "mile", "miles", "milepost", "milepoint", "milept"), "mi"),
    **dict.fromkeys(("meter", "meters", "metre", "metres"), "m"),
    "feet": "ft",
}
# `measu` and `poin` are what a Shapefile's 10-character limit leaves.
_MEASURE_PATTERN = r"(?:meas(?:ure?|u)?|point?|chainage|station|sta|dfo)"
_FROM_PREFIX_PATTERN = r"(?:start|from|frm|begin|beg|b(?=mp))"
_TO_PREFIX_PATTERN = r"(?:end|to|e(?=mp))"


def normalize_key(key: str) -> str:
    """Return a field name in lower case, with one underscore for each run of other characters."""
    return re.sub(r"[\W_]+", "_", key.lower()).strip("_")


def normalize_name(value: object) -> str:
    """Collapse whitespace and control characters, so that visually equal names identify one route."""
    text = "" if value is None else unicodedata.normalize("NFC", str(value))
    return re.sub(r"[\s\x00-\x1f]+", " ", text).strip()


def _match_measure_key(key: str, prefix_pattern: str) -> re.Match[str] | None:
    unit_pattern = "|".join(_UNIT_BY_SUFFIX)
    return re.fullmatch(rf"{prefix_pattern}_?{_MEASURE_PATTERN}?_?({unit_pattern})?", normalize_key(key))


def find_measure_keys(keys: Iterable[str]) -> tuple[str | None, str | None]:
    """Return the keys that hold the from and to measures, such as `from_measure` and `end_mp`, or None for each."""
    ordered_keys = sorted(keys, key=lambda key: (get_key_unit(key) != "m", get_key_unit(key) is None, key))
    from_key = next((key for key in ordered_keys if _match_measure_key(key, _FROM_PREFIX_PATTERN)), None)
    to_keys = (key for key in ordered_keys if _match_measure_key(key, _TO_PREFIX_PATTERN))
    return from_key, next((key for key in to_keys if from_key and get_key_unit(key) == get_key_unit(from_key)), None)


def find_to_key(keys: Iterable[str]) -> str | None:
    """Return a key that names a to measure, whether or not a from measure accompanies it."""
    return next((key for key in sorted(keys) if _match_measure_key(key, _TO_PREFIX_PATTERN)), None)


def get_key_unit(key: str) -> str | None:
    """Return the unit that a measure's field name states, if any."""
    match = _match_measure_key(key, f"(?:{_FROM_PREFIX_PATTERN}|{_TO_PREFIX_PATTERN})")
    return _UNIT_BY_SUFFIX.get(match[1]) if match else None


def infer_unit(meters_per_unit: float) -> str | None:
    """Return the unit whose size is close to `meters_per_unit`, if any."""
    ratios = ((unit, meters_per_unit / size_m) for unit, size_m in METERS_PER_UNIT.items())
    return next((unit for unit, ratio in ratios if 1 / MAX_UNIT_RATIO <= ratio <= MAX_UNIT_RATIO), None)
