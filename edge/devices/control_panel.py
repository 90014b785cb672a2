"""The GPIO control panel: laser enable, safety interlock, button, status lamp and buzzer."""

import threading
import time
from contextlib import ExitStack
from typing import Literal

import gpiozero
from loguru import logger

from edge.config import PinsConfig

POLL_INTERVAL_S = 0.02
DEBOUNCE_POLL_COUNT = 3
ALARM_BLINK_PERIOD_S = 0.25
PAUSED_BLINK_PERIOD_S = 2.0

IndicatorState = Literal["off", "surveying", "paused", "missing"]  # "missing" is the alarm: road is not being measured.


def _is_blink_on(period_s: float) -> bool:
    """Return the current level of a square wave with a 50% duty cycle."""
    return time.monotonic() % period_s < period_s / 2


class ControlPanel:
    """Polls the inputs and drives the outputs on a background thread. Inputs are active low; each pin is optional."""

    def __init__(self, pins: PinsConfig, pin_factory: gpiozero.Factory) -> None:
        with ExitStack() as stack:
            self._lasers, self._lamp, self._buzzer = (
                stack.enter_context(gpiozero.OutputDevice(pin, pin_factory=pin_factory)) if pin else None
                for pin in (pins.lasers, pins.lamp, pins.buzzer)
            )
            self._interlock, self._button = (
                stack.enter_context(gpiozero.InputDevice(pin, pull_up=True, pin_factory=pin_factory)) if pin else None
                for pin in (pins.interlock, pins.button)
            )
            self._open_devices = stack.pop_all()
        self.lasers_requested = False  # The lasers are enabled only while the interlock is also closed.
        self.indicator_state: IndicatorState = "off"
        self.press_count = 0
        self.error_message: str | None = None  # The latest GPIO error; None after a successful poll.
        self._pressed_poll_count = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_poll_loop, name="panel", daemon=True)
        self._thread.start()

    @property
    def interlock_closed(self) -> bool:
        return self._interlock is None or bool(self._interlock.value)

    def _run_poll_loop(self) -> None:
        while not self._stop_event.wait(POLL_INTERVAL_S):
            try:
                self._update_lasers()
                self._poll_button()
                self._update_indicators()
                self.error_message = None
            except OSError as error:
                if self.error_message is None:
                    logger.error(f"panel: {error}")
                self.error_message = str(error)

    def _update_lasers(self) -> None:
        lasers_enabled = False
        try:
            lasers_enabled = self.lasers_requested and self.interlock_closed
        finally:  # Fail safe: an unreadable interlock is treated as open.
            if self._lasers:
                self._lasers.value = lasers_enabled

    def _poll_button(self) -> None:
        is_pressed = self._button and self._button.value
        self._pressed_poll_count = self._pressed_poll_count + 1 if is_pressed else 0
        if self._pressed_poll_count == DEBOUNCE_POLL_COUNT:
            self.press_count += 1

    def _update_indicators(self) -> None:
        alarm_on = _is_blink_on(ALARM_BLINK_PERIOD_S)
        if self._lamp:
            paused_on = _is_blink_on(PAUSED_BLINK_PERIOD_S)
            self._lamp.value = {"off": False, "surveying": True, "paused": paused_on, "missing": alarm_on}[
                self.indicator_state
            ]
        if self._buzzer:
            self._buzzer.value = self.indicator_state == "missing" and alarm_on

    def close(self) -> None:
        """Stop polling, switch all outputs off and release the lines."""
        self._stop_event.set()
        self._thread.join()
        with self._open_devices:
            for output in filter(None, (self._lasers, self._lamp, self._buzzer)):
                output.off()
