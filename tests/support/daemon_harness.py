"""Runs the live daemon on a thread, with playback devices."""

import threading
from concurrent.futures import ThreadPoolExecutor

from calibration.rig import resolve_rig
from edge.config import Config
from edge.daemon.limits import DaemonLimits
from edge.daemon.live import run_live
from edge.daemon.spool import list_spools
from edge.daemon.status import get_status
from edge.playback import PLAYBACK_PINS, Playback, create_playback_devices, create_simulated_timeline
from edge.store.reader import Store
from tests.support.fake_gpio import wait_until
from tests.support.fake_segmenter import ThresholdSegmenter

EXIT_TIMEOUT_S = 120
TEST_LIMITS = DaemonLimits(device_retry_interval_s=0.05, health_interval_s=0.05, alarm_duration_s=0.05)


class DaemonHarness:
    def __init__(
        self,
        store_path,
        drive,
        timeline=None,
        open_segmenter=ThresholdSegmenter,
        recording_directory=None,
        limits=TEST_LIMITS,
        **rig_overrides,
    ):
        self.store_path = store_path
        self.playback = Playback(timeline or create_simulated_timeline(drive), speed_factor=4)
        self._stop_event = threading.Event()
        self._executor = ThreadPoolExecutor(1)
        cameras = [{"driver": "simulated", **mount} for mount in drive.list_camera_mounts()]
        camera_section = {"cameras": cameras} if len(cameras) > 1 else {"camera": {"driver": "simulated"}}
        config = Config(store={"path": store_path}, survey={"vehicle": "van 1", "route": "A1"}, **camera_section)
        rig = resolve_rig(None, drive.laser_spacing_mm, None).copy_with(**rig_overrides)
        devices = create_playback_devices(self.playback)
        self._future = self._executor.submit(
            run_live, config, rig, devices, open_segmenter, self._stop_event, recording_directory, limits
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._executor.shutdown()

    def get_pin(self, function_name):
        return self.playback.pin_factory.pin(getattr(PLAYBACK_PINS, function_name))

    def get_health(self):
        """Return "health" of `status --json`, or an empty dictionary before the daemon first writes it."""
        assert not self._future.done(), self._future.result()
        return (self.store_path.exists() and get_status(self.store_path)["health"]) or {}

    def wait_for_health(self, **expected_fields):
        wait_until(lambda: expected_fields.items() <= self.get_health().items())

    def wait_for_pin(self, function_name, expected_state=True):
        wait_until(lambda: bool(self.get_pin(function_name).state) == expected_state)

    def advance_drive(self, duration_s):
        end_time_s = max(self.playback.get_time_s(), 0) + duration_s
        wait_until(lambda: self.playback.get_time_s() > end_time_s)

    def wait_for_exit(self):
        """Return the survey ID, or raise the daemon's exception."""
        return self._future.result(EXIT_TIMEOUT_S)

    def wait_for_survey(self):
        """Wait for a clean exit, and return the store and its latest survey."""
        self.wait_for_exit()
        store = Store(self.store_path)
        survey = store.surveys()[-1]
        assert survey.drive.progress.finished
        assert not list_spools(self.store_path)
        assert not self.get_pin("lasers").state
        return store, survey

    def stop_survey(self):
        self._stop_event.set()
        return self.wait_for_survey()
