"""The JSON schema of the checkpoint, which is committed with a survey's results.

The field names in this module are the keys on disk, and must never be renamed. `edge.survey.checkpoint` maps them to
the program's identifiers. An unknown or missing key is an error, because a default could reuse row IDs and overwrite
stored cracks. To change the format, increment CHECKPOINT_VERSION and declare each new key as `NotRequired`.

An array is a base64-encoded `.npy` file, which preserves every bit.
"""

from typing import Literal

from pydantic import ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict  # Pydantic requires these before Python 3.12.

CHECKPOINT_VERSION = 2


class ProgressJson(TypedDict):
    last_frame: int
    frames: int
    started_ns: int | None
    ended_ns: int | None
    from_m: float | None
    to_m: float | None
    width_m: float | None
    finished: bool
    cracks: int
    kept: int
    cracked_not_kept: int


class PoseJson(TypedDict):
    number: int
    time_ns: int
    chainage_m: float
    by_wheel: bool
    lon: float | None
    lat: float | None
    heading_deg: float | None
    fix: str
    position_uncertainty_m: float | None


class CoverageJson(TypedDict):
    from_m: float | None
    to_m: float | None
    centre_m: float | None
    step_m: float | None
    half_m: float
    reached_m: float | None
    causes: list[tuple[float, str]]  # chainage in meters, gap reason
    width_sum_m: float
    widths: int


class ScaleJson(TypedDict):
    mm_per_px: float
    source: str
    uncertainty: float


class CropJson(TypedDict):
    jpeg: str  # URL-safe base64
    packed: str  # URL-safe base64
    shrink: int


class ObservationJson(TypedDict):
    place: PoseJson
    scale: ScaleJson | None
    confidence: float
    width_uncertainty_px: float
    below_resolution: bool
    filled: NotRequired[bool]
    evidence: CropJson


class ClusterJson(TypedDict):
    strokes: list[str]  # float arrays (N, 5): right, chainage and width in millimeters, observation ID, crack number
    sightings: dict[int, ObservationJson]  # by observation ID
    segments: dict[int, int]  # stored segment count by crack number


class TrackerJson(TypedDict):
    clusters: dict[int, ClusterJson]
    in_view: str  # complex array (N,): right + 1j * ahead, in frame coordinates
    stored_at: str  # complex array (N,): right + 1j * chainage, in road coordinates
    owners: str  # integer array (N,): cluster IDs
    last: PoseJson | None
    keys: int  # the last allocated ID


class RoadPatchJson(TypedDict):
    pixels: str  # uint8 array (row_count, column_count)
    start_row: int
    start_column: int
    mm_per_px: int


class ReferenceFrameJson(TypedDict):
    points_px: str  # complex array (N,)
    descriptors: str  # int8 array (N, 49)
    downscale_factor: int
    time_ns: int
    wheel_distance_m: float | None
    gnss_distance_m: float | None
    scale: tuple[float, str, float] | None  # millimeters per pixel, source, uncertainty
    recent_checksums: NotRequired[list[int]]
    velocity_m_s: NotRequired[tuple[float, float]]  # right, ahead


class OdometryJson(TypedDict):
    reference: ReferenceFrameJson | None
    reference_chainage_m: float
    measured_chainage_m: float | None
    motion: tuple[float, float, float, float] | None  # the translation and the zoom-rotation, each as real, imaginary
    is_reversing: bool
    quarter_turn_count: int
    direction_start_m: float | None
    speed_m_s: float
    speed_age_s: float
    wheel_factor: float | None
    verdicts: list[Literal["ok", "wheel", "scale", "gnss"]]
    scale_correction: NotRequired[float | None]


class FixedObjectsJson(TypedDict):
    history_px: list[str]  # float arrays (N, 2)
    known_objects: list[tuple[str, int]]  # float array (N, 2), age in frames


class CameraJson(TypedDict):
    odometry: OdometryJson
    chainage_offset_m: float
    fixed_objects: FixedObjectsJson
    scale: tuple[float, float] | None  # as in `CheckpointJson`
    mm_per_px: float | None
    mount: tuple[float, float, float] | None  # right and ahead in millimeters, yaw in radians
    scale_ratio: float | None
    unmatched_count: int
    coverage: CoverageJson
    strip_m: tuple[float, float] | None


@with_config(ConfigDict(extra="forbid"))  # This also applies to the nested types.
class CheckpointJson(TypedDict):
    version: NotRequired[int]  # A checkpoint without this key has version 1.
    progress: ProgressJson
    coverage: CoverageJson
    joiner: TrackerJson
    scale: tuple[float, float] | None  # of the first camera: chainage in meters, millimeters per pixel
    width_m: float | None
    last: PoseJson | None
    tracked_m: float | None
    cracks: int
    rows: int
    road_patches: NotRequired[dict[int, RoadPatchJson]]  # by camera index
    cameras: NotRequired[list[CameraJson]]  # This key and the next were added in version 2.
    lead_camera: NotRequired[int]
