import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.importer.clip import SECOND_NS
from edge.importer.timestamps import make_times_increasing, spread_whole_seconds


@given(st.lists(st.integers(0, 40), min_size=1, max_size=60))
def test_spread_times_increase_within_their_second(seconds):
    times_ns = (1_800_000_000 + np.sort(seconds)) * SECOND_NS
    spread_ns = make_times_increasing(spread_whole_seconds(times_ns)[0])
    assert (np.diff(spread_ns) > 0).all()
    assert np.abs(spread_ns - times_ns - SECOND_NS // 2).max() <= 0.61 * SECOND_NS


@given(st.floats(0.1, 3.0), st.floats(0, 0.99))
def test_interval_timer_is_recovered_within_stated_uncertainty(interval_s, phase_s):
    expected_s = phase_s + interval_s * np.arange(120)
    spread_ns, uncertainty_s = spread_whole_seconds(np.floor(expected_s).astype(np.int64) * SECOND_NS)
    assert np.abs(spread_ns / SECOND_NS - expected_s).max() <= uncertainty_s + 0.1


def test_partial_first_and_last_seconds_use_the_adjacent_rate():
    seconds = np.array([0, 1, 1, 1, 1, 2])
    spread_ns, _ = spread_whole_seconds(seconds * SECOND_NS)
    assert (spread_ns / SECOND_NS).tolist() == [0.875, 1.125, 1.375, 1.625, 1.875, 2.125]
