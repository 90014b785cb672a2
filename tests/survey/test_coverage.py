import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.survey.coverage import CoverageTracker


@given(st.lists(st.tuples(st.floats(0.02, 9), st.sampled_from([None, None, "blurred", "paused"])), min_size=1))
def test_each_chainage_is_covered_or_in_exactly_one_gap(frames):
    coverage = CoverageTracker()
    chainage_m = 0.0
    usable_centers_m = []
    gaps = []
    for spacing_m, gap_reason in frames:
        chainage_m += spacing_m
        if gap_reason:
            coverage.record_unusable_frame(chainage_m, gap_reason, was_captured=True)
        else:
            usable_centers_m.append(chainage_m)
            gaps += coverage.record_usable_frame(chainage_m, chainage_m - 0.5, chainage_m + 0.5, 1.0, None)
    gaps += coverage.pop_trailing_gaps()
    assert coverage.start_m <= frames[0][0]
    assert coverage.end_m >= chainage_m

    samples_m = np.arange(coverage.start_m + 1e-4, coverage.end_m, 0.0137)
    interval_counts = (np.abs(samples_m[:, None] - np.array(usable_centers_m)) <= 0.5).any(axis=1).astype(int)
    for gap in gaps:
        interval_counts += (gap.from_m < samples_m) & (samples_m <= gap.to_m)
    assert (interval_counts <= 1).all()
    assert np.count_nonzero(interval_counts == 0) <= len(frames)  # Gaps shorter than 10 mm are not reported.
