"""The transfer rate limit and the daily data cap."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.state_database import StateDatabase

BYTES_PER_MB = 1_000_000
LOW_PRIORITY_CAP_FRACTION = 0.8  # Images and frames leave the rest of the daily cap for results.
SUGGESTED_CAP_MARGIN = 1.1
BURST_S = 0.1
MIN_BLOCK_BYTES = 1024
MAX_BLOCK_BYTES = 1 << 20
MIN_BLOCKS_PER_DAY = 100
USAGE_TOPIC = "spent"  # in the state database: UTC date to byte count


class Clock(Protocol):
    """The subset of the `time` module that sync uses."""

    def monotonic(self) -> float: ...

    def gmtime(self) -> time.struct_time: ...

    def sleep(self, duration_s: float, /) -> None: ...


class DailyCapError(Exception):
    """The transfer would exceed today's data cap."""


@dataclass
class RateLimiter:
    state_database: StateDatabase
    bytes_per_s: float
    bytes_per_day: float
    clock: Clock
    is_low_priority: bool = False  # True while images or frames are transferred
    _next_send_time_s: float = field(default=-math.inf, init=False)

    @property
    def block_bytes(self) -> int:
        """The number of bytes to transfer between two calls of `throttle_transfer`."""
        limit_bytes = min(MAX_BLOCK_BYTES, self.bytes_per_s * BURST_S, self.bytes_per_day / MIN_BLOCKS_PER_DAY)
        return int(max(MIN_BLOCK_BYTES, limit_bytes))

    def check_quota(self, size_bytes: int) -> None:
        """Raise `DailyCapError` if `size_bytes` exceeds the rest of today's quota."""
        quota_bytes = self.bytes_per_day * (LOW_PRIORITY_CAP_FRACTION if self.is_low_priority else 1)
        if size_bytes > quota_bytes:
            min_cap_mb = math.ceil(SUGGESTED_CAP_MARGIN * size_bytes / LOW_PRIORITY_CAP_FRACTION / BYTES_PER_MB)
            raise SetupError(
                f"one request transfers {size_bytes / BYTES_PER_MB:.1f} MB; "
                f"set --daily-cap-mb to {min_cap_mb} MB or more"
            )
        if self.state_database.get_value(USAGE_TOPIC, self._get_utc_date(), 0) + size_bytes > quota_bytes:
            raise DailyCapError

    def record_usage(self, size_bytes: int) -> None:
        """Each date has a separate total, so a clock that jumps to another date and back resets nothing."""
        date = self._get_utc_date()
        used_bytes = self.state_database.get_value(USAGE_TOPIC, date, 0)
        self.state_database.set_value(USAGE_TOPIC, date, used_bytes + size_bytes)

    def consume_quota(self, size_bytes: int) -> None:
        """Call this before the transfer, so that failed attempts and killed runs are counted."""
        self.check_quota(size_bytes)
        self.record_usage(size_bytes)

    def throttle_transfer(self, size_bytes: int) -> None:
        """Sleep for as long as `size_bytes` takes at the rate limit."""
        now_s = self.clock.monotonic()
        self._next_send_time_s = max(self._next_send_time_s, now_s - BURST_S) + size_bytes / self.bytes_per_s
        if self._next_send_time_s > now_s:
            self.clock.sleep(self._next_send_time_s - now_s)

    def limit_content(self, content: bytes) -> Iterator[bytes]:
        """Yield `content` in blocks, subject to the rate limit and the daily cap."""
        for start in range(0, len(content), self.block_bytes):
            block = content[start : start + self.block_bytes]
            self.consume_quota(len(block))
            self.throttle_transfer(len(block))
            yield block

    def _get_utc_date(self) -> str:
        return time.strftime("%Y-%m-%d", self.clock.gmtime())


class ThrottledBody(io.BytesIO):
    """A request body whose reads obey the rate limit."""

    def __init__(self, content: bytes, rate_limiter: RateLimiter) -> None:
        super().__init__(content)
        self._rate_limiter = rate_limiter

    def read(self, size: int | None = -1) -> bytes:
        block = super().read(size)
        self._rate_limiter.throttle_transfer(len(block))
        return block
