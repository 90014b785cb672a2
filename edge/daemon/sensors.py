"""Starts one thread for each input device of the vehicle, and buffers what the threads read."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from edge.cameras import MountedCamera
from edge.config import CameraConfig
from edge.daemon.camera_reader import CameraReader
from edge.daemon.device_thread import READ_TIMEOUT_S, DeviceStatus, DeviceThread, ReadFunction
from edge.daemon.pixel_cache import PixelCache
from edge.daemon.pulse_buffer import PulseBuffer
from edge.devices.device_set import DeviceSet
from edge.devices.gnss import GnssReceiver
from edge.devices.nmea import Fix
from edge.devices.protocols import GnssPort, PulseSource

JPEG_ENCODER_COUNT = 3

# Device names, which are the keys under `health.devices` in `status --json`.
CAMERA = "camera"  # Followed by the name of each of several cameras.
WHEEL = "wheel"
TRIGGER = "trigger"
PPS = "pps"
RECEIVER = "receiver"


def _create_pps_reader(receiver: GnssReceiver, pulse_source: PulseSource) -> ReadFunction:
    return lambda: receiver.add_pps_events(pulse_source.read(READ_TIMEOUT_S))


class Sensors:
    def __init__(
        self,
        device_set: DeviceSet,
        camera_configs: Sequence[CameraConfig],
        cameras: Sequence[MountedCamera],
        pixel_cache: PixelCache,
        nmea_log_path: Path | None,
        retry_interval_s: float,
    ) -> None:
        """Start the threads. NMEA sentences are also appended to `nmea_log_path`, if it is set."""
        self.threads: dict[str, DeviceThread] = {}
        self._retry_interval_s = retry_interval_s
        self._nmea_log = nmea_log_path.open("ab", buffering=0) if nmea_log_path else None
        self._fix_queue: queue.SimpleQueue[Fix] = queue.SimpleQueue()
        self._pulse_buffers: dict[str, PulseBuffer] = {}
        self._encoder_pool = ThreadPoolExecutor(JPEG_ENCODER_COUNT, "jpeg")

        self.camera_readers: dict[str, CameraReader] = {}  # By device name, in the order of the camera indices.
        has_wheel = device_set.open_wheel_encoder is not None
        for config, camera, open_camera in zip(camera_configs, cameras, device_set.open_cameras, strict=True):
            name = f"{CAMERA} {camera.name}".strip()
            reader = CameraReader(config, camera.rig, self._encoder_pool, pixel_cache, has_wheel)
            self.camera_readers[name] = reader
            self._start_thread(name, open_camera, reader.create_reader)
        for name, open_line in ((WHEEL, device_set.open_wheel_encoder), (TRIGGER, device_set.open_trigger)):
            if open_line:
                self._pulse_buffers[name] = PulseBuffer(device_set.get_time_ns)
                self._start_thread(name, open_line, self._pulse_buffers[name].create_reader)
        self.wheel_pulses = self._pulse_buffers.get(WHEEL)
        self.trigger_pulses = self._pulse_buffers.get(WHEEL if device_set.wheel_triggers_camera else TRIGGER)
        if device_set.gnss_config:
            receiver = GnssReceiver(device_set.gnss_config)
            if device_set.open_pps:
                self._start_thread(PPS, device_set.open_pps, partial(_create_pps_reader, receiver))
            if device_set.open_gnss_port:
                self._start_thread(
                    RECEIVER, device_set.open_gnss_port, lambda port: partial(self._read_fixes, receiver, port)
                )

    def _start_thread(
        self, name: str, open_device: Callable[[], Any], create_reader: Callable[[Any], ReadFunction]
    ) -> None:
        self.threads[name] = DeviceThread(name, open_device, create_reader, self._retry_interval_s)

    def _read_fixes(self, receiver: GnssReceiver, port: GnssPort) -> None:
        sentences, fixes = receiver.feed(*port.read(READ_TIMEOUT_S))
        for fix in fixes:
            self._fix_queue.put(fix)
        if self._nmea_log and sentences:
            with suppress(OSError):  # A failed recording must not stop the survey.
                self._nmea_log.write(b"".join(sentence + b"\r\n" for sentence in sentences))

    def drain_fixes(self) -> Iterator[Fix]:
        while not self._fix_queue.empty():
            yield self._fix_queue.get()

    def get_device_statuses(self) -> dict[str, DeviceStatus]:
        return {name: thread.status for name, thread in self.threads.items()}

    def get_pulse_watermark_ns(self, now_ns: int) -> int:
        """Return the timestamp up to which every connected line's pulses have been read."""
        watermarks_ns = [
            pulse_buffer.complete_until_ns
            for name, pulse_buffer in self._pulse_buffers.items()
            if not self.threads[name].status.is_disconnected
        ]
        return min([now_ns, *watermarks_ns])

    def raise_fatal_error(self) -> None:
        """Re-raise the error that terminated a device thread, if any."""
        for thread in self.threads.values():
            if thread.fatal_error:
                raise thread.fatal_error

    def close(self) -> None:
        for thread in self.threads.values():
            thread.close()
        self._encoder_pool.shutdown()
        if self._nmea_log:
            self._nmea_log.close()
