from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.errors import InputError
from edge.devices.nmea import Fix
from edge.importer.track import Track
from edge.importer.track_sources import read_track
from tests.support.media_factory import write_gpx

START_TIME = datetime(2026, 6, 30, 23, 59, 58, tzinfo=timezone.utc)
START_NS = round(START_TIME.timestamp()) * 10**9
POINTS = [(START_TIME + timedelta(seconds=index), 0.1, 52 + 1e-4 * index) for index in range(5)]


@given(st.floats(-179.9, 179.9), st.floats(0.1, 85), st.sampled_from(["gps", "dgps", "rtk", "rtk float"]))
def test_nmea_round_trip(tmp_path_factory, lon, lat, quality):
    path = tmp_path_factory.getbasetemp() / "round_trip.nmea"
    track = Track([Fix(START_NS, START_NS, lon, -lat, quality, 2.5, 10.0, 45.0)])
    path.write_bytes(b"".join(track.format_nmea(START_NS, START_NS, 0.0)))
    (fix,) = read_track([path], START_NS).fixes
    assert (fix.time_ns, fix.quality) == (START_NS, quality)
    assert (fix.lon, fix.lat) == pytest.approx((lon, -lat), abs=1e-8)
    assert (fix.uncertainty_m, fix.speed_m_s, fix.course_deg) == pytest.approx((2.5, 10, 45), abs=0.01)


@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: f"\ufeff\n{text}".replace("\n", "\r\n"),
        lambda text: text.replace("+00:00", ""),
        lambda text: text.replace("2026-06-30T23:59:58+00:00", "2026-07-01T01:59:58.000+02:00"),
        lambda text: text.replace("GPX/1/1", "GPX/1/0").replace('"1.1"', '"1.0"'),
        lambda text: text.replace("</trkpt>\n", "</trkpt></trkseg><trkseg>", 2),
        lambda text: text.replace("<trkseg>", '<trkseg><trkpt lat="1" lon="1"/>'),
    ],
)
def test_gpx_variants_give_the_same_track(tmp_path, transform_text):
    path = write_gpx(tmp_path / "a.gpx", POINTS)
    expected = read_track([path], 0)
    path.write_bytes(transform_text(path.read_text()).encode())
    assert read_track([path], 0) == expected
    assert (expected.fixes[2].speed_m_s, expected.fixes[2].course_deg) == pytest.approx((11.13, 0), abs=0.01)


def test_overlapping_files_are_merged(tmp_path):
    paths = [write_gpx(tmp_path / "a.gpx", POINTS[2:]), write_gpx(tmp_path / "b.gpx", POINTS[:3])]
    assert read_track(paths, 0).times_s.tolist() == [0, 1, 2, 3, 4]


def test_whole_second_gpx_times_are_spread(tmp_path):
    points = [(START_TIME + timedelta(seconds=index // 5), 0.1, 52 + 1e-5 * index) for index in range(3, 40)]
    track = read_track([write_gpx(tmp_path / "a.gpx", points)], 0)
    times_s = [(fix.time_ns - START_NS) / 1e9 for fix in track.fixes]
    assert times_s == pytest.approx([index / 5 for index in range(3, 40)], abs=0.07)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no position"), ("lat,lon\n1,2", "no position"), ("<gpx><trk>", "not valid GPX"), ("<kml/>", "no position")],
)
def test_unusable_track_is_rejected(tmp_path, content, message):
    (tmp_path / "a.gpx").write_text(content)
    with pytest.raises(InputError, match=f"a.gpx: .*{message}"):
        read_track([tmp_path / "a.gpx"], 0)
