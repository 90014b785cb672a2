"""Construction of a track from GPX files, NMEA logs or the geotags of photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import gpxpy
import numpy as np
from gpxpy.gpx import GPXException, GPXTrackPoint

from crackgauge_core.errors import InputError, prefix_errors
from crackgauge_core.timestamps import to_time_ns
from edge.devices.nmea import MAX_LATITUDE_DEG, MAX_LONGITUDE_DEG, Fix, FixAssembler, SentenceExtractor
from edge.importer.clip import MAX_TIME_NS, SECOND_NS, Geotag
from edge.importer.timestamps import MIN_INTERVAL_NS, spread_whole_seconds
from edge.importer.track import Track

MAX_TRACK_BYTES = 64 << 20
MIN_SHARED_TIME_RATIO = 1.5  # of positions to distinct times, above which the times were truncated
GPS_UNCERTAINTY_M = 4.0  # At 95%, for a position that states no accuracy.
MAX_STALE_GEOTAG_NS = 2 * SECOND_NS  # A phone repeats its last fix, which it updates about once a second.


def read_track(paths: Sequence[Path], reference_time_ns: int) -> Track:
    """Merge GPX and NMEA files. `reference_time_ns` supplies the date of an NMEA log that has none."""
    fixes_by_time = {}
    for path in paths:
        with prefix_errors(path):
            for fix in _read_fixes(path, reference_time_ns):
                fixes_by_time[fix.time_ns // MIN_INTERVAL_NS] = fix
    return Track([fixes_by_time[key] for key in sorted(fixes_by_time)]).derive_speeds().derive_courses()


def _read_fixes(path: Path, reference_time_ns: int) -> list[Fix]:
    if path.stat().st_size > MAX_TRACK_BYTES:
        raise InputError(f"the track is over {MAX_TRACK_BYTES >> 20} MB; export only the time of the drive")
    content = path.read_bytes()
    # Only names and descriptions, which are not used, can contain characters outside ASCII.
    text = content.decode("utf-8-sig", "replace").lstrip()
    fixes = _parse_gpx(text) if text.startswith("<") else list(_parse_nmea(content, reference_time_ns))
    if not fixes:
        raise InputError(
            "found no position with a time; expected GPX track points with <time>, or NMEA sentences, in UTF-8"
        )
    return fixes


def _parse_nmea(content: bytes, reference_time_ns: int) -> Iterator[Fix]:
    assembler = FixAssembler(reference_time_ns)
    for sentence in SentenceExtractor().feed(content):
        yield from assembler.feed(sentence)
    yield from assembler.flush()


def _parse_gpx(text: str) -> list[Fix]:
    try:
        points = list(gpxpy.parse(text).walk(only_points=True))
    except (GPXException, ValueError) as error:
        raise InputError(f"the file is not valid GPX: {error}") from None
    fixes = sorted(filter(None, map(_convert_gpx_point, points)), key=lambda fix: fix.time_ns)
    times_ns = np.array([fix.time_ns for fix in fixes])
    position_count = len({(fix.time_ns, fix.lon, fix.lat) for fix in fixes})
    if position_count < MIN_SHARED_TIME_RATIO * len(set(times_ns)) or (times_ns % SECOND_NS).any() or not fixes:
        return fixes
    # A logger of several fixes a second wrote whole seconds. Its first fix in each second is on the second.
    spread_times_ns, _ = spread_whole_seconds(times_ns)
    spread_times_ns -= round(np.median(np.diff(spread_times_ns)) / 2)
    return [replace(fix, time_ns=time_ns) for fix, time_ns in zip(fixes, spread_times_ns.tolist(), strict=True)]


def _convert_gpx_point(point: GPXTrackPoint) -> Fix | None:
    """Return None for a point without a time or a valid position. A time without a zone is UTC, as GPX specifies."""
    is_valid = abs(point.longitude) <= MAX_LONGITUDE_DEG and abs(point.latitude) <= MAX_LATITUDE_DEG
    if not (point.time and is_valid and (point.longitude or point.latitude)) or point.type_of_gpx_fix == "none":
        return None
    time_ns = to_time_ns(point.time)
    if not 0 < time_ns < MAX_TIME_NS:
        return None
    uncertainty_m = GPS_UNCERTAINTY_M * max(1.0, point.horizontal_dilution or 1.0)
    return Fix(time_ns, time_ns, point.longitude, point.latitude, "gps", uncertainty_m)


def create_geotag_track(times_ns: np.ndarray, geotags: Sequence[Geotag]) -> Track:
    """Return one fix for each photo, except those that repeat a stale position, which are interpolated instead."""
    fixes: list[Fix] = []
    for time_ns, geotag in zip(times_ns.tolist(), geotags, strict=True):
        is_repeated = bool(fixes) and (fixes[-1].lon, fixes[-1].lat) == (geotag.lon, geotag.lat)
        if not is_repeated or time_ns - fixes[-1].time_ns > MAX_STALE_GEOTAG_NS:
            uncertainty_m = geotag.uncertainty_m or GPS_UNCERTAINTY_M
            fixes.append(Fix(time_ns, time_ns, geotag.lon, geotag.lat, "gps", uncertainty_m))
    return Track(fixes).derive_courses()
