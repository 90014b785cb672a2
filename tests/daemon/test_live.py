"""End-to-end tests of the live daemon on playback devices, with injected faults."""

import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import Mock, create_autospec

import numpy as np
import pytest

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.simulation.scenarios import create_test_drives
from crackgauge_core.simulation.scoring import score_survey
from edge.daemon import pixel_cache
from edge.daemon.pixel_cache import PixelCache
from edge.daemon.spool import list_spools
from edge.playback import create_simulated_timeline
from edge.store.reader import Store
from edge.survey import georeferencing
from tests.support.daemon_harness import TEST_LIMITS, DaemonHarness
from tests.support.daemon_process import LONG_DRIVE
from tests.support.fake_gpio import wait_until
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.simulated_survey import replay_into_store

DRIVES = create_test_drives()
UNSET_CLOCK_NS = 40 * 10**9  # 40 s after the Unix epoch, as on a board without a real-time clock.


def assert_matches_ground_truth(drive, cracks):
    result = score_survey(list(drive.compute_ground_truth()), list(cracks))
    assert result.passed, result


def wait_for_end_marker(store_path):
    wait_until(lambda: any(b'"end"' in spool.events_path.read_bytes() for spool in list_spools(store_path)))


@pytest.mark.parametrize(("drive_name", "has_wheel", "has_pps"), [("bounce", True, False), ("stop", False, True)])
def test_live_survey_and_its_recording_match_ground_truth(tmp_path, drive_name, has_wheel, has_pps):
    drive = replace(DRIVES[drive_name], latency_s=0.18)
    # With PPS, an incorrect configured latency must have no effect.
    timeline = replace(create_simulated_timeline(drive, has_wheel, has_pps), gnss_latency_s=0.02 if has_pps else 0.18)
    with DaemonHarness(tmp_path / "store", drive, timeline, recording_directory=tmp_path / "recording") as daemon:
        store, survey = daemon.wait_for_survey()
    assert_matches_ground_truth(drive, store.cracks(survey))
    assert (survey.drive.heading.vehicle, survey.drive.heading.route) == ("van 1", "A1")
    for store_path in (tmp_path / "store", tmp_path / "empty_store"):
        replay_store = replay_into_store(
            tmp_path / "recording", store_path, drive.laser_spacing_mm, ThresholdSegmenter()
        )
        (replayed_survey,) = replay_store.surveys()
        assert replayed_survey.id == survey.id
        assert_matches_ground_truth(drive, replay_store.cracks(replayed_survey))


def test_live_survey_without_backlog_decodes_no_frame(tmp_path, monkeypatch):
    drive = DRIVES["diagonal"]
    decode_image = Mock(wraps=pixel_cache.decode_image)
    monkeypatch.setattr(pixel_cache, "decode_image", decode_image)
    pop_or_decode_image = create_autospec(PixelCache.pop_or_decode_image, side_effect=PixelCache.pop_or_decode_image)
    monkeypatch.setattr(PixelCache, "pop_or_decode_image", pop_or_decode_image)
    with DaemonHarness(tmp_path, drive, create_simulated_timeline(drive)) as daemon:
        store, survey = daemon.wait_for_survey()
    assert_matches_ground_truth(drive, store.cracks(survey))
    assert (pop_or_decode_image.call_count, decode_image.call_count) == (survey.drive.progress.frame_count, 0)


def test_spooled_frames_survive_slow_startup_and_clock_jump(tmp_path, monkeypatch):
    drive = DRIVES["meridian"]
    monkeypatch.setattr(time, "time_ns", lambda: UNSET_CLOCK_NS)

    def open_segmenter_after_capture():
        wait_for_end_marker(tmp_path)
        monkeypatch.setattr(time, "time_ns", lambda: 2 * 10**18)
        return ThresholdSegmenter()

    with DaemonHarness(tmp_path, drive, open_segmenter=open_segmenter_after_capture) as daemon:
        store, survey = daemon.wait_for_survey()
    cracks = list(store.cracks(survey))
    assert_matches_ground_truth(drive, cracks)
    assert store.gaps(survey) == []
    assert cracks[0].time_ns / 1e9 == pytest.approx(drive.start_time.timestamp(), abs=1)


def test_late_first_fix_corrects_start_time_of_unset_clock(tmp_path, monkeypatch):
    drive = DRIVES["meridian"]
    timeline = create_simulated_timeline(drive)
    late_chunks = [(time_s, sentences) for time_s, sentences in timeline.nmea_chunks if time_s > 0.8]
    monkeypatch.setattr(time, "time_ns", lambda: UNSET_CLOCK_NS)
    monkeypatch.setattr(georeferencing, "FIRST_FIX_WAIT_S", 0.1)
    with DaemonHarness(tmp_path, drive, replace(timeline, nmea_chunks=late_chunks)) as daemon:
        _, survey = daemon.wait_for_survey()
    assert survey.drive.progress.started_ns / 1e9 == pytest.approx(drive.start_time.timestamp(), abs=2)


