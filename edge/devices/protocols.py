"""The interfaces that real and playback devices implement.

Timestamps are nanoseconds of the host's monotonic clock. A device that is absent or disconnected raises
`InputError` or `OSError`.
"""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np


@dataclass(frozen=True)
class RawFrame:
    """One unencoded camera frame."""

    pixels: np.ndarray  # uint8; (height, width) grayscale or (height, width, 3) BGR.
    timestamp_ns: int  # Time of the exposure.
    frame_id: int  # Increments for each captured frame, including dropped ones, and never wraps.


@dataclass(frozen=True)
class PulseEvent:
    """One rising edge on a digital input."""

    timestamp_ns: int
    count: int  # Edges since the input was opened, including any lost to a buffer overflow.


@dataclass(frozen=True)
class CameraCapabilities:
    """Properties of an open camera. The defaults mean that it sets no limit."""

    max_gain_db: float = math.inf
    max_frame_rate_hz: float = math.inf  # Of the link, at the configured image size.
    tone: Literal["srgb", "linear"] | None = None  # The transfer function, if the camera reports one of these.


class Camera(Protocol):
    capabilities: CameraCapabilities

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        """Return the next complete frame, or None if none arrives within `timeout_s`."""

    def set_exposure(self, exposure_us: float, gain_db: float) -> None:
        """Set the exposure time and gain, clamped to the camera's range."""

    def close(self) -> None: ...


class PulseSource(Protocol):
    """A source of rising edges: the wheel encoder, the camera trigger or the GNSS pulse per second (PPS)."""

    def read(self, timeout_s: float) -> list[PulseEvent]:
        """Return the pending events, waiting up to `timeout_s` for the first."""

    def close(self) -> None: ...


class GnssPort(Protocol):
    """The byte stream of a GNSS receiver."""

    def read(self, timeout_s: float) -> tuple[int, bytes]:
        """Return (arrival timestamp in ns, bytes). The bytes are empty on timeout."""

    def close(self) -> None: ...
