"""The pose and scale of each frame of a trigger, refined from the overlaps with the adjacent cameras.

The configured poses only need to be approximate. The camera nearest to the vehicle's center line keeps its pose, and
each other frame is fitted to its inner neighbor. A frame whose overlap does not match keeps its camera's last pose.
"""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from calibration.points import as_complex
from calibration.rig import Rig
from calibration.scale import NOMINAL_UNCERTAINTY, Scale, pixel_to_road
from edge.cameras import MountedCamera, argsort_cameras_by_offset
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.seam_matching import SeamMatch, match_seam
from edge.survey.views import CameraView, MountPose

# Of a frame's longer side. The narrow search is tried first after a match, and covers only suspension travel.
WIDE_SEARCH_FRACTION = 0.08
NARROW_SEARCH_FRACTION = 0.03

# Of the ratio of two cameras' scales; relative, at 95%.
MATCHED_RATIO_UNCERTAINTY = 0.005
ASSUMED_RATIO_UNCERTAINTY = 0.03  # The vehicle's roll changes the ratio.

MAX_UNMATCHED_COUNT = 30  # consecutive triggers without a warning
MAX_STAGGER_FRACTION = 0.4  # of a frame's length; the frames of cameras that are further apart need not match


@dataclass
class CameraAlignment:
    """One camera's pose and scale ratio, as estimated from the overlaps. All fields are saved in the checkpoint."""

    mount: MountPose | None = None  # the last fitted pose
    scale_ratio: float | None = None  # its mm_per_px over that of the camera to its left, at their last match
    unmatched_count: int = 0  # of the triggers since that match


class UnalignedFrame(NamedTuple):
    analysis: FrameAnalysis
    rig: Rig
    scale: Scale | None  # from this camera alone


class _ScaleRatio(NamedTuple):
    value: float
    uncertainty: float


def fit_view(view: CameraView, points_px: np.ndarray, targets_mm: np.ndarray, fits_scale: bool) -> CameraView:
    """Return `view` with the least-squares pose that maps `points_px` to the vehicle coordinates `targets_mm`."""
    sources = as_complex(pixel_to_road(points_px, view.analysis.image_shape, view.rig, mm_per_px=1.0))
    targets = as_complex(targets_mm)
    centered_sources = sources - sources.mean()
    fitted_mm_per_px, angle_rad = cmath.polar(
        np.vdot(centered_sources, targets) / np.vdot(centered_sources, centered_sources)
    )
    scale = replace(view.scale, mm_per_px=fitted_mm_per_px) if fits_scale else view.scale
    center_mm = complex(targets.mean() - cmath.rect(scale.mm_per_px, angle_rad) * sources.mean())
    return replace(view, scale=scale, mount=MountPose(center_mm.real, center_mm.imag, -angle_rad))


