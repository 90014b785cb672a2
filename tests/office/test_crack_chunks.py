from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.office.crack_chunks import build_chunks
from crackgauge.office.crack_table import SurveyCracks
from edge.measure.polylines import measure_polylines
from edge.store.records import pack_polylines

points = st.tuples(st.integers(-1000, 1000), st.integers(0, 2000), st.integers(1, 30))
polylines = st.lists(points, min_size=2, max_size=30).map(lambda rows: np.array(rows, float))


@given(st.lists(st.lists(polylines, min_size=1, max_size=3), max_size=4))
def test_chunks_preserve_crack_length_and_mean_width(profiles):
    sizes = [measure_polylines(profile) for profile in profiles]
    columns = {field.name: np.zeros(len(profiles)) for field in fields(SurveyCracks)} | {
        "id": np.arange(len(profiles)),
        "survey_to_m": np.full(len(profiles), 2.0),
        "length_mm": np.array([size.length for size in sizes]),
        "width_mean_mm": np.array([size.width_mean for size in sizes]),
    }
    chunks = build_chunks(SurveyCracks(**columns), [list(enumerate(map(pack_polylines, profiles)))])
    assert np.bincount(chunks.rows, chunks.length_fraction) == pytest.approx(np.ones(len(profiles)))
    mean_widths_mm = np.bincount(chunks.rows, chunks.length_fraction * chunks.width_mm)
    assert mean_widths_mm == pytest.approx(columns["width_mean_mm"], rel=1e-4)
    assert (chunks.start_fraction < chunks.end_fraction).all()
    assert (chunks.left_m <= chunks.right_m).all()
