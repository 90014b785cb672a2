"""GeoPackage, Shapefile and KML writers through GDAL, and a GeoParquet writer through Arrow."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import pyogrio

from crackgauge.office.export.columns import Batch, Table
from crackgauge.office.export.verification import verify_geopackage, verify_kml, verify_shapefile

GEOPACKAGE_VERSION = "1.2"  # Older QGIS releases warn about 1.4.
_ARROW_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "float": pa.float64(),
    "timestamp": pa.timestamp("ms", "UTC"),
}
_KML_NAME_COLUMNS = ("crack_id", "reason", "rank", "from_m", "from_mi")  # The first that a table has names a placemark.
_WKB_HEADER_SIZE_BYTES = 5
# Maps a WKB LineString header, in either byte order, to the header of a MultiLineString with one part.
_MULTILINESTRING_HEADERS = {
    b"\x01\x02\0\0\0": b"\x01\x05\0\0\0\x01\0\0\0",
    b"\0\0\0\0\x02": b"\0\0\0\0\x05\0\0\0\x01",
}


def write_geopackage(path: Path, tables: list[Table]) -> None:
    for table in tables:
        _write_layer(path, table.name, _create_reader(table), "GPKG", dataset_options={"VERSION": GEOPACKAGE_VERSION})
        verify_geopackage(path, table.name, table.row_count)


def write_shapefile(path: Path, tables: list[Table]) -> None:
    (table,) = tables
    reader = _create_reader(table, use_shapefile_names=True, timestamps_as_text=True)
    _write_layer(path, table.name, reader, "ESRI Shapefile", encoding="UTF-8", layer_options={"2GB_LIMIT": "YES"})
    verify_shapefile(path, table.row_count)


def write_kml(path: Path, tables: list[Table]) -> None:
    (table,) = tables
    reader = _create_reader(table, timestamps_as_text=True)
    name_column = next(name for name in _KML_NAME_COLUMNS if name in reader.schema.names)
    _write_layer(path, table.name, reader, "KML", dataset_options={"NameField": name_column})
    verify_kml(path, table.row_count)


def write_geoparquet(path: Path, tables: list[Table]) -> None:
    """Write GeoParquet 1.1. Omitting `crs` declares WGS 84 longitude and latitude."""
    (table,) = tables
    reader = _create_reader(table)
    geometry_metadata = {"encoding": "WKB", "geometry_types": ["MultiLineString"]}
    metadata = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": geometry_metadata}}
    schema = reader.schema.with_metadata({"geo": json.dumps(metadata)})
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in reader:
            writer.write_batch(batch)


def _to_multilinestring(wkb: bytes | None) -> bytes | None:
    """Promote a LineString, because ArcGIS requires one geometry type per layer."""
    return wkb and _MULTILINESTRING_HEADERS.get(wkb[:_WKB_HEADER_SIZE_BYTES], b"") + wkb


def _create_reader(
    table: Table, *, use_shapefile_names: bool = False, timestamps_as_text: bool = False
) -> pa.RecordBatchReader:
    """Return the table as an Arrow stream, with `geometry` as its last column."""
    text_columns = {column for column in table.columns if timestamps_as_text and column.data_type == "timestamp"}
    fields = []
    for column in table.columns:
        name = column.shapefile_name if use_shapefile_names and column.shapefile_name else column.name
        fields.append((name, pa.string() if column in text_columns else _ARROW_TYPES[column.data_type]))
    schema = pa.schema([*fields, ("geometry", pa.binary())])

    def convert_batch(batch: Batch) -> pa.RecordBatch:
        columns = [
            column.to_list(batch) if column in text_columns else column.to_array(batch) for column in table.columns
        ]
        columns.append([_to_multilinestring(wkb) for wkb in batch["geometry"]])
        arrays = [pa.array(values, field.type, from_pandas=True) for values, field in zip(columns, schema, strict=True)]
        return pa.record_batch(arrays, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(convert_batch, table.batches))


def _write_layer(path: Path, layer_name: str, reader: pa.RecordBatchReader, driver: str, **options: Any) -> None:
    geometry_options = {"geometry_name": "geometry", "geometry_type": "MultiLineString", "crs": "EPSG:4326"}
    try:
        pyogrio.write_arrow(reader, path, layer=layer_name, driver=driver, **geometry_options, **options)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"GDAL could not write the layer {layer_name}: {error}") from error
