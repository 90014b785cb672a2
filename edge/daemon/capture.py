"""Moves buffered sensor data to the spool, and summarizes the result as a `CaptureStatus`."""

import math

from loguru import logger

from edge.daemon.camera_capture import TRIGGER_TOLERANCE_NS, CameraCapture
from edge.daemon.odometer import Odometer
from edge.daemon.sensors import RECEIVER, WHEEL, Sensors
from edge.daemon.snapshots import DISK_FULL, PAUSED, WHEEL_LOST, CaptureStatus, format_gap_reasons
from edge.daemon.spool_writer import SpoolWriter
from edge.devices.nmea import Fix
from edge.survey.trajectory import MAX_OUTAGE_S, Trajectory

MAX_FRAME_LATENCY_NS = 250_000_000  # From exposure to arrival.
MAX_FIX_AGE_NS = 3 * 10**9


class Capture:
    """Not thread-safe. Call `write_sensor_data` frequently, and `commit` a few times a second."""

    def __init__(self, sensors: Sensors, spool_writer: SpoolWriter, mm_per_pulse: float, start_ns: int) -> None:
        self._sensors = sensors
        self._spool_writer = spool_writer
        self._start_ns = start_ns
        self._odometer = Odometer(sensors.wheel_pulses, mm_per_pulse)
        self._cameras = [
            CameraCapture(sensors.threads[device_name], sensors.trigger_pulses, self._odometer, start_ns)
            for device_name in sensors.camera_readers
        ]
        self._last_event_ns = start_ns
        self._last_status_event_ns = start_ns
        self._trajectory = Trajectory()
        self._latest_fix: Fix | None = None
        self._pulse_watermark_ns = start_ns

    def write_sensor_data(self, now_ns: int) -> None:
        """Write the new fixes, and the frames whose trigger and wheel pulses have been read."""
        for fix in self._sensors.drain_fixes():
            self._latest_fix = fix
            self._spool_writer.add_fix(fix)
            self._trajectory.add_fix(fix)
            self._trajectory.estimate_pose(
                fix.timestamp_ns, None
            )  # The lookup evicts older nodes, which bounds memory.
        self._pulse_watermark_ns = self._sensors.get_pulse_watermark_ns(now_ns)
        for camera, reader in zip(self._cameras, self._sensors.camera_readers.values(), strict=True):
            camera.match_frames(reader.drain_frames(), self._pulse_watermark_ns)
        # The frames of one trigger must be consecutive in the spool, so each waits for the other cameras.
        timeout_ns = min(now_ns - MAX_FRAME_LATENCY_NS, self._pulse_watermark_ns - 2 * TRIGGER_TOLERANCE_NS)
        self._write_camera_events(max(timeout_ns, min(camera.last_frame_ns for camera in self._cameras)))

    def _write_camera_events(self, until_ns: float) -> None:
        """Write the queued events of all cameras up to `until_ns`, in time order."""
        due_events = []
        for camera_index, camera in enumerate(self._cameras):
            while camera.events and camera.events[0].timestamp_ns <= until_ns:
                due_events.append((camera.events.popleft(), camera_index))
        for event, camera_index in sorted(due_events, key=lambda item: item[0].timestamp_ns):
            self._last_event_ns = max(self._last_event_ns, event.timestamp_ns)
            timestamp_ns = event.timestamp_ns if event.jpeg else self._last_event_ns
            distance_m = self._odometer.get_distance_m(timestamp_ns)
            if event.jpeg:
                self._spool_writer.add_frame(timestamp_ns, distance_m, event.jpeg.result(), camera_index)
            else:
                self._spool_writer.add_status_event(timestamp_ns, distance_m, event.gap_reason, camera_index)

    def commit(self, now_ns: int, is_paused: bool, is_disk_full: bool) -> None:
        """Write a status event with the distance and the gap reason, and flush the spool to disk."""
        self._write_status_event(now_ns, now_ns - MAX_FRAME_LATENCY_NS, is_paused, is_disk_full)
        self._spool_writer.flush()

    def finish(self, now_ns: int, is_paused: bool) -> None:
        """Write all remaining data and the end marker. The camera threads must already be closed."""
        self.write_sensor_data(now_ns)
        for camera in self._cameras:
            camera.match_frames((), math.inf)
        self._write_camera_events(math.inf)
        self._write_status_event(now_ns, now_ns, is_paused, self._describe_gap_reason() == DISK_FULL)
        self._spool_writer.add_end_marker()
        self._spool_writer.flush()

    def _write_status_event(self, now_ns: int, frame_watermark_ns: int, is_paused: bool, is_disk_full: bool) -> None:
        """Timestamp the event so that it precedes every frame that has yet to arrive and follows all other events."""
        queued_timestamps_ns = [camera.events[0].timestamp_ns - 1 for camera in self._cameras if camera.events]
        watermark_ns = min(frame_watermark_ns, self._pulse_watermark_ns, *queued_timestamps_ns)
        timestamp_ns = max(watermark_ns, self._last_event_ns + 1)
        self._odometer.compare_with_gnss(self._last_status_event_ns, timestamp_ns, self._get_gnss_speed(now_ns) or 0.0)
        self._last_event_ns = timestamp_ns
        self._last_status_event_ns = timestamp_ns

        distance_m = self._odometer.get_distance_m(timestamp_ns)
        previous_gap_reason = self._describe_gap_reason()
        for camera_index, camera in enumerate(self._cameras):
            camera.update_gap_reason(timestamp_ns, self._get_vehicle_gap_reason(is_paused, is_disk_full))
            self._spool_writer.add_status_event(timestamp_ns, distance_m, camera.gap_reason, camera_index)
        if (gap_reason := self._describe_gap_reason()) != previous_gap_reason:
            _log_gap_reason(gap_reason, distance_m)

    def _describe_gap_reason(self) -> str | None:
        reasons = [camera.gap_reason for camera in self._cameras]
        return format_gap_reasons(dict(zip(self._sensors.camera_readers, reasons, strict=True)))

    def _get_vehicle_gap_reason(self, is_paused: bool, is_disk_full: bool) -> str | None:
        """Return the gap reason that does not depend on a camera, if any."""
        if is_paused:
            return PAUSED
        if is_disk_full:
            return DISK_FULL
        return WHEEL_LOST if self._is_disconnected(WHEEL) or self._odometer.has_encoder_failed else None

    def _is_disconnected(self, device_name: str) -> bool:
        thread = self._sensors.threads.get(device_name)
        return thread is not None and thread.status.is_disconnected

    def _get_recent_fix(self, now_ns: int) -> Fix | None:
        fix = self._latest_fix
        return fix if fix and now_ns - fix.timestamp_ns < MAX_FIX_AGE_NS else None

    def _get_gnss_speed(self, now_ns: int) -> float | None:
        return self._trajectory.nodes[-1].speed_m_s if self._get_recent_fix(now_ns) else None

    def _has_gnss_outage(self, now_ns: int) -> bool:
        if RECEIVER not in self._sensors.threads:
            return False
        last_fix_ns = self._latest_fix.timestamp_ns if self._latest_fix else self._start_ns
        return self._is_disconnected(RECEIVER) or (now_ns - last_fix_ns) / 1e9 > MAX_OUTAGE_S

    def get_status(self, now_ns: int, is_paused: bool) -> CaptureStatus:
        recent_fix = self._get_recent_fix(now_ns)
        gap_reason = self._describe_gap_reason()
        return CaptureStatus(
            gap_reason=gap_reason,
            is_suspended=is_paused or gap_reason == DISK_FULL,
            wheel_speed_m_s=self._odometer.get_speed_m_s(self._pulse_watermark_ns),
            gnss_speed_m_s=self._get_gnss_speed(now_ns),
            is_view_stationary=any(reader.is_view_stationary for reader in self._sensors.camera_readers.values()),
            fix_quality=recent_fix.quality if recent_fix else "none",
            has_gnss_outage=self._has_gnss_outage(now_ns),
            devices=self._sensors.get_device_statuses(),
        )


def _log_gap_reason(gap_reason: str | None, distance_m: float | None) -> None:
    location = "" if distance_m is None else f" at {distance_m:.0f} m"
    if gap_reason is None:
        logger.info(f"capture resumed{location}")
    else:
        logger.log("INFO" if gap_reason == PAUSED else "ERROR", f"capture interrupted{location}: {gap_reason}")
