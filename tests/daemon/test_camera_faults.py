import pytest

from edge.daemon.camera_faults import CameraFaultDetector
from edge.daemon.device_thread import DeviceState
from edge.daemon.odometer import Odometer
from tests.support.pulse_factory import MS_NS, create_pulse_buffer


@pytest.mark.parametrize(
    ("state", "time_ms", "trigger_count", "distance_m", "expected_reason"),
    [
        (DeviceState.DISCONNECTED, 100, 0, 0, "camera lost"),
        (DeviceState.STARTING, 9000, 50, 10, None),
        (DeviceState.STARTING, 100, 0, 11, "camera starting"),
        (DeviceState.CONNECTED, 1499, 50, 50, None),
        (DeviceState.CONNECTED, 1500, 3, 0, "no frames"),
        (DeviceState.CONNECTED, 1500, 0, 11, "no frames"),
        pytest.param(DeviceState.CONNECTED, 9000, 2, 1, None, id="stationary"),
        pytest.param(DeviceState.CONNECTED, 1500, None, 0, "no frames", id="free-running"),
    ],
)
def test_detect_fault(state, time_ms, trigger_count, distance_m, expected_reason):
    trigger_pulses = None if trigger_count is None else create_pulse_buffer(range(1, trigger_count + 1))
    odometer = Odometer(create_pulse_buffer(range(1, distance_m + 1)), mm_per_pulse=1000)
    detector = CameraFaultDetector(trigger_pulses, odometer, start_ns=0)
    assert detector.detect_fault(time_ms * MS_NS, state) == expected_reason
