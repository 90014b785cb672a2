"""The work on one camera's device thread: grab frames, control the exposure and queue JPEG encoding."""

import queue
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial

import numpy as np
import simplejpeg

from calibration.rig import Rig
from crackgauge_core.errors import InputError, SetupError
from edge.config import CameraConfig
from edge.daemon.device_thread import READ_TIMEOUT_S, ReadFunction
from edge.daemon.pixel_cache import PixelCache
from edge.daemon.snapshots import CaptureStatus
from edge.daemon.standstill import StandstillDetector
from edge.devices.auto_exposure import AutoExposure
from edge.devices.protocols import Camera, CameraCapabilities

MAX_QUEUED_FRAMES = 128  # Bounds memory while the disk stalls. Further frames are dropped and recorded as a gap.
GRAY_IMAGE_NDIM = 2


@dataclass(frozen=True)
class EncodedFrame:
    timestamp_ns: int  # The camera's own estimate of the exposure time.
    is_consecutive: bool  # No frame was dropped between the previous frame and this one.
    jpeg: "Future[bytes] | None"  # None if capture is suspended or the view is stationary.


@dataclass(frozen=True)
class LatestFrame:
    """The camera's newest frame, for the preview, whether or not it is surveyed."""

    pixels: np.ndarray
    arrival_s: float  # `time.monotonic`
    equivalent_exposure_us: float
    capabilities: CameraCapabilities


def _encode_jpeg(image: np.ndarray, quality: int) -> bytes:
    contiguous_image = np.ascontiguousarray(image)
    if image.ndim == GRAY_IMAGE_NDIM:
        return simplejpeg.encode_jpeg(contiguous_image[..., None], quality, "GRAY", "Gray")
    return simplejpeg.encode_jpeg(contiguous_image, quality, "BGR", "420")


class CameraReader:
    """The device thread produces frames; the capture thread consumes them and publishes `capture_status`."""

    def __init__(
        self, config: CameraConfig, rig: Rig, encoder_pool: Executor, pixel_cache: PixelCache, has_wheel: bool
    ) -> None:
        self.capture_status = CaptureStatus()
        self.latest_frame: LatestFrame | None = None
        self._config = config
        self._rig = rig
        self._encoder_pool = encoder_pool
        self._pixel_cache = pixel_cache
        self._has_wheel = has_wheel
        self._standstill_detector = StandstillDetector()
        self._frame_queue: queue.SimpleQueue[EncodedFrame] = queue.SimpleQueue()
        self._previous_frame_id: int | None = None

    @property
    def is_view_stationary(self) -> bool:
        return self._standstill_detector.is_stationary

    def drain_frames(self) -> Iterator[EncodedFrame]:
        while not self._frame_queue.empty():
            yield self._frame_queue.get()

    def create_reader(self, camera: Camera) -> ReadFunction:
        """Return a function that queues the next frame of `camera`, a newly opened device."""
        self._previous_frame_id = None
        return partial(self._read_frame, camera, AutoExposure(camera, self._config, self._rig.mm_per_px))

    def _read_frame(self, camera: Camera, auto_exposure: AutoExposure) -> None:
        frame = camera.grab_frame(READ_TIMEOUT_S)
        if frame is None or self._frame_queue.qsize() >= MAX_QUEUED_FRAMES:
            return
        self._check_image_size(frame.pixels)
        self.latest_frame = LatestFrame(
            frame.pixels, time.monotonic(), auto_exposure.equivalent_exposure_us, camera.capabilities
        )
        status = self.capture_status
        max_speed_m_s = max(status.wheel_speed_m_s or 0.0, status.gnss_speed_m_s or 0.0)
        jpeg = None
        if not status.is_suspended and self._detect_new_road(frame.pixels, max_speed_m_s):
            jpeg = self._encoder_pool.submit(self._encode_and_cache_image, frame.pixels)
        is_consecutive = self._previous_frame_id in (None, frame.frame_id - 1)
        self._frame_queue.put(EncodedFrame(frame.timestamp_ns, is_consecutive, jpeg))
        self._previous_frame_id = frame.frame_id
        auto_exposure.update_exposure(frame.pixels, max_speed_m_s)

    def _encode_and_cache_image(self, image: np.ndarray) -> bytes:
        jpeg = _encode_jpeg(image, self._config.jpeg_quality)
        self._pixel_cache.add_image(jpeg, image)
        return jpeg

    def _check_image_size(self, image: np.ndarray) -> None:
        try:
            self._rig.validate_image_size(image.shape)
        except InputError as error:
            # SetupError is fatal to the device thread: reopening the camera would not change the size.
            raise SetupError(str(error)) from None

    def _detect_new_road(self, image: np.ndarray, speed_m_s: float) -> bool:
        """Compare frames only when neither a wheel encoder nor a GNSS speed can indicate motion."""
        if self._has_wheel or speed_m_s:
            return True
        self._standstill_detector.add_frame(image)
        return not self._standstill_detector.is_stationary
