"""Replays of drives in which the wheel or the lasers fail, the scale is wrong, or the vehicle reverses."""

import numpy as np
import pytest

from calibration.rig import Rig, resolve_rig
from edge.store.reader import Store
from tests.support.editable_recording import DRIVE, REVERSING_SPEEDS, assert_matches_ground_truth, to_unsigned_distances


@pytest.mark.parametrize(
    "transform", [to_unsigned_distances, np.copy, lambda _: None], ids=["unsigned wheel", "signed wheel", "no wheel"]
)
def test_reversing_counts_each_crack_once(create_recording, transform):
    recording = create_recording(speeds=REVERSING_SPEEDS, rate_hz=10)
    recording.edit_distances(transform)
    assert_matches_ground_truth(*recording.replay_survey())
    assert recording.warnings == []


def create_recording_with_source(create_recording, source):
    """Return a recording in which only `source`, "images" or "gnss", can contradict the wheel."""
    if source == "gnss":
        return create_recording(step_m=0.5, scale_variation=0.01)  # The frames overlap too little to register.
    recording = create_recording()
    recording.remove_gnss()
    return recording


WHEEL_FAULTS = {
    "kilometers": lambda distances_m: distances_m / 1000,
    "feet": lambda distances_m: distances_m / 0.3048,
    "half the pulses": lambda distances_m: distances_m / 2,
    "stuck": np.zeros_like,
    "stuck after 2 m": lambda distances_m: np.minimum(distances_m, 2),
}


@pytest.mark.parametrize("fault_name", WHEEL_FAULTS)
@pytest.mark.parametrize("source", ["images", "gnss"])
def test_faulty_wheel_is_replaced(create_recording, fault_name, source):
    recording = create_recording_with_source(create_recording, source)
    recording.edit_distances(WHEEL_FAULTS[fault_name])
    assert_matches_ground_truth(*recording.replay_survey())
    assert recording.has_warning("the wheel distance")
    assert recording.has_activated_buzzer


@pytest.mark.parametrize(("jump_m", "source"), [(-2.4, "images"), (100, "images"), (100, "gnss")])
def test_jump_of_wheel_counter_is_ignored(create_recording, jump_m, source):
    recording = create_recording_with_source(create_recording, source)
    recording.edit_distances(lambda distances_m: distances_m + jump_m * (distances_m > 2.6))
    assert_matches_ground_truth(*recording.replay_survey())


def test_stuck_wheel_without_gnss_or_overlap_covers_no_road(create_recording):
    recording = create_recording(step_m=0.5, scale_variation=0.01)
    recording.remove_gnss()
    recording.edit_distances(np.zeros_like)
    cracks, _ = recording.replay_survey()
    assert cracks
    assert Store(recording.store_path).surveys()[0].drive.progress.width_m is None
    assert recording.has_warning("the wheel distance")


def test_images_join_cracks_without_wheel_or_gnss(create_recording):
    recording = create_recording()
    recording.remove_gnss()
    recording.edit_distances(lambda _: None)
    assert_matches_ground_truth(*recording.replay_survey())


def test_lost_frame_without_wheel_or_gnss_is_a_gap(create_recording):
    recording = create_recording()
    recording.remove_gnss()
    recording.edit_distances(lambda _: None)
    recording.image_paths[11].unlink()
    _, (gap,) = recording.replay_survey()
    assert (gap.from_m, gap.to_m) == pytest.approx((4.256, 4.544), abs=0.04)


def test_odometry_gives_scale_when_lasers_fail(create_recording):
    cracks, gaps = create_recording(missing_spot_frames=range(13)).replay_survey()
    assert_matches_ground_truth(cracks, gaps)
    assert {crack.scale_source for crack in cracks} == {"odometry"}


def test_unconfirmed_wheel_gives_no_scale(create_recording):
    recording = create_recording(missing_spot_frames=range(13))
    recording.remove_gnss()
    cracks, _ = recording.replay_survey()
    assert {crack.length_mm for crack in cracks} == {None}


def test_wrong_scale_is_reported_and_does_not_change_chainage(create_recording):
    recording = create_recording()
    cracks, _ = recording.replay_survey(Rig(mm_per_px=1.3))
    assert [crack.chainage_m for crack in cracks] == pytest.approx([0.62, 2.2, 3.86], abs=0.1)
    assert recording.has_warning("the image scale contradicts")
    assert recording.has_activated_buzzer


@pytest.mark.parametrize(
    "rig", [Rig(mm_per_px=2), resolve_rig(None, 0.75 * DRIVE.laser_spacing_mm, None)], ids=["given", "lasers"]
)
def test_wrong_scale_is_corrected_by_wheel_and_gnss(create_recording, rig):
    recording = create_recording()
    cracks, gaps = recording.replay_survey(rig)
    assert_matches_ground_truth(cracks, gaps)
    assert {crack.scale_source for crack in cracks} == {"odometry"}
    assert recording.has_warning("the image scale contradicts")
    assert recording.has_activated_buzzer


def test_scale_correction_continues_without_gnss(create_recording):
    cracks, _ = create_recording(gnss_outage_m=(2.5, 9)).replay_survey(Rig(mm_per_px=2))
    assert [crack.length_mm for crack in cracks] == pytest.approx([488, 1859, 460], rel=0.06)


def test_wrong_scale_is_reported_without_wheel(create_recording):
    recording = create_recording()
    recording.edit_distances(lambda _: None)
    recording.replay_survey(Rig(mm_per_px=2))
    assert recording.has_warning("contradicts the GNSS speed")
    assert recording.has_activated_buzzer
