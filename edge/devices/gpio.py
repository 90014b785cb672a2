"""Drivers for the Linux GPIO character device and the sysfs PWM interface."""

import os
import time
from pathlib import Path
from typing import Any

import gpiod
import gpiozero
from gpiod.line import Bias, Direction, Value

from crackgauge_core.errors import InputError
from edge.config import TriggerConfig
from edge.devices.protocols import PulseEvent

EVENT_BUFFER_SIZE = 1024  # The kernel's maximum. After an overflow, sequence numbers still count every edge.
MIN_PWM_PULSE_NS = 100_000
# The number of a pwmchip depends on the probe order, so the default is identified by its controller's address.
DEFAULT_PWM_CONTROLLER_PATH = Path("/sys/bus/platform/devices/32c0000.pwm")
PWM_ACCESS_TIMEOUT_S = 2.0
PWM_ACCESS_POLL_INTERVAL_S = 0.01
_BIAS_BY_PULL = {"up": Bias.PULL_UP, "down": Bias.PULL_DOWN, "floating": Bias.DISABLED}


def find_line(name: str) -> tuple[str, int]:
    """Return (chip path, line offset) for a `name` such as `gpiochip0:85` or `PN.01`."""
    chip_name, _, offset = name.partition(":")
    if offset:
        return f"/dev/{chip_name}", int(offset)
    for path in sorted(Path("/dev").glob("gpiochip*")):
        with gpiod.Chip(str(path)) as chip:
            try:
                return str(path), chip.line_offset_from_id(name)
            except FileNotFoundError:
                continue
    raise InputError(f"GPIO line {name} does not exist; run `gpioinfo` to list the line names")


def _request_line(name: str, settings: gpiod.LineSettings, **options: Any) -> tuple[gpiod.LineRequest, int]:
    """Acquire a line exclusively; return (request, line offset)."""
    try:
        path, offset = find_line(name)
        return gpiod.request_lines(path, {offset: settings}, consumer="crackgauge", **options), offset
    except (OSError, ValueError) as error:
        raise InputError(f"GPIO line {name}: {getattr(error, 'strerror', None) or error}") from None


class GpioPulseSource:
    """Implements `PulseSource`. The kernel counts and timestamps the edges, so process latency does not affect them."""

    def __init__(self, name: str) -> None:
        settings = gpiod.LineSettings(direction=Direction.INPUT, edge_detection=gpiod.line.Edge.RISING)
        self._request, _ = _request_line(name, settings, event_buffer_size=EVENT_BUFFER_SIZE)

    def read(self, timeout_s: float) -> list[PulseEvent]:
        if not self._request.wait_edge_events(timeout_s):
            return []
        events = self._request.read_edge_events(EVENT_BUFFER_SIZE)
        return [PulseEvent(event.timestamp_ns, event.line_seqno) for event in events]

    def close(self) -> None:
        self._request.release()


class _GpiodPin(gpiozero.Pin):
    """Implements the gpiozero pin interface with libgpiod."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._function = "input"
        self._pull = "floating"
        # Default settings retain the current direction and level, so that an output does not glitch.
        self._request, self._offset = _request_line(name, gpiod.LineSettings())

    def _configure_line(self, **settings: Any) -> None:
        self._request.reconfigure_lines({self._offset: gpiod.LineSettings(**settings)})

    def output_with_state(self, state: bool) -> None:
        self._function = "output"
        self._configure_line(direction=Direction.OUTPUT, output_value=Value(int(state)))

    def close(self) -> None:
        if self._request:
            if self._function == "output":
                self._set_state(False)  # A line retains its level after it is released.
            self._request.release()

    def _get_info(self) -> gpiozero.PinInfo:
        return gpiozero.PinInfo(self._offset, self._name, frozenset({self._name}), "", 1, 1, frozenset({"gpio"}))

    def _get_function(self) -> str:
        return self._function

    def _set_function(self, value: str) -> None:
        self._function = value
        self._configure_line(direction=Direction.OUTPUT if value == "output" else Direction.INPUT)

    def _get_pull(self) -> str:
        return self._pull

    def _set_pull(self, value: str) -> None:
        self._pull = value
        self._configure_line(direction=Direction.INPUT, bias=_BIAS_BY_PULL[value])

    def _get_state(self) -> int:
        return int(self._request.get_value(self._offset) == Value.ACTIVE)

    def _set_state(self, value: bool) -> None:
        self._request.set_value(self._offset, Value(int(value)))


class GpiodPinFactory(gpiozero.Factory):
    """A gpiozero pin factory for digital inputs and outputs on any Linux board."""

    def pin(self, name: str) -> gpiozero.Pin:
        return _GpiodPin(name)

    def reserve_pins(self, requester: object, *names: str) -> None:
        """Do nothing: the kernel rejects a request for a line that any process is using."""

    def release_pins(self, reserver: object, *names: str) -> None:
        """Do nothing: closing a pin releases its line."""

    def ticks(self) -> float:
        return time.monotonic()

    def ticks_diff(self, later: float, earlier: float) -> float:
        return later - earlier


def _find_default_pwm_chip() -> Path:
    chip_path = next(DEFAULT_PWM_CONTROLLER_PATH.glob("pwm/pwmchip*"), None)
    if chip_path is None:
        raise InputError(f"{DEFAULT_PWM_CONTROLLER_PATH} has no pwmchip; enable header pin 33, or set trigger.pwm_chip")
    return chip_path


def _export_pwm_channel(chip_path: Path, channel_index: int) -> Path:
    """Return the channel's directory once its files are writable. udev grants access only after the export."""
    channel_path = chip_path / f"pwm{channel_index}"
    if not channel_path.exists():
        (chip_path / "export").write_text(str(channel_index))
    deadline_s = time.monotonic() + PWM_ACCESS_TIMEOUT_S
    while not all(os.access(channel_path / name, os.W_OK) for name in ("period", "duty_cycle", "enable")):
        if time.monotonic() > deadline_s:
            raise InputError(f"{channel_path} is not writable {PWM_ACCESS_TIMEOUT_S:g} s after its export")
        time.sleep(PWM_ACCESS_POLL_INTERVAL_S)
    return channel_path


class PwmPulseSource:
    """Implements `PulseSource`. Generates the camera trigger with PWM until closed and reads it on `config.pin`."""

    def __init__(self, config: TriggerConfig) -> None:
        self._channel_path = _export_pwm_channel(config.pwm_chip or _find_default_pwm_chip(), config.pwm_channel)
        self._feedback_input = GpioPulseSource(config.pin or "")
        try:
            period_ns = round(1e9 / config.rate_hz)
            # Some chips have an 8-bit duty cycle, which would round a short pulse to zero.
            duty_ns = max(MIN_PWM_PULSE_NS, period_ns // 100)
            if int((self._channel_path / "period").read_text()):
                # The kernel rejects a period that is shorter than the current duty cycle.
                (self._channel_path / "duty_cycle").write_text("0")
            for name, value in (("period", period_ns), ("duty_cycle", duty_ns), ("enable", 1)):
                (self._channel_path / name).write_text(str(value))
        except OSError:
            self._feedback_input.close()
            raise

    def read(self, timeout_s: float) -> list[PulseEvent]:
        return self._feedback_input.read(timeout_s)

    def close(self) -> None:
        self._feedback_input.close()
        (self._channel_path / "enable").write_text("0")
