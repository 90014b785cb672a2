"""The part of the survey state that each camera has."""

from dataclasses import dataclass, field

from edge.survey.camera_alignment import CameraAlignment
from edge.survey.coverage import CoverageTracker
from edge.survey.fixed_objects import FixedObjectFilter
from edge.survey.odometry.fusion import OdometryState
from edge.survey.scale_interpolation import ScaleSample


@dataclass
class CameraState:
    """All fields are saved in the checkpoint."""

    odometry: OdometryState = field(default_factory=OdometryState)
    chainage_offset_m: float = 0.0  # from the chainage of its own odometry to the survey's
    fixed_objects: FixedObjectFilter = field(default_factory=FixedObjectFilter)
    last_laser_scale: ScaleSample | None = None  # from its own lasers or from an adjacent camera's
    last_mm_per_px: float | None = None  # None unless the tracker's last trigger had a frame of this camera

    # Only with several cameras.
    alignment: CameraAlignment = field(default_factory=CameraAlignment)
    coverage: CoverageTracker = field(default_factory=CoverageTracker)
    strip_m: tuple[float, float] | None = None  # the left and right edges of its last usable frame
