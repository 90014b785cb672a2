import pytest

from edge.daemon.pulse_buffer import PulseBuffer
from tests.support.pulse_factory import MS_NS, create_pulse_buffer, feed_pulses


@pytest.mark.parametrize(
    ("time_ms", "expected_count"), [(0, 0), (100, 1), (125, 1.25), (200, 2), (300, 4), (400, 6), (9000, 6)]
)
def test_interpolate_count(time_ms, expected_count):
    pulse_buffer = create_pulse_buffer([100, 200, 400], counts=[1, 2, 6])
    assert pulse_buffer.interpolate_count(time_ms * MS_NS) == expected_count


@pytest.mark.parametrize(
    ("time_ms", "expected_count"), [(69, None), (70, 1), (130, 1), (150, None), (190, 2), (230, 2), (231, None)]
)
def test_find_nearest_pulse_within_tolerance(time_ms, expected_count):
    pulse = create_pulse_buffer([100, 200]).find_nearest_pulse(time_ms * MS_NS, 30 * MS_NS)
    assert (pulse.count if pulse else None) == expected_count


@pytest.mark.parametrize(("time_ms", "expected_count"), [(149, 1), (151, 2)])
def test_find_nearest_pulse_selects_closer_of_two_candidates(time_ms, expected_count):
    assert create_pulse_buffer([100, 200]).find_nearest_pulse(time_ms * MS_NS, 100 * MS_NS).count == expected_count


def test_empty_buffer_has_zero_count_and_no_nearest_pulse():
    pulse_buffer = create_pulse_buffer([])
    assert pulse_buffer.interpolate_count(MS_NS) == 0
    assert pulse_buffer.find_nearest_pulse(0, MS_NS) is None


def test_count_continues_after_reopening():
    pulse_buffer = create_pulse_buffer([100, 200])
    feed_pulses(pulse_buffer, [300, 400])
    assert pulse_buffer.interpolate_count(400 * MS_NS) == 4


@pytest.mark.parametrize(("times_ms", "expected_watermark_ms"), [([100, 200], 200), ([], 500)])
def test_watermark_is_last_pulse_or_start_of_empty_read(times_ms, expected_watermark_ms):
    pulse_buffer = PulseBuffer(lambda: 500 * MS_NS)
    feed_pulses(pulse_buffer, times_ms)
    assert pulse_buffer.complete_until_ns == expected_watermark_ms * MS_NS


def test_eviction_preserves_interpolation_over_retention_period():
    pulse_buffer = create_pulse_buffer(range(1000, 61_000, 1000))
    assert pulse_buffer.find_nearest_pulse(38_000 * MS_NS, 0) is None
    assert pulse_buffer.interpolate_count(39_500 * MS_NS) == 39.5
