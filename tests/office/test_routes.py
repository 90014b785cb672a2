import json

import pyproj
import pytest


def make_feature(properties, *points):
    return {"type": "Feature", "properties": properties, "geometry": {"type": "LineString", "coordinates": points}}


VALID_COORDINATES = ([8, 50], [8.01, 50])


def test_projected_unordered_center_lines_are_read(office_cli):
    """The file has a projected CRS, unordered features, elevations, a byte order mark and a custom name property."""
    office_cli.write_survey("s1", [office_cli.make_crack(250)])
    to_grid = pyproj.Transformer.from_crs(4326, 25832, always_xy=True)
    features = []
    for feature_id, (name, bounds_m) in enumerate([("B 9", (100, 300)), ("B\xa09 \0", (0, 100))]):
        points = [(*to_grid.transform(*office_cli.locate_east(east_m, 3)), 112.0) for east_m in bounds_m]
        features.append(({"STRASSE": name, "id": feature_id}, points))
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::25832"}}
    option, path = office_cli.write_routes(*features, crs=crs)
    path.write_text(path.read_text(), "utf-8-sig")
    (row,) = office_cli.export_rows("cracks", option, path, "--route-field", "Strasse")
    assert row["route"] == "B 9"
    assert row["chainage_m"] == pytest.approx(250, abs=0.05)


@pytest.mark.parametrize(
    ("features", "expected_message"),
    [
        (
            [make_feature({"name": "A"}, [430000, 5540000], [431000, 5540000])],
            "feature 1: its coordinates are not longitude",
        ),
        ([make_feature({"name": "A", "start_m": "12+500"}, *VALID_COORDINATES)], "start_m is '12+500'"),
        ([make_feature({"name": "A", "start_m": 0}, *VALID_COORDINATES)] * 2, "both cover chainage 0"),
        ([make_feature({"STRASSE": "A"}, *VALID_COORDINATES)] * 2, "holds the route name; available: strasse"),
        ([{"type": "Feature", "geometry": {"type": "Point", "coordinates": [8, 50]}}], "no LineString"),
        ([3], "not a GeoJSON FeatureCollection"),
    ],
)
def test_invalid_center_lines_are_rejected(office_cli, features, expected_message):
    office_cli.write_standard_survey()
    path = office_cli.directory / "routes.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv", "--routes", path)
    assert result.exit_code == 2
    assert expected_message in result.stderr
