import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.survey.point_matching import estimate_translation

COORDINATES_MM = np.arange(-200.0, 200)
MAX_TRANSLATION_MM = np.array([30.0, 60.0])


@given(st.integers(-20, 20), st.integers(-50, 50))
def test_estimate_translation_recovers_offset(right_mm, ahead_mm):
    points_mm = np.column_stack([COORDINATES_MM, 8 * np.sin(COORDINATES_MM / 15)])
    expected_mm = np.array([right_mm, ahead_mm])
    translation_mm = estimate_translation(points_mm, points_mm + expected_mm, 1.0, 3.0, MAX_TRANSLATION_MM)
    assert np.linalg.norm(translation_mm - expected_mm) < 7


def test_straight_crack_is_not_translated_along_its_axis():
    points_mm = np.column_stack([np.full_like(COORDINATES_MM, 50), COORDINATES_MM])
    translation_mm = estimate_translation(points_mm, points_mm + np.array([0, 300]), 1.0, 3.0, MAX_TRANSLATION_MM)
    assert np.linalg.norm(translation_mm) < 4
