import json
import shutil
import sys
from dataclasses import replace

import pytest

from calibration.rig import Rig, save_rig
from crackgauge.office.reprocess import edition
from crackgauge_core.fileio.state_database import open_state_database
from edge.store.corrections import Correction, save_correction
from edge.store.parts import list_parts
from edge.store.reader import Store
from edge.store.records import Progress, SurveyMetadata
from edge.store.writer import EditionWriter
from edge.survey import processor
from edge.sync.job import sync_store
from engines.model import Model
from tests.support.store_factory import corrupt_file, find_part, hash_store_files
from tests.support.store_snapshot import read_results, read_survey, read_widths


@pytest.fixture
def run_reprocess(cli, store):
    return lambda *args, store=store: cli("reprocess", "--store", store, "--workers", 1, *args)


@pytest.fixture
def run_interrupted(run_reprocess, monkeypatch):
    """Interrupt reprocessing at frame 11, while the longitudinal crack is open."""

    def raise_interrupt(self, analysis):
        if analysis.frame.pose.frame_index == 11:
            raise KeyboardInterrupt

    def run_until_interrupt(*args):
        with monkeypatch.context() as patch:
            patch.setattr(processor, "COMMIT_INTERVAL_S", -1)
            patch.setattr(edition._ProgressObserver, "on_frame", raise_interrupt)
            assert run_reprocess(*args).exit_code == 1

    return run_until_interrupt


@pytest.mark.parametrize("keep_frames", ["all", "cracked"])
def test_same_weights_and_rig_reproduce_results(run_reprocess, get_replayed_store, tmp_path, keep_frames):
    store = shutil.copytree(get_replayed_store(keep_frames), tmp_path / keep_frames)
    assert "skipped: it already has" in run_reprocess(store=store).stdout
    assert "done" in run_reprocess("--force", store=store).stdout
    assert read_survey(store).results.heading.source == "reprocess"
    assert read_results(store) == read_results(get_replayed_store(keep_frames))


