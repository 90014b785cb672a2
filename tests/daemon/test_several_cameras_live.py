"""The live daemon with several cameras, and their configuration and recording."""

import subprocess
import sys
from dataclasses import replace

import pytest

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.simulation.scenarios import create_lane_drive, create_linear_crack
from crackgauge_core.simulation.scoring import score_survey
from edge.config import read_config
from edge.playback import create_simulated_timeline
from edge.survey.recording import Recording
from tests.support.daemon_harness import DaemonHarness
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.simulated_survey import replay_into_store

CAMERAS_YAML = "cameras: [{name: left, offset_right_m: -0.9}, {name: right, offset_right_m: 0.9}]"


def test_other_cameras_continue_when_one_is_disconnected(tmp_path):
    cracks = [create_linear_crack((-1.5, 1), (1.5, 1.1), 9), create_linear_crack((-1.4, 6), (0.2, 6.1), 8)]
    drive = replace(create_lane_drive(), speeds=((0, 2), (4, 2)), cracks=cracks)
    timeline = create_simulated_timeline(drive)

    def load_right_frame(frame_index):
        if frame_index == 3:
            daemon.playback.disconnected_devices.add("camera 2")
        return timeline.frame_loaders[2](frame_index)

    frame_loaders = [*timeline.frame_loaders[:2], load_right_frame]
    with DaemonHarness(
        tmp_path / "store",
        drive,
        replace(timeline, frame_loaders=frame_loaders),
        recording_directory=tmp_path / "drive",
    ) as daemon:
        live_store, _ = daemon.wait_for_survey()
    replay_store = replay_into_store(
        tmp_path / "drive", tmp_path / "replay", drive.laser_spacing_mm, ThresholdSegmenter()
    )
    for store, expected_reason in ((live_store, "camera lost"), (replay_store, "lost frame")):
        (survey,) = store.surveys()
        score = score_survey(list(drive.compute_ground_truth()), list(store.cracks(survey)))
        assert score.passed, score
        (gap,) = store.strip_gaps(survey)
        assert (gap.camera, gap.reason) == ("right", expected_reason)
        assert gap.from_m == pytest.approx(2.7 + 0.544, abs=0.05)
        assert gap.to_m >= survey.drive.progress.to_m - 0.05
        assert not store.gaps(survey)


def test_two_gige_cameras_through_aravis(program, tmp_path):
    """Aravis discovery sends broadcasts, so the test runs in a network namespace with only loopback."""
    pytest.importorskip("gi", reason="needs PyGObject")
    ip = program("ip")
    script = f'{ip} link set lo up && {ip} address add 127.0.0.2/8 dev lo && exec "$0" -m "$@"'
    command = [
        program("unshare"),
        "-rn",
        "sh",
        "-c",
        script,
        sys.executable,
        "tests.support.gige_camera_pair",
        tmp_path,
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout.strip()) == (0, "passed"), process.stderr


@pytest.mark.parametrize(
    ("second_entry", "expected_message"),
    [
        ("name: LEFT, driver: aravis, device: b, offset_right_m: 1", "two cameras have the name 'LEFT'"),
        ("name: right, driver: aravis, device: b", "same offset_right_m"),
        ("name: right, driver: aravis, device: a, offset_right_m: 1", "same device 'a'"),
        ("name: right, driver: simulated, offset_right_m: 1", "same driver"),
        ("name: right, driver: aravis, device: b, offset_right_m: 900", "cameras.1.offset_right_m"),
        ("name: ../right, driver: aravis, device: b, offset_right_m: 1", "cameras.1.name"),
    ],
)
def test_invalid_camera_list_is_rejected(tmp_path, second_entry, expected_message):
    (tmp_path / "van.yaml").write_text(f"cameras: [{{name: left, driver: aravis, device: a}}, {{{second_entry}}}]")
    with pytest.raises(SetupError, match=expected_message):
        read_config(tmp_path / "van.yaml")


@pytest.mark.parametrize(
    "rows",
    [
        ["a,00.100,1,left", "b,00.099,1, Right", "c,00.200,2,left", "d,00.201,2,right"],
        ["a,00.100,1,left", "c,00.200,2,left", "b,00.099,1,right", "d,00.201,2,right"],
    ],
    ids=["by trigger", "by camera"],
)
def test_rows_are_sorted_by_trigger(tmp_path, rows):
    lines = ["file,time_utc,distance_m,camera", *(row.replace(",00.", ",2026-05-12T09:30:00.") for row in rows)]
    (tmp_path / "frames.csv").write_text("\r\n".join(lines), "utf-8-sig")
    (tmp_path / "recording.yaml").write_text(CAMERAS_YAML)
    recording = Recording(tmp_path)
    assert recording.image_names == ["b", "a", "c", "d"]
    assert recording.camera_indices.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("metadata_text", "header", "expected_message"),
    [("", "camera", "does not list"), (CAMERAS_YAML, "camera", "does not list"), (CAMERAS_YAML, "note", "camera")],
)
def test_frame_of_an_unknown_camera_is_rejected(tmp_path, metadata_text, header, expected_message):
    rows = "a,2026-05-12T09:30:00Z,left\nb,2026-05-12T09:30:00Z,rear\n"
    (tmp_path / "frames.csv").write_text(f"file,time_utc,{header}\n{rows}")
    (tmp_path / "recording.yaml").write_text(metadata_text)
    with pytest.raises(InputError, match=expected_message):
        Recording(tmp_path)
