"""One chainage for each trigger, from the odometry of its cameras.

Each camera has its own odometry, which also detects that it is frozen or rotated. The chainage advances by the steps
of one of them, the lead camera. Another takes over while that one has no usable frame.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee

from edge.cameras import MountedCamera
from edge.survey.camera_state import CameraState
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.odometry.fusion import LocatedFrame, locate_frames
from edge.survey.triggers import group_by_trigger


@dataclass(frozen=True)
class Trigger:
    """The frames, or the status events, of all cameras at one instant. All have the same chainage."""

    frames: tuple[LocatedFrame, ...]  # by camera index; a camera without an event has a placeholder
    event_indices: tuple[int, ...]  # the cameras that have an event, in the order of their frame indices
    lead_index: int
    chainage_offsets_m: tuple[float, ...]  # each camera's `CameraState.chainage_offset_m` after this trigger

    @property
    def lead(self) -> LocatedFrame:
        return self.frames[self.lead_index]

    @property
    def chainage_m(self) -> float:
        return self.lead.analysis.frame.pose.chainage_m

    @property
    def is_measured(self) -> bool:
        return self.lead.analysis.scale_estimate is not None


def locate_triggers(
    analyses: Iterable[FrameAnalysis], cameras: Sequence[MountedCamera], states: Sequence[CameraState], lead_index: int
) -> Iterator[Trigger]:
    """Yield the triggers in order. `states` and `lead_index` are those of the trigger before the first."""
    groups, *camera_groups = tee(group_by_trigger(analyses, lambda item: item.frame, len(cameras)), len(cameras) + 1)
    streams = [
        locate_frames(_select_analyses(camera_groups[index], index), camera.rig, states[index].odometry)
        for index, camera in enumerate(cameras)
    ]
    offsets_m = tuple(state.chainage_offset_m for state in states)
    for group, frames in zip(groups, zip(*streams, strict=True), strict=True):
        measured_indices = [
            index for index, located_frame in enumerate(frames) if located_frame.analysis.scale_estimate
        ]
        if measured_indices:
            _, lead_index = min((_rank_lead(frames[index], cameras[index]), index) for index in measured_indices)
        camera_chainages_m = [located_frame.analysis.frame.pose.chainage_m for located_frame in frames]
        chainage_m = camera_chainages_m[lead_index] + offsets_m[lead_index]
        if measured_indices:
            offsets_m = tuple(chainage_m - camera_chainage_m for camera_chainage_m in camera_chainages_m)
        yield Trigger(
            frames=tuple(_set_chainage(located_frame, chainage_m) for located_frame in frames),
            event_indices=tuple(analysis.frame.camera_index for analysis in group),
            lead_index=lead_index,
            chainage_offsets_m=offsets_m,
        )


def _select_analyses(groups: Iterable[list[FrameAnalysis]], camera_index: int) -> Iterator[FrameAnalysis]:
    """Yield the camera's analysis of each group, or a placeholder status event if it has none."""
    for group in groups:
        analysis = next((member for member in group if member.frame.camera_index == camera_index), None)
        yield analysis or FrameAnalysis(
            replace(group[0].frame, load_image=None, gap_reason=None, is_stationary=False, camera_index=camera_index)
        )


def _rank_lead(located_frame: LocatedFrame, camera: MountedCamera) -> tuple[bool, bool, float]:
    """Lower is better. In a curve, only a camera on the center line travels as far as the vehicle."""
    has_rig_scale = bool(camera.rig.lasers or camera.rig.mm_per_px)
    return located_frame.image_motion is None, not has_rig_scale, abs(camera.offset_right_m)


def _set_chainage(located_frame: LocatedFrame, chainage_m: float) -> LocatedFrame:
    frame = located_frame.analysis.frame
    frame = replace(frame, pose=replace(frame.pose, chainage_m=chainage_m))
    return replace(located_frame, analysis=replace(located_frame.analysis, frame=frame))
