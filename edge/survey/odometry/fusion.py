"""The chainage of each frame, from the wheel encoder, GNSS and the images.

The wheel gives the distance, or GNSS without one, while the images agree with it. The images give its sign, and replace
it where they disagree. A result depends only on the saved state and on later frames, so a survey can resume anywhere.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from calibration.rig import Rig
from calibration.scale import Scale
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.frames import MIN_FRAME_SPACING_M, REASON_FROZEN_CAMERA, DistanceSource
from edge.survey.lookahead import iter_with_lookahead
from edge.survey.odometry.direction import HALF_TURN, detect_direction, rotate_rig, rotate_to_travel
from edge.survey.odometry.registration import NO_MOTION, ImageMotion
from edge.survey.odometry.sensor_checks import (
    Verdict,
    agrees_with_images,
    check_step,
    compute_gnss_error_m,
    estimate_odometry_scale,
    has_wheel_jumped,
    select_majority_verdict,
    update_scale_correction,
)
from edge.survey.odometry.steps import ReferenceFrame, Step, measure_steps

LOOKAHEAD_STEP_COUNT = 6
VERDICT_HISTORY_SIZE = 4
MAX_REVERSE_M = 50.0  # A longer reverse distance means that the camera was rotated by 180 degrees.
MAX_UNREGISTERED_REVERSE_M = 3.0  # A longer step that the images do not show is assumed to be forward.
MIN_FROZEN_DISTANCE_M = 0.1
MAX_SPEED_AGE_S = 3.0  # Until this age, the last speed gives the distance when no sensor does.
MAX_STEP_FRAME_SIZES = 3  # If a working wheel measured more, a registration has matched a repeating pattern.
CHAINAGE_DECIMALS = 7  # Rounding keeps a sum of wheel steps equal to the wheel's own distance.


@dataclass
class OdometryState:
    """The state after one frame. All fields are saved in the checkpoint."""

    reference: ReferenceFrame | None = None
    reference_chainage_m: float = 0.0  # decreases while reversing
    measured_chainage_m: float | None = None  # of the last frame that showed new road
    motion_since_measured: ImageMotion | None = None  # from that frame to the reference frame
    is_reversing: bool = False
    quarter_turn_count: int = 0  # See `edge.survey.odometry.direction`.
    direction_start_m: float | None = None  # the chainage at which the images first showed that direction
    speed_m_s: float = 0.0
    speed_age_s: float = 0.0
    wheel_factor: float | None = None  # the true distance over the wheel's, at the last comparison
    verdicts: tuple[Verdict, ...] = ()  # of the last steps
    scale_correction: float | None = None  # the true scale over the rig's, while the wheel and GNSS refute that


@dataclass(frozen=True)
class LocatedFrame:
    """A frame with its final chainage. If it is frozen or shows no new road, its measurements have been removed."""

    analysis: FrameAnalysis
    state: OdometryState
    rig: Rig  # with the actual direction of travel
    has_distance: bool = True  # False if nothing measured the distance to the adjacent frames
    is_continuous: bool = True  # False if its position relative to the previous measured frame is unknown
    image_motion: ImageMotion | None = None  # since the previous measured frame, on the axes of `rig`
    odometry_scale: Scale | None = None


class _Odometer:
    def __init__(self, rig: Rig, state: OdometryState) -> None:
        self._rig = rig
        self._state = replace(state)
        self._verdict: Verdict = "ok"

    def locate_frame(self, step: Step, lookahead: Sequence[Step]) -> LocatedFrame:
        state = self._state
        if step_verdict := check_step(step):
            state.verdicts = (*state.verdicts, step_verdict)[-VERDICT_HISTORY_SIZE:]
        self._verdict = select_majority_verdict([*state.verdicts, *map(check_step, lookahead)])
        if self._verdict == "ok" and abs(step.wheel_m or 0.0) > MAX_STEP_FRAME_SIZES * step.frame_size_m:
            if has_wheel_jumped(step, state.speed_m_s):
                step = replace(step, wheel_m=None)
            elif step.is_new_reference:
                step = replace(step, motion=None)
        if step.is_new_reference:
            return self._locate_new_view(step, lookahead)
        return self._locate_event(step)

    def _locate_event(self, step: Step) -> LocatedFrame:
        """Handle a status event, an unusable or stale frame, or an unchanged view. The reference frame stays."""
        analysis = step.analysis
        if self._state.reference is None:
            return self._create_result(analysis, analysis.frame.pose.chainage_m)
        distance_m = self._get_sensor_distance_m(step)
        if analysis.features is not None:
            is_frozen = self._is_camera_frozen(step, distance_m)
            analysis = _discard_measurements(analysis, REASON_FROZEN_CAMERA if is_frozen else None)
        if analysis.frame.is_stationary:
            distance_m = 0.0
        elif distance_m is None:
            distance_m = self._state.speed_m_s * step.duration_s if analysis.frame.load_image else 0.0
        return self._create_result(analysis, self._state.reference_chainage_m + self._apply_direction(distance_m))

    def _locate_new_view(self, step: Step, lookahead: Sequence[Step]) -> LocatedFrame:
        state = self._state
        if state.reference is None:
            state.reference_chainage_m = step.analysis.frame.pose.chainage_m
        state.scale_correction = update_scale_correction(state.scale_correction, step, lookahead)
        has_direction_changed = self._update_direction(step, lookahead)
        distance_m = self._measure_distance_m(step)
        self._update_speed(step, distance_m)
        if distance_m is None and state.speed_m_s and state.speed_age_s < MAX_SPEED_AGE_S:
            distance_m = self._apply_direction(state.speed_m_s * step.duration_s)
        advance_m = state.speed_m_s * step.duration_s if distance_m is None else distance_m

        state.reference = step.next_reference
        state.reference_chainage_m = round(state.reference_chainage_m + advance_m, CHAINAGE_DECIMALS)
        state.is_reversing = step.motion is not None and advance_m < 0
        motion = None
        if state.motion_since_measured and step.motion and not has_direction_changed:
            translation_px = rotate_to_travel(step.motion.translation_px, state.quarter_turn_count)
            motion = state.motion_since_measured.compose(ImageMotion(translation_px, step.motion.zoom_rotation))

        measured_m = state.measured_chainage_m
        is_continuous = distance_m is not None and not has_direction_changed
        if is_continuous and measured_m is not None and state.reference_chainage_m < measured_m + MIN_FRAME_SPACING_M:
            state.motion_since_measured = motion
            return self._create_result(_discard_measurements(step.analysis, None), measured_m)

        if measured_m is not None:
            state.reference_chainage_m = max(state.reference_chainage_m, measured_m)
        state.measured_chainage_m = state.reference_chainage_m
        state.motion_since_measured = NO_MOTION
        is_wheel_confirmed = self._verdict != "wheel" and check_step(step) in ("ok", "scale")
        return replace(
            self._create_result(step.analysis, state.reference_chainage_m),
            has_distance=distance_m is not None or self._has_next_distance(step, lookahead),
            is_continuous=is_continuous or measured_m is None,
            image_motion=motion,
            odometry_scale=estimate_odometry_scale(step, is_wheel_confirmed) if self._rig.lasers else None,
        )

    def _update_direction(self, step: Step, lookahead: Sequence[Step]) -> bool:
        """Follow the direction that the images show, unless the vehicle is reversing. Return whether it changed."""
        state = self._state
        direction = detect_direction([step, *lookahead])
        if direction is None:
            return False
        chainage_m = state.reference_chainage_m
        if state.direction_start_m is not None:
            if direction == state.quarter_turn_count or detect_direction([step]) not in (None, direction):
                return False
            if abs(direction - state.quarter_turn_count) == HALF_TURN:
                measured_m = state.measured_chainage_m or 0.0
                # A survey that starts in reverse looks like a rotated camera until the vehicle passes its start again.
                has_started_in_reverse = direction == 0 and chainage_m < state.direction_start_m + MIN_FRAME_SPACING_M
                if has_started_in_reverse:
                    chainage_m = measured_m
                elif measured_m - chainage_m > MAX_REVERSE_M:
                    chainage_m = measured_m + (measured_m - chainage_m)  # The skipped road becomes a gap.
                else:
                    return False
        has_direction_changed = direction != state.quarter_turn_count
        state.quarter_turn_count = direction
        state.direction_start_m = chainage_m
        state.reference_chainage_m = chainage_m
        return has_direction_changed

    def _measure_distance_m(self, step: Step) -> float | None:
        """Return the signed distance of `step`, or None if no source is credible."""
        sensor_m = self._get_sensor_distance_m(step)
        if step.motion is None:
            # Frames less than MIN_FRAME_SPACING_M apart would have registered.
            has_moved = sensor_m is not None and abs(sensor_m) >= MIN_FRAME_SPACING_M
            return self._apply_direction(sensor_m) if sensor_m and has_moved else None
        ahead_px = rotate_to_travel(step.motion.step_px, self._state.quarter_turn_count).imag
        if step.scale is None:
            return None if sensor_m is None else math.copysign(sensor_m, ahead_px)
        is_scale_wrong = self._verdict == "scale" and check_step(step) == "scale"
        if sensor_m is not None and self._verdict != "wheel" and (is_scale_wrong or agrees_with_images(sensor_m, step)):
            return math.copysign(sensor_m, ahead_px)
        return ahead_px * step.scale.mm_per_px * (self._state.scale_correction or 1.0) / 1e3

    def _get_sensor_distance_m(self, step: Step) -> float | None:
        """Return the distance from the wheel if it works, or else from GNSS, or else from the rescaled wheel."""
        state = self._state
        if step.wheel_m is not None and step.analysis.frame.distance_source == "geotags":
            return step.wheel_m  # `import` fitted it to the geotags, so their raw GNSS distance is never better.
        if step.wheel_m is not None and self._verdict != "wheel":
            is_stuck = abs(step.wheel_m) < MIN_FRAME_SPACING_M and check_step(step) == "wheel"
            if not is_stuck:
                return step.wheel_m
        if step.gnss_m is not None:
            return step.gnss_m
        if step.wheel_m and state.wheel_factor:
            return step.wheel_m * state.wheel_factor
        frame = step.analysis.frame
        if frame.wheel_distance_m is None and frame.gnss_distance_m is not None and state.reference:
            # GNSS has returned after the reference frame, and its chainage includes the outage.
            return max(frame.pose.chainage_m - state.reference_chainage_m, 0.0) or None
        return None

    def _apply_direction(self, distance_m: float) -> float:
        """Sign a distance that the images do not show. GNSS and most wheel encoders count up while reversing."""
        return -distance_m if self._state.is_reversing and 0 < distance_m < MAX_UNREGISTERED_REVERSE_M else distance_m

    def _update_speed(self, step: Step, distance_m: float | None) -> None:
        state = self._state
        if distance_m is None or not step.duration_s:
            state.speed_age_s += step.duration_s
            return
        state.speed_m_s = abs(distance_m) / step.duration_s
        state.speed_age_s = 0.0
        if step.motion:
            state.wheel_factor = abs(distance_m / step.wheel_m) if step.wheel_m else None

    def _has_next_distance(self, step: Step, lookahead: Sequence[Step]) -> bool:
        """Return whether a frame with no distance from the previous one starts a sequence that has distances."""
        next_step = next((later_step for later_step in lookahead if later_step.is_new_reference), None)
        if next_step is None:
            frame = step.analysis.frame
            has_sensor = frame.wheel_distance_m is not None or frame.gnss_distance_m is not None
            return has_sensor and check_step(step) != "wheel"
        return self._measure_distance_m(next_step) is not None

    def _is_camera_frozen(self, step: Step, sensor_m: float | None) -> bool:
        """Return whether the vehicle has moved although the view has not."""
        if sensor_m is None:
            return step.is_stale_image
        has_wheel = step.wheel_m is not None and step.analysis.frame.distance_source == "wheel"
        is_from_wheel = has_wheel and (self._verdict != "wheel" or step.gnss_m is None)
        error_m = 0.0 if is_from_wheel or step.is_stale_image else compute_gnss_error_m(step)
        return abs(sensor_m) > MIN_FROZEN_DISTANCE_M + error_m

    def _create_result(self, analysis: FrameAnalysis, chainage_m: float) -> LocatedFrame:
        state = self._state
        if state.measured_chainage_m is not None:
            chainage_m = max(round(chainage_m, CHAINAGE_DECIMALS), state.measured_chainage_m)
        rig = rotate_rig(self._rig, state.quarter_turn_count)
        frame = replace(analysis.frame, pose=replace(analysis.frame.pose, chainage_m=chainage_m))
        verdict = "scale" if state.scale_correction else self._verdict
        warnings = _format_warnings(verdict, frame.distance_source, self._rig, rig)
        return LocatedFrame(replace(analysis, frame=frame, warnings=warnings), replace(state), rig)


def _discard_measurements(analysis: FrameAnalysis, gap_reason: str | None) -> FrameAnalysis:
    """Return an unusable frame with `gap_reason`, or a stationary frame if that is None."""
    if gap_reason:
        return FrameAnalysis(analysis.frame, gap_reason, encoded_image=analysis.encoded_image)
    return FrameAnalysis(replace(analysis.frame, load_image=None, is_stationary=True))


def _format_warnings(verdict: Verdict, distance_source: DistanceSource, rig: Rig, actual_rig: Rig) -> dict[str, str]:
    warnings = {}
    if verdict == "wheel" and distance_source == "geotags":
        warnings["geotags"] = (
            "the images' texture gives the distance between photos, because the geotags differ from it; "
            "that is normal for a phone, but with precise geotags, check the laser spacing or mm_per_px"
        )
    elif verdict == "wheel":
        warnings["wheel"] = (
            "the wheel distance (distance_m) contradicts the images or GNSS, which are used instead; "
            "check the encoder, wheel.mm_per_pulse, and that distance_m is in metres"
        )
    if verdict == "scale":
        warnings["scale"] = (
            "the image scale contradicts both the wheel and GNSS, so crack sizes are less accurate; "
            "check the laser spacing or mm_per_px"
        )
    if verdict == "gnss":
        warnings["scale"] = (
            "the images' distance contradicts the GNSS speed, so crack sizes and chainage may be wrong; "
            "check the laser spacing or mm_per_px, and that time_utc matches the receiver's clock"
        )
    if actual_rig.travel != rig.travel:
        warnings["travel"] = (
            f"the rig has travel: {rig.travel}, but the images show travel: {actual_rig.travel}, which is used instead"
        )
    return warnings


def locate_frames(analyses: Iterable[FrameAnalysis], rig: Rig, state: OdometryState) -> Iterator[LocatedFrame]:
    """Yield one result for each analysis of one camera, in order. `state` is that of the frame before the first."""
    odometer = _Odometer(rig, state)
    for step, lookahead in iter_with_lookahead(measure_steps(analyses, state.reference), LOOKAHEAD_STEP_COUNT):
        yield odometer.locate_frame(step, lookahead)
