"""Parsing and validation of a recording's `frames.csv`."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from loguru import logger

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.csv_reader import CsvRow, read_csv_rows

MIN_CLOCK_JUMP_NS = 30 * 86_400 * 10**9  # A longer interval between frames is a clock adjustment, not a stop.
MAX_REVERSE_DISTANCE_M = 50.0
MAX_REVERSE_FRACTION = 0.9  # of the range of distance_m
MAX_DUPLICATE_TIMESTAMP_FRACTION = 0.25

_TIMESTAMP_PATTERN = re.compile(
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)[T ]+"
    r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?"
    r" ?(?:Z|UTC|(?P<offset_sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_INVALID_TIMESTAMP_MESSAGE = "not a timestamp such as 2026-06-30T23:59:59.500Z; keep that column as text"


@dataclass(frozen=True)
class FrameTable:
    """The columns of `frames.csv`, in capture order."""

    image_names: list[str]  # paths relative to the recording's directory
    timestamps_ns: np.ndarray  # UTC, non-decreasing
    distances_m: np.ndarray | None  # from the wheel encoder
    camera_indices: np.ndarray


def read_frame_table(path: Path, camera_names: Sequence[str] = ()) -> FrameTable:
    """Read the table, sort its rows and remove clock jumps. Raises InputError if it is invalid or ambiguous.

    `camera_names` are the values that the `camera` column may have. It is empty for a single camera.
    """
    table = _parse_rows(path, camera_names)
    order = _find_capture_order(table, path)
    distances_m = None if table.distances_m is None else table.distances_m[order]
    timestamps_ns = table.timestamps_ns[order]
    camera_indices = table.camera_indices[order]
    for camera_index in np.unique(camera_indices):
        row_mask = camera_indices == camera_index
        _validate_timestamp_resolution(
            timestamps_ns[row_mask], None if distances_m is None else distances_m[row_mask], path
        )
    image_names = [table.image_names[index] for index in order]
    return FrameTable(image_names, _remove_clock_jumps(timestamps_ns, path), distances_m, camera_indices)


def _parse_rows(path: Path, camera_names: Sequence[str]) -> FrameTable:
    """Return the rows in file order."""
    index_by_camera_name = {name.casefold(): index for index, name in enumerate(camera_names)}
    camera_indices = array("b")
    required_columns = ("file", "time_utc", "camera") if len(camera_names) > 1 else ("file", "time_utc")
    image_names = []
    timestamps_ns = array("q")
    distances_m = array("d")
    first_row_without_distance = None
    for row in read_csv_rows(path, required_columns):
        if not row.get_text("file"):
            raise row.create_error("file", "but each row must name an image file")
        for column in row.cells:
            if column.startswith("dist") and column != "distance_m":
                raise InputError(f"{path} has the column {column}; the wheel distance must be distance_m, in metres")
        image_names.append(row.get_text("file").replace("\\", "/"))
        timestamps_ns.append(_parse_timestamp_ns(row))
        camera_indices.append(_parse_camera_index(row, index_by_camera_name))
        if row.get_text("distance_m"):
            distances_m.append(row.get_number("distance_m"))
        elif first_row_without_distance is None:
            first_row_without_distance = row
    if not image_names:
        raise InputError(f"{path} lists no frames; add one row for each image")
    if distances_m and first_row_without_distance:
        raise first_row_without_distance.create_error(
            "distance_m", "but other rows have a value; add it or remove the column"
        )
    return FrameTable(
        image_names, np.array(timestamps_ns), np.array(distances_m) if distances_m else None, np.array(camera_indices)
    )


def _parse_camera_index(row: CsvRow, index_by_camera_name: dict[str, int]) -> int:
    """If `index_by_camera_name` is empty, add the row's value to it: a single camera may have any name."""
    name = row.get_text("camera").casefold()
    if not index_by_camera_name:
        index_by_camera_name[name] = 0
    if not name and len(index_by_camera_name) == 1:
        return 0
    if name not in index_by_camera_name:
        raise row.create_error("camera", "but recording.yaml does not list that name under cameras")
    return index_by_camera_name[name]


def _parse_timestamp_ns(row: CsvRow) -> int:
    match = _TIMESTAMP_PATTERN.fullmatch(row.get_text("time_utc"))
    if match is None:
        raise row.create_error("time_utc", _INVALID_TIMESTAMP_MESSAGE)
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    try:
        local_time_s = round(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
    except ValueError:
        raise row.create_error("time_utc", _INVALID_TIMESTAMP_MESSAGE) from None
    utc_offset_s = 3600 * int(match["offset_hours"] or 0) + 60 * int(match["offset_minutes"] or 0)
    if match["offset_sign"] == "-":
        utc_offset_s = -utc_offset_s
    fraction_ns = int((match["fraction"] or "").ljust(9, "0")[:9])
    return (local_time_s - utc_offset_s) * 10**9 + fraction_ns


def _find_capture_order(table: FrameTable, path: Path) -> np.ndarray:
    """Return the row indices in capture order: file order if distance_m never decreases, and time order otherwise."""
    distances_m = table.distances_m
    if distances_m is not None and (np.diff(distances_m) >= 0).all():
        # The cameras of one trigger have the same distance, and their timestamps can differ slightly.
        has_several_cameras = table.camera_indices.any()
        return np.lexsort((table.timestamps_ns, distances_m)) if has_several_cameras else np.arange(len(distances_m))
    order = np.argsort(table.timestamps_ns, kind="stable")
    if distances_m is not None:
        reverse_distance_m = (np.maximum.accumulate(distances_m[order]) - distances_m[order]).max()
        if reverse_distance_m > min(MAX_REVERSE_DISTANCE_M, MAX_REVERSE_FRACTION * np.ptp(distances_m)):
            raise InputError(
                f"{path}: distance_m decreases by {reverse_distance_m:.1f} m; use a separate recording for each drive"
            )
    return order


def _validate_timestamp_resolution(timestamps_ns: np.ndarray, distances_m: np.ndarray | None, path: Path) -> None:
    is_duplicate = np.diff(timestamps_ns) == 0
    if distances_m is not None:
        is_duplicate &= np.diff(distances_m) > 0
    duplicate_count = np.count_nonzero(is_duplicate)
    if duplicate_count > max(1, MAX_DUPLICATE_TIMESTAMP_FRACTION * len(is_duplicate)):
        raise InputError(
            f"{path}: {duplicate_count} frames have the same time_utc as the previous frame; "
            "include fractions of a second, which a spreadsheet may have removed"
        )


def _remove_clock_jumps(timestamps_ns: np.ndarray, path: Path) -> np.ndarray:
    """A jump means that the clock was corrected, so shift the earlier timestamps to precede the later ones."""
    intervals_ns = np.diff(timestamps_ns)
    is_jump = (intervals_ns < 0) | (intervals_ns > MIN_CLOCK_JUMP_NS)
    if not is_jump.any():
        return timestamps_ns
    logger.warning(f"{path}: time_utc jumps after frame {is_jump.argmax() + 1}; the earlier timestamps are shifted")
    valid_indices = np.flatnonzero(~is_jump)
    if len(valid_indices):
        intervals_ns[is_jump] = np.interp(np.flatnonzero(is_jump), valid_indices, intervals_ns[valid_indices])
    else:
        intervals_ns[:] = 1
    time_to_last_frame_ns = np.append(np.cumsum(intervals_ns[::-1])[::-1], 0)
    return timestamps_ns[-1] - time_to_last_frame_ns
