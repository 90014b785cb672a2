"""End-to-end tests of `run --replay` and `demo`."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from calibration.rig import resolve_rig
from crackgauge_core.simulation import scenarios
from crackgauge_core.simulation.drive import SimulatedCamera
from crackgauge_core.simulation.scoring import score_survey
from edge.config import SurveyConfig
from edge.daemon import runner
from edge.daemon.replay_edition import hash_replay_inputs
from edge.store.parts import list_parts
from edge.store.reader import Store
from tests.support.crash_injection import read_store_contents, verify_crash_recovery
from tests.support.fake_segmenter import ThresholdSegmenter

DRIVE = replace(scenarios.create_test_drives()["bounce"], dropped_frames=(11,))
SCALE_ARGS = ("--laser-spacing-mm", 150)


@pytest.fixture(scope="module")
def shared_recording(tmp_path_factory):
    return DRIVE.write_recording(tmp_path_factory.mktemp("drive"))


@pytest.fixture
def recording(shared_recording, tmp_path):
    """A copy that the test may modify."""
    return shutil.copytree(shared_recording, tmp_path / "recording")


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run_replay(cli, recording, store_path, monkeypatch):
    """A function that replays, and returns the stored cracks and the survey's entry in `status --json`."""
    monkeypatch.setattr(runner, "open_segmenter", lambda weights_path: ThresholdSegmenter())

    def run_replay(*args, input_directory=recording):
        result = cli("run", "--replay", input_directory, "--store", store_path, *args)
        assert result.exit_code == 0, result.output
        (summary,) = json.loads(cli("status", "--store", store_path, "--json").stdout)["surveys"]
        return read_store_contents(store_path)[0], summary

    return run_replay


def matches_ground_truth(cracks):
    return score_survey(list(DRIVE.compute_ground_truth()), cracks).passed


def test_input_hash_equals_that_of_existing_stores():
    assert hash_replay_inputs(12, 3456, resolve_rig(None, 150.0, None), SurveyConfig()) == "c7880068"


def test_sigkill_at_random_times_does_not_change_results(shared_recording, tmp_path):
    assert verify_crash_recovery(shared_recording, tmp_path, 5, ThresholdSegmenter) >= 1


def test_missing_rig_file_error_names_calibrate_command(cli, tmp_path):
    config_path = tmp_path / "config.yaml"
    config_path.write_text("rig: rig.yaml\nstore: {path: store}\ncamera: {driver: simulated}")
    result = cli("run", "--config", config_path)
    assert result.exit_code == 2
    assert "crackgauge calibrate" in result.stderr


def test_replay_of_same_recording_or_copy_is_idempotent(run_replay, store_path, tmp_path, cli):
    first_result = run_replay(*SCALE_ARGS, "--record", tmp_path / "copy")
    first_parts = list_parts(store_path)
    assert run_replay(*SCALE_ARGS) == first_result
    assert run_replay(*SCALE_ARGS, input_directory=tmp_path / "copy") == first_result
    assert run_replay() == first_result
    assert list_parts(store_path) == first_parts
    assert "12 frames, 3 cracks, 1 gap" in cli("status", "--store", store_path).stdout


def test_longer_recording_replaces_results_and_shorter_one_does_not(run_replay, recording):
    frames_csv = recording / "frames.csv"
    lines = frames_csv.read_text().splitlines(keepends=True)
    for line_count, expected_frame_count in ((7, 6), (len(lines), 12), (7, 12)):
        frames_csv.write_text("".join(lines[:line_count]))
        cracks, summary = run_replay(*SCALE_ARGS)
        assert summary["frames"] == expected_frame_count
    assert matches_ground_truth(cracks)


def test_damaged_part_is_quarantined_and_regenerated(run_replay, store_path, cli):
    run_replay(*SCALE_ARGS)
    part_path = next(part.path for part in list_parts(store_path) if part.kind == "results")
    part_path.write_bytes(part_path.read_bytes()[:5000])
    assert json.loads(cli("status", "--store", store_path, "--json").stdout)["damaged"] == [str(part_path)]
    cracks, _ = run_replay(*SCALE_ARGS)
    assert matches_ground_truth(cracks)
    assert len(list(store_path.glob("damaged/*/*"))) == 1


