"""Files written by commit 70d0f93 open, resume and export as they did. `generate_fixtures.py` describes them.

Stored values are compared exactly. Values that are measured again have a tolerance, because the weights may change.
"""

import csv
import hashlib
import json
import os
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from calibration import rig as rig_module

RELEASED_COMMIT = "70d0f93"
FIXTURE_ARCHIVE = Path(__file__).with_name(f"fixtures_{RELEASED_COMMIT}.tar.xz")
INTERRUPTED_SURVEY_ID = "20260512-093000-van-7-0a1b2c"
# Ratings, areas and metres by width are computed on reading, and have changed; see CHANGELOG.md.
UNCHANGED_SECTION_COLUMNS = ("route", "survey", "from_m", "to_m", "cracks", "rejected", "crack_m", "damaged_area_m2")


@pytest.fixture
def fixtures(tmp_path):
    with tarfile.open(FIXTURE_ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def run_cli(cli):
    def run_and_check(*args):
        result = cli(*args)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_and_check


@pytest.fixture
def export_table(run_cli, tmp_path):
    def export_rows(store_directory, table_name, *args):
        output_path = tmp_path / "export.csv"
        run_cli("export", "--store", store_directory, "--uncounted", "--table", table_name, "--out", output_path, *args)
        return read_csv(output_path)

    return export_rows


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_bytes())


def read_state_entries(path):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT topic, key, value FROM notes").fetchall()
    return {(topic, key): json.loads(value) for topic, key, value in rows}


def assert_rows_contain(actual_rows, expected_rows):
    """A later version may add keys."""
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        assert {key: actual[key] for key in expected} == expected


def assert_cracks_match(actual_rows, expected_rows):
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        assert actual["detected_type"] == expected["detected_type"]
        assert float(actual["chainage_m"]) == pytest.approx(float(expected["chainage_m"]), abs=0.05)
        assert float(actual["length_mm"]) == pytest.approx(float(expected["length_mm"]), rel=0.1)
        assert float(actual["width_mean_mm"]) == pytest.approx(float(expected["width_mean_mm"]), rel=0.15)


@pytest.mark.parametrize("store_name", ["store", "interrupted_store"])
def test_status_and_exports_are_unchanged(fixtures, run_cli, export_table, store_name):
    store_directory = fixtures / store_name
    expected_directory = fixtures / "expected" / store_name
    status = json.loads(run_cli("status", "--store", store_directory, "--json"))
    expected_status = read_json(expected_directory / "status.json")
    assert_rows_contain(status["surveys"], expected_status["surveys"])
    for key in ("unmeasured_bytes", "unsent", "damaged"):
        assert status[key] == expected_status[key]

    assert_rows_contain(export_table(store_directory, "cracks"), read_csv(expected_directory / "cracks.csv"))
    stored_gaps = [row for row in export_table(store_directory, "gaps") if row["reason"] != "survey not finished"]
    assert_rows_contain(stored_gaps, read_csv(expected_directory / "gaps.csv"))
    expected_sections = [
        {name: row[name] for name in UNCHANGED_SECTION_COLUMNS} for row in read_csv(expected_directory / "sections.csv")
    ]
    assert_rows_contain(export_table(store_directory, "sections"), expected_sections)
    for row in export_table(store_directory, "sealing"):
        (expected_row,) = read_csv(expected_directory / "sealing.csv") or [{"seal_m": 0}]
        assert float(row["seal_m"]) == pytest.approx(
            float(expected_row["seal_m"]), abs=float(row["seal_uncertainty_m"])
        )

    run_cli("export", "--store", store_directory, "--uncounted", "--out", fixtures / "cracks.geojson")
    features = read_json(fixtures / "cracks.geojson")["features"]
    for actual, expected in zip(features, read_json(expected_directory / "cracks.geojson")["features"], strict=True):
        assert actual["geometry"] == expected["geometry"]
        assert_rows_contain([actual["properties"]], [expected["properties"]])


def test_interrupted_survey_resumes_from_its_checkpoint_and_spool(fixtures, run_cli, export_table):
    store_directory = fixtures / "interrupted_store"
    config_path = fixtures / "live.yaml"
    config_path.write_text("camera: {driver: replay, device: short_recording}")
    run_cli("run", "--config", config_path, "--store", store_directory, "--rig", fixtures / "rig.yaml")

    cracks = export_table(store_directory, "cracks", "--survey", INTERRUPTED_SURVEY_ID)
    expected_cracks = read_csv(fixtures / "expected/resumed_store/cracks.csv")
    (committed_crack,) = read_csv(fixtures / "expected/interrupted_store/cracks.csv")
    assert_rows_contain(cracks[:1], [committed_crack])
    assert_cracks_match(cracks, expected_cracks)
    assert [crack["crack_id"] for crack in cracks] == [crack["crack_id"] for crack in expected_cracks]
    gaps = export_table(store_directory, "gaps", "--survey", INTERRUPTED_SURVEY_ID)
    expected_gaps = read_csv(fixtures / "expected/resumed_store/gaps.csv")
    assert [gap["reason"] for gap in gaps] == [gap["reason"] for gap in expected_gaps]
    assert not (store_directory / "spool" / INTERRUPTED_SURVEY_ID).exists()


