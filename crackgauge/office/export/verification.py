"""Completeness checks for the formats whose GDAL drivers ignore write errors, such as on a full disk."""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path
from xml.parsers import expat

SHAPEFILE_HEADER_SIZE_BYTES = 100
SHAPEFILE_INDEX_RECORD_SIZE_BYTES = 8
DBF_END_MARKER_SIZE_BYTES = 1
_INCOMPLETE_MESSAGE = "GDAL wrote an incomplete file; check that the disk has enough free space"


def verify_geopackage(path: Path, layer_name: str, row_count: int) -> None:
    """Raise `OSError` unless the layer has `row_count` rows and its spatial index, which GDAL writes on closing."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            (stored_count,) = connection.execute(f'SELECT count(*) FROM "{layer_name}"').fetchone()
            query = "SELECT 1 FROM gpkg_extensions WHERE table_name = ? AND extension_name = 'gpkg_rtree_index'"
            has_index = connection.execute(query, (layer_name,)).fetchone()
    except sqlite3.Error as error:
        raise OSError(f"{_INCOMPLETE_MESSAGE} ({error})") from error
    if stored_count != row_count or not has_index:
        raise OSError(_INCOMPLETE_MESSAGE)


def verify_kml(path: Path, row_count: int) -> None:
    """Raise `OSError` unless the file is well-formed XML with `row_count` placemarks."""
    placemark_count = 0

    def count_placemark(element_name: str) -> None:
        nonlocal placemark_count
        placemark_count += element_name == "Placemark"

    parser = expat.ParserCreate()
    parser.EndElementHandler = count_placemark
    try:
        with path.open("rb") as file:
            parser.ParseFile(file)
    except expat.ExpatError as error:
        raise OSError(f"{_INCOMPLETE_MESSAGE} ({error})") from error
    if placemark_count != row_count:
        raise OSError(_INCOMPLETE_MESSAGE)


def verify_shapefile(path: Path, row_count: int) -> None:
    """Raise `OSError` unless each of the five files has the size that its header or `row_count` implies."""
    sizes = {suffix: path.with_suffix(suffix).stat().st_size for suffix in (".shp", ".shx", ".dbf", ".prj", ".cpg")}
    if min(sizes[".shp"], sizes[".dbf"]) < SHAPEFILE_HEADER_SIZE_BYTES or not all(sizes.values()):
        raise OSError(_INCOMPLETE_MESSAGE)
    (shp_word_count,) = _unpack_header(path, ">24xi")
    dbf_row_count, dbf_header_size, dbf_row_size = _unpack_header(path.with_suffix(".dbf"), "<4xIHH")
    is_complete = (
        sizes[".shp"] == 2 * shp_word_count
        and sizes[".shx"] == SHAPEFILE_HEADER_SIZE_BYTES + SHAPEFILE_INDEX_RECORD_SIZE_BYTES * row_count
        and dbf_row_count == row_count
        and sizes[".dbf"] == dbf_header_size + dbf_row_size * row_count + DBF_END_MARKER_SIZE_BYTES
    )
    if not is_complete:
        raise OSError(_INCOMPLETE_MESSAGE)


def _unpack_header(path: Path, header_format: str) -> tuple[int, ...]:
    with path.open("rb") as file:
        return struct.unpack(header_format, file.read(struct.calcsize(header_format)))