def test_new_calibration_preserves_editions_gaps_and_corrections(cli, run_reprocess, store, tmp_path):
    original_survey = read_survey(store)
    widths = read_widths(store)
    gaps = Store(store).gaps(read_survey(store))
    cracks = read_results(store)[0]
    save_correction(
        store, Correction(original_survey.id, original_survey.results.name, cracks[0].id, "rejected", "sealed")
    )
    save_correction(
        store, Correction(original_survey.id, original_survey.results.name, cracks[-1].id, "accepted", type="block")
    )
    original_hashes = hash_store_files(store)

    result = run_reprocess("--laser-spacing-mm", 153, "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["status"] == "done"
    assert read_widths(store) == pytest.approx([1.02 * width for width in widths], rel=0.01)
    assert hash_store_files(store).items() > original_hashes.items()
    assert list(Store(store).cracks(replace(read_survey(store), results=read_survey(store).editions[0]))) == cracks
    assert Store(store).gaps(read_survey(store)) == gaps != []
    assert "skipped" in run_reprocess("--laser-spacing-mm", 153).stdout
    assert "skipped" in run_reprocess().stdout

    sync_store(store, tmp_path / "archive")
    cli("export", "--store", tmp_path / "archive", "--out", tmp_path / "cracks.geojson", "--uncounted")
    rows = [feature["properties"] for feature in json.loads((tmp_path / "cracks.geojson").read_text())["features"]]
    assert [row["width_mean_mm"] for row in rows] == pytest.approx(read_widths(store), abs=0.01)
    assert (rows[0]["reject_reason"], rows[-1]["type"]) == ("sealed", "block")
    assert sum(row["review"] in ("accepted", "rejected") for row in rows) == 2


def test_new_weights_are_recorded(run_reprocess, store, tmp_path):
    default_model = Model.read()
    model = replace(default_model, cfsse=default_model.cfsse + b"\x32\x01x")  # one more protobuf field: the doc string
    model.write(tmp_path / "model.zip")
    assert "done" in run_reprocess("--weights", tmp_path / "model.zip").stdout
    assert [stored_edition.heading.weights for stored_edition in read_survey(store).editions] == [
        f"neural {default_model.id}",
        f"neural {model.id}",
    ]


def test_resumed_run_matches_uninterrupted_run(
    run_reprocess, run_interrupted, store, get_replayed_store, tmp_path, monkeypatch
):
    uninterrupted_store = shutil.copytree(store, tmp_path / "uninterrupted")
    run_reprocess("--mm-per-px", 1.01, store=uninterrupted_store)
    run_interrupted("--mm-per-px", 1.01)
    assert read_results(store) == read_results(get_replayed_store("all"))
    frame_indices = []
    monkeypatch.setattr(
        edition._ProgressObserver,
        "on_frame",
        lambda self, analysis: frame_indices.append(analysis.frame.pose.frame_index),
    )
    assert run_reprocess("--mm-per-px", 1.01).exit_code == 0
    assert frame_indices[0] == 11
    assert len(read_survey(store).editions) == 2
    assert read_results(store) == read_results(uninterrupted_store) != read_results(get_replayed_store("all"))


def test_new_scale_is_not_corrected_by_stored_chainage(run_reprocess, store):
    assert run_reprocess("--mm-per-px", 2).exit_code == 0
    assert {round(crack.mm_per_px, 9) for crack in read_results(store)[0]} == {2.0}


def test_different_settings_start_a_new_edition(run_reprocess, run_interrupted, store):
    run_interrupted("--mm-per-px", 2)
    assert run_reprocess("--mm-per-px", 1).exit_code == 0
    assert {round(crack.mm_per_px, 9) for crack in read_results(store)[0]} == {1.0}
    assert len(read_survey(store).editions) == 3
    assert all(part.is_closed for part in list_parts(store))


def test_copied_store_does_not_resume_unfinished_edition(run_reprocess, run_interrupted, store, tmp_path):
    run_interrupted("--mm-per-px", 1)
    copy = shutil.copytree(store, tmp_path / "copy", ignore=shutil.ignore_patterns("sync"))
    run_reprocess("--mm-per-px", 1)
    run_reprocess("--mm-per-px", 1, store=copy)
    assert read_survey(copy).results.name != read_survey(store).results.name
    assert read_results(copy) == read_results(store)


@pytest.mark.parametrize(
    ("damage_file", "expected_message"),
    [(lambda path: path.unlink(), "only 0 of its 20 retained frames"), (corrupt_file, "is damaged")],
)
def test_missing_or_damaged_frames_preserve_results(
    run_reprocess, store, get_replayed_store, damage_file, expected_message
):
    damage_file(find_part(store, "frames").path)
    result = run_reprocess("--mm-per-px", 2)
    assert result.exit_code == 1
    assert expected_message in result.stdout
    assert read_results(store) == read_results(get_replayed_store("all"))


def test_survey_without_retained_frames_preserves_results(run_reprocess, get_replayed_store, tmp_path):
    store = shutil.copytree(get_replayed_store("none"), tmp_path / "none")
    result = run_reprocess("--force", store=store)
    assert result.exit_code == 1
    assert "were not retained" in result.stdout
    assert len(read_survey(store).editions) == 1


@pytest.mark.parametrize(
    ("rig", "expected_message"), [(Rig(), "lose its scale"), (Rig(mm_per_px=1, image_size_px=(9, 9)), "9x9")]
)
def test_incompatible_rig_is_rejected(run_reprocess, store, tmp_path, rig, expected_message):
    save_rig(rig, tmp_path / "rig.yaml")
    result = run_reprocess("--rig", tmp_path / "rig.yaml")
    assert result.exit_code == 1
    assert expected_message in result.stdout
    assert len(read_survey(store).editions) == 1


def test_calibration_for_several_cameras_is_rejected(run_reprocess, store):
    writer = EditionWriter(store, SurveyMetadata("other", vehicle="van2"), "001")
    writer.commit(Progress())
    writer.close()
    result = run_reprocess("--mm-per-px", 1)
    assert result.exit_code == 2
    assert "van2" in result.stderr
    assert run_reprocess("--mm-per-px", 1, "--vehicle", "van2").stdout.startswith(
        "other  skipped: its drive is unfinished"
    )
    assert run_reprocess("--survey", "typo").exit_code == 2


def test_concurrent_reprocess_is_rejected(run_reprocess, store):
    with open_state_database(store, "reprocess"):
        assert "another reprocess" in run_reprocess().stderr


def test_missing_office_extra_is_reported(run_reprocess, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    for module in ("job", "dask_executor"):
        monkeypatch.delitem(sys.modules, f"crackgauge.office.reprocess.{module}", raising=False)
    result = run_reprocess()
    assert result.exit_code == 2
    assert ".[office]" in result.stderr
