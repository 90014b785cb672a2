import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.office.roads import intervals

interval_lists = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8)


def to_meter_set(rows):
    return {meter for row in rows for meter in range(int(min(row)), int(max(row)))}


@given(interval_lists, interval_lists)
def test_interval_operations_equal_set_operations(minuend, subtrahend):
    difference = intervals.subtract_intervals(intervals.merge_intervals(minuend), intervals.merge_intervals(subtrahend))
    assert to_meter_set(difference) == to_meter_set(minuend) - to_meter_set(subtrahend)
    assert intervals.sum_lengths(difference) == len(to_meter_set(difference))
    assert (np.diff(intervals.merge_intervals(minuend, subtrahend).ravel()) > 0).all()
