"""The frames of a survey, before and after georeferencing."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Literal

from edge.store.records import FramePose, RetainedFrame

ImageLoader = Callable[[], bytes]  # Reads an encoded image on demand. Raises InputError or OSError.
DistanceSource = Literal["wheel", "geotags"]  # `import` derives `distance_m` from geotags, in place of a wheel.

MIN_FRAME_SPACING_M = 0.02  # A frame closer than this to the previous frame is not measured.

# Gap reasons, as written to the store.
REASON_LOST_FRAME = "lost frame"
REASON_TOO_FAST = "too fast"
REASON_FROZEN_CAMERA = "frozen camera"
REASON_TOO_DARK = "too dark"
REASON_BLINDED = "blinded"
REASON_BLURRED = "blurred"
REASON_OBSCURED = "obscured"


@dataclass(frozen=True)
class CaptureEvent:
    """A captured frame or, if it has no image loader, a sample of time and distance with an optional gap reason."""

    frame_index: int
    timestamp_ns: int  # on the same clock as the timestamps of the GNSS fixes
    distance_m: float | None  # from the wheel encoder
    load_image: ImageLoader | None = None
    gap_reason: str | None = None
    camera_index: int = 0
    distance_source: DistanceSource = "wheel"


@dataclass(frozen=True)
class Frame:
    """A georeferenced capture event."""

    pose: FramePose
    load_image: ImageLoader | None = None
    gap_reason: str | None = None
    is_stationary: bool = False  # It covers the same road as the previous frame, and is not measured.
    clock_correction_ns: int = 0  # GNSS time has just shown that all earlier UTC times must be advanced by this.
    camera_index: int = 0
    # Cumulative sensor readings. `edge.survey.odometry` derives the final chainage from them and from the image.
    wheel_distance_m: float | None = None
    gnss_distance_m: float | None = None
    gnss_error_m: float = 0.0  # added to the error of a GNSS distance that is not integrated from a measured speed
    distance_source: DistanceSource = "wheel"  # of `wheel_distance_m`
    is_recalibrated: bool = False  # The rig is newer than the stored chainage, so its scale is not corrected.

    @staticmethod
    def from_stored_frame(stored_frame: RetainedFrame, is_recalibrated: bool) -> "Frame":
        """Create a frame from one that the store has retained."""
        pose = FramePose(*(getattr(stored_frame, field.name) for field in fields(FramePose)))
        load_image = partial(bytes, stored_frame.image_bytes)
        # The stored chainage has already been checked, so it stands for both sensors.
        return Frame(
            pose,
            load_image,
            camera_index=stored_frame.camera_index,
            wheel_distance_m=pose.chainage_m,
            gnss_distance_m=pose.chainage_m,
            is_recalibrated=is_recalibrated,
        )
