from dataclasses import replace

import numpy as np
import pytest

from crackgauge_core.geodesy import apply_offset, compute_distance_m, compute_offset
from edge.config import SurveyConfig
from edge.devices.nmea import Fix, FixAssembler, SentenceExtractor
from edge.survey.frames import CaptureEvent
from edge.survey.georeferencing import georeference_frames
from edge.survey.gnss_outliers import reject_outliers

ORIGIN = (8.3, 50.1)


def create_fixes(speed_m_s=10.0, rate_hz=5, duration_s=20, jump_m=(0, 0), jump_times_s=(0, 0)):
    """A drive to the east, whose positions are offset by `jump_m` (east, north) during `jump_times_s`."""
    fixes = []
    for time_s in np.arange(duration_s * rate_hz + 1) / rate_hz:
        offset_m = np.array(jump_m) * (jump_times_s[0] <= time_s < jump_times_s[1])
        lon, lat = apply_offset(*ORIGIN, offset_m + np.array([speed_m_s * time_s, 0]))
        fixes.append(Fix(round(time_s * 1e9), round(time_s * 1e9), lon, lat, "gps", 4.0, speed_m_s, 90.0))
    return fixes


@pytest.mark.parametrize("has_velocity", [True, False])
@pytest.mark.parametrize("jump_m", [(30, 0), (-30, 0), (0, 30), (4000, 4000)])
@pytest.mark.parametrize(
    ("rate_hz", "jump_times_s"), [(5, (8, 8.6)), (5, (0, 0.6)), (5, (2, 2.6)), (5, (2.8, 3.4)), (1, (8, 9))]
)
def test_jump_changes_neither_position_nor_chainage(rate_hz, jump_times_s, jump_m, has_velocity):
    fixes = create_fixes(rate_hz=rate_hz, duration_s=12, jump_m=jump_m, jump_times_s=jump_times_s)
    if not has_velocity:
        fixes = [replace(fix, speed_m_s=None, course_deg=None) for fix in fixes]
    times_s = np.arange(1, 11, 0.25)
    captures = [CaptureEvent(index, round(time_s * 1e9), None, bytes) for index, time_s in enumerate(times_s)]
    events = sorted([*fixes, *captures], key=lambda event: event.timestamp_ns)
    poses = [frame.pose for frame in georeference_frames(events, SurveyConfig())]
    positions_m = np.array([compute_offset(*ORIGIN, pose.lon, pose.lat) for pose in poses])
    assert positions_m == pytest.approx(np.outer(times_s, [10, 0]), abs=0.02)
    assert [pose.chainage_m for pose in poses] == pytest.approx(10 * (times_s - 1), abs=0.02)


def test_persistent_offset_is_adopted_gradually_within_reported_uncertainty():
    fixes = create_fixes(duration_s=60, jump_m=(30, 0), jump_times_s=(8, 99))
    filtered_fixes = list(reject_outliers(fixes))
    assert filtered_fixes[-1] == fixes[-1]
    assert np.diff([compute_offset(*ORIGIN, fix.lon, fix.lat)[0] for fix in filtered_fixes]).max() < 5
    for fix, filtered_fix in zip(fixes, filtered_fixes, strict=True):
        assert compute_distance_m(fix.lon, fix.lat, filtered_fix.lon, filtered_fix.lat) < filtered_fix.uncertainty_m


@pytest.mark.parametrize("velocity_fields", [{"speed_m_s": 0.0}, {"course_deg": 0.0}, {"speed_m_s": 90.0}])
def test_wrong_velocity_does_not_override_consistent_positions(velocity_fields):
    fixes = [replace(fix, **velocity_fields) for fix in create_fixes(speed_m_s=25, rate_hz=1)]
    assert list(reject_outliers(fixes)) == fixes


def test_real_drive_changes_only_at_its_jumps(data):
    """At two times, the log's position jumps while its velocity is steady."""
    assembler = FixAssembler(0)
    sentences = SentenceExtractor().feed((data / "nmea/long_drive.nmea").read_bytes())
    fixes = [replace(fix, timestamp_ns=fix.time_ns) for sentence in sentences for fix in assembler.feed(sentence)]
    unchanged_fixes = set(fixes) & set(reject_outliers(fixes))
    assert 0.99 < len(unchanged_fixes) / len(fixes) < 1
