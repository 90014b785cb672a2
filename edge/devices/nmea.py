"""Incremental NMEA 0183 parsing: bytes to sentences, and sentences to position fixes."""

import datetime as dt
import math
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from pynmeagps import NMEAMessage, NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

SECOND_NS = 10**9
DAY_NS = 86_400 * SECOND_NS
KNOT_M_S = 1852 / 3600
MAX_SENTENCE_BYTES = 300
MAX_LONGITUDE_DEG = 180
MAX_LATITUDE_DEG = 90
DRMS_TO_95_PERCENT_RADIUS = 1.73  # For equal, independent north and east errors.
_UNIX_EPOCH_DATE = dt.date(1970, 1, 1)
WEEK_ROLLOVER_NS = 1024 * 7 * DAY_NS  # GPS broadcasts the week number in 10 bits.
LAST_WEEK_ROLLOVER_NS = (dt.date(2019, 4, 7) - _UNIX_EPOCH_DATE).days * DAY_NS
_MIN_FIELD_COUNTS = {b"RMC": 11, b"GGA": 14, b"GNS": 12, b"GLL": 6, b"VTG": 8, b"ZDA": 6, b"GST": 8}
_SENTENCE_PATTERN = re.compile(
    rb"\$(?P<body>(?!P)[A-Z]{2}(?P<type>%b),[ -#%%-)+-~]*)(?:\*(?P<checksum>[0-9A-Fa-f]{2})|\*?[\r\n])"
    % b"|".join(_MIN_FIELD_COUNTS)
)
_QUALITY_BY_GGA_CODE = {1: "gps", 2: "dgps", 3: "gps", 4: "rtk", 5: "rtk float", 6: "dead reckoning", 9: "dgps"}
_QUALITY_BY_MODE = {"A": "gps", "D": "dgps", "P": "gps", "R": "rtk", "F": "rtk float", "E": "dead reckoning"}
# Radius of the 95% confidence circle at HDOP 1.
_UNCERTAINTY_M_BY_QUALITY = {"rtk": 0.04, "rtk float": 0.6, "dgps": 1.5, "gps": 4.0, "dead reckoning": 15.0}


@dataclass(frozen=True)
class Fix:
    """One GNSS position, in WGS 84 degrees."""

    timestamp_ns: int  # On the same clock as the frame timestamps.
    time_ns: int  # UTC, since the Unix epoch.
    lon: float
    lat: float
    quality: str
    uncertainty_m: float  # Radius of the 95% confidence circle.
    speed_m_s: float | None = None
    course_deg: float | None = None  # Clockwise from true north.
    timestamp_uncertainty_s: float = 0.0
    has_date: bool = True  # False if the receiver has sent only the time of day, so that the date is assumed.


@dataclass
class _Epoch:
    """The merged fields of the sentences that have the same time of day."""

    time_of_day_ns: int
    arrival_ns: int
    fields: dict[str, Any] = field(default_factory=dict)


