"""Comparison of the wheel encoder, GNSS and the images over one step."""

import cmath
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from calibration.scale import Scale
from edge.survey.frames import MIN_FRAME_SPACING_M
from edge.survey.odometry.steps import Step
from edge.survey.trajectory import DOPPLER_SPEED_NOISE_M_S

DISTANCE_TOLERANCE = 0.06  # relative; tire wear and an uncalibrated lens
PITCH_TOLERANCE = 0.02  # of the frame's size; the vehicle's pitch shifts the view
GNSS_TOLERANCE = 0.15  # relative
MIN_VERDICT_COUNT = 2
MIN_WHEEL_JUMP_RATIO = 2  # of the wheel's distance to the distance at the previous speed

WHEEL_SCALE_UNCERTAINTY = 0.02  # relative, at 95%
GNSS_SPEED_UNCERTAINTY_M_S = 0.1  # at 95%
MAX_SCALE_UNCERTAINTY = 0.1

MAX_UNCORRECTED_SCALE_RATIO = 1 + GNSS_TOLERANCE
MIN_SCALE_RATIO_COUNT = 3
RIG_SCALE_SOURCES = ("given", "lasers")  # the sources to which a correction applies
MIN_TURN_RADIUS_M = 20.0  # In a tighter curve, a camera beside the wheel travels a different distance.

# The source that the others contradict. "gnss" means that it contradicts the images, and there is no wheel to decide.
Verdict = Literal["ok", "wheel", "scale", "gnss"]  # stored in the checkpoint


def agrees_with_images(distance_m: float, step: Step) -> bool:
    """Return whether the images measured `step`, and the magnitude of `distance_m` is within their tolerance."""
    if step.image_m is None or step.scale is None:
        return False
    tolerance_m = PITCH_TOLERANCE * step.frame_size_m + (DISTANCE_TOLERANCE + step.scale.uncertainty) * step.image_m
    return abs(abs(distance_m) - step.image_m) <= tolerance_m


def compute_gnss_error_m(step: Step) -> float:
    """Return the error bound of `step.gnss_m`, which is infinite if it is missing or from dead reckoning."""
    if step.gnss_m is None:
        return math.inf
    speed_error_m = DOPPLER_SPEED_NOISE_M_S * step.duration_s
    return step.analysis.frame.gnss_error_m + speed_error_m + GNSS_TOLERANCE * step.gnss_m


def _check_step_without_wheel(step: Step) -> Verdict | None:
    gnss_error_m = compute_gnss_error_m(step)
    if step.image_m is None or step.gnss_m is None or gnss_error_m >= step.gnss_m:
        return None
    nearest_gnss_m = min(max(step.image_m, step.gnss_m - gnss_error_m), step.gnss_m + gnss_error_m)
    return "ok" if agrees_with_images(nearest_gnss_m, step) else "gnss"


def check_step(step: Step) -> Verdict | None:
    """Return None if no source can confirm or contradict another."""
    if not step.is_new_reference:
        return None
    if step.wheel_m is None:
        return _check_step_without_wheel(step)
    wheel_m = abs(step.wheel_m)
    has_wheel_turned = wheel_m >= MIN_FRAME_SPACING_M
    gnss_difference_m = abs(wheel_m - (step.gnss_m or 0.0))
    gnss_error_m = compute_gnss_error_m(step)
    is_confirmed_by_gnss = has_wheel_turned and gnss_difference_m <= gnss_error_m < wheel_m
    if step.image_m is not None:
        if agrees_with_images(wheel_m, step):
            return "ok"
        is_gnss_nearer_to_wheel = gnss_difference_m < abs(step.image_m - (step.gnss_m or 0.0))
        return "scale" if is_confirmed_by_gnss and is_gnss_nearer_to_wheel else "wheel"
    shows_other_road = step.motion is None or abs(step.motion.step_px) > step.frame_size_px / 2
    if gnss_difference_m > gnss_error_m or (shows_other_road and not has_wheel_turned):
        return "wheel"
    return "ok" if is_confirmed_by_gnss else None


