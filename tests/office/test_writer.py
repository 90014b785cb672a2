import json
import re
import subprocess
import sys
from datetime import datetime
from xml.etree import ElementTree

import openpyxl.utils.escape
import pyarrow.parquet
import pytest
import shapely

from crackgauge.office.export import excel

ROW_COUNTS = {"cracks": 5, "sections": 4, "gaps": 1, "sealing": 2}

INJECTION_STRINGS = ["=1+1", "<script>alert(1)</script>", "<r>007</r>", "Straße 北京 & \"B\", 'c'"]


@pytest.fixture
def read_with_ogrinfo(program):
    def read_features(path, layer=None):
        """Return each feature's fields as text, read by the system's GDAL instead of the one that wrote the file."""
        args = [program("ogrinfo"), "-ro", "-q", path, layer or "-al"]
        process = subprocess.run(args, capture_output=True, encoding="utf-8", check=True)
        assert not process.stderr
        return [
            dict(re.findall(r"^  (\w+) \(.+?\) = (.*)$", block, re.M))
            | {"wkt": next(iter(re.findall(r"^  (\w*LINESTRING.*)$", block, re.M)), None)}
            for block in process.stdout.split("OGRFeature(")[1:]
        ]

    return read_features


def test_geojson_has_one_feature_per_crack_with_the_keys_of_measure(office_cli):
    office_cli.write_standard_survey()
    features = office_cli.export_features()
    assert [feature["geometry"] and feature["geometry"]["type"] for feature in features] == ["LineString"] * 4 + [None]
    assert features[0]["geometry"]["coordinates"][0] == pytest.approx(office_cli.locate_east(10), abs=1e-8)
    expected = {
        "type": "longitudinal", "severity": "heavy", "confidence": 0.9, "length_mm": 10000, "width_mean_mm": 8,
        "width_max_mm": 12, "width_uncertainty_mm": 0.1, "below_resolution": False, "length_px": 20000,
        "width_mean_px": 16, "survey": "s1", "time_utc": "2026-05-01T09:00:09.500Z", "chainage_m": 100,
        "crack_id": "s1-3", "damaged_area_m2": 2, "review": "unreviewed",
    }  # fmt: skip
    assert {name: features[2]["properties"][name] for name in expected} == expected


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "kml"])
def test_gdal_reads_row_count_position_and_units_of_every_table(office_cli, read_with_ogrinfo, suffix):
    office_cli.write_standard_survey()
    for table, row_count in ROW_COUNTS.items():
        rows = read_with_ogrinfo(office_cli.export_file(f"{table}.{suffix}", "--table", table))
        assert len(rows) == row_count
        start = shapely.get_coordinates(shapely.from_wkt(rows[0]["wkt"]))[0]
        chainage_m = {"cracks": 10, "sections": 0, "gaps": 200, "sealing": 50}[table]
        assert start == pytest.approx(office_cli.locate_east(chainage_m), abs=2e-7)
    cracks = read_with_ogrinfo(office_cli.directory / f"cracks.{suffix}")
    assert [float(row["width_mm" if suffix == "shp" else "width_mean_mm"]) for row in cracks] == [2, 4, 8, 6, 30]
    assert float(cracks[0]["length_mm"]) == 1500
    assert cracks[4]["wkt"] is None


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_coordinate_system_is_declared(office_cli, program, suffix):
    office_cli.write_standard_survey()
    summary = subprocess.check_output(
        [program("ogrinfo"), "-so", "-al", office_cli.export_file(f"a.{suffix}")], text=True
    )
    assert 'ID["EPSG",4326]' in summary


def test_geopackage_and_workbook_contain_all_tables(office_cli, read_with_ogrinfo):
    office_cli.write_standard_survey()
    geopackage = office_cli.export_file("a.gpkg")
    workbook = openpyxl.load_workbook(office_cli.export_file("a.xlsx"))
    assert {table: len(read_with_ogrinfo(geopackage, table)) for table in ROW_COUNTS} == ROW_COUNTS
    assert {sheet.title: sheet.max_row - 1 for sheet in workbook} == ROW_COUNTS
    first_row = dict(zip(*list(workbook["cracks"].values)[:2], strict=True))
    assert (first_row["lon"], first_row["lat"]) == pytest.approx(office_cli.locate_east(10), abs=1e-8)
    assert (first_row["width_mean_mm"], first_row["time_utc"].isoformat()) == (2, "2026-05-01T09:00:01")


