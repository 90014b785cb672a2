"""End-to-end replays of simulated drives, compared with their ground truth."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from crackgauge_core.geodesy import compute_distance_m
from crackgauge_core.simulation.scenarios import create_crack_network, create_linear_crack, create_test_drives
from crackgauge_core.simulation.scoring import GroundTruthCrack, score_survey
from edge.store.reader import Store
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.simulated_survey import replay_drive

DRIVES = create_test_drives()
DRIVE_CASES = [(name, True) for name in DRIVES] + [(name, False) for name in ("bend", "stop", "parallel")]


def run_survey(drive, output_directory, has_wheel=True):
    store = replay_drive(drive, output_directory, ThresholdSegmenter(), has_wheel)
    (survey,) = store.surveys()
    return store, survey, list(store.cracks(survey))


@pytest.mark.parametrize(("drive_name", "has_wheel"), DRIVE_CASES)
def test_each_crack_is_stored_once_at_its_position(drive_name, has_wheel, tmp_path):
    drive = DRIVES[drive_name]
    store, survey, cracks = run_survey(drive, tmp_path, has_wheel)
    survey_score = score_survey(list(drive.compute_ground_truth()), cracks)
    assert survey_score.passed, survey_score
    assert store.gaps(survey) == []
    assert survey.drive.progress.frame_count == len(drive.frame_times)
    assert survey.drive.progress.width_m == pytest.approx(0.64, rel=0.03)
    if drive_name == "bounce":
        assert [crack.scale_source for crack in cracks] == ["lasers", "neighbours", "lasers"]
    if drive_name == "tunnel":
        assert {crack.fix for crack in cracks} == {"dead reckoning"}
        assert cracks[1].position_uncertainty_m > 0.2
    if drive_name == "meridian":
        line_parts = shapely.get_parts(shapely.from_wkb(cracks[1].line))
        assert sorted(round(part.centroid.x) for part in line_parts) == [-180, 180]
        assert shapely.length(line_parts).sum() < 1e-4
    if drive_name == "network":
        assert cracks[0].area_m2 == pytest.approx(0.48 * 1.44, rel=0.25)
        assert shapely.from_wkb(cracks[0].outline).contains(shapely.Point(cracks[0].lon, cracks[0].lat))


def test_noisy_gnss_without_wheel_tracks_cracks_within_reported_uncertainty(tmp_path):
    drive = replace(DRIVES["bend"], gnss_noise_m=1.0, seed=3)
    _, _, cracks = run_survey(drive, tmp_path, has_wheel=False)
    assert len(cracks) == 3
    for expected, crack in zip(drive.compute_ground_truth(), cracks, strict=True):
        assert crack.length_mm == pytest.approx(expected.length_mm, rel=0.1)
        assert compute_distance_m(expected.lon, expected.lat, crack.lon, crack.lat) < crack.position_uncertainty_m


def test_blocks_longer_than_a_frame_form_one_network(tmp_path):
    drive = replace(DRIVES["meridian"], shape=(256, 640), mm_per_px=2, speeds=((0, 4), (0.9, 4)), laser_spacing_mm=200)
    _, _, cracks = run_survey(
        replace(drive, cracks=(create_crack_network("block", (-0.55, 0.5), (2, 4), 0.55, 9),)), tmp_path
    )
    assert [crack.type for crack in cracks] == ["block"]


def test_long_crack_is_stored_as_segments_with_correct_total_length(tmp_path):
    crack = create_linear_crack((0.05, 0.5), (0.08, 24), 10)
    drive = replace(DRIVES["meridian"], origin=(0, 51), cracks=(crack,), speeds=((0, 10), (2.5, 10)))
    drive = replace(drive, shape=(512, 192), mm_per_px=2.2, step_m=1, laser_spacing_mm=130)
    _, _, segments = run_survey(drive, tmp_path)
    assert [segment.segment for segment in segments] == [0, 1, 2]
    assert {(segment.crack_id, segment.type) for segment in segments} == {(segments[0].crack_id, "longitudinal")}
    assert all(9_990 < segment.length_mm <= 10_000 for segment in segments[:2])
    assert sum(segment.length_mm for segment in segments) == pytest.approx(
        next(drive.compute_ground_truth()).length_mm, rel=0.02
    )


def test_gaps_have_correct_extent_and_reason(tmp_path):
    drive = replace(DRIVES["meridian"], cracks=(), scale_variation=0, dropped_frames=(3,), dark_frames=(0, 7, 8, 12))
    store, survey, _ = run_survey(drive, tmp_path)
    gaps = store.gaps(survey)
    assert [gap.reason for gap in gaps] == ["too dark", "lost frame", "too dark", "too dark"]
    expected_intervals_m = [(-0.256, 0.144), (1.056, 1.344), (2.656, 3.344), (4.656, 5.056)]
    np.testing.assert_allclose([(gap.from_m, gap.to_m) for gap in gaps], expected_intervals_m, rtol=0, atol=0.01)


def test_speed_too_high_for_fixed_frame_rate_produces_gaps(tmp_path):
    store, survey, _ = run_survey(replace(DRIVES["stop"], cracks=(), speeds=((0, 6), (0.5, 6))), tmp_path)
    assert [gap.reason for gap in store.gaps(survey)] == ["too fast"] * 4


def test_reference_drive_with_bundled_weights(data, cli, tmp_path):
    ground_truth = json.loads((data / "drive/truth.json").read_text())
    store_path = tmp_path / "store"
    for _ in range(2):  # The second replay must add no rows.
        assert cli("run", "--replay", data / "drive", "--store", store_path, "--laser-spacing-mm", 50).exit_code == 0
    (status,) = json.loads(cli("status", "--store", store_path, "--json").stdout)["surveys"]
    assert status["frames"] == 13
    assert status["cracks"] == 4
    assert [[gap["from_m"], gap["to_m"]] for gap in status["gaps"]] == [pytest.approx(ground_truth["gap_m"], abs=0.02)]
    store = Store(store_path)
    survey_score = score_survey(
        [GroundTruthCrack(**crack) for crack in ground_truth["cracks"]], list(store.cracks(store.surveys()[0]))
    )
    assert survey_score.passed, survey_score
