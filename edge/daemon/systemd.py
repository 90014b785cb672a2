"""Process integration for systemd and terminals: logging, signals, readiness and the watchdog."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from loguru import logger
from tqdm import tqdm

if TYPE_CHECKING:
    from loguru import Message

SYSLOG_PRIORITIES = {"CRITICAL": 2, "ERROR": 3, "WARNING": 4}  # See sd-daemon(3).
SYSLOG_INFO_PRIORITY = 6
NOTIFY_TIMEOUT_S = 1.0
STOP_SIGNAL_NAMES = ("SIGTERM", "SIGINT", "SIGHUP")


def _write_log_message(message: "Message") -> None:
    """The journal adds the timestamp, and parses the priority from each line's prefix."""
    level_name = message.record["level"].name
    text = message.record["message"]
    if _is_stderr_journal():
        priority = SYSLOG_PRIORITIES.get(level_name, SYSLOG_INFO_PRIORITY)
        text = "\n".join(f"<{priority}>{line}" for line in text.splitlines())
    elif level_name in SYSLOG_PRIORITIES:
        text = f"{level_name.lower()}: {text}"
    tqdm.write(text, sys.stderr)


def _is_stderr_journal() -> bool:
    with suppress(OSError, ValueError):
        stderr_stat = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{stderr_stat.st_dev}:{stderr_stat.st_ino}"
    return False


def configure_logging() -> None:
    """Log INFO and above to standard error, without corrupting progress bars."""
    logger.remove()
    logger.add(_write_log_message, level="INFO")


def notify_systemd(*assignments: str) -> None:
    """Send sd_notify(3) assignments such as "READY=1". Does nothing if NOTIFY_SOCKET is not set."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # The abstract socket namespace.
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.settimeout(NOTIFY_TIMEOUT_S)
        notify_socket.sendto("\n".join(assignments).encode(), address)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM, SIGINT and SIGHUP set. An ignored signal, as under nohup, stays ignored."""
    stop_event = threading.Event()
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for name in STOP_SIGNAL_NAMES:
            signal_number = getattr(signal, name, None)  # Windows has no SIGHUP.
            if signal_number and signal.getsignal(signal_number) != signal.SIG_IGN:
                previous_handlers[signal_number] = signal.signal(signal_number, lambda *_: stop_event.set())
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
