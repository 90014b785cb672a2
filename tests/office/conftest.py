"""Small stores with known ground truth. A survey runs due east unless a test passes another `track`."""

import csv
import json
from dataclasses import dataclass
from datetime import datetime, timezone

import cv2
import numpy as np
import pyproj
import pytest
import shapely

from edge.store.records import (
    CrackImage,
    Gap,
    Profile,
    Progress,
    StoredCrack,
    SurveyMetadata,
    TrackPoint,
    pack_polylines,
)
from edge.store.writer import EditionWriter, create_edition_name

WGS84 = pyproj.Geod(ellps="WGS84")
ORIGIN_LON_LAT = (8.0, 50.0)
NS_PER_M = 1e8  # 10 m/s.


def locate_east(east_m, north_m=0.0, origin=ORIGIN_LON_LAT):
    """Return (lon, lat) at an offset from `origin`."""
    lon, lat, _ = WGS84.fwd(*origin, 90, east_m)
    return WGS84.fwd(lon, lat, 0, north_m)[:2]


@dataclass(frozen=True)
class CrackSpec:
    from_m: float
    width_mm: float
    length_m: float
    type: str
    offset_m: float
    end_widths_mm: tuple | None
    field_overrides: dict


def make_crack(
    from_m, width_mm=4.0, length_m=1.0, type="transverse", offset_m=0.0, end_widths_mm=None, **field_overrides
):
    """A longitudinal crack extends `length_m` from `from_m`; any other type lies across the road at `from_m`.

    The local width is `width_mm`, or changes linearly between the two `end_widths_mm`.
    """
    return CrackSpec(from_m, width_mm, length_m, type, offset_m, end_widths_mm, field_overrides)


def build_crack_record(spec, survey_id, row_id, track, start_time_ns):
    to_m = spec.from_m + (spec.length_m if spec.type == "longitudinal" else 0.0)
    center_m = (spec.from_m + to_m) / 2
    endpoints = [track(spec.from_m), track(to_m + 0.001)]
    lon, lat = track(center_m) or (None, None)
    fields = {
        "id": row_id, "crack_id": f"{survey_id}-{row_id}", "segment": 0, "frame": 0, "type": spec.type,
        "time_ns": start_time_ns + int(spec.from_m * NS_PER_M), "confidence": 0.9, "chainage_m": center_m,
        "from_m": spec.from_m, "to_m": to_m, "offset_m": spec.offset_m, "length_mm": spec.length_m * 1000,
        "width_mean_mm": spec.width_mm, "width_max_mm": spec.width_mm * 1.5, "width_uncertainty_mm": 0.1,
        "below_resolution": False, "length_px": spec.length_m * 2000, "width_mean_px": spec.width_mm * 2,
        "mm_per_px": 0.5, "scale_source": "lasers", "area_m2": None, "fragment_mm": None, "lon": lon, "lat": lat,
        "fix": "gps", "position_uncertainty_m": 2.0, "outline": None,
        "line": shapely.LineString(endpoints).wkb if all(endpoints) else None,
    }  # fmt: skip
    return StoredCrack(**fields | spec.field_overrides)


def build_profile_record(spec, row_id):
    arc_length_mm = np.linspace(0, spec.length_m * 1000, 81)
    polyline = np.zeros((len(arc_length_mm), 3))
    if spec.type == "longitudinal":
        polyline[:, 0] = spec.offset_m * 1000
        polyline[:, 1] = arc_length_mm
    else:
        polyline[:, 0] = arc_length_mm + (spec.offset_m - spec.length_m / 2) * 1000
    polyline[:, 2] = np.interp(arc_length_mm, arc_length_mm[[0, -1]], spec.end_widths_mm or [spec.width_mm] * 2)
    return Profile(row_id, pack_polylines([polyline]))


