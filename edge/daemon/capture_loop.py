"""The capture thread: polls `Capture`, and applies each status to the panel, the health file and the watchdog."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from crackgauge_core.errors import InputError
from edge.cameras import find_mm_per_pulse, list_cameras
from edge.config import Config
from edge.daemon.alarm import get_alarm_reason, select_panel_signal, should_enable_lasers
from edge.daemon.capture import Capture
from edge.daemon.health import Health, write_health
from edge.daemon.limits import DaemonLimits
from edge.daemon.pixel_cache import PixelCache
from edge.daemon.preview_publisher import PreviewPublisher
from edge.daemon.sensors import Sensors
from edge.daemon.snapshots import CaptureStatus, SurveyStatus
from edge.daemon.spool import Spool
from edge.daemon.spool_writer import SpoolWriter
from edge.daemon.systemd import notify_systemd
from edge.devices.control_panel import ControlPanel
from edge.devices.device_set import DeviceSet
from edge.store.disk_space import DiskSpaceMonitor

POLL_INTERVAL_S = 0.02
COMMIT_INTERVAL_NS = 250_000_000


@dataclass(frozen=True)
class CaptureLoop:
    """Never blocks on the survey thread: it only reads that thread's latest snapshot."""

    config: Config
    device_set: DeviceSet
    panel: ControlPanel
    disk_space: DiskSpaceMonitor
    spool: Spool
    get_survey_status: Callable[[], SurveyStatus]
    stop_event: threading.Event
    limits: DaemonLimits
    preview: PreviewPublisher
    pixel_cache: PixelCache = field(default_factory=PixelCache)

    def run(self) -> None:
        """Capture until `stop_event` is set or a playback ends. The lasers are off on return."""
        try:
            self._capture_to_spool()
        except BaseException as error:
            self.panel.indicator_state = "missing"
            if isinstance(error, OSError):
                raise InputError(f"cannot write to the store {self.config.store.path}: {error}") from error
            raise
        self.panel.indicator_state = "off"

    def _capture_to_spool(self) -> None:
        device_set = self.device_set
        camera_configs = self.config.list_camera_configs()
        manifest = self.spool.read_manifest()
        cameras = list_cameras(manifest.camera_setup)
        mm_per_pulse = device_set.mm_per_pulse or find_mm_per_pulse(manifest.rig, manifest.camera_setup) or 0.0
        nmea_log_path = manifest.recording_directory / "track.nmea" if manifest.recording_directory else None
        retry_interval_s = self.limits.device_retry_interval_s
        with (
            closing(SpoolWriter(self.spool)) as spool_writer,
            closing(
                Sensors(device_set, camera_configs, cameras, self.pixel_cache, nmea_log_path, retry_interval_s)
            ) as sensors,
        ):
            capture = Capture(sensors, spool_writer, mm_per_pulse, device_set.get_time_ns())
            self.preview.attach_readers(list(sensors.camera_readers.values()))
            notify_systemd("READY=1")
            try:
                self._poll_until_stopped(capture, sensors)
            finally:
                self.panel.lasers_requested = False
            notify_systemd("STOPPING=1")
            for device_name in sensors.camera_readers:
                sensors.threads[device_name].close()
            capture.finish(device_set.get_time_ns(), self._is_paused)

    @property
    def _is_paused(self) -> bool:
        """Each button press toggles the pause."""
        return self.panel.press_count % 2 == 1

    def _poll_until_stopped(self, capture: Capture, sensors: Sensors) -> None:
        last_commit_ns = -math.inf
        last_health_s = -math.inf
        while not self.stop_event.wait(POLL_INTERVAL_S) and not self.device_set.has_ended():
            now_ns = self.device_set.get_time_ns()  # The sensor clock, which a playback scales.
            is_paused = self._is_paused
            capture.write_sensor_data(now_ns)
            sensors.raise_fatal_error()
            # Switch the lasers before the commit, which can block on a slow disk.
            self.panel.lasers_requested = should_enable_lasers(capture.get_status(now_ns, is_paused))
            if now_ns - last_commit_ns > COMMIT_INTERVAL_NS:
                last_commit_ns = now_ns
                capture.commit(now_ns, is_paused, is_disk_full=self.disk_space.check_capacity() == "full")

            now_s = time.monotonic()
            capture_status = capture.get_status(now_ns, is_paused)
            survey_status = self.get_survey_status()
            for reader in sensors.camera_readers.values():
                reader.capture_status = capture_status
            self.panel.indicator_state = select_panel_signal(capture_status, survey_status, now_s)
            if now_s - last_health_s > self.limits.health_interval_s:
                last_health_s = now_s
                self._publish_health(capture_status, survey_status, now_s)

    def _publish_health(self, capture_status: CaptureStatus, survey_status: SurveyStatus, now_s: float) -> None:
        warnings = list(survey_status.warnings)
        if not self.panel.interlock_closed:
            warnings.append("the laser interlock is open")
        if capture_status.has_gnss_outage:
            warnings.append("GNSS is unavailable, so cracks will have no position")
        devices = {name: device_status.description for name, device_status in capture_status.devices.items()}
        health = Health(
            survey_id=self.spool.survey_id,
            alarm_reason=get_alarm_reason(capture_status, survey_status, now_s),
            speed_m_s=capture_status.speed_m_s,
            fix_quality=capture_status.fix_quality,
            devices=devices | {"panel": self.panel.error_message or "ok"},
            warnings=warnings,
        )
        self.preview.publish_health(health, self.panel.indicator_state)
        write_health(self.config.store.path, health)
        assignments = [f"STATUS={health.format_summary()}"]
        if not survey_status.is_stalled(now_s):
            assignments.append("WATCHDOG=1")
        notify_systemd(*assignments)
