"""Checks that the fields of view of several cameras overlap, and that they have a common trigger."""

from collections.abc import Sequence
from itertools import pairwise

from edge.config import PLAYBACK_DRIVERS, Config
from edge.doctor.check_result import CheckResult

MIN_OVERLAP_FRACTION = 0.03  # Of the narrower frame. Suspension travel closes a smaller overlap.


def check_overlap(config: Config, widths_m: Sequence[float]) -> CheckResult:
    """`widths_m` has the width of road that each of `config.cameras` shows."""
    strips = sorted(zip(config.cameras, widths_m, strict=True), key=lambda strip: strip[0].offset_right_m)
    remedy = "correct offset_right_m, or move the cameras closer together; then run `crackgauge calibrate cameras`"
    descriptions = []
    has_narrow_overlap = False
    for (left, left_width_m), (right, right_width_m) in pairwise(strips):
        overlap_m = (left_width_m + right_width_m) / 2 - (right.offset_right_m - left.offset_right_m)
        if overlap_m < 0:
            message = f"no camera shows the {-1e3 * overlap_m:.0f} mm between {left.name} and {right.name}"
            return CheckResult("overlap", "no-go", message, remedy)
        descriptions.append(f"{left.name} and {right.name} overlap by {1e3 * overlap_m:.0f} mm")
        has_narrow_overlap |= overlap_m < MIN_OVERLAP_FRACTION * min(left_width_m, right_width_m)
    message = "; ".join(descriptions)
    if has_narrow_overlap:
        return CheckResult("overlap", "warning", message, remedy)
    if config.trigger.source == "free" and config.cameras[0].driver not in PLAYBACK_DRIVERS:
        message += "; the cameras run freely, so their frames are not simultaneous"
        return CheckResult("overlap", "warning", message, "wire one trigger to all cameras, and set trigger.source")
    return CheckResult("overlap", "go", message)
