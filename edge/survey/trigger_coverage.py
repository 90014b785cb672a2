"""The coverage of each trigger: of the survey as a whole, and of each of several cameras' strips."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edge.cameras import MountedCamera
from edge.store.records import Gap, StripGap
from edge.survey.camera_state import CameraState
from edge.survey.coverage import CoverageTracker
from edge.survey.frames import REASON_LOST_FRAME
from edge.survey.trigger_odometry import Trigger
from edge.survey.views import CameraView

REDUNDANT_OVERLAP_FRACTION = 0.6  # A frame is skipped if the previous and next frames overlap each other by this.
UNSCALED_HALF_LENGTH_FRACTION = 0.6  # of the frame spacing; over 0.5, so that only a missing frame produces a gap
REASON_NO_DISTANCE = "no distance"
REASON_NO_SCALE = "no scale"


class _Interval(NamedTuple):
    near_m: float
    far_m: float


def find_next_chainage_m(lookahead: Sequence[Trigger], camera_index: int | None = None) -> float | None:
    """Return the chainage of the next measured frame of one camera, or of any camera if `camera_index` is None."""
    for trigger in lookahead:
        located_frame = trigger.lead if camera_index is None else trigger.frames[camera_index]
        if located_frame.analysis.scale_estimate:
            return trigger.chainage_m
    return None


def compute_covered_width_m(views: Sequence[CameraView]) -> float:
    """Return the width of the union of `views`, which are sorted from left to right."""
    width_mm = 0.0
    covered_right_mm = -math.inf
    for view in views:
        footprint = view.footprint
        width_mm += max(footprint.width_mm - max(covered_right_mm - footprint.left_mm, 0.0), 0.0)
        covered_right_mm = max(covered_right_mm, footprint.right_mm)
    return width_mm / 1e3


class TriggerCoverage:
    """Updates the trackers in the survey state. Each method that can end a gap returns the gaps."""

    def __init__(
        self, cameras: Sequence[MountedCamera], full_width: CoverageTracker, states: Sequence[CameraState]
    ) -> None:
        """`full_width` counts a trigger as usable if any of its frames is."""
        self._cameras = cameras
        self._full_width = full_width
        self._strips = dict(enumerate(states)) if len(cameras) > 1 else {}

    def record_unusable_frames(self, trigger: Trigger) -> None:
        """Record the trigger's status events, unusable frames and absent frames."""
        analyses = [trigger.frames[index].analysis for index in trigger.event_indices]
        was_captured = any(analysis.frame.load_image for analysis in analyses)
        if not trigger.is_measured:
            reasons = [analysis.gap_reason for analysis in analyses]
            is_shared = all(reasons) and (was_captured or len(reasons) == len(self._cameras))
            self._full_width.record_unusable_frame(trigger.chainage_m, reasons[0] if is_shared else None, was_captured)
        for index, state in self._strips.items():
            analysis = trigger.frames[index].analysis
            if index in trigger.event_indices:
                if not analysis.scale_estimate:
                    has_image = analysis.frame.load_image is not None
                    state.coverage.record_unusable_frame(trigger.chainage_m, analysis.gap_reason, has_image)
            elif trigger.is_measured:
                reason = None if state.coverage.pending_reasons else REASON_LOST_FRAME
                state.coverage.record_unusable_frame(trigger.chainage_m, reason, was_captured=True)

    def is_redundant(self, chainage_m: float, views: Sequence[CameraView], lookahead: Sequence[Trigger]) -> bool:
        """Return whether, for every view, the previous and next frames of its camera overlap each other enough."""
        for view in views:
            coverage = self._strips[view.camera_index].coverage if self._strips else self._full_width
            next_chainage_m = find_next_chainage_m(lookahead, view.camera_index)
            if coverage.end_m is None or next_chainage_m is None:
                return False
            overlap_mm = 1e3 * (coverage.end_m - next_chainage_m) - view.footprint.near_mm
            if overlap_mm <= REDUNDANT_OVERLAP_FRACTION * view.footprint.length_mm:
                return False
        return True

    def record_views(self, trigger: Trigger, views: Sequence[CameraView], lookahead: Sequence[Trigger]) -> list[Gap]:
        center_m = trigger.chainage_m
        intervals = {
            view.camera_index: _Interval(
                center_m + view.footprint.near_mm / 1e3, center_m + view.footprint.far_mm / 1e3
            )
            for view in views
        }
        # The full width is covered where all frames are, disregarding each camera's distance ahead of the others.
        near_m = max(interval.near_m - self._get_stagger_m(index) for index, interval in intervals.items())
        far_m = min(interval.far_m - self._get_stagger_m(index) for index, interval in intervals.items())
        gaps = self._full_width.record_usable_frame(
            center_m, near_m, far_m, compute_covered_width_m(views), find_next_chainage_m(lookahead)
        )
        footprints = {view.camera_index: view.footprint for view in views}
        for index, state in self._strips.items():
            if footprint := footprints.get(index):
                state.strip_m = (footprint.left_mm / 1e3, footprint.right_mm / 1e3)
                continue
            if state.strip_m is None:  # Until it has a usable frame, its frames count as long as the others.
                state.coverage.half_frame_length_m = self._full_width.half_frame_length_m
            if trigger.frames[index].analysis.scale_estimate:
                state.coverage.record_unusable_frame(center_m, REASON_NO_SCALE, was_captured=True)
        return gaps + self._record_strips(center_m, intervals, lookahead)

    def record_untracked_frames(self, trigger: Trigger, lookahead: Sequence[Trigger]) -> list[Gap]:
        """Record a trigger without a scale or without a distance."""
        center_m = trigger.chainage_m
        if not trigger.lead.has_distance:
            self._full_width.record_unusable_frame(center_m, REASON_NO_DISTANCE, was_captured=False)
            return []
        next_center_m = find_next_chainage_m(lookahead)
        adjacent_centers_m = (self._full_width.last_center_m, next_center_m)
        spacings_m = [abs(adjacent_m - center_m) for adjacent_m in adjacent_centers_m if adjacent_m is not None]
        half_length_m = UNSCALED_HALF_LENGTH_FRACTION * min(spacings_m, default=0.0)
        interval = _Interval(center_m - half_length_m, center_m + half_length_m)
        intervals = {index: interval for index in self._strips if trigger.frames[index].analysis.scale_estimate}
        gaps = self._full_width.record_usable_frame(center_m, *interval, None, next_center_m)
        return gaps + self._record_strips(center_m, intervals, lookahead)

    def pop_trailing_gaps(self) -> list[Gap]:
        """Return the gaps after the last usable frames. Call once, at the end of the survey."""
        gaps = self._full_width.pop_trailing_gaps()
        for index, state in self._strips.items():
            gaps += self._assign_to_strip(state.coverage.pop_trailing_gaps(), index)
        return gaps

    def _get_stagger_m(self, camera_index: int) -> float:
        offsets_m = [camera.offset_ahead_m for camera in self._cameras]
        return offsets_m[camera_index] - sum(offsets_m) / len(offsets_m)

    def _record_strips(
        self, center_m: float, intervals: dict[int, _Interval], lookahead: Sequence[Trigger]
    ) -> list[Gap]:
        gaps = []
        for index, state in self._strips.items():
            if interval := intervals.get(index):
                next_center_m = find_next_chainage_m(lookahead, index)
                gaps += self._assign_to_strip(
                    state.coverage.record_usable_frame(center_m, *interval, None, next_center_m), index
                )
        return gaps

    def _assign_to_strip(self, gaps: list[Gap], camera_index: int) -> list[Gap]:
        if not gaps:
            return []
        camera = self._cameras[camera_index]
        left_m, right_m = self._strips[camera_index].strip_m or self._estimate_strip_m(camera)
        return [StripGap(gap.from_m, gap.to_m, gap.reason, camera.name, left_m, right_m) for gap in gaps]

    def _estimate_strip_m(self, camera: MountedCamera) -> tuple[float, float]:
        """For a camera without any usable frame, assume a strip as wide as the distance to the nearest camera."""
        width_m = min(
            abs(other_camera.offset_right_m - camera.offset_right_m)
            for other_camera in self._cameras
            if other_camera is not camera
        )
        return camera.offset_right_m - width_m / 2, camera.offset_right_m + width_m / 2
