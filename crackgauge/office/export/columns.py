"""Typed export tables. Rows are produced in batches, so that memory use is independent of the table's size."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from crackgauge.office.units import convert_name, convert_quantity, get_unit

BATCH_ROW_COUNT = 20_000
MAX_SHAPEFILE_NAME_LENGTH = 10
Batch = Mapping[str, Any]  # One sequence per column name, and `geometry` as WKB.

_NUMPY_DTYPES = {"text": object, "integer": np.int64, "boolean": bool}


class Column(NamedTuple):
    name: str
    data_type: Literal["text", "integer", "boolean", "float", "timestamp"]  # A timestamp is in UTC nanoseconds.
    shapefile_name: str = ""  # Required if `name` exceeds 10 characters.
    decimals: int = 3

    def convert_units(self, units: str) -> "Column":
        """Return the column with its names in `units`, and with enough decimals to keep its resolution."""
        unit = get_unit(self.name, units)
        if unit.factor == 1:
            return self
        name = convert_name(self.name, units)
        short_name = name
        if len(name) > MAX_SHAPEFILE_NAME_LENGTH:
            short_name = f"{(self.shapefile_name or self.name).rpartition('_')[0]}_{unit.symbol}"
            short_name = short_name.replace("_", "", max(len(short_name) - MAX_SHAPEFILE_NAME_LENGTH, 0))
        return Column(name, self.data_type, short_name, self.decimals + max(round(-math.log10(unit.factor)), 0))

    def to_array(self, batch: Batch) -> np.ndarray:
        """Return this column of `batch`, with None, NaN or NaT for null."""
        if self.data_type == "float":
            return np.asarray(batch[self.name], float).round(self.decimals) + 0.0  # Adding 0.0 normalizes -0.0.
        if self.data_type == "timestamp":
            time_ns = np.asarray(batch[self.name], float)
            timestamps = np.nan_to_num(time_ns / 1e6).round().astype(np.int64).astype("datetime64[ms]")
            return np.where(np.isnan(time_ns), np.datetime64("NaT", "ms"), timestamps)
        return np.asarray(batch[self.name], _NUMPY_DTYPES[self.data_type])

    def to_list(self, batch: Batch) -> list[Any]:
        """Return this column of `batch` as Python values, with None for null and timestamps in ISO 8601."""
        values = self.to_array(batch)
        if self.data_type == "timestamp":
            return [None if text == "NaT" else text for text in np.datetime_as_string(values, timezone="UTC").tolist()]
        if self.data_type == "float":
            return np.where(np.isnan(values), np.array(None), values).tolist()
        return values.tolist()


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[Column]
    row_count: int
    batches: Iterable[Batch]  # Can be iterated only once.
    summary: str = ""  # Totals for the terminal.

    def convert_units(self, units: str) -> "Table":
        """`units` is "metric" or "us"."""
        names = [column.name for column in self.columns if get_unit(column.name, units).factor != 1]
        batches = (
            {**batch, **dict(convert_quantity(name, batch[name], units) for name in names)} for batch in self.batches
        )
        return replace(self, columns=[column.convert_units(units) for column in self.columns], batches=batches)

    def iterate_rows(self, batch: Batch) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.to_list(batch) for column in self.columns), strict=True)
