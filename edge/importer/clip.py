"""The types that the stages of an import exchange."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

SECOND_NS = 10**9
MAX_TIME_NS = 2**62  # The year 2116. A later date is invalid, and could overflow int64.


class ImageStep(NamedTuple):
    """How far the road moved in the image between two frames of a clip."""

    from_index: int
    to_index: int
    distance_px: float


@dataclass
class Clip:
    """Frames that share one clock error: a set of photos, or one continuous video."""

    name: str  # for messages
    image_names: list[str]  # relative to the recording's directory
    # Increasing readings of the camera's clock, as if it showed UTC.
    camera_times_ns: np.ndarray
    has_zone: bool  # The files state their time zone, and `camera_times_ns` is already converted to UTC.
    has_date: bool = True  # If False, `camera_times_ns` counts from the first frame.
    start_uncertainty_s: float = 0.0  # A rounding error that all frames share.
    frame_uncertainty_s: float = 0.0  # The rounding error of each frame.
    steps: list[ImageStep] = field(default_factory=list)


class Geotag(NamedTuple):
    """A photo's position, in WGS 84 degrees."""

    lon: float
    lat: float
    uncertainty_m: float | None
