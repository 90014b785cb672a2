import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.lens import Lens, create_sample_points, rectify_points, unrectify_points

SHAPE = (601, 801)  # The center is (400, 300) and the half diagonal is 500 px.


@pytest.mark.parametrize(
    ("lens", "expected_corner"),
    [
        (None, (400, 300)),
        (Lens(), (400, 300)),
        (Lens(radial=(0.1, 0, 0)), (440, 330)),
        (Lens(perspective=(0.3125, 0)), (320, 240)),
        (Lens(stretch=(0.28, 0)), (400 * 4 / 3, 300 * 3 / 4)),
    ],
)
def test_rectify_points_maps_center_and_corner(lens, expected_corner):
    center, corner = rectify_points(np.array([[400, 300], [800, 600]]), SHAPE, lens)
    assert center == pytest.approx((0, 0))
    assert corner == pytest.approx(expected_corner)


@given(st.floats(-0.05, 0.12), st.floats(-0.08, 0.08), st.floats(-0.02, 0.02))
def test_unrectify_points_inverts_rectify_points(k1, perspective, stretch):
    lens = Lens(radial=(k1, 0, 0), axis=(0.02, 0), perspective=(0, perspective), stretch=(stretch, 0))
    points_px = create_sample_points(SHAPE)
    assert unrectify_points(rectify_points(points_px, SHAPE, lens), SHAPE, lens) == pytest.approx(points_px, abs=0.01)
