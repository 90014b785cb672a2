"""What the images, the wheel encoder and GNSS each measured between a reference frame and a later frame.

The reference frame is the last usable frame whose view differed from that of its own reference.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from calibration.scale import NOMINAL_UNCERTAINTY, Scale
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.odometry.features import TextureFeatures
from edge.survey.odometry.registration import NO_MOTION, ImageMotion, register_features

CHECKSUM_HISTORY_SIZE = 64  # in frames; more than a camera driver has buffers
MAX_REVERSAL_ACCELERATION_M_S2 = 50.0  # five times hard braking, because pitch and timestamp jitter add to it


@dataclass(frozen=True)
class ReferenceFrame:
    features: TextureFeatures
    time_ns: int
    wheel_distance_m: float | None
    gnss_distance_m: float | None
    scale: Scale | None  # this frame's, or else the most recent one
    recent_checksums: tuple[int, ...]  # of the features of the last reference frames; this frame's is the last
    velocity_m_s: complex = 0j  # of the step that ended at this frame; 0 if the images did not measure it


@dataclass(frozen=True)
class Step:
    """A measurement is None if its sensor is absent or there is no reference frame yet."""

    analysis: FrameAnalysis
    next_reference: ReferenceFrame | None  # for the following step
    is_new_reference: bool = False
    duration_s: float = 0.0
    wheel_m: float | None = None  # negative only if the encoder reads its direction
    gnss_m: float | None = None  # never negative
    motion: ImageMotion | None = None
    scale: Scale | None = None  # the mean of the two frames
    is_stale_image: bool = False  # The camera delivered an earlier exposure.

    @property
    def image_m(self) -> float | None:
        """The unsigned distance that the images show."""
        if self.motion is None or self.scale is None:
            return None
        return abs(self.motion.step_px) * self.scale.mm_per_px / 1e3

    @property
    def velocity_m_s(self) -> complex:
        """The mean velocity that the images show, on the axes of `ImageMotion`, or 0 if it is unknown."""
        if self.motion is None or self.scale is None or not self.duration_s:
            return 0j
        return self.motion.step_px * self.scale.mm_per_px / 1e3 / self.duration_s

    @property
    def frame_size_px(self) -> int:
        return min(self.analysis.image_shape)

    @property
    def frame_size_m(self) -> float:
        """The frame's shorter side. Infinite without a scale."""
        return self.frame_size_px * self.scale.mm_per_px / 1e3 if self.scale else math.inf


def measure_steps(analyses: Iterable[FrameAnalysis], reference: ReferenceFrame | None) -> Iterator[Step]:
    """Yield one step for each frame and status event."""
    for analysis in analyses:
        if reference is None:
            step = Step(analysis, _create_reference(analysis, None), is_new_reference=analysis.features is not None)
        else:
            step = _measure_step(analysis, reference)
        reference = step.next_reference
        yield step


def _measure_step(analysis: FrameAnalysis, reference: ReferenceFrame) -> Step:
    frame = analysis.frame
    step = Step(
        analysis,
        next_reference=reference,
        duration_s=max(frame.pose.time_ns - frame.clock_correction_ns - reference.time_ns, 0) / 1e9,
        wheel_m=_subtract_distances(frame.wheel_distance_m, reference.wheel_distance_m),
        gnss_m=_subtract_distances(frame.gnss_distance_m, reference.gnss_distance_m),
        scale=reference.scale,
    )
    current_reference = _create_reference(analysis, reference)
    if current_reference is None:
        return step
    registered_step = replace(
        step,
        motion=register_features(reference.features, current_reference.features),
        scale=_average_scales(current_reference.scale, reference.scale),
    )
    is_duplicate = current_reference.recent_checksums[-1] in reference.recent_checksums  # including its sensor noise
    if _is_stale_image(registered_step, reference.velocity_m_s, is_duplicate):
        return replace(step, is_stale_image=True)
    if registered_step.motion == NO_MOTION:
        return registered_step
    next_reference = replace(current_reference, velocity_m_s=registered_step.velocity_m_s)
    return replace(registered_step, next_reference=next_reference, is_new_reference=True)


def _is_stale_image(step: Step, previous_velocity_m_s: complex, is_duplicate: bool) -> bool:
    """Return whether the frame duplicates a recent one, or implies a reversal that no vehicle can make."""
    dot_product = (step.velocity_m_s * previous_velocity_m_s.conjugate()).real
    if dot_product > 0:  # An earlier exposure cannot show the road ahead of the reference frame.
        return False
    velocity_change_m_s = abs(step.velocity_m_s - previous_velocity_m_s)
    return is_duplicate or (dot_product < 0 and velocity_change_m_s > MAX_REVERSAL_ACCELERATION_M_S2 * step.duration_s)


def _create_reference(analysis: FrameAnalysis, previous_reference: ReferenceFrame | None) -> ReferenceFrame | None:
    features = analysis.features
    if features is None:
        return None
    scale = analysis.scale_estimate.scale if analysis.scale_estimate else None
    if scale is None and previous_reference and previous_reference.scale:
        scale = Scale(previous_reference.scale.mm_per_px, "neighbours", NOMINAL_UNCERTAINTY)
    previous_checksums = previous_reference.recent_checksums if previous_reference else ()
    checksums = (*previous_checksums, zlib.crc32(features.points_px.tobytes()))[-CHECKSUM_HISTORY_SIZE:]
    frame = analysis.frame
    return ReferenceFrame(features, frame.pose.time_ns, frame.wheel_distance_m, frame.gnss_distance_m, scale, checksums)


def _subtract_distances(end_m: float | None, start_m: float | None) -> float | None:
    return None if end_m is None or start_m is None else end_m - start_m


def _average_scales(first_scale: Scale | None, second_scale: Scale | None) -> Scale | None:
    if first_scale is None or second_scale is None:
        return first_scale or second_scale
    return Scale(
        (first_scale.mm_per_px + second_scale.mm_per_px) / 2,
        first_scale.source,
        max(first_scale.uncertainty, second_scale.uncertainty),
    )