class CameraAligner:
    def __init__(self, cameras: Sequence[MountedCamera], alignments: Sequence[CameraAlignment]) -> None:
        """`alignments` has one item for each camera, which `align_frames` updates."""
        self._cameras = cameras
        self._alignments = alignments
        self._order = argsort_cameras_by_offset(cameras)
        self._seams = list(pairwise(self._order))

    def get_mount(self, camera_index: int) -> MountPose:
        return self._alignments[camera_index].mount or MountPose.from_config(self._cameras[camera_index])

    def align_frames(self, frames: Mapping[int, UnalignedFrame]) -> list[CameraView]:
        """Return the frames of one trigger that have a scale, from left to right. `frames` are by camera index."""
        matches = self._match_seams(self._create_views(frames, {}))
        views = self._create_views(frames, matches)
        if matches:
            anchor_index = min(views, key=lambda index: abs(self._cameras[index].offset_right_m))
            anchor_position = self._order.index(anchor_index)
            for left_index, right_index in self._seams[anchor_position:]:
                if match := matches.get(right_index):
                    targets_mm = views[left_index].pixel_to_vehicle(match.left_points_px)
                    views[right_index] = self._update_mount(views[right_index], match.right_points_px, targets_mm)
            for left_index, right_index in reversed(self._seams[:anchor_position]):
                if match := matches.get(right_index):
                    targets_mm = views[right_index].pixel_to_vehicle(match.right_points_px)
                    views[left_index] = self._update_mount(views[left_index], match.left_points_px, targets_mm)
        return list(views.values())

    def format_warning(self) -> str | None:
        for left_index, right_index in self._seams:
            if self._alignments[right_index].unmatched_count > MAX_UNMATCHED_COUNT:
                return (
                    f"the cameras {self._cameras[left_index].name} and {self._cameras[right_index].name} show no "
                    "common road, so a crack across their seam may count twice; check their offsets and overlap"
                )
        return None

    def _create_views(
        self, frames: Mapping[int, UnalignedFrame], matches: Mapping[int, SeamMatch]
    ) -> dict[int, CameraView]:
        return {
            index: CameraView(frames[index].analysis, frames[index].rig, scale, self.get_mount(index))
            for index in self._order
            if index in frames and (scale := self._select_scale(index, frames, matches))
        }

    def _match_seams(self, views: Mapping[int, CameraView]) -> dict[int, SeamMatch]:
        """Return the matches by the index of their right camera, and update the scale ratios."""
        matches = {}
        for left_index, right_index in self._seams:
            if left_index not in views or right_index not in views:
                continue
            left_view = views[left_index]
            right_view = views[right_index]
            alignment = self._alignments[right_index]
            is_tracking = alignment.scale_ratio is not None and not alignment.unmatched_count
            narrow_match = match_seam(left_view, right_view, NARROW_SEARCH_FRACTION) if is_tracking else None
            if match := narrow_match or match_seam(left_view, right_view, WIDE_SEARCH_FRACTION):
                matches[right_index] = match
                fitted_view = fit_view(
                    right_view, match.right_points_px, left_view.pixel_to_vehicle(match.left_points_px), True
                )
                alignment.scale_ratio = fitted_view.scale.mm_per_px / left_view.scale.mm_per_px
                alignment.unmatched_count = 0
            elif (
                abs(left_view.mount.ahead_mm - right_view.mount.ahead_mm)
                < MAX_STAGGER_FRACTION * left_view.footprint.length_mm
            ):
                alignment.unmatched_count += 1
        return matches

    def _update_mount(self, view: CameraView, points_px: np.ndarray, targets_mm: np.ndarray) -> CameraView:
        fitted_view = fit_view(view, points_px, targets_mm, fits_scale=False)
        self._alignments[view.camera_index].mount = fitted_view.mount
        return fitted_view

    def _select_scale(
        self, index: int, frames: Mapping[int, UnalignedFrame], matches: Mapping[int, SeamMatch]
    ) -> Scale | None:
        """Prefer the frame's own lasers, then the nearest frame's lasers, its own other scale, and any frame's."""
        frame = frames[index]
        position = self._order.index(index)
        scales = {other_index: other_frame.scale for other_index, other_frame in frames.items() if other_frame.scale}
        laser_indices = [other_index for other_index, scale in scales.items() if scale.source == "lasers"]
        if index in laser_indices or (frame.scale and not laser_indices) or not scales:
            return frame.scale
        source_index = min(
            laser_indices or scales, key=lambda other_index: abs(self._order.index(other_index) - position)
        )
        ratio = self._compute_scale_ratio(source_index, index, matches)
        if ratio is None:
            # Equal cameras on one beam have about the same scale. The first match replaces this assumption.
            if frame.scale or frame.analysis.image_shape != frames[source_index].analysis.image_shape:
                return frame.scale
            ratio = _ScaleRatio(1.0, NOMINAL_UNCERTAINTY)
        source = scales[source_index]
        return Scale(source.mm_per_px * ratio.value, "neighbours", math.hypot(source.uncertainty, ratio.uncertainty))

    def _compute_scale_ratio(
        self, source_index: int, target_index: int, matches: Mapping[int, SeamMatch]
    ) -> _ScaleRatio | None:
        """Return the target's scale over the source's, or None if that is unknown for a seam between them."""
        source_position = self._order.index(source_index)
        target_position = self._order.index(target_index)
        start, stop = sorted((source_position, target_position))
        value = 1.0
        uncertainties = []
        for left_index, right_index in self._seams[start:stop]:
            left_nominal, right_nominal = (self._cameras[index].rig.mm_per_px for index in (left_index, right_index))
            nominal_ratio = right_nominal / left_nominal if left_nominal and right_nominal else None
            seam_ratio = self._alignments[right_index].scale_ratio or nominal_ratio
            if seam_ratio is None:
                return None
            value *= seam_ratio
            uncertainties.append(MATCHED_RATIO_UNCERTAINTY if right_index in matches else ASSUMED_RATIO_UNCERTAINTY)
        return _ScaleRatio(value if target_position > source_position else 1 / value, math.hypot(*uncertainties))