class SentenceExtractor:
    """Extracts the supported sentences from a byte stream, skipping binary messages and noise."""

    def __init__(self) -> None:
        self._pending_bytes = b""
        self._types_with_checksum: set[bytes] = set()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the sentences that `chunk` completes. Chunk boundaries do not affect the result."""
        buffer = self._pending_bytes + chunk
        matches = list(_SENTENCE_PATTERN.finditer(buffer))
        consumed_length = matches[-1].end() if matches else 0
        self._pending_bytes = buffer[consumed_length:][-MAX_SENTENCE_BYTES:]
        sentences = (self._ensure_checksum(match) for match in matches if len(match[0]) <= MAX_SENTENCE_BYTES)
        return [sentence for sentence in sentences if sentence]

    def _ensure_checksum(self, match: re.Match[bytes]) -> bytes | None:
        """Return the sentence with a checksum, or None if it was truncated. Some loggers omit every checksum."""
        if match["checksum"]:
            self._types_with_checksum.add(match["type"])
            return match[0]
        body = match["body"]
        if match["type"] in self._types_with_checksum or body.count(b",") < _MIN_FIELD_COUNTS[match["type"]]:
            return None
        return b"$%b*%02X" % (body, reduce(operator.xor, body))


def resolve_time_of_day(time_of_day_ns: int, reference_time_ns: int) -> int:
    """Return the UTC time nearest to `reference_time_ns` that has the specified time of day."""
    return reference_time_ns + (time_of_day_ns - reference_time_ns + DAY_NS // 2) % DAY_NS - DAY_NS // 2


def correct_week_rollover(time_ns: int, reference_time_ns: int) -> int:
    """Advance a receiver's UTC time by the 1024-week periods that its firmware has missed.

    Match `reference_time_ns` if that is possible within a day. Otherwise the reference is a clock that is not set,
    and the result is the earliest time after the last rollover.
    """
    period_count = max(0, round((reference_time_ns - time_ns) / WEEK_ROLLOVER_NS))
    if abs(time_ns + period_count * WEEK_ROLLOVER_NS - reference_time_ns) > DAY_NS:
        period_count = max(0, math.ceil((LAST_WEEK_ROLLOVER_NS - time_ns) / WEEK_ROLLOVER_NS))
    return time_ns + period_count * WEEK_ROLLOVER_NS


class FixAssembler:
    """Assembles one fix from the sentences of each epoch. The fix is emitted when the next epoch starts."""

    def __init__(self, reference_time_ns: int) -> None:
        """`reference_time_ns` (UTC) supplies the date until the receiver sends one."""
        self._reference_time_ns = reference_time_ns
        self._has_date = False
        self._epoch: _Epoch | None = None

    def feed(self, sentence: bytes, arrival_ns: int = 0) -> Iterator[Fix]:
        """Yield the fix that `sentence` completes, timestamped by its first sentence. Skip an invalid sentence."""
        try:
            message = NMEAReader.parse(sentence)
        except (NMEAParseError, NMEAMessageError, NMEATypeError, ValueError):
            return
        time_of_day = getattr(message, "time", None)
        if isinstance(time_of_day, dt.time):
            seconds = (time_of_day.hour * 60 + time_of_day.minute) * 60 + time_of_day.second
            time_of_day_ns = seconds * SECOND_NS + time_of_day.microsecond * 1000
            if self._epoch is None or self._epoch.time_of_day_ns != time_of_day_ns:
                yield from self.flush()
                self._epoch = _Epoch(time_of_day_ns, arrival_ns)
        elif getattr(message, "msgID", "") != "VTG":  # Only VTG has no time field.
            yield from self.flush()
        if self._epoch:
            new_fields = {name: value for name, value in _parse_fields(message).items() if value is not None}
            if message.msgID == "GGA":  # GGA takes precedence, because it distinguishes more fix qualities.
                self._epoch.fields = self._epoch.fields | new_fields
            else:
                self._epoch.fields = new_fields | self._epoch.fields

    def flush(self) -> Iterator[Fix]:
        """End the current epoch, and yield its fix if it has a valid position."""
        epoch = self._epoch
        self._epoch = None
        if epoch is None or not {"lon", "quality"} <= epoch.fields.keys() or epoch.fields.get("invalid"):
            return
        fields = epoch.fields
        if "date" in fields:
            reported_time_ns = (fields["date"] - _UNIX_EPOCH_DATE).days * DAY_NS + epoch.time_of_day_ns
            self._reference_time_ns = correct_week_rollover(reported_time_ns, self._reference_time_ns)
            self._has_date = True
        self._reference_time_ns = resolve_time_of_day(epoch.time_of_day_ns, self._reference_time_ns)
        default_uncertainty_m = _UNCERTAINTY_M_BY_QUALITY[fields["quality"]] * max(1.0, fields.get("hdop", 1.0))
        yield Fix(
            timestamp_ns=epoch.arrival_ns,
            time_ns=self._reference_time_ns,
            lon=fields["lon"],
            lat=fields["lat"],
            quality=fields["quality"],
            uncertainty_m=fields.get("uncertainty_m") or default_uncertainty_m,
            speed_m_s=fields.get("speed_m_s"),
            course_deg=fields.get("course_deg"),
            has_date=self._has_date,
        )


def _parse_fields(message: NMEAMessage) -> dict[str, Any]:
    """Return the fields of one sentence under talker-independent names. An absent field is None or omitted."""
    fields = _parse_position(message) | {"quality": _parse_quality(message), "date": _parse_date(message)}
    if message.msgID == "GGA":
        fields |= {"invalid": fields["quality"] is None, "hdop": _get_float(message, "HDOP")}
    elif message.msgID == "VTG":
        fields |= _parse_velocity(message, "sogn", "cogt")
    elif message.msgID == "RMC" and fields["quality"]:
        fields |= _parse_velocity(message, "spd", "cog")
    elif message.msgID == "GST":
        north_sigma_m = _get_float(message, "stdLat")
        east_sigma_m = _get_float(message, "stdLong")
        if north_sigma_m and east_sigma_m:
            fields["uncertainty_m"] = DRMS_TO_95_PERCENT_RADIUS * math.hypot(north_sigma_m, east_sigma_m)
    return fields


def _get_float(message: NMEAMessage, attribute_name: str) -> float | None:
    """Return an attribute if it is a finite number. pynmeagps represents an empty field as an empty string."""
    value = getattr(message, attribute_name, None)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _parse_position(message: NMEAMessage) -> dict[str, Any]:
    lon = _get_float(message, "lon")
    lat = _get_float(message, "lat")
    if lon is None or lat is None or (lon, lat) == (0, 0):  # Some receivers send zeros before their first fix.
        return {}
    return {"lon": lon, "lat": lat} if abs(lon) <= MAX_LONGITUDE_DEG and abs(lat) <= MAX_LATITUDE_DEG else {}


def _parse_quality(message: NMEAMessage) -> str | None:
    modes = getattr(message, "posMode", "")
    if message.msgID == "GGA":
        return _QUALITY_BY_GGA_CODE.get(getattr(message, "quality", 0))
    if message.msgID == "GNS":  # One mode character for each constellation.
        return next((_QUALITY_BY_MODE[mode] for mode in modes if mode in _QUALITY_BY_MODE), None)
    if message.msgID in ("RMC", "GLL") and getattr(message, "status", "") == "A":
        return _QUALITY_BY_MODE.get(modes or "A")
    return None


def _parse_velocity(message: NMEAMessage, speed_attribute: str, course_attribute: str) -> dict[str, Any]:
    speed_knots = _get_float(message, speed_attribute)
    speed_m_s = None if speed_knots is None else speed_knots * KNOT_M_S
    return {"speed_m_s": speed_m_s, "course_deg": _get_float(message, course_attribute)}


def _parse_date(message: Any) -> dt.date | None:
    if message.msgID == "RMC" and isinstance(getattr(message, "date", None), dt.date):
        return message.date
    if message.msgID == "ZDA":
        with suppress(TypeError, ValueError, AttributeError):
            return dt.date(message.year, message.month, message.day)
    return None
