import math

import pytest

from crackgauge.office.web.formatting import MISSING_VALUE, format_number, format_percent


@pytest.mark.parametrize(
    ("value", "decimals", "expected"),
    [
        (1234.5, None, "1,234"),
        (12.34, None, "12.3"),
        (0.123, None, "0.12"),
        (0, None, "0"),
        (-0.01, 1, "0.0"),
        (None, None, MISSING_VALUE),
        (math.nan, 1, MISSING_VALUE),
    ],
)
def test_format_number(value, decimals, expected):
    assert format_number(value, decimals) == expected


@pytest.mark.parametrize(
    ("percent", "expected"), [(0, "0%"), (8, "8.0%"), (42.4, "42%"), (99.99, "99.9%"), (100, "100%")]
)
def test_format_percent_never_rounds_up_to_100(percent, expected):
    assert format_percent(percent) == expected
