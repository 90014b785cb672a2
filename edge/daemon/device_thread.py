"""Reads one device on a dedicated thread, and reopens it after an I/O error."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from enum import Enum
from typing import Any

from loguru import logger

from crackgauge_core.errors import InputError

READ_TIMEOUT_S = 0.2
JOIN_TIMEOUT_S = 5.0

ReadFunction = Callable[[], None]  # Reads a device once, blocking for at most READ_TIMEOUT_S.


class DeviceState(Enum):
    STARTING = "starting"
    CONNECTED = "ok"
    DISCONNECTED = "disconnected"


@dataclass(frozen=True)
class DeviceStatus:
    state: DeviceState
    error_message: str | None = None  # Set only in the DISCONNECTED state.

    @property
    def is_disconnected(self) -> bool:
        return self.state is DeviceState.DISCONNECTED

    @property
    def description(self) -> str:
        """The value under `health.devices` in `status --json`: "starting", "ok" or the error message."""
        return self.error_message or self.state.value


class DeviceThread:
    """Starts reading on construction. Other threads may read `status` and `fatal_error` at any time."""

    def __init__(
        self,
        name: str,
        open_device: Callable[[], Any],
        create_reader: Callable[[Any], ReadFunction],
        retry_interval_s: float,
    ) -> None:
        """`create_reader` is called with each device that `open_device` returns."""
        self.name = name
        self.status = DeviceStatus(DeviceState.STARTING)
        self.fatal_error: Exception | None = None  # An error that reopening the device cannot fix.
        self._open_device = open_device
        self._create_reader = create_reader
        self._retry_interval_s = retry_interval_s
        self._close_event = threading.Event()
        self._reopen_event = threading.Event()
        self._thread = threading.Thread(target=self._run_with_retries, name=name, daemon=True)
        self._thread.start()

    def _run_with_retries(self) -> None:
        while not self._close_event.is_set():
            try:
                self._open_and_read_device()
            except (InputError, OSError) as error:
                if not self.status.is_disconnected:
                    logger.error(f"{self.name}: {error}; retrying every {self._retry_interval_s:g} s")
                self.status = DeviceStatus(DeviceState.DISCONNECTED, str(error))
                self._close_event.wait(self._retry_interval_s)
            except Exception as error:
                self.fatal_error = error
                return

    def _open_and_read_device(self) -> None:
        self._reopen_event.clear()
        with closing(self._open_device()) as device:
            read_device = self._create_reader(device)
            while not self._close_event.is_set() and not self._reopen_event.is_set():
                read_device()
                if self.status.state is not DeviceState.CONNECTED:
                    logger.log("INFO" if self.status.is_disconnected else "DEBUG", f"{self.name}: connected")
                    self.status = DeviceStatus(DeviceState.CONNECTED)

    def request_reopen(self) -> None:
        self._reopen_event.set()

    def close(self) -> None:
        self._close_event.set()
        self._thread.join(JOIN_TIMEOUT_S)
