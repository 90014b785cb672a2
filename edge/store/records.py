"""The record types of a store. Each record is one table row; `schema.py` maps its fields to columns, in order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SurveyMetadata:
    """Identifies the survey, and the weights, rig and software of an edition. Every part stores a copy."""

    survey: str  # unique across vehicles, and safe as a file name
    vehicle: str = ""
    camera: str = ""
    route: str = ""
    lane: str = ""
    lane_width_m: float | None = None
    weights: str = ""  # the segmenter's name
    rig: str = "{}"  # the complete rig, serialized as JSON
    software: str = ""
    source: str = "live"  # live, replay or reprocess; a reprocess edition has no track, gaps or frames
    cameras: str = "[]"  # of a survey with several cameras: each one's name, mount and rig, serialized as JSON


@dataclass(frozen=True)
class Progress:
    """The counters and extent of an edition, committed in the same transaction as its results."""

    last_frame: int = -1  # index of the last processed frame
    frame_count: int = 0  # count of captured images
    started_ns: int | None = None  # UTC
    ended_ns: int | None = None
    from_m: float | None = None  # chainage; from_m to to_m was measured, except for the gaps
    to_m: float | None = None
    width_m: float | None = None  # mean width of the camera footprint
    finished: bool = False
    crack_count: int = 0  # count of crack rows, maintained by the writer
    retained_count: int = 0  # count of retained frames
    unretained_cracked_count: int = 0  # count of frames that contain cracks and were not retained


@dataclass(frozen=True)
class StoredCrack:
    """A crack, or one segment of a crack over 10 m. Without a scale, the sizes in millimeters are None."""

    id: int  # unique in the edition; the key of its profile and image
    crack_id: str  # globally unique, and shared by the segments of one crack
    segment: int  # zero-based index
    time_ns: int  # UTC
    frame: int  # index of the frame that its image was cropped from
    type: str
    confidence: float
    chainage_m: float  # of the center of its bounding box, as are offset_m, lon and lat
    from_m: float
    to_m: float
    offset_m: float | None  # right of the camera's path
    length_mm: float | None
    width_mean_mm: float | None
    width_max_mm: float | None
    width_uncertainty_mm: float | None
    below_resolution: bool
    length_px: float
    width_mean_px: float
    mm_per_px: float | None
    scale_source: str | None  # the least reliable source among its frames
    area_m2: float | None  # block and alligator cracking only, as are fragment_mm and outline
    fragment_mm: float | None
    lon: float | None  # WGS 84; None with no position, as is line
    lat: float | None
    fix: str  # as `FramePose.fix`
    position_uncertainty_m: float | None
    line: bytes | None  # WKB LineString or MultiLineString of (lon, lat), split at the antimeridian
    outline: bytes | None  # WKB Polygon or MultiPolygon
    interior: str | None = None  # "open" or "filled"; None in surveys from 0.1.0


@dataclass(frozen=True)
class Profile:
    """The centerline of a crack, with the width at each sample point."""

    id: int
    packed_polylines: bytes

    @property
    def strokes(self) -> list[np.ndarray]:
        """Polylines of shape (N, 3): offset right of the camera's path, distance ahead of `from_m`, and width.

        The unit is millimeters, or pixels if the crack has no scale.
        """
        return unpack_polylines(self.packed_polylines)


@dataclass(frozen=True)
class CrackImage:
    """A crop of the frame that shows a crack best, without annotations."""

    id: int
    jpeg: bytes
    packed_polylines: bytes
    mm_per_px: float | None

    @property
    def strokes(self) -> list[np.ndarray]:
        """Polylines of shape (N, 3): x, y and width, in pixels of this image."""
        return unpack_polylines(self.packed_polylines)


@dataclass(frozen=True)
class Gap:
    """A chainage interval that no usable frame covers."""

    from_m: float
    to_m: float
    reason: str


@dataclass(frozen=True)
class StripGap(Gap):
    """A chainage interval that one of several cameras does not cover."""

    camera: str  # its name
    left_m: float  # the edges of its footprint, measured like a crack's offset_m
    right_m: float


@dataclass(frozen=True)
class TrackPoint:
    """A sample of the camera's path. Samples are about 2 m apart and continue through gaps."""

    chainage_m: float
    time_ns: int
    lon: float | None
    lat: float | None
    width_m: float | None  # footprint width of the last usable frame


@dataclass(frozen=True)
class FramePose:
    """The exposure time of a frame and the position of its center."""

    frame_index: int  # increases through a survey and may skip values
    time_ns: int  # UTC
    chainage_m: float
    is_from_wheel: bool = True  # True if the chainage comes from the wheel encoder, False if from GNSS
    lon: float | None = None
    lat: float | None = None
    heading_deg: float | None = None
    fix: str = "none"  # rtk, rtk float, dgps, gps, dead reckoning or none
    position_uncertainty_m: float | None = None  # 95% confidence


@dataclass(frozen=True)
class RetainedFrame(FramePose):
    """A full frame that is stored for reprocessing."""

    image_bytes: bytes = b""  # the encoded image file, as it was measured
    camera_index: int = 0  # into `SurveyMetadata.cameras`


@dataclass(frozen=True)
class RoadTile:
    """A rectangle of the continuous road image, from one camera. `edge.store.road_image` writes and reads it."""

    id: int  # increases with `from_m`
    camera_index: int
    from_m: float  # chainage of its bottom edge
    to_m: float
    left_m: float  # right of the vehicle's center line, as is right_m
    right_m: float
    mm_per_px: float
    jpeg: bytes  # 8-bit gray


@dataclass(frozen=True)
class LaneMarking:
    """The part of a longitudinal marking that one frame shows."""

    chainage_m: float  # of its center, as is right_m
    right_m: float  # of the vehicle's center line
    width_m: float
    length_m: float


Record = (
    SurveyMetadata
    | Progress
    | StoredCrack
    | Profile
    | CrackImage
    | Gap
    | StripGap
    | TrackPoint
    | RetainedFrame
    | RoadTile
    | LaneMarking
)


def pack_polylines(polylines: Sequence[np.ndarray]) -> bytes:
    """Serialize (N, 3) arrays as little-endian float32 rows, with a row of NaN after each polyline."""
    terminator = np.full((1, 3), np.nan)
    blocks = [block for polyline in polylines for block in (polyline, terminator)]
    return np.concatenate(blocks).astype("<f4").tobytes()


def unpack_polylines(packed_polylines: bytes) -> list[np.ndarray]:
    """Deserialize the output of `pack_polylines` into float64 arrays of shape (N, 3)."""
    rows = np.frombuffer(packed_polylines, "<f4").reshape(-1, 3).astype(float)
    terminator_indices = np.flatnonzero(np.isnan(rows[:, 0]))
    terminated_polylines = np.split(rows, terminator_indices + 1)[:-1]
    return [polyline[:-1] for polyline in terminated_polylines]
