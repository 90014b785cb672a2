"""The direction of travel in the image, as a count of counterclockwise quarter turns from `Rig.travel`."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from calibration.rig import Rig
from edge.imagery.thumbnail import Thumbnail
from edge.survey.odometry.steps import Step

TRAVEL_DIRECTIONS = ("up", "left", "down", "right")  # counterclockwise
HALF_TURN = 2  # in quarter turns
MIN_DISPLACEMENT_FRACTION = 0.15  # of the frame's size; a parked vehicle rocks by less


def rotate_to_travel(vector_px: complex, quarter_turn_count: int) -> complex:
    """Convert right + 1j * ahead from the axes of `Rig.travel` to the axes of the actual direction."""
    return vector_px * (-1j) ** quarter_turn_count


def rotate_rig(rig: Rig, quarter_turn_count: int) -> Rig:
    """Return `rig` with the actual direction as its `travel`."""
    if not quarter_turn_count:
        return rig
    travel_index = (TRAVEL_DIRECTIONS.index(rig.travel) + quarter_turn_count) % len(TRAVEL_DIRECTIONS)
    return rig.model_copy(update={"travel": TRAVEL_DIRECTIONS[travel_index]})


def rotate_thumbnail(thumbnail: Thumbnail, quarter_turn_count: int) -> Thumbnail:
    """Convert `thumbnail` from the axes of `Rig.travel` to the axes of the actual direction."""
    for _ in range(quarter_turn_count):
        left_px, near_px = thumbnail.origin_px
        right_px = left_px + thumbnail.downscale_factor * thumbnail.pixels.shape[1]
        pixels = np.ascontiguousarray(np.rot90(thumbnail.pixels))
        thumbnail = Thumbnail(pixels, thumbnail.downscale_factor, np.array([near_px, -right_px]))
    return thumbnail


def detect_direction(steps: Sequence[Step]) -> int | None:
    """Return the direction of the net displacement over `steps`, or None if that is too short."""
    registered_steps = [(step, step.motion.step_px) for step in steps if step.motion]
    # A negative wheel distance shows that the vehicle's front points against the displacement.
    displacement_px = sum(-step_px if (step.wheel_m or 0.0) < 0 else step_px for step, step_px in registered_steps)
    if not registered_steps or abs(displacement_px) < MIN_DISPLACEMENT_FRACTION * registered_steps[0][0].frame_size_px:
        return None
    return round(cmath.phase(displacement_px / 1j) / (math.pi / 2)) % len(TRAVEL_DIRECTIONS)
