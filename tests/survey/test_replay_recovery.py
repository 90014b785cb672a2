"""Replays that resume after an interruption, or repeat after the recording was repaired."""

import shutil
import threading

import cv2
import numpy as np
import pytest

from calibration.rig import Rig
from edge.daemon.replay_identity import resolve_survey_id
from edge.store.reader import Store
from edge.survey import processor
from edge.survey.recording import Recording
from tests.support.editable_recording import (
    HAIR_PX,
    LASER_RIG,
    REVERSING_SPEEDS,
    assert_matches_ground_truth,
    draw_object,
    to_unsigned_distances,
)


def assert_resuming_gives_same_result(recordings, rig, monkeypatch):
    expected_result = recordings[0].replay_survey(rig)

    stop_event = threading.Event()
    process_trigger = processor._SurveyProcessor.process_trigger

    def process_trigger_and_stop(self, trigger, lookahead):
        process_trigger(self, trigger, lookahead)
        if trigger.lead.analysis.frame.pose.frame_index % 9 == 5:
            stop_event.set()

    monkeypatch.setattr(processor._SurveyProcessor, "process_trigger", process_trigger_and_stop)
    for _ in range(4):
        recordings[1].replay_survey(rig, stop_event=stop_event)
        assert stop_event.is_set()
        stop_event.clear()
    assert recordings[1].replay_survey(rig) == expected_result


def test_resuming_after_every_few_frames_gives_same_result(create_recording, monkeypatch):
    recordings = [create_recording(speeds=REVERSING_SPEEDS, rate_hz=10) for _ in range(2)]
    for recording in recordings:
        recording.edit_distances(lambda distances_m: to_unsigned_distances(distances_m) / 2)
        recording.edit_images(lambda image, _: np.rot90(draw_object(image, HAIR_PX)))
    assert_resuming_gives_same_result(recordings, LASER_RIG, monkeypatch)


def test_resuming_with_stale_frames_and_wrong_scale_gives_same_result(create_recording, monkeypatch):
    recordings = [create_recording(speeds=((0, 4), (4.4, 4)), gnss_outage_m=(6, 30)) for _ in range(2)]
    for recording in recordings:
        for index in (6, 15):
            shutil.copyfile(recording.image_paths[index - 4], recording.image_paths[index])
    assert_resuming_gives_same_result(recordings, Rig(mm_per_px=2), monkeypatch)


@pytest.mark.parametrize("damaged_file", ["table", "frame"])
def test_repaired_recording_gets_new_edition(create_recording, damaged_file):
    recording = create_recording()
    path = recording.directory / "frames.csv" if damaged_file == "table" else recording.image_paths[5]
    original_bytes = path.read_bytes()
    damaged_bytes = (
        original_bytes.replace(b",0.0000", b",0.2000") if damaged_file == "table" else bytes(len(original_bytes))
    )
    path.write_bytes(damaged_bytes)
    damaged_result = recording.replay_survey()
    path.write_bytes(original_bytes)
    repaired_result = recording.replay_survey()
    assert repaired_result != damaged_result
    assert_matches_ground_truth(*repaired_result)
    recording.replay_survey()
    assert len(Store(recording.store_path).surveys()[0].editions) == 2


@pytest.mark.parametrize("damaged_part", ["frame", "time", "fix"])
def test_repair_that_changes_derived_id_gets_new_edition(create_recording, damaged_part):
    recording = create_recording()
    path, damage_bytes = {
        "frame": (recording.image_paths[0], lambda contents: contents[:1000]),
        "time": (recording.directory / "frames.csv", lambda contents: contents.replace(b"T09:", b"T08:", 1)),
        "fix": (recording.directory / "track.nmea", lambda _: b""),
    }[damaged_part]
    original_bytes = path.read_bytes()
    path.write_bytes(damage_bytes(original_bytes))
    damaged_id = Recording(recording.directory).id
    recording.replay_survey()
    path.write_bytes(original_bytes)
    assert Recording(recording.directory).id != damaged_id
    assert_matches_ground_truth(*recording.replay_survey())
    recording.replay_survey()
    assert len(Store(recording.store_path).surveys()[0].editions) == 2


@pytest.mark.parametrize("difference", ["images", "position"])
def test_simultaneous_recording_is_a_separate_survey(create_recording, difference):
    recording = create_recording()
    recording.replay_survey()
    if difference == "images":
        recording.edit_images(lambda image, _: cv2.add(image, 1))
    else:
        track_path = create_recording(origin=(7.44, 46.95)).directory / "track.nmea"
        shutil.copyfile(track_path, recording.directory / "track.nmea")
    other_recording = Recording(recording.directory)
    assert resolve_survey_id(recording.store_path, other_recording) == other_recording.id
    assert not Store(recording.store_path).surveys(other_recording.id)