@pytest.fixture
def drop_frames_event():
    return threading.Event()


@pytest.fixture
def running_daemon(tmp_path, drop_frames_event):
    """A daemon that has surveyed 2 s without a fault. Its camera drops frames while `drop_frames_event` is set."""

    def load_frame(frame_index):
        return None if drop_frames_event.is_set() else LONG_DRIVE.render_frame(frame_index)

    timeline = replace(create_simulated_timeline(LONG_DRIVE), frame_loaders=[load_frame])
    with DaemonHarness(tmp_path, LONG_DRIVE, timeline) as daemon:
        daemon.wait_for_health(missing=None)
        daemon.advance_drive(2)
        daemon.wait_for_pin("lasers")
        yield daemon


@contextmanager
def assert_fault_recovery(daemon, gap_reason):
    """The body injects the fault and clears it. Afterward the survey must resume, with one long gap."""
    yield
    daemon.wait_for_health(missing=None)
    daemon.advance_drive(2)
    daemon.wait_for_pin("lasers")
    store, survey = daemon.stop_survey()
    long_gap_reasons = [gap.reason for gap in store.gaps(survey) if gap.to_m - gap.from_m > 5]
    assert [reason for reason in long_gap_reasons if reason != "lost frame"] == [gap_reason]


def wait_for_alarm(daemon, gap_reason, duration_s=2):
    daemon.wait_for_health(missing=gap_reason)
    daemon.advance_drive(duration_s)
    daemon.wait_for_pin("buzzer")


def test_disconnected_camera_is_reported_and_reopened(running_daemon):
    with assert_fault_recovery(running_daemon, "camera lost"):
        running_daemon.playback.disconnected_devices.add("camera 0")
        wait_for_alarm(running_daemon, "camera lost")
        assert running_daemon.get_health()["devices"]["camera"] == "the camera 0 is disconnected"
        running_daemon.playback.disconnected_devices.clear()


def test_camera_without_frames_is_reported(running_daemon, drop_frames_event):
    with assert_fault_recovery(running_daemon, "no frames"):
        drop_frames_event.set()
        wait_for_alarm(running_daemon, "no frames")
        drop_frames_event.clear()


def test_gnss_measures_the_gap_of_a_disconnected_wheel(running_daemon, drop_frames_event):
    with assert_fault_recovery(running_daemon, "wheel lost"):
        running_daemon.playback.disconnected_devices.add("wheel")
        drop_frames_event.set()
        wait_for_alarm(running_daemon, "wheel lost", duration_s=7)
        running_daemon.playback.disconnected_devices.clear()
        drop_frames_event.clear()


def test_button_pauses_and_resumes_survey(running_daemon):
    def press_button(expected_laser_state):
        running_daemon.get_pin("button").drive_low()
        running_daemon.wait_for_pin("lasers", expected_laser_state)
        running_daemon.get_pin("button").drive_high()

    with assert_fault_recovery(running_daemon, "paused"):
        press_button(expected_laser_state=False)
        running_daemon.wait_for_health(missing="paused")
        running_daemon.advance_drive(2)
        assert not running_daemon.get_pin("buzzer").state
        press_button(expected_laser_state=True)


def test_full_disk_suspends_capture_until_space_is_freed(running_daemon, tmp_path):
    full_disk_usage = shutil.disk_usage(tmp_path)._replace(free=0)
    with assert_fault_recovery(running_daemon, "disk full"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: full_disk_usage)
        wait_for_alarm(running_daemon, "disk full")
        running_daemon.wait_for_pin("lasers", False)


def test_disconnected_receiver_raises_alarm_and_survey_continues(running_daemon):
    running_daemon.playback.disconnected_devices.add("port")
    expected_warning = "GNSS is unavailable, so cracks will have no position"
    running_daemon.wait_for_health(fix="none", missing=None, warnings=[expected_warning])
    running_daemon.wait_for_pin("buzzer")
    running_daemon.playback.disconnected_devices.clear()
    running_daemon.wait_for_health(fix="rtk")
    store, survey = running_daemon.stop_survey()
    assert all(point.lon for point in store.track(survey))


def test_health_json_keys(running_daemon):
    health = running_daemon.get_health()
    assert list(health) == ["survey", "missing", "speed_m_s", "fix", "devices", "warnings"]
    assert health["devices"] == dict.fromkeys(["camera", "wheel", "trigger", "receiver", "panel"], "ok")


def test_lost_frame_becomes_gap_and_shifts_no_other_frame(tmp_path):
    drive = replace(DRIVES["meridian"], dropped_frames=(8,))
    with DaemonHarness(tmp_path, drive) as daemon:
        store, survey = daemon.wait_for_survey()
    gap_centers = [(round((gap.from_m + gap.to_m) / 2, 1), gap.reason) for gap in store.gaps(survey)]
    assert gap_centers == [(3.2, "lost frame")]
    assert list(store.cracks(survey))[-1].chainage_m == pytest.approx(3.855, abs=0.02)


