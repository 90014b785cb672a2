"""Sparse gray raster layers in a GeoPackage (OGC 12-128r19, clause 2.2).

A road fills a tiny fraction of its bounding box. A GeoTIFF would index every tile of that box.
"""

import io
import math
import sqlite3

import numpy as np
from PIL import Image
from pyproj import CRS

from edge.store.road_image import JPEG_QUALITY, NO_DATA

TILE_SIZE_PX = 256
PNG_COMPRESSION_LEVEL = 3
WGS84_EPSG_CODE = 4326

_SCHEMA_SQL = """
PRAGMA application_id = 0x47504B47; PRAGMA user_version = 10200; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER REFERENCES gpkg_spatial_ref_sys (srs_id));
CREATE TABLE gpkg_tile_matrix_set (
    table_name TEXT NOT NULL PRIMARY KEY REFERENCES gpkg_contents (table_name),
    srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys (srs_id),
    min_x DOUBLE NOT NULL, min_y DOUBLE NOT NULL, max_x DOUBLE NOT NULL, max_y DOUBLE NOT NULL);
CREATE TABLE gpkg_tile_matrix (
    table_name TEXT NOT NULL REFERENCES gpkg_contents (table_name), zoom_level INTEGER NOT NULL,
    matrix_width INTEGER NOT NULL, matrix_height INTEGER NOT NULL,
    tile_width INTEGER NOT NULL, tile_height INTEGER NOT NULL,
    pixel_x_size DOUBLE NOT NULL, pixel_y_size DOUBLE NOT NULL, PRIMARY KEY (table_name, zoom_level));
"""
_TILE_TABLE_SQL = """CREATE TABLE "{}" (
    id INTEGER PRIMARY KEY AUTOINCREMENT, zoom_level INTEGER NOT NULL, tile_column INTEGER NOT NULL,
    tile_row INTEGER NOT NULL, tile_data BLOB NOT NULL, UNIQUE (zoom_level, tile_column, tile_row))"""


def initialize_geopackage(connection: sqlite3.Connection) -> None:
    connection.executescript(_SCHEMA_SQL)
    _register_crs(connection, WGS84_EPSG_CODE)


def _register_crs(connection: sqlite3.Connection, epsg_code: int) -> None:
    crs = CRS.from_epsg(epsg_code)
    row = (crs.name, epsg_code, epsg_code, crs.to_wkt("WKT1_GDAL"))
    connection.execute("INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES (?, ?, 'EPSG', ?, ?, NULL)", row)


class TilePyramid:
    """One raster layer. Tile (0, 0) is in the north-west corner of `bounds_m`, which is (west, south, east, north)."""

    def __init__(
        self, connection: sqlite3.Connection, name: str, epsg_code: int, bounds_m: np.ndarray, pixel_size_m: float
    ) -> None:
        """`name` must contain no double quote."""
        self._connection = connection
        self._name = name
        west_m, south_m, east_m, north_m = bounds_m.tolist()
        self.origin_m = complex(west_m, north_m)
        self.tile_size_m = TILE_SIZE_PX * pixel_size_m
        self._max_zoom = max(0, math.ceil(math.log2(max(east_m - west_m, north_m - south_m) / self.tile_size_m)))
        side_m = self.tile_size_m * 2**self._max_zoom

        _register_crs(connection, epsg_code)
        connection.execute(_TILE_TABLE_SQL.format(name))
        connection.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, min_x, min_y, max_x, max_y, srs_id) "
            "VALUES (?, 'tiles', ?, ?, ?, ?, ?, ?)",
            (name, name, west_m, south_m, east_m, north_m, epsg_code),
        )
        matrix_set = (name, epsg_code, west_m, north_m - side_m, west_m + side_m, north_m)
        connection.execute("INSERT INTO gpkg_tile_matrix_set VALUES (?, ?, ?, ?, ?, ?)", matrix_set)
        for zoom in range(self._max_zoom + 1):
            zoom_pixel_size_m = pixel_size_m * 2 ** (self._max_zoom - zoom)
            matrix = (name, zoom, 2**zoom, 2**zoom, TILE_SIZE_PX, TILE_SIZE_PX, zoom_pixel_size_m, zoom_pixel_size_m)
            connection.execute("INSERT INTO gpkg_tile_matrix VALUES (?, ?, ?, ?, ?, ?, ?, ?)", matrix)

    def paint_tile(self, column: int, row: int, pixels: np.ndarray) -> None:
        """Paint a uint8 tile at full resolution over any earlier one. `NO_DATA` is transparent."""
        if pixels.any():
            earlier_pixels = self._read_tile(self._max_zoom, column, row)
            self._write_tile(self._max_zoom, column, row, np.where(pixels == NO_DATA, earlier_pixels, pixels))

    def build_overviews(self) -> None:
        """Fill the coarser zoom levels. A pixel is opaque if any of its four source pixels is."""
        query = f'SELECT DISTINCT tile_column / 2, tile_row / 2 FROM "{self._name}" WHERE zoom_level = ?'
        for zoom in range(self._max_zoom, 0, -1):
            for column, row in self._connection.execute(query, (zoom,)).fetchall():
                children = [[self._read_tile(zoom, 2 * column + x, 2 * row + y) for x in (0, 1)] for y in (0, 1)]
                mosaic = np.block(children)
                samples = np.array([mosaic[y::2, x::2] for y in (0, 1) for x in (0, 1)])
                sample_counts = np.maximum((samples != NO_DATA).sum(axis=0, dtype=np.uint16), 1)
                means = (samples.sum(axis=0, dtype=np.uint16) + sample_counts // 2) // sample_counts
                self._write_tile(zoom - 1, column, row, means.astype(np.uint8))

    def _read_tile(self, zoom: int, column: int, row: int) -> np.ndarray:
        query = f'SELECT tile_data FROM "{self._name}" WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?'
        stored_row = self._connection.execute(query, (zoom, column, row)).fetchone()
        if stored_row is None:
            return np.full((TILE_SIZE_PX, TILE_SIZE_PX), NO_DATA, np.uint8)
        return np.asarray(Image.open(io.BytesIO(stored_row[0])).getchannel("L"))

    def _write_tile(self, zoom: int, column: int, row: int, pixels: np.ndarray) -> None:
        buffer = io.BytesIO()
        if pixels.all():
            Image.fromarray(pixels).save(buffer, "JPEG", quality=JPEG_QUALITY)
        else:
            alpha = (pixels != NO_DATA) * np.uint8(255)
            Image.fromarray(np.dstack([pixels, alpha])).save(buffer, "PNG", compress_level=PNG_COMPRESSION_LEVEL)
        self._connection.execute(
            f'INSERT OR REPLACE INTO "{self._name}" (zoom_level, tile_column, tile_row, tile_data) VALUES (?, ?, ?, ?)',
            (zoom, column, row, buffer.getvalue()),
        )
