"""Chainage from center lines in any direction, with the agency's measures and sections."""

import json

import numpy as np
import pyarrow as pa
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.office.roads.line_chains import chain_lines

MILE_M = 1609.344


@pytest.fixture
def make_line(office_cli):
    """Write a 900 m survey with cracks at 110, 350 and 780 m. Return a factory of center lines beside it."""
    office_cli.write_survey("s1", [office_cli.make_crack(chainage_m) for chainage_m in (110, 350, 780)], 900.0)
    return lambda *vertices_m: [office_cli.locate_east(east_m, 3) for east_m in vertices_m]


def export_chainages(office_cli, *args):
    return pytest.approx([row["chainage_m"] for row in office_cli.export_rows("cracks", *args)], abs=0.3)


@pytest.mark.parametrize("gap_m", [0, 0.05])
def test_reversed_line_is_merged(office_cli, make_line, gap_m):
    lines = [make_line(600 - gap_m, 300 + gap_m), make_line(0, 300), make_line(600, 900)]
    routes_args = office_cli.write_routes(*(({"name": "Mill Road"}, line) for line in lines))
    assert export_chainages(office_cli, *routes_args) == [110, 350, 780]
    assert {row["direction"] for row in office_cli.export_rows("cracks", *routes_args)} == {"increasing"}


@given(st.permutations(range(7)), st.sets(st.integers(0, 6), max_size=3))
def test_chain_follows_the_majority_in_any_file_order(order, reversed_indices):
    lines = [np.array([(8 + index * 1e-4, 50), (8 + (index + 1) * 1e-4, 50)]) for index in range(7)]
    shuffled = [lines[index][:: -1 if index in reversed_indices else 1] for index in order]
    np.testing.assert_array_equal(chain_lines(shuffled), lines)


def test_ring_starts_at_its_first_line():
    corners = np.array([(8, 50), (8.01, 50), (8.01, 50.01), (8, 50.01), (8, 50)])
    lines = [corners[index : index + 2] for index in range(4)]
    np.testing.assert_array_equal(chain_lines(lines), lines)


@pytest.mark.parametrize(
    ("from_key", "to_key", "unit_m"),
    [("from_measure", "to_measure", MILE_M), ("BEG_MP", "END_MP", MILE_M), ("FromMeas", "ToMeas", 0.3048),
     ("start_km", "end_km", 1000), ("Begin Point", "End Point", 1), ("FRM_DFO", "TO_DFO", MILE_M),
     ("from_metres", "to_metres", 1)],
)  # fmt: skip
def test_measures_in_any_unit_give_the_chainage(office_cli, make_line, from_key, to_key, unit_m):
    def make_feature(from_m, to_m, line):
        return {"route_id": "SR9", from_key: 12 + from_m / unit_m, to_key: 12 + to_m / unit_m}, line

    # The second line is drawn against its measures, and the third has descending measures.
    features = [(0, 300, make_line(0, 300)), (300, 600, make_line(600, 300)), (900, 600, make_line(900, 600))]
    routes_args = office_cli.write_routes(*(make_feature(*feature) for feature in features))
    assert export_chainages(office_cli, *routes_args) == [12 * unit_m + offset_m for offset_m in (110, 350, 780)]


def test_break_in_the_measures_creates_no_section(office_cli, make_line):
    routes_args = office_cli.write_routes(
        ({"ref": "B9", "from_km": 0, "to_km": 0.3}, make_line(0, 300)),
        ({"ref": "B9", "from_km": 5, "to_km": 5.6}, make_line(300, 900)),
    )
    assert export_chainages(office_cli, *routes_args) == [110, 5050, 5480]
    sections = office_cli.export_rows("sections", *routes_args, "--section-m", 300)
    assert [(row["from_m"], row["to_m"]) for row in sections] == [(0, 300), (5000, 5100), (5100, 5400), (5400, 5600)]
    assert sum(row["measured_m"] for row in sections) == pytest.approx(900, abs=2)


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
def test_m_values_give_the_chainage(office_cli, make_line, suffix):
    """The line is drawn against its M values, which are in kilometres and jump at a repeated vertex."""
    m_values = (21.6, 21.0, 20.33, 20.0)
    vertices = [(*point, 0, m_value) for point, m_value in zip(make_line(900, 300, 300, 0), m_values, strict=True)]
    path = office_cli.directory / f"lines.{suffix}"
    if suffix == "geojson":
        path.write_text(json.dumps({"type": "LineString", "coordinates": vertices}))
    else:
        wkt = f"LINESTRING ZM ({', '.join(' '.join(map(str, vertex)) for vertex in vertices)})"
        table = pa.table({"route": ["B9"], "geometry": [shapely.to_wkb(shapely.from_wkt(wkt), flavor="iso")]})
        layer_options = {"SHPT": "ARCZM"} if suffix == "shp" else {}
        options = {"geometry_name": "geometry", "geometry_type": "Unknown", "layer_options": layer_options}
        pyogrio.write_arrow(table, path, crs="EPSG:4326", **options)
    assert export_chainages(office_cli, "--routes", path) == [20121, 21050, 21480]


