"""Replays of drives with a dirty lens, or a camera that is frozen or rotated."""

import shutil

import cv2
import numpy as np
import pytest

from crackgauge_core.simulation.scenarios import create_linear_crack
from edge.store.reader import Store
from tests.support.editable_recording import (
    HAIR_PX,
    LASER_RIG,
    assert_matches_ground_truth,
    draw_object,
)

CABLE_PX = np.array([(560, 0), (520, 150), (530, 330), (600, 511)])


def test_fault_free_drive_has_no_warning(create_recording):
    recording = create_recording()
    assert_matches_ground_truth(*recording.replay_survey())
    assert recording.warnings == []


@pytest.mark.parametrize(("points_px", "oscillation_px"), [(HAIR_PX, 0), (CABLE_PX, 3)], ids=["hair", "cable"])
def test_object_fixed_in_image_is_reported_and_is_not_a_crack(create_recording, points_px, oscillation_px):
    recording = create_recording(cracks=())
    recording.edit_images(lambda image, index: draw_object(image, points_px + oscillation_px * np.sin(2 * index)))
    assert recording.replay_survey() == ([], [])
    assert recording.has_warning("clean the lens")
    assert recording.has_activated_buzzer


def test_cracks_are_detected_with_hair_on_lens(create_recording):
    recording = create_recording()
    recording.edit_images(lambda image, _: draw_object(image, HAIR_PX))
    cracks, _ = recording.replay_survey()
    assert [crack.type for crack in cracks] == ["transverse", "longitudinal", "transverse"]


def test_obscured_frames_are_a_gap(create_recording):
    recording = create_recording()
    recording.edit_images(lambda image, index: cv2.rectangle(image, (0, 0), (260, 512), 90, -1) if index > 2 else image)
    (crack,), (gap,) = recording.replay_survey()
    assert crack.length_mm == pytest.approx(488, rel=0.03)
    assert gap.reason == "obscured"
    assert (gap.from_m, gap.to_m) == pytest.approx((1.05, 5.05), abs=0.03)
    assert recording.has_warning("obscured")
    assert recording.has_activated_buzzer


def test_straight_longitudinal_crack_is_not_a_fixed_object(create_recording):
    recording = create_recording(cracks=(create_linear_crack((0.1, 0.5), (0.1, 4.3), 5, 0.02),), scale_variation=0)
    (crack,), _ = recording.replay_survey()
    assert crack.length_mm == pytest.approx(3800, rel=0.03)
    assert recording.warnings == []


@pytest.mark.parametrize("has_sensors", [True, False])
def test_frozen_camera_is_a_gap(create_recording, has_sensors):
    recording = create_recording()
    for path in recording.image_paths[3:]:
        shutil.copyfile(recording.image_paths[2], path)
    if not has_sensors:
        recording.remove_gnss()
        recording.edit_distances(lambda _: None)
    (crack,), (gap,) = recording.replay_survey()
    assert crack.type == "transverse"
    assert gap.reason == "frozen camera"
    assert (gap.from_m, gap.to_m) == pytest.approx((1.05, 5.05), abs=0.1)
    assert recording.has_activated_buzzer


def test_survey_continues_after_frozen_camera_with_sensor_noise(create_recording):
    recording = create_recording()
    frozen_image = cv2.imread(str(recording.image_paths[9]), cv2.IMREAD_GRAYSCALE)
    noisy_image = cv2.add(frozen_image, np.random.default_rng(0).integers(0, 6, frozen_image.shape, np.uint8))
    recording.edit_images(lambda image, index: noisy_image if index in (10, 11) else image)
    _, (gap,) = recording.replay_survey()
    assert gap.reason == "frozen camera"
    assert (gap.from_m, gap.to_m) == pytest.approx((3.85, 4.55), abs=0.02)


@pytest.mark.parametrize(
    ("source_indices", "brightness_offset", "expected_gap_m"),
    [
        ({6: 4}, 0, (2.25, 2.55)),
        ({6: 0}, 0, (2.25, 2.55)),
        ({6: 4}, 3, (2.25, 2.55)),
        ({index: 3 + (index - 3) % 2 for index in range(5, 13)}, 0, (1.85, 5.05)),
        ({index: 1 + (index - 1) % 4 for index in range(5, 13)}, 0, (1.85, 5.05)),
    ],
    ids=["overlapping frame", "distant frame", "inexact copy", "alternating buffers", "ring of four buffers"],
)
def test_stale_frames_are_a_gap(create_recording, source_indices, brightness_offset, expected_gap_m):
    recording = create_recording()
    for index, source_index in source_indices.items():
        image = cv2.imread(str(recording.image_paths[source_index]), cv2.IMREAD_GRAYSCALE)
        if brightness_offset:
            cv2.imwrite(str(recording.image_paths[index]), cv2.add(image, brightness_offset))
        else:
            shutil.copyfile(recording.image_paths[source_index], recording.image_paths[index])
    _, (gap,) = recording.replay_survey()
    assert gap.reason == "frozen camera"
    assert (gap.from_m, gap.to_m) == pytest.approx(expected_gap_m, abs=0.03)
    assert Store(recording.store_path).surveys()[0].drive.progress.to_m == pytest.approx(5.06, abs=0.03)
    assert recording.has_activated_buzzer


@pytest.mark.parametrize(("quarter_turn_count", "travel"), [(1, "left"), (2, "down"), (3, "right")])
def test_rotated_camera_is_corrected(create_recording, quarter_turn_count, travel):
    recording = create_recording()
    recording.edit_images(lambda image, _: np.rot90(image, quarter_turn_count))
    assert_matches_ground_truth(*recording.replay_survey())
    assert recording.has_warning(f"the images show travel: {travel}")
    assert not recording.has_activated_buzzer


def test_rotated_camera_is_corrected_relative_to_rig(create_recording):
    recording = create_recording()
    assert_matches_ground_truth(*recording.replay_survey(LASER_RIG.model_copy(update={"travel": "left"})))
    assert recording.has_warning("the images show travel: up")
