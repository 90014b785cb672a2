"""The capture time, position and orientation in a photo's EXIF data (CIPA DC-008)."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from crackgauge_core.timestamps import to_time_ns
from edge.devices.nmea import MAX_LATITUDE_DEG, MAX_LONGITUDE_DEG
from edge.importer.clip import MAX_TIME_NS, SECOND_NS, Geotag

HOURS_PER_DAY = 24
ZONE_STEP_S = 900  # Every time zone is a multiple of 15 minutes from UTC.
MAX_ZONE_OFFSET_S = 14 * 3600
_DATE_TIME_PATTERN = re.compile(r"(\d{4})\D(\d\d?)\D(\d\d?)\D+(\d\d?)\D(\d\d?)\D(\d\d?)(?:\.(\d+))?")
_ZONE_PATTERN = re.compile(r"([+-])(\d\d):?(\d\d)")
# The date, fraction and zone tags of each time, by preference. An editor changes the last.
_TIME_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
)


@dataclass(frozen=True)
class PhotoMetadata:
    local_time_ns: int | None  # The camera's clock, as if it showed UTC.
    zone_offset_s: int | None  # Local time minus UTC.
    geotag: Geotag | None
    orientation: int
    size_px: tuple[int, int]  # (width, height), before the orientation is applied


def parse_photo_metadata(image: Image.Image) -> PhotoMetadata:
    """A missing or malformed value becomes None."""
    exif = image.getexif()
    tags = {**exif, **exif.get_ifd(IFD.Exif)}
    gps_tags = exif.get_ifd(IFD.GPSInfo)
    local_time_ns, zone_offset_s = _parse_capture_time(tags, _parse_gps_time_ns(gps_tags))
    # pillow-heif rotates a HEIC image when it opens it, and resets the tag.
    applied_orientation = image.info.get("original_orientation") or 1
    size_px = image.size[::-1] if applied_orientation in (5, 6, 7, 8) else image.size
    orientation = image.info.get("original_orientation") or tags.get(Base.Orientation, 1)
    return PhotoMetadata(local_time_ns, zone_offset_s, _parse_geotag(gps_tags), orientation, size_px)


def _get_text(tags: Mapping[int, Any], tag: int) -> str:
    value = tags.get(tag, "")
    return (value.decode("ascii", "replace") if isinstance(value, bytes) else str(value)).strip("\0 ")


def _get_number(tags: Mapping[int, Any], tag: int) -> float | None:
    with suppress(KeyError, TypeError, ValueError):
        return value if math.isfinite(value := float(tags[tag])) else None
    return None


def _get_sexagesimal(tags: Mapping[int, Any], tag: int) -> float | None:
    """Return degrees or hours from a value with minutes and seconds."""
    with suppress(KeyError, TypeError, ValueError):
        value = sum(float(part) / 60**index for index, part in enumerate(tags[tag]))
        return value if math.isfinite(value) else None
    return None


def _parse_date_time_ns(text: str, fraction_digits: str = "") -> int | None:
    if match := _DATE_TIME_PATTERN.match(text):
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        with suppress(ValueError):
            time_ns = to_time_ns(datetime(year, month, day, hour, minute, second))
            digits = fraction_digits if fraction_digits.isdecimal() else match[7] or ""
            if 0 <= time_ns < MAX_TIME_NS:
                return time_ns + int(digits.ljust(9, "0")[:9])
    return None


def _parse_gps_time_ns(gps_tags: Mapping[int, Any]) -> int | None:
    midnight_ns = _parse_date_time_ns(f"{_get_text(gps_tags, GPS.GPSDateStamp)} 00:00:00")
    hours = _get_sexagesimal(gps_tags, GPS.GPSTimeStamp)
    if midnight_ns is None or hours is None or not 0 <= hours <= HOURS_PER_DAY:
        return None
    return midnight_ns + round(hours * 3600e6) * 1000


def _parse_capture_time(tags: Mapping[int, Any], gps_time_ns: int | None) -> tuple[int | None, int | None]:
    """Return the local time and the zone offset. The GPS time is that of the last fix, so it is only a fallback."""
    for date_tag, fraction_tag, zone_tag in _TIME_TAGS:
        local_time_ns = _parse_date_time_ns(_get_text(tags, date_tag), _get_text(tags, fraction_tag))
        if local_time_ns is None or (date_tag == Base.DateTime and gps_time_ns is not None):
            continue
        if match := _ZONE_PATTERN.fullmatch(_get_text(tags, zone_tag) or _get_text(tags, Base.OffsetTime)):
            return local_time_ns, int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3]))
        if gps_time_ns is None:
            return local_time_ns, None
        zone_offset_s = ZONE_STEP_S * round((local_time_ns - gps_time_ns) / SECOND_NS / ZONE_STEP_S)
        return (local_time_ns, zone_offset_s) if abs(zone_offset_s) <= MAX_ZONE_OFFSET_S else (gps_time_ns, 0)
    return gps_time_ns, None if gps_time_ns is None else 0


def _parse_geotag(gps_tags: Mapping[int, Any]) -> Geotag | None:
    lon = _get_sexagesimal(gps_tags, GPS.GPSLongitude)
    lat = _get_sexagesimal(gps_tags, GPS.GPSLatitude)
    lon_sign = {"E": 1, "W": -1}.get(_get_text(gps_tags, GPS.GPSLongitudeRef)[:1].upper())
    lat_sign = {"N": 1, "S": -1}.get(_get_text(gps_tags, GPS.GPSLatitudeRef)[:1].upper())
    if lon is None or lat is None or lon_sign is None or lat_sign is None:
        return None
    is_void = _get_text(gps_tags, GPS.GPSStatus) == "V" or (lon, lat) == (0, 0)
    if is_void or abs(lon) > MAX_LONGITUDE_DEG or abs(lat) > MAX_LATITUDE_DEG:
        return None
    uncertainty_m = _get_number(gps_tags, GPS.GPSHPositioningError)
    return Geotag(lon_sign * lon, lat_sign * lat, uncertainty_m or None)
