from types import SimpleNamespace

import pytest

from crackgauge_core.errors import InputError
from edge.devices.device_set import DeviceSet
from edge.devices.protocols import PulseEvent
from edge.doctor.trigger_check import check_trigger


def open_camera(is_wired):
    return SimpleNamespace(grab_frame=lambda timeout_s: object() if is_wired else None, close=lambda: None)


@pytest.mark.parametrize(
    ("source", "timeout_s", "has_pulses", "is_wired", "expected_state", "expected_message"),
    [
        ("pwm", 0, True, True, "go", "frames follow"),
        ("pwm", 0, True, False, "no-go", "right sends no frame"),
        ("pwm", 0, False, True, "no-go", "receives no pulse"),
        ("wheel", 60, True, True, "go", "frames follow"),
        ("wheel", 60, True, False, "no-go", "right sends no frame"),
        ("wheel", 60, False, True, "no-go", "no wheel pulse in 60 s"),
        ("wheel", 0, False, True, "warning", "not tested"),
    ],
)
def test_go_requires_a_frame_from_each_camera(
    source, timeout_s, has_pulses, is_wired, expected_state, expected_message
):
    pulse_input = SimpleNamespace(read=lambda timeout_s: [PulseEvent(0, 1)] * has_pulses, close=lambda: None)
    camera_openers = [lambda: open_camera(True), lambda: open_camera(is_wired)]
    devices = DeviceSet(camera_openers, None, open_trigger=lambda: pulse_input)
    result = check_trigger(devices, source, ["left", "right"], timeout_s)
    assert result.state == expected_state
    assert expected_message in result.message


def test_rejected_trigger_line_fails_while_stationary():
    def reject_trigger_line():
        raise InputError("camera.trigger_line must be a trigger input")

    assert check_trigger(DeviceSet([reject_trigger_line], None), "wheel", ["left"], 0).state == "no-go"
