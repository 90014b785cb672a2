"""Conversion of stored timestamps, which are integer nanoseconds since the Unix epoch."""

from datetime import datetime, timedelta, timezone

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def to_utc_datetime(time_ns: int) -> datetime:
    """Convert `time_ns` to a UTC datetime, truncated to microseconds."""
    return UNIX_EPOCH + timedelta(microseconds=time_ns // 1000)


def to_time_ns(time: datetime) -> int:
    """Convert `time` to nanoseconds since the Unix epoch. A time without a zone is UTC."""
    return (time.replace(tzinfo=time.tzinfo or timezone.utc) - UNIX_EPOCH) // timedelta(microseconds=1) * 1000
