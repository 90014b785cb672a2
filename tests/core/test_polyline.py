import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.imaging.polyline import (
    compute_arc_lengths,
    compute_normals,
    compute_tangents,
    resample_polyline,
    smooth_polyline,
)

random_walks = st.builds(
    lambda seed, point_count: np.random.default_rng(seed).normal(1, 2, (point_count, 2)).cumsum(axis=0),
    st.integers(0, 2**32 - 1),
    st.integers(2, 50),
)


@given(random_walks)
def test_resampling_and_smoothing_preserve_endpoints(polyline):
    for result in (resample_polyline(polyline, 0.7), smooth_polyline(polyline, 3)):
        assert np.allclose(result[[0, -1]], polyline[[0, -1]])
        assert compute_arc_lengths(result)[-1] <= compute_arc_lengths(polyline)[-1] + 1e-9


@given(random_walks)
def test_normals_are_perpendicular_to_tangents(polyline):
    assert np.allclose((compute_normals(polyline) * compute_tangents(polyline)).sum(axis=1), 0)
