"""Driver for USB, CSI and GStreamer cameras, using OpenCV."""

import time

import cv2

from crackgauge_core.errors import InputError
from edge.config import CameraConfig, TriggerConfig
from edge.devices.protocols import CameraCapabilities, RawFrame

V4L2_MANUAL_EXPOSURE = 1
V4L2_EXPOSURE_UNIT_US = 100
MAX_V4L2_TIMESTAMP_AGE_NS = 2 * 10**9  # An older timestamp is assumed to be from a different clock.
GSTREAMER_TIMEOUT_MS = 2000
DEFAULT_LATENCY_MS = 12.0


def is_gstreamer_pipeline(device: str) -> bool:
    return "!" in device


def _open_capture(device: str) -> cv2.VideoCapture:
    if is_gstreamer_pipeline(device):
        capture = cv2.VideoCapture(device, cv2.CAP_GSTREAMER, [cv2.CAP_PROP_READ_TIMEOUT_MSEC, GSTREAMER_TIMEOUT_MS])
        remedy = "check the pipeline, and that OpenCV was built with GStreamer (the PyPI build is not)"
    else:
        capture = cv2.VideoCapture(int(device)) if device.isdigit() else cv2.VideoCapture(device)
        remedy = "check camera.device"
    if not capture.isOpened():
        raise InputError(f"camera {device} cannot be opened; {remedy}")
    return capture


class OpenCvCamera:
    """Implements `Camera`. `config.device` is an index, a device path, or a GStreamer pipeline ending in appsink."""

    def __init__(self, config: CameraConfig, trigger_config: TriggerConfig) -> None:
        self._config = config
        self._latency_ms = DEFAULT_LATENCY_MS if config.latency_ms is None else config.latency_ms
        self.capabilities = CameraCapabilities(max_gain_db=0.0)  # See `set_exposure`.
        self._frame_id = 0
        self._capture = _open_capture(config.device or "")
        self._is_v4l2 = self._capture.getBackendName() == "V4L2"
        if config.size_px:
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, config.size_px[0])
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, config.size_px[1])
        if self._is_v4l2:
            self._capture.set(cv2.CAP_PROP_FPS, trigger_config.rate_hz)

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        """Ignore `timeout_s`: OpenCV has its own timeout, which it does not distinguish from a disconnection."""
        is_grabbed = self._capture.grab()
        timestamp_ns = time.monotonic_ns()
        is_retrieved, pixels = self._capture.retrieve() if is_grabbed else (False, None)
        if not is_retrieved or pixels is None:
            raise InputError(f"camera {self._config.device} sends no frames")
        driver_timestamp_ns = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
        if self._is_v4l2 and 0 <= timestamp_ns - driver_timestamp_ns < MAX_V4L2_TIMESTAMP_AGE_NS:
            timestamp_ns = driver_timestamp_ns  # The kernel's timestamp excludes the queueing delay.
        self._frame_id += 1
        return RawFrame(pixels, timestamp_ns - round(self._latency_ms * 1e6), self._frame_id)

    def set_exposure(self, exposure_us: float, gain_db: float) -> None:
        """Set only the exposure time, because V4L2 defines no gain unit. A GStreamer pipeline controls both itself."""
        if self._is_v4l2:
            self._capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
            self._capture.set(cv2.CAP_PROP_EXPOSURE, max(1, exposure_us // V4L2_EXPOSURE_UNIT_US))

    def close(self) -> None:
        self._capture.release()
