"""GeoJSON and CSV writers, which need no optional dependency."""

import csv
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crackgauge.office.export.columns import Batch, Column, Table

COORDINATE_DECIMALS = 9
# Spreadsheets evaluate a cell that starts with one of these operators. In some locales a semicolon starts a cell.
_FORMULA_START_PATTERN = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")


def write_geojson(path: Path, tables: list[Table]) -> None:
    (table,) = tables
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    column_names = [column.name for column in table.columns]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{"type":"FeatureCollection","name":"{table.name}","features":[')
        separator = ""
        for batch in table.batches:
            geometries = shapely.from_wkb(np.array(batch["geometry"], object))
            geometries = shapely.transform(geometries, lambda lon_lat: lon_lat.round(COORDINATE_DECIMALS))
            for geometry, row in zip(shapely.to_geojson(geometries), table.iterate_rows(batch), strict=True):
                properties = encoder.encode(dict(zip(column_names, row, strict=True)))
                file.write(
                    f'{separator}\n{{"type":"Feature","properties":{properties},"geometry":{geometry or "null"}}}'
                )
                separator = ","
        file.write("\n]}\n")


def write_csv(path: Path, tables: list[Table]) -> None:
    """Write UTF-8 with a byte order mark, which Excel requires. Geometry is omitted: it can exceed a cell's limit."""
    (table,) = tables
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(column.name for column in table.columns)
        for batch in table.batches:
            writer.writerows(zip(*(_get_csv_values(column, batch) for column in table.columns), strict=True))


def _get_csv_values(column: Column, batch: Batch) -> Iterable[Any]:
    values = column.to_list(batch)
    return map(_escape_formula, values) if column.data_type == "text" else values


@lru_cache(maxsize=1024)
def _escape_formula(text: str | None) -> str | None:
    return text and _FORMULA_START_PATTERN.sub("'", text)
