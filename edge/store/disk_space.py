"""The store's exclusive lock, and the free space of its disk."""

import math
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from loguru import logger

from crackgauge_core.errors import InputError, SetupError
from edge.config import StoreConfig
from edge.store.parts import list_parts

Capacity = Literal["sufficient", "low", "full"]

BYTES_PER_GB = 1e9
MAX_DEFAULT_LOW_FRACTION = 0.1  # On a small disk, the default thresholds are limited to these fractions of its size.
MAX_DEFAULT_STOP_FRACTION = 0.02
EVICTION_ORDER = ("frames", "imagery", "pictures")
EVICTION_RETRY_INTERVAL_S = 10.0  # after a scan that freed too few bytes
LOCK_FILE_NAME = "lock"
LOCK_TIMEOUT_S = 0.3  # `crackgauge status` holds the lock briefly.


@contextmanager
def lock_store(config: StoreConfig) -> Iterator[None]:
    """Create the store if it is missing, and hold its exclusive lock."""
    if config.mount and not os.path.ismount(config.mount):
        raise InputError(f"no disk is mounted at {config.mount} (store.mount); mount it to write to {config.path}")
    config.path.mkdir(parents=True, exist_ok=True)
    # SQLite's file lock is portable, and the operating system releases it when the process is killed.
    lock_path = config.path / LOCK_FILE_NAME
    with closing(sqlite3.connect(lock_path, timeout=LOCK_TIMEOUT_S, isolation_level=None)) as connection:
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise InputError(f"cannot write to the store {config.path}: {error}") from None
            raise SetupError(f"another crackgauge is already running on the store {config.path}; stop it") from None
        yield


def is_daemon_running(root: Path) -> bool:
    """Return True if a process holds the lock of the store `root`."""
    lock_path = (root / LOCK_FILE_NAME).absolute()
    if not lock_path.exists():
        return False
    with closing(sqlite3.connect(f"{lock_path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
        try:
            connection.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            return "locked" in str(error)
    return False


def compute_disk_thresholds(config: StoreConfig, disk_bytes: int) -> tuple[float, float]:
    """Return the free byte counts below which a disk of `disk_bytes` is low, and below which it is full."""
    low_bytes = config.low_gb * BYTES_PER_GB
    stop_bytes = config.stop_gb * BYTES_PER_GB
    if "low_gb" not in config.model_fields_set:
        low_bytes = min(low_bytes, MAX_DEFAULT_LOW_FRACTION * disk_bytes)
    if "stop_gb" not in config.model_fields_set:
        stop_bytes = min(stop_bytes, MAX_DEFAULT_STOP_FRACTION * disk_bytes)
    return max(low_bytes, stop_bytes), stop_bytes


class DiskSpaceMonitor:
    """Monitors the free space of a locked store, and evicts synchronized parts when it is low. Thread-safe."""

    def __init__(self, config: StoreConfig) -> None:
        self._config = config
        self._device_id = config.path.stat().st_dev
        self._low_bytes, self._stop_bytes = compute_disk_thresholds(config, shutil.disk_usage(config.path).total)
        self._last_scan_time_s = -math.inf
        self._eviction_lock = threading.Lock()

    def get_free_bytes(self) -> int:
        """Raise `InputError` if the store's disk is no longer mounted."""
        root = self._config.path
        is_unmounted = self._config.mount and not os.path.ismount(self._config.mount)
        if is_unmounted or not (root / LOCK_FILE_NAME).exists() or root.stat().st_dev != self._device_id:
            raise InputError(f"the store {root} is no longer available; check whether its disk was unplugged")
        return shutil.disk_usage(root).free

    def check_capacity(self, reserved_bytes: int = 0) -> Capacity:
        """Classify the free space minus `reserved_bytes`. If it is low, first evict parts with a verified copy."""
        available_bytes = self.get_free_bytes() - reserved_bytes
        if available_bytes < self._low_bytes and self._eviction_lock.acquire(blocking=False):
            try:
                available_bytes += self._evict_synchronized_parts(self._low_bytes - available_bytes)
            finally:
                self._eviction_lock.release()
        if available_bytes < self._stop_bytes:
            return "full"
        return "low" if available_bytes < self._low_bytes else "sufficient"

    def _evict_synchronized_parts(self, required_bytes: float) -> int:
        """Return the number of bytes freed."""
        if time.monotonic() - self._last_scan_time_s < EVICTION_RETRY_INTERVAL_S:
            return 0
        parts = list_parts(self._config.path)
        candidates = [part for kind in EVICTION_ORDER for part in parts if part.kind == kind and part.is_closed]
        freed_bytes = 0
        for part in candidates:
            if freed_bytes > required_bytes:
                return freed_bytes
            if destinations := part.read_receipts():
                freed_bytes += part.path.stat().st_size
                part.path.unlink()
                logger.info(f"low disk space: deleted {part.name}, which has a verified copy at {destinations[0]}")
        self._last_scan_time_s = time.monotonic()
        return freed_bytes
