"""Finds the stored survey of a recording whose derived ID has changed, because its first frame or fix was repaired."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from crackgauge_core.errors import InputError
from crackgauge_core.geodesy import compute_offset
from edge.store.reader import Store
from edge.store.records import RetainedFrame
from edge.survey.recording import FIX_TIME_TOLERANCE_NS, Recording

MAX_POSITION_DIFFERENCE_M = 50.0  # between a frame and the first fix after it


def _contains_frame(recording: Recording, frame: RetainedFrame) -> bool:
    """Return whether the row `frame.frame_index` has the same time and image, and no contradicting position."""
    event = next(islice(recording.iter_capture_events(), frame.frame_index, None), None)
    if event is None or event.timestamp_ns != frame.time_ns:
        return False
    fix = next(
        (fix for fix in recording.read_fixes() if 0 <= fix.time_ns - frame.time_ns <= FIX_TIME_TOLERANCE_NS), None
    )
    if fix and frame.lon is not None and frame.lat is not None:
        distance_m = np.hypot(*compute_offset(frame.lon, frame.lat, fix.lon, fix.lat))
        if distance_m > MAX_POSITION_DIFFERENCE_M:
            return False
    assert event.load_image
    with suppress(InputError):
        return event.load_image() == frame.image_bytes
    return False


def resolve_survey_id(store_path: Path, recording: Recording) -> str:
    """Return the ID of the replayed survey that has a retained frame of `recording`, or else `recording.id`."""
    derived_id = recording.id
    if recording.metadata.id or not store_path.is_dir():
        return derived_id
    store = Store(store_path)
    if store.surveys(derived_id):
        return derived_id
    date_text, _, content_hash = derived_id.split("-")
    for survey in (*store.surveys(f"{date_text}-*"), *store.surveys(f"*-{content_hash}")):
        frame = next((frame for frame in store.kept_frames(survey) if frame.frame_index > 0), None)
        if frame and survey.drive.heading.source == "replay" and _contains_frame(recording, frame):
            return survey.id
    return derived_id
