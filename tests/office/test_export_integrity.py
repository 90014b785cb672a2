"""US units, and exports that other programs can open or that fail without loss."""

import resource
import zipfile

import numpy as np
import pyogrio
import pytest

from crackgauge.office.overlay import get_width_colors

TABLE_NAMES = ("cracks", "sections", "gaps", "sealing", "zones", "indices", "work-order")
ZIP64_VERSION = 45


def test_us_units_convert_values_and_names(office_cli):
    office_cli.write_survey("s1", [office_cli.make_crack(160.9344 / 2, 25.4, 3.048)], 321.8688)
    (crack,) = office_cli.export_rows("cracks", "--units", "us")
    assert (crack["chainage_mi"], crack["length_ft"], crack["width_mean_in"]) == (0.05, 10, 1)
    assert crack["damaged_area_ft2"] == pytest.approx(10 * 0.2 / 0.3048)
    sections = office_cli.export_rows("sections", "--units", "us")
    assert [(row["to_mi"], row["measured_ft"], row["crack_ft"]) for row in sections] == [(0.1, 528, 10), (0.2, 528, 0)]


@pytest.mark.parametrize("table_name", TABLE_NAMES)
def test_every_table_has_valid_shapefile_names_in_both_units(office_cli, recwarn, table_name):
    """GDAL warns when it shortens or renames a field."""
    office_cli.write_standard_survey()
    for units in ("metric", "us"):
        path = office_cli.export_file("a.shp", "--table", table_name, "--units", units)
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]
    assert not [name for name in pyogrio.read_info(path)["fields"] if name.endswith(("_m", "_mm", "_m2", "_kg"))]


def test_workbook_holds_the_requested_tables_without_zip64(office_cli):
    office_cli.write_standard_survey()
    path = office_cli.export_file("a.xlsx", *(arg for name in TABLE_NAMES for arg in ("--table", name)))
    assert tuple(name for name, _ in pyogrio.list_layers(path)) == TABLE_NAMES
    with zipfile.ZipFile(path) as archive:
        assert all(member.extract_version < ZIP64_VERSION for member in archive.infolist())


@pytest.mark.parametrize("suffix", ["kml", "shp", "gpkg", "geojson", "csv", "parquet", "xlsx"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # GDAL's own reports of the failed writes.
def test_export_to_a_nearly_full_disk_fails_and_keeps_the_previous_file(office_cli, suffix):
    """A file size limit makes writes fail as a full disk does, also inside GDAL."""
    office_cli.write_standard_survey()
    path = office_cli.export_file(f"a.{suffix}")
    contents = {path: path.read_bytes() for path in office_cli.directory.glob("a.*")}
    full_size_bytes = max(map(len, contents.values()))
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit_bytes in (0, full_size_bytes // 2, full_size_bytes - 20):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, original_limits[1]))
        try:
            result = office_cli.run_command("export", "--out", path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
        assert (result.exit_code, "cannot write" in result.stderr) == (1, True), limit_bytes
        assert {path: path.read_bytes() for path in office_cli.directory.glob("a.*")} == contents


def test_overlay_color_depends_only_on_the_width():
    fine_colors = get_width_colors(np.array([1.0, 3.0]), "mm")
    wide_colors = get_width_colors(np.array([3.0, 200.0]), "mm")
    assert fine_colors[1].tolist() == wide_colors[0].tolist()
    assert len({tuple(color) for color in (*fine_colors, *wide_colors)}) == 3
