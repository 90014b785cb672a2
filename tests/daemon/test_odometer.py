import pytest

from edge.daemon.odometer import Odometer
from tests.support.pulse_factory import MS_NS, create_pulse_buffer, feed_pulses

SECOND_NS = 10**9


def test_distance_and_speed_follow_pulses():
    odometer = Odometer(create_pulse_buffer(range(100, 2100, 100)), mm_per_pulse=50)
    assert odometer.get_distance_m(1550 * MS_NS) == 0.775
    assert odometer.get_speed_m_s(1550 * MS_NS) == pytest.approx(0.5)
    assert odometer.get_speed_m_s(4 * SECOND_NS) == 0


def test_vehicle_without_wheel_has_no_distance_and_no_failure():
    odometer = Odometer(None, mm_per_pulse=0)
    odometer.compare_with_gnss(0, 10 * SECOND_NS, gnss_speed_m_s=30)
    assert odometer.get_distance_m(SECOND_NS) is None
    assert odometer.get_speed_m_s(SECOND_NS) is None
    assert not odometer.has_encoder_failed


@pytest.mark.parametrize(
    ("gnss_speeds_m_s", "expected_failure", "expected_distance_m"),
    [
        pytest.param([8, 8], False, 0, id="below threshold"),
        pytest.param([8, 8, 8], True, 24, id="adds all distance at threshold"),
        pytest.param([8, 8, 8, 5], True, 29, id="adds each later step"),
        pytest.param([8, 8, 0, 8], False, 0, id="stop resets the distance without pulses"),
    ],
)
def test_gnss_replaces_encoder_without_pulses(gnss_speeds_m_s, expected_failure, expected_distance_m):
    odometer = Odometer(create_pulse_buffer([]), mm_per_pulse=50)
    for index, speed_m_s in enumerate(gnss_speeds_m_s):
        odometer.compare_with_gnss(index * SECOND_NS, (index + 1) * SECOND_NS, speed_m_s)
    assert odometer.has_encoder_failed == expected_failure
    assert odometer.get_distance_m(9 * SECOND_NS) == expected_distance_m


def test_pulse_clears_failure_and_gnss_distance_is_retained():
    wheel_pulses = create_pulse_buffer([])
    odometer = Odometer(wheel_pulses, mm_per_pulse=50)
    odometer.compare_with_gnss(0, SECOND_NS, gnss_speed_m_s=30)
    feed_pulses(wheel_pulses, [1500])
    odometer.compare_with_gnss(SECOND_NS, 2 * SECOND_NS, gnss_speed_m_s=30)
    assert not odometer.has_encoder_failed
    assert odometer.get_distance_m(2 * SECOND_NS) == 30.05