def build_crop_record(row_id):
    """Return a crop with one horizontal crack, 9 px wide, on row 60."""
    image = np.full((120, 200), 140, np.uint8)
    image[56:65, 30:171] = 20
    polyline = np.column_stack([np.linspace(30, 170, 15), np.full(15, 60), np.full(15, 9)])
    return CrackImage(row_id, cv2.imencode(".jpg", image)[1].tobytes(), pack_polylines([polyline]), 0.5)


class OfficeCli:
    """Writes a store in a temporary directory and runs the office commands on it."""

    make_crack = staticmethod(make_crack)
    locate_east = staticmethod(locate_east)

    def __init__(self, directory, cli):
        self.directory = directory
        self.store = directory / "store"
        self.cli = cli

    def write_survey(
        self,
        survey_id,
        cracks=(),
        length_m=300.0,
        gaps=(),
        track=locate_east,
        day=1,
        view_width_m=2.0,
        with_crops=True,
        finished=True,
        records=(),
        **metadata_overrides,
    ):
        """`track` maps a chainage to (lon, lat), or to None during a GNSS outage."""
        start_time_ns = int(datetime(2026, 5, day, 9, tzinfo=timezone.utc).timestamp()) * 10**9
        metadata_fields = {"route": "A1", "lane": "1", "lane_width_m": 2.5, "vehicle": "van"} | metadata_overrides
        metadata = SurveyMetadata(survey_id, **metadata_fields)
        writer = EditionWriter(self.store, metadata, create_edition_name(self.store, survey_id))
        for row_id, spec in enumerate(cracks, 1):
            writer.add_records(build_crack_record(spec, survey_id, row_id, track, start_time_ns))
            writer.add_records(build_profile_record(spec, row_id))
            if with_crops:
                writer.add_records(build_crop_record(row_id))
        if metadata.source != "reprocess":
            writer.add_records(*(Gap(*gap) for gap in gaps))
            for chainage_m in np.arange(0.5, length_m, 2).tolist():
                lon, lat = track(chainage_m) or (None, None)
                writer.add_records(
                    TrackPoint(chainage_m, start_time_ns + int(chainage_m * NS_PER_M), lon, lat, view_width_m)
                )
        writer.add_records(*records)
        end_time_ns = start_time_ns + int(length_m * NS_PER_M)
        writer.commit(Progress(9, 10, start_time_ns, end_time_ns, 0.0, length_m, view_width_m, finished=finished))

    def write_standard_survey(self, **options):
        """Write five cracks, one without a position, and a gap that covers the third 100 m section."""
        cracks = [
            make_crack(10, 2.0, 1.5),
            make_crack(50, 4.0, 2.0),
            make_crack(95, 8.0, 10.0, "longitudinal"),
            make_crack(150, 6.0, 12.0, "alligator", area_m2=45.0, fragment_mm=150.0),
            make_crack(350, 30.0, 1.0, lon=None, lat=None, line=None, fix="none"),
        ]
        self.write_survey("s1", cracks, 400.0, [(200.0, 300.0, "too dark")], **options)

    def write_routes(self, *lines, **document_members):
        """Write center lines, each (properties, points). Return the command-line arguments that select the file."""
        features = [
            {"type": "Feature", "properties": properties, "geometry": {"type": "LineString", "coordinates": points}}
            for properties, points in lines
        ]
        path = self.directory / "routes.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **document_members}))
        return "--routes", path

    def run_command(self, command, *args):
        return self.cli(command, "--store", self.store, *args)

    def export_file(self, file_name, *args):
        result = self.run_command("export", "--out", self.directory / file_name, *args)
        assert result.exit_code == 0, result.output
        return self.directory / file_name

    def export_features(self, table="cracks", *args):
        return json.loads(self.export_file("out.geojson", "--table", table, *args).read_text("utf-8"))["features"]

    def export_rows(self, table="cracks", *args):
        return [feature["properties"] for feature in self.export_features(table, *args)]

    def export_csv(self, *args):
        with self.export_file("out.csv", *args).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def office_cli(tmp_path, cli):
    return OfficeCli(tmp_path, cli)
