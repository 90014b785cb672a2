"""The daemon's side of the preview. Publishing only replaces a reference; one separate thread serves the requests."""

import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from loguru import logger

from edge.cameras import MountedCamera
from edge.daemon import preview_channel as channel
from edge.daemon.camera_reader import CameraReader, LatestFrame
from edge.daemon.health import Health
from edge.daemon.observers import EventObserver
from edge.devices.control_panel import IndicatorState
from edge.survey.frame_analysis import FrameAnalysis

CRACK_HOLD_S = 2.0  # Crack-free frames do not replace a cracked one for this long, so that the page can display it.
MAX_TOPIC_BYTES = 256
POLYLINE_STRIDE = 4


class _MeasuredFrame(NamedTuple):
    timestamp_s: float
    analysis: FrameAnalysis


class _PublishedHealth(NamedTuple):
    timestamp_s: float
    health: Health
    indicator_state: IndicatorState


class PreviewPublisher(EventObserver):
    """Holds the latest state of the daemon and of each camera, by name."""

    def __init__(self, cameras: Sequence[MountedCamera]) -> None:
        self._cameras = tuple(cameras)
        self._published_health: _PublishedHealth | None = None
        self._readers: dict[str, CameraReader] = {}
        self._measured_frames: dict[str, _MeasuredFrame] = {}
        self._scales_mm_per_px = {camera.name: camera.rig.mm_per_px for camera in cameras}

    def attach_readers(self, readers: Sequence[CameraReader]) -> None:
        """`readers` is in the order of the cameras."""
        self._readers = {camera.name: reader for camera, reader in zip(self._cameras, readers, strict=True)}

    def publish_health(self, health: Health, indicator_state: IndicatorState) -> None:
        self._published_health = _PublishedHealth(time.monotonic(), health, indicator_state)

    def on_frame(self, analysis: FrameAnalysis) -> None:
        if not analysis.encoded_image:
            return
        name = self._cameras[analysis.frame.camera_index].name
        if analysis.scale_estimate and analysis.scale_estimate.scale:
            self._scales_mm_per_px[name] = analysis.scale_estimate.scale.mm_per_px
        now_s = time.monotonic()
        previous_frame = self._measured_frames.get(name)
        is_within_hold_time = (
            previous_frame and previous_frame.analysis.cracks and now_s - previous_frame.timestamp_s < CRACK_HOLD_S
        )
        if analysis.cracks or not is_within_hold_time:
            self._measured_frames[name] = _MeasuredFrame(now_s, analysis)

    def _get_latest_frame(self, name: str) -> LatestFrame | None:
        return self._readers[name].latest_frame if name in self._readers else None

    def _create_status_message(self, published_health: _PublishedHealth) -> channel.StatusMessage:
        frame_summaries = {
            name: channel.FrameSummary(
                shape=frame.pixels.shape[:2],
                mm_per_px=mm_per_px,
                equivalent_exposure_us=frame.equivalent_exposure_us,
                capabilities=frame.capabilities,
            )
            for name, mm_per_px in self._scales_mm_per_px.items()
            if (frame := self._get_latest_frame(name))
        }
        return channel.StatusMessage(
            **published_health._asdict(), cameras=self._cameras, frame_summaries=frame_summaries
        )

    def respond_to_request(self, connection: socket.socket) -> None:
        """Send nothing if the topic is unknown or has no value yet."""
        topic, _, name = connection.recv(MAX_TOPIC_BYTES).decode(errors="replace").rstrip("\n").partition(" ")
        if topic == channel.STATUS_TOPIC and (published_health := self._published_health):
            channel.send_message(connection, self._create_status_message(published_health), b"")
        elif topic == channel.LIVE_TOPIC and (frame := self._get_latest_frame(name)):
            message = channel.LiveMessage(timestamp_s=frame.arrival_s, shape=frame.pixels.shape)
            channel.send_message(connection, message, np.ascontiguousarray(frame.pixels).data.cast("B"))
        elif topic == channel.MEASURED_TOPIC and (measured_frame := self._measured_frames.get(name)):
            channel.send_message(
                connection, _create_measured_message(measured_frame), measured_frame.analysis.encoded_image
            )


def _create_measured_message(measured_frame: _MeasuredFrame) -> channel.MeasuredMessage:
    analysis = measured_frame.analysis
    spots = analysis.scale_estimate.spots if analysis.scale_estimate else ()
    return channel.MeasuredMessage(
        timestamp_s=measured_frame.timestamp_s,
        chainage_m=analysis.frame.pose.chainage_m,
        gap_reason=analysis.gap_reason,
        spots=[(spot.x, spot.y, spot.radius_px) for spot in spots],
        crack_count=len(analysis.cracks),
        polylines=[
            np.vstack([polyline[::POLYLINE_STRIDE, :2], polyline[-1, :2]]).round().tolist()
            for crack, _ in analysis.cracks
            for polyline in crack.polylines
        ],
    )


def _serve_requests(listener: socket.socket, publisher: PreviewPublisher) -> None:
    """Return when `listener` is shut down. A client that stalls delays only other clients, until the timeout."""
    with suppress(OSError):
        while True:
            connection, _ = listener.accept()
            with connection, suppress(OSError):
                connection.settimeout(channel.SOCKET_TIMEOUT_S)
                publisher.respond_to_request(connection)


@contextmanager
def serve_preview(store_path: Path, cameras: Sequence[MountedCamera]) -> Iterator[PreviewPublisher]:
    """Yield a publisher, and serve its values during the block. No failure of the preview stops the survey."""
    publisher = PreviewPublisher(cameras)
    if sys.platform != "linux":
        yield publisher
        return
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(channel.get_socket_address(store_path))
            listener.listen()
            threading.Thread(target=_serve_requests, args=(listener, publisher), name="preview", daemon=True).start()
        except OSError as error:
            logger.warning(f"`crackgauge preview` will show nothing, because its socket cannot be opened: {error}")
        try:
            yield publisher
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
