"""End-to-end tests of a lane under three cameras, with mounting errors, bounce and wander."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from calibration.rig import Rig
from crackgauge_core.simulation.drive import SimulatedCamera
from crackgauge_core.simulation.scenarios import create_crack_network, create_lane_drive, create_linear_crack
from crackgauge_core.simulation.scoring import score_survey
from edge.store.reader import Store
from engines.segmentation import SegmentationResult
from tests.support.crash_injection import verify_crash_recovery
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.lane_survey import (
    compute_lane_offset_error_mm,
    derive_recording,
    survey_recording,
    write_cropped_recording,
)

DRIVE = create_lane_drive()
HALF_FRAME_LENGTH_M = 0.544


@pytest.fixture(scope="module")
def source_path(tmp_path_factory):
    return DRIVE.write_recording(tmp_path_factory.mktemp("lane") / "recording")


@pytest.fixture(scope="module")
def store(source_path):
    recording_path = derive_recording(DRIVE, source_path, source_path.with_name("complete"))
    return survey_recording(recording_path, ThresholdSegmenter())


@pytest.fixture
def survey_variant(source_path, tmp_path):
    return lambda **options: survey_recording(
        derive_recording(DRIVE, source_path, tmp_path / "variant", **options), ThresholdSegmenter()
    )


def list_cracks(store):
    return list(store.cracks(store.surveys()[0]))


def assert_each_crack_once(drive, cracks):
    score = score_survey(list(drive.compute_ground_truth()), cracks)
    assert score.passed, score
    assert score.length_error < 0.03


def is_in_interval(row, camera_name, from_m, to_m):
    return row["camera"] == camera_name and from_m < float(row["distance_m"]) < to_m


def test_each_crack_is_counted_once(store):
    (survey,) = store.surveys()
    assert_each_crack_once(DRIVE, list_cracks(store))
    assert compute_lane_offset_error_mm(DRIVE, store) < 50
    assert survey.drive.progress.width_m == pytest.approx(3.9, abs=0.06)
    assert store.gaps(survey) == store.strip_gaps(survey) == []


def test_cameras_without_lasers_take_the_scale_of_a_neighbor(survey_variant):
    """The right camera is two seams away from the lasers. There is no wheel encoder either."""
    store = survey_variant(laser_cameras=["left"], edit_row=lambda row: row | {"distance_m": ""})
    cracks = list_cracks(store)
    assert_each_crack_once(DRIVE, cracks)
    last_crack = max(cracks, key=lambda crack: crack.chainage_m)
    assert last_crack.scale_source == "neighbours"
    assert last_crack.mm_per_px == pytest.approx(DRIVE.get_mm_per_px(last_crack.frame // 3, 2), rel=0.005)


def test_trigger_without_any_laser_scale_duplicates_no_crack(tmp_path):
    """The vehicle rises by 3% at this trigger, while the longitudinal cracks cross both seams."""
    drive = replace(DRIVE, missing_spot_frames=(6,))
    source_path = drive.write_recording(tmp_path / "source")
    recording_path = derive_recording(drive, source_path, tmp_path / "recording", laser_cameras=["centre"])
    assert_each_crack_once(drive, list_cracks(survey_recording(recording_path, ThresholdSegmenter())))


def test_strip_of_a_disconnected_camera_is_the_gap(survey_variant, cli):
    store = survey_variant(edit_row=lambda row: None if is_in_interval(row, "right", 9.5, 12) else row)
    assert_each_crack_once(DRIVE, list_cracks(store))
    (summary,) = json.loads(cli("status", "--store", store.root, "--json").stdout)["surveys"]
    expected_gap = {"from_m": 9.0 + HALF_FRAME_LENGTH_M, "to_m": 12.6 - HALF_FRAME_LENGTH_M, "reason": "lost frame"}
    expected_gap |= {"camera": "right", "left_m": 0.605, "right_m": 1.949}
    assert summary["gaps"] == [pytest.approx(expected_gap, abs=0.07)]
    widths_m = [point.width_m for point in store.track(store.surveys()[0]) if 9.5 < point.chainage_m < 12]
    assert widths_m == [pytest.approx(2.62, abs=0.07)]


def test_outer_cameras_continue_without_the_center_camera(survey_variant):
    store = survey_variant(edit_row=lambda row: None if row["camera"] == "centre" else row)
    (survey,) = store.surveys()
    (gap,) = store.strip_gaps(survey)
    assert not store.gaps(survey)
    assert gap.camera == "centre"
    assert (gap.from_m, gap.to_m) == pytest.approx((survey.drive.progress.from_m, survey.drive.progress.to_m), abs=0.05)
    assert_each_crack_once(
        replace(DRIVE, cracks=DRIVE.cracks[-1:]), [crack for crack in list_cracks(store) if crack.from_m > 14]
    )


def test_frozen_lead_camera_is_replaced_and_its_strip_is_the_gap(survey_variant):
    def freeze_center(row):
        return row | {"file": "frames/000003centre.jpg"} if is_in_interval(row, "centre", 3, 6) else row

    store = survey_variant(edit_row=freeze_center)
    (survey,) = store.surveys()
    assert [(gap.camera, gap.reason) for gap in store.strip_gaps(survey)] == [("centre", "frozen camera")]
    assert not store.gaps(survey)
    later_cracks = [crack for crack in list_cracks(store) if crack.from_m > 7.5]
    assert_each_crack_once(replace(DRIVE, cracks=DRIVE.cracks[4:]), later_cracks)


def test_frame_that_all_cameras_lose_is_one_gap(survey_variant):
    store = survey_variant(edit_row=lambda row: None if row["distance_m"] == "5.4000" else row)
    (survey,) = store.surveys()
    assert [gap.reason for gap in store.gaps(survey)] == ["lost frame"]
    assert not store.strip_gaps(survey)


def test_staggered_cameras_join_cracks_across_triggers(tmp_path, cli):
    cameras = [SimulatedCamera("left", -0.6), SimulatedCamera("right", 0.6, 1.4, 0.01, -0.01, 0.5)]
    cracks = [create_linear_crack((-0.9, 2.6), (0.9, 2.8), 9), create_crack_network("block", (-0.7, 4), (2, 2), 0.7, 8)]
    drive = replace(DRIVE, speeds=((0, 8), (0.85, 8)), cameras=cameras, cracks=cracks, wander_m=0)
    recording_path = derive_recording(drive, drive.write_recording(tmp_path / "source"), tmp_path / "recording")
    assert_each_crack_once(drive, list_cracks(survey_recording(recording_path, ThresholdSegmenter())))
    _, right = yaml.safe_load(cli("calibrate", "cameras", recording_path).stdout)["cameras"]
    assert (right["offset_right_m"], right["offset_ahead_m"]) == pytest.approx((0.61, 1.39), abs=0.003)


def test_killed_replay_gives_the_same_results(source_path, tmp_path):
    def edit_row(row):
        return (
            None if float(row["distance_m"]) > 8 or is_in_interval(row, "centre", 3, 5) or "06" in row["file"] else row
        )

    recording_path = derive_recording(DRIVE, source_path, tmp_path / "recording", edit_row, laser_cameras=["left"])
    verify_crash_recovery(recording_path, tmp_path, kill_count=3, create_segmenter=ThresholdSegmenter)


def test_synced_survey_is_reprocessed_with_the_same_results(store, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("crackgauge.office.reprocess.job.LazySegmenter", lambda model: ThresholdSegmenter())
    assert cli("sync", "--store", store.root, "--to", tmp_path).exit_code == 0
    reprocess_args = ["reprocess", "--store", tmp_path, "--workers", 1, "--force"]
    assert cli(*reprocess_args).exit_code == 0
    assert Store(tmp_path).surveys()[0].results.heading.source == "reprocess"
    assert [crack.length_mm for crack in list_cracks(Store(tmp_path))] == pytest.approx(
        [crack.length_mm for crack in list_cracks(store)], rel=0.003
    )

    assert "--camera with one of left, centre, right" in cli(*reprocess_args, "--laser-spacing-mm", 404).output
    assert cli(*reprocess_args, "--laser-spacing-mm", 404, "--camera", "right").exit_code == 0
    cameras = json.loads(Store(tmp_path).surveys()[0].results.heading.cameras)
    assert [camera["rig"]["lasers"]["spacings_mm"][0] for camera in cameras] == [400, 400, 404]


def test_calibration_saves_the_true_poses_and_keeps_comments(source_path, tmp_path, cli):
    config_path = tmp_path / "vehicle.yaml"
    entries = [{"driver": "simulated", **mount} for mount in DRIVE.list_camera_mounts()]
    config_path.write_text("# Van 7\n" + yaml.safe_dump({"cameras": entries[::-1]}))
    recording_path = derive_recording(DRIVE, source_path, tmp_path / "recording", laser_cameras=["centre"])
    assert cli("calibrate", "cameras", recording_path, "--config", config_path).exit_code == 0
    assert config_path.read_text().startswith("# Van 7\n")
    reference = DRIVE.cameras[1]
    for entry, camera in zip(yaml.safe_load(config_path.read_text())["cameras"][::-1], DRIVE.cameras, strict=True):
        right_m = camera.offset_right_m + camera.error_right_m - reference.error_right_m
        ahead_m = camera.error_ahead_m - reference.error_ahead_m
        assert (entry["offset_right_m"], entry["offset_ahead_m"]) == pytest.approx((right_m, ahead_m), abs=0.003)
        assert entry["yaw_deg"] == pytest.approx(camera.error_yaw_deg, abs=0.1)


def test_calibration_step_writes_the_rig_of_the_named_camera(tmp_path, cli):
    entries = [{"driver": "simulated", "rig": f"{mount['name']}.yaml", **mount} for mount in DRIVE.list_camera_mounts()]
    (tmp_path / "van.yaml").write_text(yaml.safe_dump({"cameras": entries}))
    args = ["calibrate", "lasers", "--spacings-mm", 400, 400, 800, "--config", tmp_path / "van.yaml"]
    assert "left, centre, right" in cli(*args).stderr
    assert cli(*args, "--camera", "right").exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["right.yaml", "van.yaml"]


def test_calibration_rejects_exchanged_cameras(source_path, tmp_path, cli):
    exchanged_names = {"left": "right", "centre": "centre", "right": "left"}
    recording_path = derive_recording(
        DRIVE, source_path, tmp_path / "recording", lambda row: row | {"camera": exchanged_names[row["camera"]]}
    )
    result = cli("calibrate", "cameras", recording_path)
    assert result.exit_code == 1
    assert "show common road in 0 frames" in result.stderr


class LabelSegmenter:
    """Returns the label mask of each image in `images_and_masks`."""

    name = "labels"

    def __init__(self, images_and_masks):
        self._masks = {image.tobytes(): np.ascontiguousarray(mask) for image, mask in images_and_masks}

    def segment_image(self, gray_image, mm_per_px=None):
        return SegmentationResult(self._masks[gray_image.tobytes()])


def test_two_crops_of_real_frames_give_the_length_of_the_full_frames(data, tmp_path):
    """A longitudinal crack runs along the seam."""
    directory = data / "cracks/nha12d/train"
    frames = [
        (cv2.imread(f"{directory}/images/{name}.jpg", 0), cv2.imread(f"{directory}/masks/{name}.png", 0))
        for name in ("CPVD_07", "CPVD_08")
    ]
    lengths_mm = []
    for column_ranges in ({"whole": slice(0, 1920)}, {"left": slice(0, 535), "right": slice(485, 1920)}):
        crops = [(image[:, columns], mask[:, columns]) for image, mask in frames for columns in column_ranges.values()]
        images = [image for image, _ in frames]
        recording_path = write_cropped_recording(images, 1.33, 2.0, column_ranges, tmp_path / str(len(column_ranges)))
        store = survey_recording(recording_path, LabelSegmenter(crops), Rig(mm_per_px=2.0))
        lengths_mm.append(sum(crack.length_mm for crack in list_cracks(store)))
    assert lengths_mm[0] > 2000
    assert lengths_mm[1] == pytest.approx(lengths_mm[0], rel=0.05)