@pytest.mark.parametrize(
    ("properties", "expected_message", "args"),
    [
        ({"from_measure": 12}, "from_measure has no unit", ("--measure-unit", "km")),
        ({"from_measure": 12, "to_measure": 21}, "spans 100 m of line", None),
        ({"von": 12, "bis": 12.9, "from_km": "x"}, "from_km is 'x'", ("--measure-fields", "VON", "BIS")),
    ],
)
def test_ambiguous_measures_are_rejected_unless_an_option_resolves_them(
    office_cli, make_line, properties, expected_message, args
):
    routes_args = office_cli.write_routes((properties, make_line(0, 900)))
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv", *routes_args)
    assert result.exit_code == 2
    assert expected_message in result.stderr
    if args:
        assert export_chainages(office_cli, *routes_args, *args) == [12110, 12350, 12780]


def test_agency_sections_replace_the_fixed_length(office_cli, make_line):
    routes_args = office_cli.write_routes(({"ref": "B9", "from_measure": 2, "to_measure": 2.9}, make_line(0, 900)))
    path = office_cli.directory / "sections.csv"
    path.write_text("Sections 2026\nSection ID;Route;From;To\n007;B9;2,0;2,25\n008;B9;2,25;2,7\n009;B9;3;4\n")
    rows = office_cli.export_rows("sections", *routes_args, "--sections", path)
    assert [(row["section_id"], row["from_m"], row["to_m"], row["cracks"]) for row in rows] == [
        ("007", 2000, 2250, 1),
        ("008", 2250, 2700, 1),
        (None, 2700, 2800, 1),
        (None, 2800, 2900, 0),
    ]
    path.write_text("route,from_km,to_km\nB9,2,2.5\nB9,2.4,2.9\n")
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv", *routes_args, "--sections", path)
    assert (result.exit_code, "overlap" in result.stderr) == (2, True)


@pytest.mark.parametrize(("case_name", "expected_m"), [("reversed-segment-a", 350), ("agency-measures-a", 19662.1)])
def test_replayed_case_has_the_expected_chainage(office_cli, data, case_name, expected_m):
    case_directory = data.parent / "cases" / case_name
    result = office_cli.run_command("run", "--replay", case_directory / "recording", "--mm-per-px", 2)
    assert result.exit_code == 0, result.output
    (row,) = office_cli.export_rows("cracks", "--routes", case_directory / "routes.geojson")
    assert (row["chainage_m"], row["direction"]) == (pytest.approx(expected_m, abs=2), "increasing")


@pytest.mark.parametrize(
    ("properties", "expected_message"), [({"to_km": 12.3}, "from_km is empty"), ({}, "feature 1 has no measures")]
)
def test_line_with_missing_measures_is_rejected(office_cli, make_line, properties, expected_message):
    routes_args = office_cli.write_routes(
        ({"ref": "B9", **properties}, make_line(0, 300)),
        ({"ref": "B9", "from_km": 12.3, "to_km": 12.9}, make_line(300, 900)),
    )
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv", *routes_args)
    assert result.exit_code == 2
    assert expected_message in result.stderr


@pytest.mark.parametrize("properties", [{"from_measure": None}, {"f_meas": 12}])
def test_to_measure_without_a_from_measure_is_rejected(office_cli, make_line, properties):
    routes_args = office_cli.write_routes(({"route": "SR9", "to_measure": 12.9, **properties}, make_line(0, 900)))
    result = office_cli.run_command("export", "--out", office_cli.directory / "out.csv", *routes_args)
    assert result.exit_code == 2
    assert "to_measure is a to measure without a from measure" in result.stderr
