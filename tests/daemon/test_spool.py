import json
from contextlib import closing

import pytest

from calibration.rig import Rig
from crackgauge_core.errors import InputError
from edge.config import SurveyConfig
from edge.daemon.spool import create_spool, list_spools
from edge.daemon.spool_schema import CaptureRecord, EndMarker, SpoolManifest, decode_record
from edge.daemon.spool_writer import SpoolWriter

SECOND_NS = 10**9
MANIFEST = SpoolManifest(survey_config=SurveyConfig(), rig=Rig(), has_gnss=False, utc_offset_ns=0)


@pytest.fixture
def spool(tmp_path):
    return create_spool(tmp_path, "survey", MANIFEST)


def write_frames(spool, frame_count, has_wheel=True):
    """Write one frame per second at 4 m/s, two frames per segment, without an end marker."""
    with closing(SpoolWriter(spool, segment_size_bytes=10)) as writer:
        for event_number in range(1, frame_count + 1):
            writer.add_frame(
                event_number * SECOND_NS, 4.0 * event_number if has_wheel else None, b"jpeg %d" % event_number
            )
        writer.flush()


def test_frames_round_trip_across_segments(spool, tmp_path):
    write_frames(spool, 3)
    (listed_spool,) = list_spools(tmp_path)
    assert listed_spool.read_manifest() == MANIFEST
    assert [event.load_image() for event in listed_spool.read_events(lambda: False)] == [
        b"jpeg 1",
        b"jpeg 2",
        b"jpeg 3",
    ]


@pytest.mark.parametrize(
    ("last_committed_number", "expected_segments"), [(1, [1, 3, 5]), (2, [3, 5]), (3, [3, 5]), (5, [5])]
)
def test_delete_committed_segments(spool, last_committed_number, expected_segments):
    write_frames(spool, 5)
    spool.delete_committed_segments(last_committed_number)
    assert sorted(int(path.stem) for path in spool.list_segment_paths()) == expected_segments


@pytest.mark.parametrize(
    ("has_wheel", "restart_time_s", "expected_time_s", "expected_distance_m"),
    [
        pytest.param(True, 13, 13, 52, id="short downtime"),
        pytest.param(True, 500, 4, 16, id="long downtime"),
        pytest.param(True, 1, 4, 16, id="clock reset by reboot"),
        pytest.param(False, 13, 4, None, id="no wheel"),
    ],
)
def test_recovery_appends_one_gap(spool, has_wheel, restart_time_s, expected_time_s, expected_distance_m):
    write_frames(spool, 3, has_wheel)
    with spool.events_path.open("ab") as events_file:
        events_file.write(b'{"shot":[4,\0\0')
    spool.recover_after_crash(restart_time_s * SECOND_NS)
    spool.recover_after_crash(restart_time_s * SECOND_NS)
    records = [decode_record(line) for line in spool.events_path.read_bytes().splitlines()]
    expected_record = CaptureRecord(4, expected_time_s * SECOND_NS, expected_distance_m, "power cut or crash")
    assert records[3:] == [None, expected_record, EndMarker()]


@pytest.mark.parametrize("changed_fields", [{"version": 2}, {"unknown_key": 1}])
def test_unsupported_manifest_is_rejected(spool, changed_fields):
    spool.manifest_path.write_text(json.dumps(json.loads(spool.manifest_path.read_text()) | changed_fields))
    with pytest.raises(InputError, match="newer version"):
        spool.read_manifest()


def test_crash_ends_every_camera_with_a_gap(spool):
    with closing(SpoolWriter(spool)) as writer:
        for camera_index in range(3):
            writer.add_status_event(SECOND_NS, 4.0, None, camera_index)
        writer.flush()
    spool.recover_after_crash(2 * SECOND_NS)
    events = list(spool.read_events(lambda: False))[3:]
    assert [(event.frame_index, event.camera_index) for event in events] == [(4, 0), (5, 1), (6, 2)]
    assert {event.gap_reason for event in events} == {"power cut or crash"}