def test_missing_and_truncated_frames_become_gaps(run_replay, recording):
    (recording / "frames/000001.jpg").unlink()
    truncated_path = recording / "frames/000009.jpg"
    truncated_path.write_bytes(truncated_path.read_bytes()[:9000])
    _, summary = run_replay(*SCALE_ARGS)
    assert [round(gap["from_m"] + gap["to_m"], 1) / 2 for gap in summary["gaps"]] == [0.4, 3.6, 4.4]
    assert {gap["reason"] for gap in summary["gaps"]} == {"lost frame"}


def test_cracks_without_gnss_are_exported_with_null_geometry(run_replay, recording, store_path, cli, tmp_path):
    (recording / "track.nmea").unlink()
    cracks, _ = run_replay(*SCALE_ARGS)
    assert [(crack.line, crack.fix) for crack in cracks] == [(None, "none")] * 3
    output_path = tmp_path / "cracks.geojson"
    cli("export", "--store", store_path, "--out", output_path)
    assert [feature["geometry"] for feature in json.loads(output_path.read_text())["features"]] == [None] * 3


def test_images_give_distance_without_wheel_or_gnss(run_replay, recording):
    (recording / "track.nmea").unlink()
    lines = (recording / "frames.csv").read_text().splitlines()
    (recording / "frames.csv").write_text("\n".join(line.rsplit(",", 1)[0] for line in lines))
    cracks, summary = run_replay(*SCALE_ARGS)
    assert len(cracks) == 3
    assert summary["measured_m"] == pytest.approx(5.05, abs=0.15)


def test_metric_fields_are_null_until_replayed_with_scale(run_replay):
    cracks, summary = run_replay()
    assert {(crack.length_mm, crack.width_mean_mm, crack.offset_m) for crack in cracks} == {(None, None, None)}
    assert all(crack.width_mean_px > 2 for crack in cracks)
    assert all(crack.lon for crack in cracks)
    assert len(summary["gaps"]) == 1
    scaled_cracks, _ = run_replay(*SCALE_ARGS)
    assert matches_ground_truth(scaled_cracks)


@pytest.mark.parametrize(("mode", "min_count", "max_count"), [("all", 12, 12), ("cracked", 7, 10), ("none", 0, 0)])
def test_retained_frames_equal_original_files(run_replay, recording, store_path, mode, min_count, max_count):
    run_replay(*SCALE_ARGS, "--keep-frames", mode)
    *_, frames = read_store_contents(store_path)
    assert min_count <= len(frames) <= max_count
    assert {frame.image_bytes for frame in frames} <= {path.read_bytes() for path in recording.glob("frames/*")}


def test_full_disk_fails_replay_and_next_replay_resumes(shared_recording, program, tmp_path):
    script = """set -e; mount -t tmpfs -o size=4m none "$1"; fallocate -l 4050k "$1/filler"
        run="$0 -m tests.support.daemon_process $1 run --replay $2 --store $1/store --laser-spacing-mm 150"
        $run || echo "exit $?"; rm "$1/filler"; $run; cp -r "$1/store" "$3" """
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script_args = [sys.executable, mount_point, shared_recording, tmp_path / "store_copy"]
    process = subprocess.run(
        [program("unshare"), "-rm", "sh", "-c", script, *script_args], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "exit 1" in process.stdout
    assert "Traceback" not in process.stderr
    assert re.search("full|No space", process.stderr)
    assert matches_ground_truth(read_store_contents(tmp_path / "store_copy")[0])


def test_demo_runs_live_daemon_and_writes_report(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(scenarios, "create_demo_drive", lambda: replace(DRIVE, cameras=[SimulatedCamera("centre")]))
    result = cli("demo", "--out", tmp_path)
    assert result.exit_code == 0
    assert str(tmp_path / "report.html") in result.stdout
    printed_widths_mm = [float(width) for width in re.findall(r"([\d.]+) ± [\d.]+ mm", result.stdout)]
    for expected_crack in DRIVE.compute_ground_truth():
        assert pytest.approx(expected_crack.width_mean_mm, rel=0.1) in printed_widths_mm
    assert "Demo Road" in (tmp_path / "report.html").read_text("utf-8")
    assert Store(tmp_path).surveys()[0].drive.progress.frame_count == 12
