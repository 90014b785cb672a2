"""Selects the edition that a replay writes, so that a repeated replay adds nothing and a repaired one takes effect."""

import hashlib
import zlib
from pathlib import Path

import numpy as np

from calibration.rig import Rig
from crackgauge_core.errors import InputError
from crackgauge_core.parallel import map_in_order
from edge.cameras import CameraSetup, decode_camera_setup, encode_camera_setup, has_scale_source
from edge.config import SurveyConfig
from edge.store.reader import Edition, Store
from edge.store.writer import create_edition_name
from edge.survey.frames import CaptureEvent
from edge.survey.recording import FRAME_TABLE_NAME, Recording

INPUT_HASH_LENGTH = 8
DURATION_TOLERANCE_NS = 1_000_000


def hash_replay_inputs(frame_count: int, track_size_bytes: int, setup: CameraSetup, survey_config: SurveyConfig) -> str:
    """Return a hash of the sizes and settings. Older editions have it as their suffix, so it must not change."""
    setup_id = setup.id if isinstance(setup, Rig) else encode_camera_setup(setup)
    description = f"{frame_count} {track_size_bytes} {setup_id} {survey_config}"
    return hashlib.sha256(description.encode()).hexdigest()[:INPUT_HASH_LENGTH]


def _describe_frame(event: CaptureEvent) -> str:
    assert event.load_image
    try:
        checksum = zlib.crc32(event.load_image())
    except InputError:
        return ""  # A copy omits an unreadable frame.
    distance_text = "" if event.distance_m is None else f"{event.distance_m:.4f}"
    return f"{checksum} {event.timestamp_ns // 1000} {distance_text} {event.camera_index};"


def _hash_contents(recording: Recording, size_hash: str) -> str:
    """Return the suffix of an edition's name. It is equal for a copy by `--record`, which renames and rounds."""
    digest = hashlib.sha256(size_hash.encode())
    for sentence in recording.read_sentences():
        digest.update(sentence)
    for description in map_in_order(_describe_frame, recording.iter_capture_events()):
        digest.update(description.encode())
    return digest.hexdigest()[:INPUT_HASH_LENGTH]


def _is_modified_after(recording: Recording, edition: Edition) -> bool:
    """Compare file times, for an edition that has no hash of the recording's contents."""
    file_paths = [recording.directory / name for name in (FRAME_TABLE_NAME, *recording.image_names)]
    modification_time_s = max(path.stat().st_mtime for path in (*file_paths, recording.track_path) if path.exists())
    return modification_time_s > max((part.path.stat().st_mtime for part in edition.parts), default=0.0)


def _is_replay_redundant(edition: Edition, recording: Recording, frame_count: int, setup: CameraSetup) -> bool:
    """Return whether `edition` is complete, and a replay of the `frame_count` images could not improve it."""
    progress = edition.progress
    if not (progress.finished and edition.is_complete):
        return False
    if progress.width_m is not None and not has_scale_source(setup):
        return True
    if decode_camera_setup(edition.heading.rig, edition.heading.cameras) != setup:
        return False
    if frame_count < progress.frame_count:
        # A partial copy lacks images or ends early. A repair that only deleted rows does neither.
        duration_ns = (progress.ended_ns or 0) - (progress.started_ns or 0)
        is_shorter = bool(np.ptp(recording.timestamps_ns) < duration_ns - DURATION_TOLERANCE_NS)
        return is_shorter or frame_count < len(recording.image_names)
    is_live_original = progress.frame_count == frame_count and edition.heading.source == "live"
    return is_live_original and not _is_modified_after(recording, edition)


def select_edition(
    store_path: Path, recording: Recording, setup: CameraSetup, survey_config: SurveyConfig
) -> str | None:
    """Return the name of the edition to resume or create, or None if the store is up to date.

    Damaged parts of the survey are moved out of it.
    """
    frame_count = recording.count_existing_images()
    track_size_bytes = recording.track_path.stat().st_size if recording.track_path.exists() else 0
    size_hash = hash_replay_inputs(frame_count, track_size_bytes, setup, survey_config)
    content_hash = _hash_contents(recording, size_hash)
    store = Store(store_path)
    stored_surveys = store.surveys(recording.id)
    new_edition_name = create_edition_name(store_path, recording.id, content_hash)
    for part in store.damaged:
        part.quarantine_files()
    if not stored_surveys:
        return new_edition_name
    survey = stored_surveys[0]
    latest_edition = next(
        (edition for edition in reversed(survey.editions) if edition.heading.source != "reprocess"), None
    )
    if latest_edition and latest_edition.is_complete:
        has_same_sizes = latest_edition.name.endswith(size_hash)
        if latest_edition.name.endswith(content_hash) or (
            has_same_sizes and not _is_modified_after(recording, latest_edition)
        ):
            return None if latest_edition.progress.finished else latest_edition.name
    return None if _is_replay_redundant(survey.drive, recording, frame_count, setup) else new_edition_name
