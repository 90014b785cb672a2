import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.store.records import FramePose
from edge.survey.motion import MIN_TURN_RADIUS_MM, estimate_motion


@given(st.floats(0, 360), st.floats(8, 500), st.sampled_from([-1, 1]))
def test_center_of_turn_is_a_fixed_point(heading_deg, radius_m, turn_sign):
    previous_pose = FramePose(0, 0, 0.0, heading_deg=heading_deg)
    pose = FramePose(1, 0, 0.5, heading_deg=(heading_deg + turn_sign * np.degrees(0.5 / radius_m)) % 360)
    turn_center_mm = np.array([[turn_sign * 1e3 * radius_m, 0]])
    transformed_mm = estimate_motion(previous_pose, pose, 600).transform_points(turn_center_mm)
    np.testing.assert_allclose(transformed_mm, turn_center_mm, atol=0.1)


def test_rotation_is_limited_by_min_turn_radius():
    motion = estimate_motion(FramePose(0, 0, 0.0, heading_deg=0), FramePose(1, 0, 0.5, heading_deg=90), 600)
    assert motion.rotation_rad == pytest.approx(500 / MIN_TURN_RADIUS_MM)


@pytest.mark.parametrize(
    ("distance_m", "has_wheel", "expected_mm"), [(0.5, True, (35, 50)), (0.5, False, (35, 135)), (9, True, (39, 55))]
)
def test_max_error_depends_on_distance_and_odometry_source(distance_m, has_wheel, expected_mm):
    motion = estimate_motion(FramePose(0, 0, 0.0), FramePose(1, 0, distance_m, has_wheel), 600)
    np.testing.assert_allclose(motion.max_error_mm, expected_mm)
