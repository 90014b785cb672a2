import numpy as np

from crackgauge_core.imaging.color import linear_to_srgb, srgb_to_linear


def test_every_srgb_value_round_trips_through_linear_intensity():
    values = np.arange(256, dtype=np.uint8)[None]
    assert np.array_equal(linear_to_srgb(srgb_to_linear(values)), values)