def test_stationary_vehicle_disables_lasers_and_stores_no_frames(tmp_path):
    drive = replace(LONG_DRIVE, speeds=((0, 4), (1, 4), (2, 0), (600, 0)), rate_hz=4)
    timeline = create_simulated_timeline(drive)

    def has_reached_stop():
        return tmp_path.exists() and any((survey.drive.progress.to_m or 0) > 6 for survey in Store(tmp_path).surveys())

    with DaemonHarness(tmp_path, drive, timeline) as daemon:
        wait_until(has_reached_stop)
        daemon.wait_for_health(speed_m_s=0, missing=None)
        daemon.advance_drive(2)
        assert not daemon.get_pin("lasers").state
        assert daemon.get_pin("lamp").state
        _, survey = daemon.stop_survey()
    assert survey.drive.progress.frame_count <= 9


def test_identical_frames_are_skipped_without_wheel_or_gnss(tmp_path):
    drive = DRIVES["meridian"]
    vibrating_images = [np.roll(drive.render_frame(1), shift_px, 0) for shift_px in (0, 2, -1, 1, 0, 2)]
    images = vibrating_images + [drive.render_frame(10)] * 7
    timeline = replace(
        create_simulated_timeline(drive, has_wheel=False), frame_loaders=[images.__getitem__], nmea_chunks=()
    )
    with DaemonHarness(tmp_path, drive, timeline) as daemon:
        store, survey = daemon.wait_for_survey()
    assert survey.drive.progress.frame_count == 2
    assert len(list(store.cracks(survey))) == 2


def test_missing_laser_scale_raises_alarm(tmp_path):
    drive_without_spots = replace(LONG_DRIVE, missing_spot_frames=range(len(LONG_DRIVE.frame_times)))
    timeline = replace(create_simulated_timeline(LONG_DRIVE), frame_loaders=[drive_without_spots.render_frame])
    limits = replace(TEST_LIMITS, max_frames_without_scale=3)
    with DaemonHarness(tmp_path, LONG_DRIVE, timeline, limits=limits) as daemon:
        (warning,) = wait_until(lambda: daemon.get_health().get("warnings"))
        daemon.wait_for_pin("buzzer")
        daemon.wait_for_health(missing=None)
    assert "no scale" in warning


def test_image_size_mismatch_is_rejected_before_spooling(tmp_path):
    with DaemonHarness(tmp_path, LONG_DRIVE, image_size_px=(64, 48)) as daemon, pytest.raises(SetupError, match="size"):
        daemon.wait_for_exit()
    assert not list(tmp_path.glob("spool/*/*.jpegs"))


def test_unprocessable_spool_is_retained_and_does_not_block_next_survey(tmp_path):
    class ShapeSensitiveSegmenter(ThresholdSegmenter):
        def segment_image(self, gray_image, mm_per_px=None):
            if gray_image.shape == LONG_DRIVE.shape:
                raise IndexError("injected error")
            return super().segment_image(gray_image)

    with (
        DaemonHarness(tmp_path, LONG_DRIVE, open_segmenter=ShapeSensitiveSegmenter) as daemon,
        pytest.raises(IndexError),
    ):
        daemon.wait_for_exit()
    (failed_spool,) = list_spools(tmp_path)
    drive = DRIVES["diagonal"]
    with DaemonHarness(tmp_path, drive, open_segmenter=ShapeSensitiveSegmenter) as daemon:
        survey_id = daemon.wait_for_exit()
    store = Store(tmp_path)
    (survey,) = store.surveys(survey_id)
    assert_matches_ground_truth(drive, store.cracks(survey))
    assert failed_spool.list_segment_paths()


def test_segmenter_crash_loses_no_frame_and_disables_lasers(tmp_path):
    class FailingSegmenter(ThresholdSegmenter):
        def segment_image(self, gray_image, mm_per_px=None):
            wait_for_end_marker(tmp_path)
            raise RuntimeError("injected GPU error")

    drive = DRIVES["diagonal"]
    with DaemonHarness(tmp_path, drive, open_segmenter=FailingSegmenter) as daemon, pytest.raises(RuntimeError):
        daemon.wait_for_exit()
    assert not daemon.get_pin("lasers").state
    with DaemonHarness(tmp_path, replace(LONG_DRIVE, speeds=((0, 4), (0.1, 4)))) as daemon:
        store, _ = daemon.wait_for_survey()
    assert_matches_ground_truth(drive, [crack for survey in store.surveys() for crack in store.cracks(survey)])


def test_removed_store_activates_buzzer_and_stops_daemon(tmp_path):
    limits = replace(TEST_LIMITS, alarm_duration_s=1.5)
    with DaemonHarness(tmp_path / "store", LONG_DRIVE, limits=limits) as daemon:
        daemon.wait_for_health(missing=None)
        daemon.get_pin("buzzer").clear_states()
        (tmp_path / "store").rename(tmp_path / "removed")
        with pytest.raises(InputError):
            daemon.wait_for_exit()
    assert any(pin_state.state for pin_state in daemon.get_pin("buzzer").states)
    assert not daemon.get_pin("lasers").state