def test_replay_recognizes_the_edition_of_a_recording(fixtures, run_cli):
    paths_before = set(fixtures.glob("store/surveys/*/*"))
    run_cli("run", "--replay", fixtures / "recording", "--store", fixtures / "store", "--rig", fixtures / "rig.yaml")
    assert set(fixtures.glob("store/surveys/*/*")) == paths_before


def test_recording_replays_into_a_new_store(fixtures, run_cli, export_table):
    store_directory = fixtures / "new_store"
    run_cli("run", "--replay", fixtures / "recording", "--store", store_directory, "--rig", fixtures / "rig.yaml")
    assert_cracks_match(export_table(store_directory, "cracks"), read_csv(fixtures / "expected/store/cracks.csv"))
    (survey,) = json.loads(run_cli("status", "--store", store_directory, "--json"))["surveys"]
    (expected_survey,) = read_json(fixtures / "expected/store/status.json")["surveys"]
    for key in ("id", "vehicle", "camera", "route", "lane", "frames", "started", "ended"):
        assert survey[key] == expected_survey[key]


def test_model_archive_reprocesses_stored_frames_and_keeps_corrections(fixtures, run_cli, export_table, program):
    model_path = fixtures / "model.zip"
    with zipfile.ZipFile(model_path, "w") as archive:
        for name in ("cfsse.onnx", "cbunet.onnx"):
            command = [program("git"), "show", f"{RELEASED_COMMIT}:engines/weights/{name}"]
            result = subprocess.run(command, cwd=FIXTURE_ARCHIVE.parent, capture_output=True)
            if result.returncode:
                pytest.skip(f"needs commit {RELEASED_COMMIT} in the git history")
            archive.writestr(name, result.stdout)
    run_cli("reprocess", "--store", fixtures / "store", "--weights", model_path, "--force", "--workers", 1)
    cracks = export_table(fixtures / "store", "cracks")
    assert_cracks_match(cracks, read_csv(fixtures / "expected/store/cracks.csv"))
    assert [(crack["review"], crack["reject_reason"], crack["type"]) for crack in cracks] == [
        ("rejected", "joint", "transverse"),
        ("accepted", "", "block"),
        ("accepted", "", "transverse"),
    ]


def test_rig_file_keeps_its_id_and_content(fixtures):
    rig = rig_module.resolve_rig(fixtures / "rig.yaml", None, None)
    assert rig.id == (fixtures / "expected/rig_id.txt").read_text()
    rig_module.save_rig(rig, fixtures / "saved.yaml")
    assert (fixtures / "saved.yaml").read_text() == (fixtures / "rig.yaml").read_text()


def test_sync_trusts_the_copies_that_its_state_database_records(fixtures, run_cli):
    """The copies have the recorded size and mtime but hold zeros, so a sync that ignored the state would send them."""
    archive_directory = (fixtures / "archive").resolve()
    (state_path,) = (
        path for path in fixtures.glob("store/sync/*.sqlite") if ("self", "turn") in read_state_entries(path)
    )
    route_hash = hashlib.sha256(f"to {archive_directory}".encode()).hexdigest()[:16]
    state_path = state_path.rename(state_path.with_name(f"{route_hash}.sqlite"))
    entries = read_state_entries(state_path)
    fingerprints = {name: value for (topic, name), value in entries.items() if topic == "verified"}
    for name, fingerprint in fingerprints.items():
        size_bytes, mtime_ns = map(int, fingerprint.split())
        copy_path = archive_directory / name
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        copy_path.write_bytes(bytes(size_bytes))
        os.utime(copy_path, ns=(mtime_ns, mtime_ns))

    result = json.loads(run_cli("sync", "--store", fixtures / "store", "--to", archive_directory, "--json"))
    assert (result["sent"], result["already_there"]) == (0, 8)
    new_entries = read_state_entries(state_path)
    assert new_entries.keys() == entries.keys()
    assert new_entries["self", "tag"] == entries["self", "tag"]
