from concurrent.futures import Future
from unittest.mock import Mock, call, create_autospec

import pytest

from edge.daemon.camera_reader import EncodedFrame
from edge.daemon.capture import Capture
from edge.daemon.device_thread import DeviceState, DeviceStatus
from edge.daemon.spool_writer import SpoolWriter
from edge.devices.nmea import Fix
from tests.support.pulse_factory import MS_NS, create_pulse_buffer


@pytest.fixture
def sensors():
    """All devices are connected, and the vehicle moves at 1 m/s for 1 s."""
    sensors = Mock(wheel_pulses=create_pulse_buffer(range(10, 1010, 10)), trigger_pulses=None)
    connected_status = DeviceStatus(DeviceState.CONNECTED)
    sensors.threads = {name: Mock(status=connected_status) for name in ("camera", "wheel", "receiver")}
    sensors.drain_fixes.return_value = []
    sensors.camera_readers = {"camera": Mock(drain_frames=list)}
    sensors.get_pulse_watermark_ns.side_effect = lambda now_ns: now_ns
    return sensors


@pytest.fixture
def spool_writer():
    return create_autospec(SpoolWriter, instance=True)


@pytest.fixture
def capture(sensors, spool_writer):
    return Capture(sensors, spool_writer, mm_per_pulse=10, start_ns=0)


@pytest.mark.parametrize(
    ("is_paused", "is_disk_full", "disconnected_devices", "expected_reason", "expected_suspension"),
    [
        (True, True, ["wheel", "camera"], "paused", True),
        (False, True, ["wheel", "camera"], "disk full", True),
        (False, False, ["wheel", "camera"], "wheel lost", False),
        (False, False, ["camera"], "camera lost", False),
        (False, False, ["receiver"], None, False),
    ],
)
def test_gap_reason_priority(
    capture, sensors, spool_writer, is_paused, is_disk_full, disconnected_devices, expected_reason, expected_suspension
):
    for name in disconnected_devices:
        sensors.threads[name].status = DeviceStatus(DeviceState.DISCONNECTED, "injected error")
    now_ns = 1000 * MS_NS
    capture.write_sensor_data(now_ns)
    capture.commit(now_ns, is_paused, is_disk_full)
    status = capture.get_status(now_ns, is_paused)
    assert spool_writer.method_calls == [call.add_status_event(750 * MS_NS, 0.75, expected_reason, 0), call.flush()]
    assert status.gap_reason == expected_reason
    assert status.is_suspended == expected_suspension
    assert status.has_gnss_outage == ("receiver" in disconnected_devices)


@pytest.mark.parametrize(
    ("time_ms", "expected_quality", "expected_outage"),
    [(2999, "rtk", False), (3000, "none", False), (301_000, "none", True)],
)
def test_fix_expires_and_then_becomes_an_outage(capture, sensors, time_ms, expected_quality, expected_outage):
    sensors.drain_fixes.return_value = [Fix(0, 0, 8.0, 47.0, "rtk", 0.04)]
    capture.write_sensor_data(0)
    status = capture.get_status(time_ms * MS_NS, is_paused=False)
    assert (status.fix_quality, status.has_gnss_outage) == (expected_quality, expected_outage)


def test_finish_writes_final_distance_and_end_marker(capture, spool_writer):
    capture.finish(1000 * MS_NS, is_paused=False)
    expected_calls = [call.add_status_event(1000 * MS_NS, 1.0, None, 0), call.add_end_marker(), call.flush()]
    assert spool_writer.method_calls == expected_calls


def test_frames_of_several_cameras_are_written_in_trigger_order(sensors, spool_writer):
    sensors.trigger_pulses = create_pulse_buffer(range(100, 1000, 100))
    sensors.camera_readers = {"camera left": Mock(), "camera right": Mock()}
    sensors.threads |= dict.fromkeys(sensors.camera_readers, sensors.threads.pop("camera"))
    capture = Capture(sensors, spool_writer, mm_per_pulse=10, start_ns=0)
    jpeg = Future()
    jpeg.set_result(b"")

    def deliver_frames(now_ms, *times_ms_by_camera):
        for reader, times_ms in zip(sensors.camera_readers.values(), times_ms_by_camera, strict=True):
            reader.drain_frames.return_value = [EncodedFrame(time_ms * MS_NS, True, jpeg) for time_ms in times_ms]
        spool_writer.reset_mock()
        capture.write_sensor_data(now_ms * MS_NS)
        return [(args[0] // MS_NS, args[3]) for args, _ in spool_writer.add_frame.call_args_list]

    assert deliver_frames(280, [101, 202], []) == []
    assert deliver_frames(300, [], [104, 197]) == [(100, 0), (100, 1), (200, 0), (200, 1)]
    assert deliver_frames(400, [301], []) == []
    assert deliver_frames(600, [], []) == [(300, 0)]