def test_workbook_values_equal_geojson_values(office_cli, read_with_ogrinfo):
    office_cli.write_standard_survey(route=" A1 ")
    path = office_cli.export_file("a.xlsx")
    for sheet in openpyxl.load_workbook(path, read_only=True):
        names, *rows = sheet.values
        cells = [
            [f"{value.isoformat('T', 'milliseconds')}Z" if isinstance(value, datetime) else value for value in row]
            for row in rows
        ]
        assert [dict(zip(names, row, strict=True)) for row in cells] == office_cli.export_rows(sheet.title)
    assert [float(row["length_mm"]) for row in read_with_ogrinfo(path, "cracks")] == [1500, 2000, 10000, 12000, 1000]


def test_workbook_escapes_characters_that_are_invalid_in_xml(office_cli):
    office_cli.write_standard_survey(route="a\x01_x0041_")
    cell = openpyxl.load_workbook(office_cli.export_file("a.xlsx"))["gaps"]["A2"]
    assert openpyxl.utils.escape.unescape(cell.value) == "a\x01_x0041_"


def test_geoparquet_and_csv_preserve_values(office_cli, read_with_ogrinfo):
    office_cli.write_standard_survey()
    table = pyarrow.parquet.read_table(office_cli.export_file("a.parquet"))
    assert json.loads(table.schema.metadata[b"geo"])["columns"]["geometry"]["encoding"] == "WKB"
    assert table["width_mean_mm"].to_pylist() == [2, 4, 8, 6, 30]
    assert table["lon"].null_count == table["geometry"].null_count == 1
    assert shapely.from_wkb(table["geometry"][0].as_py()).geoms[0].coords[0] == pytest.approx(
        office_cli.locate_east(10)
    )
    rows = read_with_ogrinfo(office_cli.export_file("a.csv"))
    assert [float(row["length_mm"]) for row in rows] == [1500, 2000, 10000, 12000, 1000]
    assert (float(rows[0]["lon"]), float(rows[0]["lat"])) == pytest.approx(office_cli.locate_east(10), abs=1e-8)


@pytest.mark.parametrize("name", INJECTION_STRINGS)
def test_route_name_is_written_as_text(office_cli, read_with_ogrinfo, name):
    office_cli.write_standard_survey(route=name)
    for suffix in ("geojson", "gpkg", "shp", "kml"):
        assert read_with_ogrinfo(office_cli.export_file(f"a.{suffix}"))[0]["route"] == name
    assert not ElementTree.parse(office_cli.directory / "a.kml").findall(".//{*}script")
    assert pyarrow.parquet.read_table(office_cli.export_file("a.parquet"))["route"][0].as_py() == name
    for sheet in openpyxl.load_workbook(office_cli.export_file("a.xlsx")):
        cell = sheet.cell(2, [header_cell.value for header_cell in sheet[1]].index("route") + 1)
        assert (cell.value, cell.data_type) == (name, "s")
    assert office_cli.export_csv()[0]["route"] == ("'" + name if name.startswith("=") else name)


def test_csv_escapes_formulas_but_not_negative_numbers(office_cli):
    office_cli.write_survey("s1", [office_cli.make_crack(5, offset_m=-0.5)], route="A;=1+1", lane="@x")
    (row,) = office_cli.export_csv()
    assert (row["route"], row["lane"], row["offset_m"]) == ("A;'=1+1", "'@x", "-0.5")


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "kml", "csv", "xlsx", "parquet"])
def test_empty_selection_writes_a_file_without_rows(office_cli, suffix):
    office_cli.write_standard_survey()
    for table in ROW_COUNTS:
        result = office_cli.run_command(
            "export", "--out", office_cli.directory / f"{table}.{suffix}", "--table", table, "--since", "2030-01-01"
        )
        assert (result.exit_code, result.stderr.split()[-1]) == (0, "0")
        assert "No surveyed road" in result.stderr
        assert (office_cli.directory / f"{table}.{suffix}").stat().st_size


