"""Conversion of a camera's clock to UTC: the time zone, the user's correction, and the error that motion shows."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
from loguru import logger

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.timestamps import to_utc_datetime
from edge.importer.clip import SECOND_NS, Clip
from edge.importer.motion_alignment import Alignment, align_by_motion
from edge.importer.track import Track

MAX_TIME_OFFSET_S = 100 * 365 * 86_400
_FRACTIONAL_ZONES_H = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
ZONE_OFFSETS_H = (*range(-12, 15), *_FRACTIONAL_ZONES_H)
MIN_CANDIDATE_ZONE_COVERAGE = 0.8  # relative to the zone that puts the most frames within the track
MIN_ZONE_OFFSET_S = 1800  # A larger --time-offset-s includes the zone.
LOCAL_SEARCH_RADIUS_S = 2.0
UNCHECKED_CLOCK_UNCERTAINTY_S = 1.0
_UTC_OFFSET_PATTERN = re.compile(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


@dataclass(frozen=True)
class ClockOptions:
    """The values of --time-zone and --time-offset-s."""

    zone: tzinfo | None = None
    offset_s: float | None = None

    def __post_init__(self) -> None:
        if not abs(self.offset_s or 0.0) <= MAX_TIME_OFFSET_S:
            raise SetupError(f"--time-offset-s must be a number of seconds under 100 years, not {self.offset_s}")


def parse_time_zone(text: str) -> tzinfo:
    """Parse an IANA name such as Europe/London, or an offset from UTC such as +05:30."""
    if match := _UTC_OFFSET_PATTERN.fullmatch(text.strip()):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    try:
        return ZoneInfo(text.strip())
    except (KeyError, ValueError, OSError):
        raise SetupError(f"--time-zone {text!r} is not a zone such as Europe/London, UTC or +05:30") from None


def _format_time(time_ns: int) -> str:
    return f"{to_utc_datetime(int(time_ns)):%Y-%m-%d %H:%M:%S}"


def apply_clock_options(clip: Clip, options: ClockOptions) -> np.ndarray:
    """Return the clip's times after the options. The zone applies only to files that state none."""
    times_ns = clip.camera_times_ns + round((options.offset_s or 0.0) * SECOND_NS)
    if clip.has_zone or options.zone is None:
        return times_ns
    # One offset for the whole clip: a camera's clock does not follow daylight saving time while it records.
    zone_offset = to_utc_datetime(int(times_ns[0])).replace(tzinfo=options.zone).utcoffset() or timedelta()
    return times_ns - round(zone_offset.total_seconds()) * SECOND_NS


def _list_zone_shifts_s(times_s: np.ndarray, track: Track, zone_offsets_h: tuple[float, ...]) -> list[float]:
    """Return the shift from local time to UTC of each zone that puts most of the frames within the track."""
    counts = {-3600 * hours: track.contains_times(times_s - 3600 * hours).sum() for hours in zone_offsets_h}
    min_count = max(MIN_CANDIDATE_ZONE_COVERAGE * max(counts.values()), 1)
    return [shift_s for shift_s, count in counts.items() if count >= min_count]


def _find_stated_start_s(clip: Clip, track: Track, options: ClockOptions) -> float:
    """Return the clip's start, since the start of the track, according to its timestamps and the options."""
    if not clip.has_date:
        if options.offset_s is None:
            raise InputError(
                f"{clip.name} has no creation time, and its motion does not match the track's; "
                "pass --time-offset-s with the seconds from the track's first point to the video's first frame"
            )
        return options.offset_s
    times_ns = apply_clock_options(clip, options)
    times_s = (times_ns - track.start_ns) / SECOND_NS
    is_zone_specified = clip.has_zone or options.zone is not None
    shifts_s = _list_zone_shifts_s(times_s, track, (0,) if is_zone_specified else ZONE_OFFSETS_H)
    if not shifts_s:
        offset_s = (options.offset_s or 0.0) - times_s[0]
        raise InputError(
            f"the time of {clip.name}, {_format_time(times_ns[0])} to {_format_time(times_ns[-1])}, is outside the "
            f"track, {_format_time(track.start_ns)} to {_format_time(track.fixes[-1].time_ns)} UTC; check --track, or "
            f"correct the camera's clock: --time-offset-s {offset_s:.0f} would start both together"
        )
    if 0 in shifts_s and abs(options.offset_s or 0.0) >= MIN_ZONE_OFFSET_S:
        shifts_s = [0]
    zone_names = [timezone(timedelta(seconds=-shift_s)).tzname(None) for shift_s in shifts_s]
    if len(shifts_s) > 1:
        raise InputError(
            f"there is no time zone in {clip.name}, and the track fits each of {', '.join(zone_names)}; "
            "pass the zone of the camera's clock as --time-zone"
        )
    if shifts_s[0]:
        logger.info(f"the camera's clock is in {zone_names[0]}, the only zone that puts {clip.name} within the track")
    return float(times_s[0] + shifts_s[0])


def _align_clip(clip: Clip, track: Track, options: ClockOptions) -> Alignment:
    """The user's offset is refined only within the rounding error of the clip's start."""
    if options.offset_s is None and (alignment := align_by_motion(clip, track)):
        return alignment
    start_s = _find_stated_start_s(clip, track, options)
    if options.offset_s is not None and not clip.start_uncertainty_s:
        return Alignment(start_s, 0.0)
    if alignment := align_by_motion(clip, track, (start_s - LOCAL_SEARCH_RADIUS_S, start_s + LOCAL_SEARCH_RADIUS_S)):
        return alignment
    if options.offset_s is None:
        logger.warning(
            f"the motion in {clip.name} cannot confirm the camera's clock; "
            "if the clock is off, pass --time-offset-s, or every position is off by the distance driven in that time"
        )
    return Alignment(start_s, UNCHECKED_CLOCK_UNCERTAINTY_S)


def synchronize_clip(clip: Clip, track: Track, options: ClockOptions) -> tuple[np.ndarray, float]:
    """Return the UTC time of each frame, and their uncertainty in seconds."""
    alignment = _align_clip(clip, track, options)
    start_ns = track.start_ns + round(alignment.start_s * SECOND_NS)
    correction_ns = start_ns - int(clip.camera_times_ns[0])
    correction = f", {correction_ns / SECOND_NS:+.2f} s from the camera's time" if clip.has_date else ""
    logger.info(f"the first frame of {clip.name} is at {_format_time(start_ns)} UTC{correction}")
    return clip.camera_times_ns + correction_ns, math.hypot(alignment.uncertainty_s, clip.frame_uncertainty_s)
