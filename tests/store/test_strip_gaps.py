from hypothesis import given
from hypothesis import strategies as st

from edge.store.records import Gap, StripGap
from edge.store.strip_gaps import subtract_gaps

intervals = st.tuples(st.integers(0, 30), st.integers(1, 10)).map(lambda pair: (pair[0], sum(pair)))


@given(intervals, st.lists(intervals, max_size=5))
def test_remainders_cover_exactly_the_meters_outside_the_full_width_gaps(strip_interval, full_width_intervals):
    gaps = [Gap(*interval, "paused") for interval in sorted(full_width_intervals)]
    remainders = subtract_gaps([StripGap(*strip_interval, "camera lost", "left", -2, -1)], gaps)
    expected_meters = set(range(*strip_interval)).difference(*(range(*interval) for interval in full_width_intervals))
    assert [meter for gap in remainders for meter in range(gap.from_m, gap.to_m)] == sorted(expected_meters)
