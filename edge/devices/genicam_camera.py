"""Driver for GigE Vision and USB3 Vision cameras, using Aravis 0.8."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import numpy as np

from crackgauge_core.errors import InputError, SetupError, prefix_errors
from edge.config import CameraConfig, TriggerConfig
from edge.devices.camera_clock import CameraClock
from edge.devices.genicam_features import configure_camera, read_link_rate_bytes_s, read_tone
from edge.devices.genicam_gain import create_gain_control
from edge.devices.protocols import CameraCapabilities, RawFrame

STREAM_BUFFER_COUNT = 32
SOCKET_BUFFER_BYTES = 4 << 20
MAX_GIGE_FRAME_ID = 65535
_BGR_CONVERSION_CODES = {
    "BayerRG8": cv2.COLOR_BayerRGGB2BGR,
    "BayerGR8": cv2.COLOR_BayerGRBG2BGR,
    "BayerGB8": cv2.COLOR_BayerGBRG2BGR,
    "BayerBG8": cv2.COLOR_BayerBGGR2BGR,
    "RGB8": cv2.COLOR_RGB2BGR,
}


def compute_frame_id_increment(previous_id: int, current_id: int) -> int:
    """Return the number of frames from `previous_id` to `current_id`. 16-bit GigE ids wrap from 65535 to 1."""
    if current_id > previous_id:
        return current_id - previous_id
    return max(1, (current_id - previous_id) % MAX_GIGE_FRAME_ID)


def load_aravis() -> tuple[Any, Any]:
    """Return the modules Aravis and GLib."""
    try:
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis, GLib
    except (ImportError, ValueError) as error:
        raise SetupError(f"camera.driver aravis requires PyGObject and gir1.2-aravis-0.8: {error}") from None
    return Aravis, GLib


class GenicamCamera:
    """Implements `Camera`. Acquisition starts in the constructor."""

    def __init__(self, config: CameraConfig, trigger_config: TriggerConfig) -> None:
        aravis, glib = load_aravis()
        self._config = config
        self._glib_error_type = glib.Error
        self._success_status = aravis.BufferStatus.SUCCESS
        self._clock = CameraClock()
        self._frame_id = 0
        self._previous_device_frame_id: int | None = None
        with self._translate_errors():
            camera = aravis.Camera.new(config.device)
            self.aravis_camera = camera
            if camera.is_gv_device():
                camera.gv_auto_packet_size()  # The camera's default packet size does not use a larger MTU.
            elif camera.is_uv_device():
                camera.uv_set_usb_mode(aravis.UvUsbMode.ASYNC)  # The default before Aravis 0.8.28 loses frames.
            configure_camera(camera, config, trigger_config)
            self._exposure_bounds = camera.get_exposure_time_bounds()
            self._gain_control = create_gain_control(camera)
            transfer_time_s = camera.get_payload() / read_link_rate_bytes_s(camera)
            self._latency_ms = 1e3 * transfer_time_s if config.latency_ms is None else config.latency_ms
            self.capabilities = CameraCapabilities(
                max_gain_db=self._gain_control.max_gain_db if self._gain_control else 0.0,
                max_frame_rate_hz=1 / transfer_time_s,
                tone=read_tone(camera),
            )
            self._stream = camera.create_stream(None, None)
            if camera.is_gv_device():
                self._stream.set_property("socket-buffer", aravis.GvStreamSocketBuffer.FIXED)
                self._stream.set_property("socket-buffer-size", SOCKET_BUFFER_BYTES)
            for _ in range(STREAM_BUFFER_COUNT):
                self._stream.push_buffer(aravis.Buffer.new_allocate(camera.get_payload()))
            camera.start_acquisition()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Re-raise a GLib error as an `InputError` that names the device."""
        try:
            with prefix_errors(f"camera {self._config.device}"):
                yield
        except self._glib_error_type as error:
            raise InputError(f"camera {self._config.device}: {error.message}") from None

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        buffer = self._stream.timeout_pop_buffer(int(timeout_s * 1e6))
        arrival_ns = time.monotonic_ns()
        if buffer is None:
            # A timeout is normal without triggers. Reading a feature fails only if the camera is disconnected.
            with self._translate_errors():
                self.aravis_camera.get_integer("Width")
            return None
        try:
            if buffer.get_status() != self._success_status:
                return None  # The caller detects the dropped frame from the next frame id.
            self._update_frame_id(buffer.get_frame_id())
            shape: tuple[int, ...] = (buffer.get_image_height(), buffer.get_image_width())
            if self._config.pixel_format in ("RGB8", "BGR8"):
                shape += (3,)
            pixels: np.ndarray = np.frombuffer(buffer.get_data(), np.uint8, math.prod(shape)).reshape(shape)
            timestamp_ns = self._clock.convert_to_host_ns(buffer.get_timestamp(), arrival_ns)
        finally:
            self._stream.push_buffer(buffer)
        if (conversion_code := _BGR_CONVERSION_CODES.get(self._config.pixel_format)) is not None:
            pixels = cv2.cvtColor(pixels, conversion_code)
        return RawFrame(pixels, timestamp_ns - round(self._latency_ms * 1e6), self._frame_id)

    def _update_frame_id(self, device_frame_id: int) -> None:
        previous_id = self._previous_device_frame_id
        self._frame_id += 1 if previous_id is None else compute_frame_id_increment(previous_id, device_frame_id)
        self._previous_device_frame_id = device_frame_id

    def set_exposure(self, exposure_us: float, gain_db: float) -> None:
        with self._translate_errors():
            self.aravis_camera.set_exposure_time(float(np.clip(exposure_us, *self._exposure_bounds)))
            if self._gain_control:
                self._gain_control.set_gain(self.aravis_camera, gain_db)

    def close(self) -> None:
        with suppress(self._glib_error_type):
            self.aravis_camera.stop_acquisition()
        del self._stream, self.aravis_camera  # Aravis releases the device when the last reference is deleted.
