import math
from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from edge.daemon.camera_capture import CameraCapture
from edge.daemon.camera_reader import EncodedFrame
from edge.daemon.device_thread import DeviceState, DeviceStatus
from edge.daemon.odometer import Odometer
from tests.support.pulse_factory import MS_NS, create_pulse_buffer

JPEG = b"jpeg"


def create_frame(time_ms, is_consecutive=True):
    jpeg_future = Future()
    jpeg_future.set_result(JPEG)
    return EncodedFrame(time_ms * MS_NS, is_consecutive, jpeg_future)


def list_queued_events(capture):
    """Return (time_ms, JPEG or gap reason) for each event."""
    return [(event.timestamp_ns / MS_NS, event.gap_reason or event.jpeg.result()) for event in capture.events]


@pytest.fixture
def camera_thread():
    return Mock(status=DeviceStatus(DeviceState.CONNECTED))


@pytest.fixture
def capture(camera_thread):
    """The camera is triggered every 200 ms for 1 s. The vehicle moves at 1 m/s for 2 s, then stops."""
    trigger_pulses = create_pulse_buffer(range(200, 1200, 200))
    odometer = Odometer(create_pulse_buffer(range(10, 2010, 10)), mm_per_pulse=10)
    return CameraCapture(camera_thread, trigger_pulses, odometer, start_ns=0)


@pytest.mark.parametrize(
    ("frames", "expected_events"),
    [
        pytest.param([(210,), (390,)], [(200, JPEG), (400, JPEG)], id="trigger timestamp replaces camera timestamp"),
        pytest.param([(210,), (300,)], [(200, JPEG), (300, JPEG)], id="no trigger within tolerance"),
        pytest.param([(200,), (240,)], [(200, JPEG), (240, JPEG)], id="trigger is matched once"),
        pytest.param([(210,), (610, False)], [(200, JPEG), (400, "lost frame"), (600, JPEG)], id="dropped frame"),
        pytest.param([(210,), (610,)], [(200, JPEG), (400, "too fast"), (600, JPEG)], id="ignored trigger"),
        pytest.param([(2100,), (2500,)], [(2100, JPEG)], id="stationary vehicle"),
    ],
)
def test_match_frames(capture, frames, expected_events):
    capture.match_frames([create_frame(*args) for args in frames], math.inf)
    assert list_queued_events(capture) == expected_events


def test_frame_is_buffered_until_its_trigger_has_been_read(capture):
    capture.match_frames([create_frame(190)], pulse_watermark_ns=195 * MS_NS)
    assert not capture.events
    capture.match_frames([], pulse_watermark_ns=241 * MS_NS)
    assert list_queued_events(capture) == [(200, JPEG)]


def test_frame_without_jpeg_is_not_queued(capture):
    capture.match_frames([EncodedFrame(200 * MS_NS, is_consecutive=True, jpeg=None)], math.inf)
    assert list_queued_events(capture) == []


def test_dropped_frame_does_not_replace_current_gap_reason(capture):
    capture.update_gap_reason(300 * MS_NS, "paused")
    capture.match_frames([create_frame(600, is_consecutive=False)], math.inf)
    assert list_queued_events(capture) == [(600, JPEG)]


def test_camera_without_frames_is_reopened_every_five_seconds(capture, camera_thread):
    reopen_counts = []
    for time_ms in (2000, 5001, 9000, 10_002):
        capture.update_gap_reason(time_ms * MS_NS, None)
        reopen_counts.append(camera_thread.request_reopen.call_count)
    assert capture.gap_reason == "no frames"
    assert reopen_counts == [0, 1, 1, 2]
