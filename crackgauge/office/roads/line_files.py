"""Readers of line features from GeoJSON, GeoPackage and Shapefile. They raise `ValueError` for invalid content."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from crackgauge.office.roads.measures import normalize_key

MEASURE_INDEX = 3  # A GeoJSON position is (x, y, z, measure).
MAX_FILE_SIZE_MB = 256
GDAL_SUFFIXES = (".gpkg", ".shp")
UNSUPPORTED_SUFFIXES = (".kml", ".kmz", ".zip", ".dbf", ".shx")
WGS84_NAME = "OGC:CRS84"
SHAPEFILE_NO_DATA_LIMIT = -1e38  # A lower M value means null, by the Shapefile specification.

# A feature's properties, and its lines as rows of (x, y, M value or NaN) in the file's coordinate system.
_SourceFeature = tuple[dict[str, Any], list[np.ndarray]]


class LineFeature(NamedTuple):
    number: int  # From 1, in file order.
    properties: dict[str, Any]  # With normalized keys, and without null or empty values.
    lines: list[np.ndarray]  # Each has shape (vertex_count, 3): lon, lat, and the M value or NaN.


def read_line_features(path: Path, layer_name: str | None) -> list[LineFeature]:
    """Return the features that have a line, in WGS 84."""
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise ValueError("expected .geojson, .gpkg or .shp; convert the layer (in QGIS: Export, Save Features As)")
    if path.stat().st_size > MAX_FILE_SIZE_MB << 20:
        raise ValueError(f"the file exceeds {MAX_FILE_SIZE_MB} MB; remove the routes that were not surveyed")
    crs_name, source_features = _read_gdal_layer(path, layer_name) if suffix in GDAL_SUFFIXES else _read_geojson(path)
    to_wgs84 = pyproj.Transformer.from_crs(crs_name, WGS84_NAME, always_xy=True)
    features = []
    for number, (properties, source_lines) in enumerate(source_features, 1):
        lines = [_transform_line(line, to_wgs84) for line in source_lines if np.diff(line[:, :2], axis=0).any()]
        if not all((np.abs(line[:, :2]) <= (360, 90)).all() for line in lines):
            raise ValueError(
                f"feature {number}: its coordinates are not longitude, latitude; "
                "save the file with its coordinate system, or in WGS 84 (EPSG:4326)"
            )
        if lines:
            values = {normalize_key(key): value for key, value in properties.items() if value not in (None, "")}
            features.append(LineFeature(number, values, lines))
    if not features:
        raise ValueError("the file has no LineString or MultiLineString")
    return features


def _transform_line(line: np.ndarray, to_wgs84: pyproj.Transformer) -> np.ndarray:
    m_values = np.where(line[:, 2] < SHAPEFILE_NO_DATA_LIMIT, np.nan, line[:, 2])
    return np.column_stack([*to_wgs84.transform(*line[:, :2].T.tolist()), m_values])


def _read_geojson(path: Path) -> tuple[str, list[_SourceFeature]]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is not valid GeoJSON in UTF-8: {error}") from None
    try:
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        # RFC 7946 allows only WGS 84, but QGIS and ArcGIS also write other systems and declare them in `crs`.
        crs_name = document["crs"]["properties"]["name"] if document.get("crs") else WGS84_NAME
        return crs_name, [
            (dict(feature.get("properties") or {}), list(_parse_geojson_lines(feature.get("geometry", feature))))
            for feature in features
        ]
    except (TypeError, AttributeError, LookupError):
        raise ValueError("the file is not a GeoJSON FeatureCollection of lines") from None


def _parse_geojson_lines(geometry: Any) -> Iterator[np.ndarray]:
    """A position's fourth element is its M value. Other geometry types yield nothing."""
    if geometry and geometry["type"] in ("LineString", "MultiLineString"):
        for positions in [geometry["coordinates"]] if geometry["type"] == "LineString" else geometry["coordinates"]:
            rows = [
                (position[0], position[1], position[MEASURE_INDEX] if len(position) > MEASURE_INDEX else None)
                for position in positions
            ]
            yield np.array(rows, float).reshape(-1, 3)


def _read_gdal_layer(path: Path, layer_name: str | None) -> tuple[str, list[_SourceFeature]]:
    import pyogrio  # Imported lazily, because it belongs to the `office` extra.

    with warnings.catch_warnings():
        # This warning concerns the declared layer type only. The Arrow stream keeps the M values.
        warnings.filterwarnings("ignore", "Measured .M. geometry types")
        try:
            layer_names = [
                name
                for name, geometry_type in pyogrio.list_layers(path)
                if geometry_type and _may_contain_lines(geometry_type)
            ]
            metadata, table = pyogrio.read_arrow(path, layer=_select_layer(layer_names, layer_name))
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise ValueError(f"GDAL cannot read the file: {error}") from None
    geometry_column = metadata["geometry_name"] or "wkb_geometry"
    features: list[_SourceFeature] = []
    for properties in table.to_pylist():
        try:
            parts = shapely.get_parts(shapely.from_wkb(properties.pop(geometry_column)))
        except (shapely.errors.ShapelyError, NotImplementedError) as error:
            raise ValueError(f"feature {len(features) + 1}: {error}; convert it to a LineString") from None
        lines = [shapely.get_coordinates(part, include_m=True) for part in parts if part.geom_type == "LineString"]
        features.append((properties, lines))
    return metadata["crs"] or WGS84_NAME, features


def _may_contain_lines(geometry_type: str) -> bool:
    return "LineString" in geometry_type or geometry_type == "Unknown"


def _select_layer(layer_names: list[str], requested_name: str | None) -> str:
    if not layer_names:
        raise ValueError("the file has no layer of LineString or MultiLineString features")
    if requested_name in layer_names or (requested_name is None and len(layer_names) == 1):
        return requested_name or layer_names[0]
    raise ValueError(f"set --route-layer to the layer of center lines; available: {', '.join(layer_names)}")
