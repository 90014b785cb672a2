"""The local socket on which `crackgauge preview` requests the daemon's latest state and frames.

A request is a line with the topic. The response is a line of JSON, a line with a byte count, and the image.
The socket is in Linux's abstract namespace, so it needs no file, and disappears with the daemon.
"""

import hashlib
import os
import socket
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from edge.cameras import MountedCamera
from edge.daemon.health import Health
from edge.devices.control_panel import IndicatorState
from edge.devices.protocols import CameraCapabilities

SOCKET_TIMEOUT_S = 2.0
STATUS_TOPIC = "status"
LIVE_TOPIC = "live"  # This topic and `MEASURED_TOPIC` are followed by a space and a camera name.
MEASURED_TOPIC = "measured"


class Message(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    timestamp_s: float  # `time.monotonic`, which all processes of a host share.


class FrameSummary(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """The properties of a frame that determine the maximum survey speed."""

    shape: tuple[int, int]  # rows, columns
    mm_per_px: float | None
    equivalent_exposure_us: float | None
    capabilities: CameraCapabilities


class StatusMessage(Message, frozen=True):
    health: Health
    indicator_state: IndicatorState
    cameras: tuple[MountedCamera, ...]
    frame_summaries: dict[str, FrameSummary]  # By camera name, once the camera has delivered a frame.


class LiveMessage(Message, frozen=True):
    """The newest frame of a camera. The image is raw uint8 pixels."""

    shape: tuple[int, ...]


class MeasuredMessage(Message, frozen=True):
    """A recently measured frame of a camera, in pixel coordinates. The image is encoded."""

    chainage_m: float
    gap_reason: str | None
    spots: list[tuple[float, float, float]]  # x, y, radius
    crack_count: int
    polylines: list[list[tuple[float, float]]]


MessageT = TypeVar("MessageT", bound=Message)


def get_socket_address(store_path: Path) -> str:
    """The store's lock ensures that only one daemon has this address."""
    return f"\0crackgauge-preview-{hashlib.sha256(os.fsencode(store_path.resolve())).hexdigest()[:16]}"


def request_message(store_path: Path, topic: str, message_type: type[MessageT]) -> tuple[MessageT, bytes] | None:
    """Return the daemon's message and image. Return None if it has none, is not running or does not respond."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(SOCKET_TIMEOUT_S)
            connection.connect(get_socket_address(store_path))
            connection.sendall(f"{topic}\n".encode())
            with connection.makefile("rb") as response:
                message = message_type.model_validate_json(response.readline())
                image_size_bytes = int(response.readline())
                image_bytes = response.read(image_size_bytes)
    except (OSError, ValueError):
        return None
    return (message, image_bytes) if len(image_bytes) == image_size_bytes else None


def send_message(connection: socket.socket, message: Message, image_bytes: bytes | memoryview) -> None:
    connection.sendall(f"{message.model_dump_json()}\n{len(image_bytes)}\n".encode())
    if len(image_bytes):
        connection.sendall(image_bytes)
