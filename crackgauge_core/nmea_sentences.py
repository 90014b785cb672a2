"""Formatting of the fields and the framing of NMEA 0183 sentences."""

import operator
from datetime import datetime
from functools import reduce


def _format_coordinate(degrees: float, digit_count: int, hemispheres: str) -> str:
    """Format `degrees` as (d)ddmm.mmmmmmm and a hemisphere. `hemispheres` is "NS" or "EW"."""
    integer_degrees, minutes = divmod(round(abs(degrees) * 60, 7), 60)
    hemisphere = hemispheres[1] if degrees < 0 else hemispheres[0]
    return f"{int(integer_degrees):0{digit_count}}{minutes:010.7f},{hemisphere}"


def format_position(lon: float, lat: float) -> str:
    """Return the four fields of a position: latitude, hemisphere, longitude, hemisphere."""
    return f"{_format_coordinate(lat, 2, 'NS')},{_format_coordinate(lon, 3, 'EW')}"


def format_time(timestamp: datetime) -> str:
    return f"{timestamp:%H%M%S}.{timestamp.microsecond // 1000:03}"


def encode_sentences(*bodies: str) -> bytes:
    """Add the start delimiter, the checksum and the line ending to each sentence body."""
    return "".join(f"${body}*{reduce(operator.xor, body.encode()):02X}\r\n" for body in bodies).encode()