def has_wheel_jumped(step: Step, previous_speed_m_s: float) -> bool:
    """Return whether the wheel's counter jumped or was reset, while the images or GNSS show an unchanged speed."""
    expected_m = previous_speed_m_s * step.duration_s
    if not 0 < MIN_WHEEL_JUMP_RATIO * expected_m < abs(step.wheel_m or 0.0) or check_step(step) != "wheel":
        return False
    if step.image_m is not None and agrees_with_images(expected_m, step):
        return True
    return abs((step.gnss_m or 0.0) - expected_m) <= compute_gnss_error_m(step) < expected_m


def select_majority_verdict(verdicts: Iterable[Verdict | None]) -> Verdict:
    """One step may disagree without a fault, for example when the vehicle changes direction between two triggers."""
    counts = Counter(verdict for verdict in verdicts if verdict)
    for verdict, count in counts.most_common(1):
        if count >= MIN_VERDICT_COUNT:
            return verdict
    return "ok"


def update_scale_correction(correction: float | None, step: Step, lookahead: Sequence[Step]) -> float | None:
    """Return the factor from the rig's scale to the one that the wheel and GNSS show, or None if it needs none.

    The previous `correction` stays unless `step` and the median of the steps from it agree on whether one is needed.
    """
    step_ratio = _measure_scale_ratio(step)
    ratios = [ratio for ratio in (step_ratio, *map(_measure_scale_ratio, lookahead)) if ratio]
    if len(ratios) < MIN_SCALE_RATIO_COUNT:
        return correction
    median_ratio = statistics.median(ratios)
    if step_ratio and _requires_correction(step_ratio) != _requires_correction(median_ratio):
        return correction
    return median_ratio if _requires_correction(median_ratio) else None


def _requires_correction(scale_ratio: float) -> bool:
    return max(scale_ratio, 1 / scale_ratio) > MAX_UNCORRECTED_SCALE_RATIO


def _measure_scale_ratio(step: Step) -> float | None:
    """Return the wheel's distance over the images' if GNSS confirms it, 1 if those two agree, and otherwise None."""
    frame = step.analysis.frame
    if frame.distance_source != "wheel" or frame.is_recalibrated:  # Geotags are one source, not two.
        return None
    if not (step.motion and step.image_m and step.wheel_m and step.scale and step.scale.source in RIG_SCALE_SOURCES):
        return None
    verdict = check_step(step)
    is_straight = abs(cmath.phase(step.motion.zoom_rotation)) * MIN_TURN_RADIUS_M < abs(step.wheel_m)
    if verdict == "scale" and is_straight:
        return abs(step.wheel_m) / step.image_m
    is_conclusive = PITCH_TOLERANCE * step.frame_size_m < MAX_SCALE_UNCERTAINTY * step.image_m
    return 1.0 if verdict == "ok" and is_conclusive else None


def estimate_odometry_scale(step: Step, is_wheel_confirmed: bool) -> Scale | None:
    """Divide the distance traveled by the displacement in the image. Return None if the result is too uncertain."""
    if step.motion is None or not step.motion.translation_px:
        return None
    if is_wheel_confirmed and step.wheel_m:
        distance_m = abs(step.wheel_m)
        distance_uncertainty = WHEEL_SCALE_UNCERTAINTY
    elif step.gnss_m:
        distance_m = step.gnss_m
        gnss_error_m = step.analysis.frame.gnss_error_m + GNSS_SPEED_UNCERTAINTY_M_S * step.duration_s
        distance_uncertainty = math.hypot(WHEEL_SCALE_UNCERTAINTY, gnss_error_m / distance_m)
    else:
        return None
    # The translation is in the reference frame's pixels, and the zoom converts it to the current frame's.
    displacement_px = abs(step.motion.translation_px / step.motion.zoom_rotation)
    uncertainty = math.hypot(distance_uncertainty, PITCH_TOLERANCE * step.frame_size_px / displacement_px)
    if uncertainty > MAX_SCALE_UNCERTAINTY:
        return None
    return Scale(1e3 * distance_m / displacement_px, "odometry", uncertainty)
