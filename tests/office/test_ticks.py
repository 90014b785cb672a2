import pytest

from crackgauge.office.ticks import round_up_to_tick


@pytest.mark.parametrize(("value", "expected"), [(1, 1), (1.01, 2), (0.03, 0.05), (51, 100), (2 + 1e-12, 2)])
def test_round_up_to_tick(value, expected):
    assert round_up_to_tick(value) == pytest.approx(expected)
