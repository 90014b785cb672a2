"""The steps that prepare each frame of a trigger with its own camera's state: fixed objects, warnings and scale."""

from collections.abc import Sequence
from dataclasses import replace

from edge.cameras import MountedCamera
from edge.survey.camera_alignment import CameraAligner, UnalignedFrame
from edge.survey.camera_state import CameraState
from edge.survey.motion import FrameMotion, convert_image_motion
from edge.survey.odometry.fusion import LocatedFrame
from edge.survey.scale_interpolation import ScaleSample, get_laser_scale, resolve_scale
from edge.survey.trigger_odometry import Trigger
from edge.survey.views import CameraView

LEAD_ONLY_TOPICS = ("wheel", "scale")  # In a curve, an outer camera's distance differs from the wheel's.


class FramePreparer:
    """Updates the cameras' states. Call its methods in their order, for each trigger."""

    def __init__(self, cameras: Sequence[MountedCamera], states: Sequence[CameraState]) -> None:
        self._cameras = cameras
        self._states = states
        self._aligner = CameraAligner(cameras, [state.alignment for state in states])

    def remove_fixed_objects(self, trigger: Trigger, lookahead: Sequence[Trigger]) -> Trigger:
        frames = list(trigger.frames)
        for index, (located_frame, state) in enumerate(zip(trigger.frames, self._states, strict=True)):
            state.odometry = located_frame.state
            state.chainage_offset_m = trigger.chainage_offsets_m[index]
            if located_frame.analysis.scale_estimate:
                later_analyses = [later_frame.analysis for later_frame in _list_measured_frames(lookahead, index)]
                analysis = state.fixed_objects.filter_frame(
                    located_frame.analysis, later_analyses, located_frame.rig.travel
                )
                frames[index] = replace(located_frame, analysis=analysis)
        return replace(trigger, frames=tuple(frames))

    def create_views(
        self, trigger: Trigger, lookahead: Sequence[Trigger]
    ) -> tuple[list[CameraView], FrameMotion | None]:
        """Return the frames that have a scale, from left to right, and the vehicle's motion if the images show it."""
        frames = {}
        for index, (located_frame, state) in enumerate(zip(trigger.frames, self._states, strict=True)):
            if located_frame.analysis.scale_estimate:
                later_frames = _list_measured_frames(lookahead, index)
                scale = resolve_scale(located_frame, state.last_laser_scale, state.last_mm_per_px, later_frames)
                frames[index] = UnalignedFrame(located_frame.analysis, located_frame.rig, scale)
        previous_mount = self._aligner.get_mount(trigger.lead_index)
        previous_mm_per_px = self._states[trigger.lead_index].last_mm_per_px
        views = self._aligner.align_frames(frames)

        has_laser_scale = any(get_laser_scale(view.analysis) for view in views)
        motion = None
        for state in self._states:
            state.last_mm_per_px = None
        for view in views:
            state = self._states[view.camera_index]
            state.last_mm_per_px = view.scale.mm_per_px
            if has_laser_scale and view.scale.source in ("lasers", "neighbours"):
                state.last_laser_scale = ScaleSample(trigger.chainage_m, view.scale.mm_per_px)
            if view.camera_index == trigger.lead_index and trigger.lead.image_motion and previous_mm_per_px:
                camera_motion = convert_image_motion(
                    trigger.lead.image_motion, previous_mm_per_px, view.scale.mm_per_px
                )
                motion = camera_motion.convert_to_vehicle(previous_mount, view.mount)
        return views, motion

    def collect_warnings(self, trigger: Trigger) -> dict[str, str]:
        """Return the warnings of all cameras by topic."""
        warnings: dict[str, str] = {}
        for index, (camera, state) in enumerate(zip(self._cameras, self._states, strict=True)):
            camera_warnings = {**trigger.frames[index].analysis.warnings, "lens": state.fixed_objects.format_warning()}
            for topic, message in camera_warnings.items():
                if message and (index == trigger.lead_index or topic not in LEAD_ONLY_TOPICS):
                    warnings.setdefault(topic, f"camera {camera.name}: {message}" if camera.name else message)
        if message := self._aligner.format_warning():
            warnings["overlap"] = message
        return warnings


def _list_measured_frames(lookahead: Sequence[Trigger], camera_index: int) -> list[LocatedFrame]:
    frames = (trigger.frames[camera_index] for trigger in lookahead)
    return [located_frame for located_frame in frames if located_frame.analysis.scale_estimate]
