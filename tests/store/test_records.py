import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge.store.records import (
    pack_polylines,
    unpack_polylines,
)


@given(
    st.lists(arrays("f4", st.tuples(st.integers(1, 5), st.just(3)), elements=st.floats(-9, 9, width=32)), min_size=1)
)
def test_polylines_round_trip(polylines):
    assert all(
        np.array_equal(expected, actual)
        for expected, actual in zip(polylines, unpack_polylines(pack_polylines(polylines)), strict=True)
    )
