import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.measure.features import compute_features
from tests.support.crack_factory import create_polyline


@given(st.floats(0.1, 30), st.floats(0.5, 3))
def test_features_are_invariant_to_scale_and_width(scale_factor, width_factor):
    polylines = [create_polyline((0, 0), (300, 73), (611, 20)), create_polyline((300, 73), (340, 150))]
    scaled_polylines = [polyline * scale_factor * (1, 1, width_factor) for polyline in polylines]
    assert compute_features(scaled_polylines).values == pytest.approx(compute_features(polylines).values, abs=0.01)
