"""The scale of each frame as the camera height varies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibration.scale import NOMINAL_UNCERTAINTY, Scale
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.odometry.fusion import LocatedFrame
from edge.survey.odometry.sensor_checks import DISTANCE_TOLERANCE, RIG_SCALE_SOURCES

MAX_NEIGHBOR_DISTANCE_M = 10.0
INTERPOLATED_SCALE_UNCERTAINTY = 0.06  # relative, at 95%; caused by suspension travel between frames
# Stored values, most accurate first.
SCALE_SOURCES_BY_ACCURACY = ("given", "lasers", "odometry", "neighbours", "nominal")


class ScaleSample(NamedTuple):
    """A scale measured from the laser spots of the frame at `chainage_m`."""

    chainage_m: float
    mm_per_px: float


def get_laser_scale(analysis: FrameAnalysis) -> ScaleSample | None:
    scale = analysis.scale_estimate.scale if analysis.scale_estimate else None
    if scale is None or scale.source != "lasers":
        return None
    return ScaleSample(analysis.frame.pose.chainage_m, scale.mm_per_px)


def _propagate_scale(located_frame: LocatedFrame, previous_mm_per_px: float, next_frame: LocatedFrame) -> float | None:
    """Return mm_per_px from both adjacent frames and the registered zoom, or None if either is unavailable.

    A camera's tilt biases the zoom of each step equally, which cancels in the geometric mean.
    """
    next_sample = get_laser_scale(next_frame.analysis)
    if not (located_frame.image_motion and next_frame.image_motion and next_sample):
        return None
    zoom_ratio = abs(located_frame.image_motion.zoom_rotation / next_frame.image_motion.zoom_rotation)
    return math.sqrt(previous_mm_per_px * next_sample.mm_per_px * zoom_ratio)


def resolve_scale(
    located_frame: LocatedFrame,
    previous_sample: ScaleSample | None,
    previous_mm_per_px: float | None,
    lookahead: Sequence[LocatedFrame],
) -> Scale | None:
    """Return the first scale that is available. `previous_mm_per_px` is that of the previous frame, if it had one.

    The order is: the frame's measured or configured scale, an interpolation of neighboring laser scales, the scale
    from odometry, the rig's nominal scale, and `previous_sample` at any distance. While the wheel and
    GNSS refute the rig's scale, the frame's own scale is corrected, and only odometry can replace a missing one.
    """
    analysis = located_frame.analysis
    frame_scale = analysis.scale_estimate.scale if analysis.scale_estimate else None
    if correction := located_frame.state.scale_correction:
        if frame_scale is None or frame_scale.source not in RIG_SCALE_SOURCES:
            return located_frame.odometry_scale
        uncertainty = math.hypot(frame_scale.uncertainty, DISTANCE_TOLERANCE)
        return Scale(correction * frame_scale.mm_per_px, "odometry", uncertainty)
    if frame_scale and frame_scale.source != "nominal":
        return frame_scale
    chainage_m = analysis.frame.pose.chainage_m
    next_sample = next(filter(None, (get_laser_scale(later_frame.analysis) for later_frame in lookahead)), None)
    neighbors = [
        sample
        for sample in (previous_sample, next_sample)
        if sample and abs(sample.chainage_m - chainage_m) <= MAX_NEIGHBOR_DISTANCE_M
    ]
    if neighbors:
        chainages_m, scales_mm_per_px = zip(*neighbors, strict=True)
        mm_per_px = float(np.interp(chainage_m, chainages_m, scales_mm_per_px))
        if previous_mm_per_px and lookahead:
            mm_per_px = _propagate_scale(located_frame, previous_mm_per_px, lookahead[0]) or mm_per_px
        return Scale(mm_per_px, "neighbours", INTERPOLATED_SCALE_UNCERTAINTY)
    if located_frame.odometry_scale:
        return located_frame.odometry_scale
    if next_scale := next(
        (later_frame.odometry_scale for later_frame in lookahead if later_frame.odometry_scale), None
    ):
        return replace(next_scale, uncertainty=math.hypot(next_scale.uncertainty, INTERPOLATED_SCALE_UNCERTAINTY))
    if frame_scale is None and previous_sample:
        return Scale(previous_sample.mm_per_px, "neighbours", NOMINAL_UNCERTAINTY)
    return frame_scale
