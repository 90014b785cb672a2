import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.antimeridian import split_at_antimeridian
from crackgauge_core.geodesy import (
    apply_offset,
    compute_offset,
    heading_to_unit_vector,
    vector_to_heading_deg,
    vehicle_to_east_north,
)


@given(st.floats(-180, 180), st.floats(-85, 85), st.floats(-3500, 3500), st.floats(-3500, 3500))
def test_compute_offset_inverts_apply_offset(lon, lat, east_m, north_m):
    offset_m = np.array([east_m, north_m])
    np.testing.assert_allclose(compute_offset(lon, lat, *apply_offset(lon, lat, offset_m)), offset_m, atol=1e-4)


@pytest.mark.parametrize(
    ("heading_deg", "expected_east_north"), [(0, (1, 2)), (90, (2, -1)), (180, (-1, -2)), (270, (-2, 1))]
)
def test_vehicle_offset_rotates_with_heading(heading_deg, expected_east_north):
    forward_east_north = heading_to_unit_vector(heading_deg)
    assert vector_to_heading_deg(forward_east_north) == pytest.approx(heading_deg)
    np.testing.assert_allclose(vehicle_to_east_north(np.array([1, 2]), forward_east_north), expected_east_north)


@pytest.mark.parametrize("geometry", [shapely.LineString([(179, 0), (182, 3)]), shapely.box(-181, 0, -178, 1)])
def test_split_at_antimeridian_preserves_size(geometry):
    parts = split_at_antimeridian(geometry)
    assert len(parts.geoms) == 2
    assert parts.bounds[::2] == (-180, 180)
    assert (parts.area or parts.length) == pytest.approx(geometry.area or geometry.length)
