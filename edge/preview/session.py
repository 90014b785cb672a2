"""Fetches the requested state and images from the daemon, at a rate that is independent of the client count."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from calibration.rig import Rig
from edge.config import Config
from edge.daemon import preview_channel as channel
from edge.daemon.snapshots import MIN_MOVING_SPEED_M_S
from edge.preview import camera_view
from edge.preview.driver_view import create_driver_view

Response = dict[str, Any]

STATUS_INTERVAL_S = 0.5
MEASURED_INTERVAL_S = 1.0
# A parked vehicle's survey is idle, so the images and aids that the technician focuses with can use more time.
PARKED_LIVE_INTERVAL_S = 0.2
MOVING_LIVE_INTERVAL_S = 0.5
MOVING_AIDS_INTERVAL_S = 3.0


class _Throttle:
    """Delays a computation until its interval has passed. Concurrent callers share the result."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started_s = -math.inf
        self._finished_s = -math.inf
        self._response: Response = {}

    def compute_response(self, compute: Callable[[], Response], interval_s: float) -> Response:
        requested_s = time.monotonic()
        with self._lock:
            if self._finished_s < requested_s:
                time.sleep(max(self._started_s + interval_s - time.monotonic(), 0))
                self._started_s = time.monotonic()
                self._response = compute()
                self._finished_s = time.monotonic()
            return self._response


class PreviewSession:
    """Thread-safe. Each response is a JSON object, which is empty if the daemon has no such image."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._status: channel.StatusMessage | None = None
        self._throttles: defaultdict[tuple[object, ...], _Throttle] = defaultdict(_Throttle)
        self._timed_aids: dict[str, tuple[float, camera_view.CameraAids]] = {}

    @property
    def _is_moving(self) -> bool:
        status = self._status
        speed_m_s = status.health.speed_m_s if status else None
        return speed_m_s is not None and speed_m_s > MIN_MOVING_SPEED_M_S

    def _find_rig(self, camera_name: str) -> Rig | None:
        status = self._status
        return next((camera.rig for camera in (status.cameras if status else ()) if camera.name == camera_name), None)

    def get_state(self) -> Response:
        return self._throttles[(channel.STATUS_TOPIC,)].compute_response(self._fetch_state, STATUS_INTERVAL_S)

    def get_live_view(self, camera_name: str, region_index: int | None) -> Response:
        """`region_index` selects a region of the focus grid to show at full resolution."""
        if (rig := self._find_rig(camera_name)) is None:
            return {}
        interval_s = MOVING_LIVE_INTERVAL_S if self._is_moving else PARKED_LIVE_INTERVAL_S
        throttle = self._throttles[channel.LIVE_TOPIC, camera_name, region_index]
        return throttle.compute_response(lambda: self._fetch_live_view(camera_name, region_index, rig), interval_s)

    def get_measured_view(self, camera_name: str) -> Response:
        if (rig := self._find_rig(camera_name)) is None:
            return {}
        throttle = self._throttles[channel.MEASURED_TOPIC, camera_name]
        return throttle.compute_response(lambda: self._fetch_measured_view(camera_name, rig), MEASURED_INTERVAL_S)

    def _fetch_state(self) -> Response:
        daemon_response = channel.request_message(self._config.store.path, channel.STATUS_TOPIC, channel.StatusMessage)
        self._status = daemon_response[0] if daemon_response else None
        return asdict(create_driver_view(self._config, self._status, time.monotonic()))

    def _fetch_live_view(self, camera_name: str, region_index: int | None, rig: Rig) -> Response:
        topic = f"{channel.LIVE_TOPIC} {camera_name}"
        if not (daemon_response := channel.request_message(self._config.store.path, topic, channel.LiveMessage)):
            return {}
        message, pixel_bytes = daemon_response
        pixels = np.frombuffer(pixel_bytes, np.uint8).reshape(message.shape)
        scale_estimate = camera_view.locate_spots(pixels, rig)
        aids_time_s, aids = self._timed_aids.get(camera_name, (-math.inf, None))
        if aids is None or not self._is_moving or time.monotonic() - aids_time_s > MOVING_AIDS_INTERVAL_S:
            aids = camera_view.compute_aids(pixels, scale_estimate, rig)
            self._timed_aids[camera_name] = (time.monotonic(), aids)
        if region_index is None:
            image_url = camera_view.render_live_image(pixels, scale_estimate, rig)
        else:
            image_url = camera_view.render_zoomed_image(pixels, region_index, rig)
        return {"image": image_url, "age_s": time.monotonic() - message.timestamp_s, **asdict(aids)}

    def _fetch_measured_view(self, camera_name: str, rig: Rig) -> Response:
        topic = f"{channel.MEASURED_TOPIC} {camera_name}"
        if not (daemon_response := channel.request_message(self._config.store.path, topic, channel.MeasuredMessage)):
            return {}
        message, encoded_image = daemon_response
        return {
            "image": camera_view.render_measured_image(message, encoded_image, rig),
            "age_s": time.monotonic() - message.timestamp_s,
            **message.model_dump(include={"chainage_m", "gap_reason", "crack_count"}),
        }