def test_shapefile_export_replaces_previous_files_and_deletes_the_index(office_cli, read_with_ogrinfo):
    office_cli.write_standard_survey()
    office_cli.export_file("a.b.shp").with_suffix(".qix").write_text("stale")
    assert len(read_with_ogrinfo(office_cli.export_file("a.b.shp", "--type", "alligator"))) == 1
    assert sorted(path.suffix for path in office_cli.directory.glob("a.b.*")) == [
        ".cpg",
        ".dbf",
        ".prj",
        ".shp",
        ".shx",
    ]


def test_failed_export_preserves_the_previous_file(office_cli, monkeypatch):
    office_cli.write_standard_survey()
    original_contents = office_cli.export_file("a.xlsx").read_bytes()

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(excel, "_write_sheet", raise_disk_full)
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.xlsx")
    assert result.exit_code == 1
    assert "No space left" in result.stderr
    assert (office_cli.directory / "a.xlsx").read_bytes() == original_contents
    assert sorted(path.name for path in office_cli.directory.iterdir()) == ["a.xlsx", "store"]


def test_geopackage_with_a_write_ahead_log_is_not_replaced(office_cli):
    office_cli.write_standard_survey()
    office_cli.export_file("a.gpkg").with_name("a.gpkg-wal").touch()
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.gpkg")
    assert result.exit_code == 1
    assert "open in a GIS" in result.stderr


def test_damaged_part_is_reported_and_other_parts_are_exported(office_cli):
    office_cli.write_standard_survey()
    office_cli.write_survey("s2", [office_cli.make_crack(5)])
    next(office_cli.store.glob("surveys/s1/*results*")).write_bytes(b"garbage")
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.geojson")
    assert result.exit_code == 1
    assert "damaged" in result.stderr
    assert len(json.loads((office_cli.directory / "a.geojson").read_text())["features"]) == 1


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--out", "a.txt"], ".geojson .csv"),
        ([], "--out"),
        (["--out", "a.csv", "--survey", "s9"], "no survey s9; there are 1: s1"),
        (["--out", "a.csv", "--route", "B2"], "no route B2"),
        (["--out", "a.csv", "--route-field", "ref"], "a property in --routes"),
        (["--out", "a.csv", "--routes", "lines.gpkg"], "GDAL cannot read"),
        (["--out", "a.csv", "--section-m", "0"], "at least 1 m"),
        (["--out", "a.csv", "--seal-width-mm", "9", "3"], "0 <= min <= max"),
        (["--out", "a.csv", "--min-width-mm", "nan"], "0 <= min <= max"),
        (["--out", "a.csv", "--since", "01/02/2026"], "%Y-%m-%d"),
    ],
)
def test_invalid_arguments_are_rejected(office_cli, monkeypatch, args, expected_message):
    office_cli.write_standard_survey()
    monkeypatch.chdir(office_cli.directory)
    (office_cli.directory / "lines.gpkg").touch()
    result = office_cli.run_command("export", *args)
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_base_install_writes_text_formats_and_names_the_extra_for_others(office_cli):
    office_cli.write_standard_survey()
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "pyogrio", "xlsxwriter", "pandas"]))
        from click.testing import CliRunner
        from crackgauge.cli import main
        for args in ("export --out a.geojson", "export --out a.csv", "report --out a.html", "export --out a.gpkg",
                      "export --out a.xlsx"):
            result = CliRunner().invoke(main, [*args.split(), "--store", "store"])
            print(result.exit_code, "[office]" in result.output)
    """
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=office_cli.directory, text=True)
    assert stdout.splitlines() == ["0 False"] * 3 + ["2 True"] * 2


def test_routes_file_is_not_overwritten(office_cli):
    office_cli.write_standard_survey()
    routes_args = office_cli.write_routes(({"name": "M7"}, [office_cli.locate_east(0), office_cli.locate_east(300)]))
    assert office_cli.run_command("export", "--out", routes_args[1], *routes_args).exit_code == 2
