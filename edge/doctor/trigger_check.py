"""Checks that a pulse on the trigger line makes every camera capture a frame."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from crackgauge_core.errors import InputError, SetupError
from edge.devices.device_set import DeviceSet
from edge.doctor.check_result import CheckResult
from edge.doctor.positioning_checks import GPIO_REMEDY

PWM_TIMEOUT_S = 2.0
FRAME_TIMEOUT_S = 1.0
MAX_GRAB_COUNT = 2  # The first frame can be incomplete.
WHEEL_TEST_REMEDY = "run `crackgauge doctor --trigger-timeout-s 60`, and drive a few metres while it waits"
CAMERA_WIRING_REMEDY = "check the wire to the camera's trigger input, and that camera.trigger_line names that input"


def check_trigger(devices: DeviceSet, source: str, camera_names: Sequence[str], wheel_timeout_s: float) -> CheckResult:
    """Open the cameras as a survey does. The wheel generates pulses only in motion; wait `wheel_timeout_s` for one."""
    with ExitStack() as stack:
        try:
            openers = () if source == "free" else devices.open_cameras
            cameras = [stack.enter_context(closing(open_camera())) for open_camera in openers]
        except (InputError, SetupError, OSError) as error:
            return CheckResult("trigger", "no-go", str(error), "correct camera.trigger_line")
        try:
            openers_in_use = filter(None, (devices.open_wheel_encoder, devices.open_trigger))
            pulse_inputs = [stack.enter_context(closing(open_input())) for open_input in openers_in_use]
            if source == "free":
                return CheckResult("trigger", "go", "free-running")
            # The trigger input is the last one. Without a divider, that is the wheel encoder.
            events = pulse_inputs[-1].read(PWM_TIMEOUT_S if source == "pwm" else wheel_timeout_s)
        except (InputError, OSError) as error:
            return CheckResult("trigger", "no-go", str(error), GPIO_REMEDY)
        if not events:
            return _describe_missing_pulses(source, wheel_timeout_s)
        for camera, name in zip(cameras, camera_names, strict=True):
            try:
                has_frame = any(camera.grab_frame(FRAME_TIMEOUT_S) for _ in range(MAX_GRAB_COUNT))
            except InputError:  # The OpenCV driver reports a timeout in this way.
                has_frame = False
            if not has_frame:
                message = f"trigger pulses are received, but {name} sends no frame"
                return CheckResult("trigger", "no-go", message, CAMERA_WIRING_REMEDY)
    return CheckResult("trigger", "go", f"{source} pulses are received, and frames follow")


def _describe_missing_pulses(source: str, wheel_timeout_s: float) -> CheckResult:
    if source == "pwm":
        remedy = "enable the PWM pin with jetson-io, and wire it to both trigger.pin and the camera"
        return CheckResult("trigger", "no-go", "PWM is enabled, but trigger.pin receives no pulse", remedy)
    if wheel_timeout_s:
        message = f"the trigger input received no wheel pulse in {wheel_timeout_s:g} s"
        return CheckResult("trigger", "no-go", message, "drive during that time; check the encoder and the divider")
    message = "no wheel pulse arrived, so the wiring from the encoder to the camera is not tested"
    return CheckResult("trigger", "warning", message, WHEEL_TEST_REMEDY)
