"""Reading and writing a recording: a directory with `frames.csv`, `track.nmea`, images and `recording.yaml`."""

import hashlib
import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml
from loguru import logger
from pydantic import Field

from calibration.rig import Rig, encode_rig
from crackgauge_core.errors import InputError
from crackgauge_core.fileio.atomic import flush_to_disk, write_atomically
from crackgauge_core.fileio.yaml_config import Settings, read_settings
from crackgauge_core.imaging.image_io import MAX_IMAGE_BYTES
from crackgauge_core.timestamps import to_utc_datetime
from edge.cameras import CameraSetup
from edge.config import CameraEntry, CameraList, CameraMount, SurveyConfig
from edge.devices.nmea import Fix, FixAssembler, SentenceExtractor
from edge.store.parts import SURVEY_ID_PATTERN
from edge.store.records import FramePose
from edge.survey.frame_table import read_frame_table
from edge.survey.frames import CaptureEvent, DistanceSource

FRAME_TABLE_NAME = "frames.csv"
METADATA_NAME = "recording.yaml"
TRACK_NAME = "track.nmea"

READ_CHUNK_BYTES = 1 << 16
FIX_TIME_TOLERANCE_NS = 10**9
MAX_CLOCK_REFINEMENT_NS = 10**9
TIMESTAMP_RESOLUTION_NS = 1000  # of the timestamps that Recorder writes


class RecordingMetadata(Settings):
    """The contents of `recording.yaml`. The field names are its keys."""

    id: str | None = Field(default=None, pattern=f"^{SURVEY_ID_PATTERN}$")
    survey: SurveyConfig | None = None
    cameras: CameraList[CameraEntry] = ()  # Rig paths are relative to the recording's directory.
    distance_source: DistanceSource = "wheel"


class Recording:
    """Reads a recording. The constructor validates the whole frame table, before any frame is measured."""

    def __init__(self, directory: Path) -> None:
        if not (directory / FRAME_TABLE_NAME).is_file():
            raise InputError(f"{directory} is not a recording: it has no {FRAME_TABLE_NAME}")
        metadata_path = directory / METADATA_NAME
        self.metadata = (
            read_settings(RecordingMetadata, metadata_path) if metadata_path.exists() else RecordingMetadata()
        )
        table = read_frame_table(directory / FRAME_TABLE_NAME, [camera.name for camera in self.metadata.cameras])
        self.directory = directory
        self.image_names = table.image_names
        self.timestamps_ns = table.timestamps_ns
        self.distances_m = table.distances_m
        self.camera_indices = table.camera_indices
        self.track_path = directory / TRACK_NAME

    @property
    def id(self) -> str:
        """The survey ID. By default it derives from the first image and fix, so it survives a move or append."""
        if self.metadata.id:
            return self.metadata.id
        first_index = next(
            (index for index, name in enumerate(self.image_names) if (self.directory / name).is_file()), None
        )
        if first_index is None:
            raise InputError(
                f"none of the images in {self.directory / FRAME_TABLE_NAME} exists; the first is {self.image_names[0]}"
            )
        first_position = next((f"{fix.lon:.5f} {fix.lat:.5f}" for fix in self.read_fixes()), "")
        digest = hashlib.sha256(
            _read_image_file(self.directory / self.image_names[first_index]) + first_position.encode()
        )
        return f"{to_utc_datetime(int(self.timestamps_ns[first_index])):%Y%m%d-%H%M%S}-{digest.hexdigest()[:8]}"

    def list_camera_entries(self, configured_cameras: Sequence[CameraEntry] = ()) -> list[CameraEntry]:
        """Return the recorded cameras. The rig of a configured camera replaces that of the same name."""
        configured_rigs = {camera.name: camera.rig for camera in configured_cameras}
        return [
            camera.model_copy(
                update={"rig": configured_rigs.get(camera.name) or (camera.rig and self.directory / camera.rig)}
            )
            for camera in self.metadata.cameras
        ]

    def count_existing_images(self) -> int:
        """Return the number of listed images that exist."""
        return sum((self.directory / name).is_file() for name in self.image_names)

    def read_sentences(self) -> Iterator[bytes]:
        """Yield the NMEA sentences of the track, which is optional."""
        if not self.track_path.exists():
            return
        extractor = SentenceExtractor()
        with self.track_path.open("rb") as file:
            while chunk := file.read(READ_CHUNK_BYTES):
                yield from extractor.feed(chunk)

    def read_fixes(self) -> Iterator[Fix]:
        """Yield the fixes of the track. Their timestamps are UTC, like those of the frames."""
        assembler = FixAssembler(int(self.timestamps_ns[0]))
        for sentence in self.read_sentences():
            yield from map(_use_utc_timestamp, assembler.feed(sentence))
        yield from map(_use_utc_timestamp, assembler.flush())

    def warn_if_no_fix(self) -> None:
        """Log a warning if the track has no fix in the time range of the frames."""
        start_ns = self.timestamps_ns[0] - FIX_TIME_TOLERANCE_NS
        end_ns = self.timestamps_ns[-1] + FIX_TIME_TOLERANCE_NS
        first_fix = next((fix for fix in self.read_fixes() if fix.time_ns >= start_ns), None)
        if first_fix is None or first_fix.time_ns > end_ns:
            logger.warning(
                f"{self.track_path} has no fix during the frames, so cracks get no position; "
                "check that time_utc is in UTC"
            )

    def iter_capture_events(self) -> Iterator[CaptureEvent]:
        """Yield one capture event for each row of the frame table."""
        for frame_index, name in enumerate(self.image_names):
            distance_m = None if self.distances_m is None else float(self.distances_m[frame_index])
            load_image = partial(_read_image_file, self.directory / name)
            timestamp_ns = int(self.timestamps_ns[frame_index])
            camera_index = int(self.camera_indices[frame_index])
            yield CaptureEvent(
                frame_index,
                timestamp_ns,
                distance_m,
                load_image,
                camera_index=camera_index,
                distance_source=self.metadata.distance_source,
            )

    def iter_events(self) -> Iterator[CaptureEvent | Fix]:
        """Yield the capture events and the fixes in time order."""
        return heapq.merge(self.iter_capture_events(), self.read_fixes(), key=_get_timestamp_ns)


def _get_timestamp_ns(event: CaptureEvent | Fix) -> int:
    if isinstance(event, Fix):
        return event.time_ns
    return event.timestamp_ns


def _use_utc_timestamp(fix: Fix) -> Fix:
    return replace(fix, timestamp_ns=fix.time_ns)


def _read_image_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{path} exceeds the image size limit of {MAX_IMAGE_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def write_metadata(directory: Path, metadata: RecordingMetadata) -> None:
    """Write `recording.yaml`, without the top-level keys that have their default."""
    default_names = {name for name, default in RecordingMetadata() if getattr(metadata, name) == default}
    values = metadata.model_dump(mode="json", exclude=default_names)
    write_atomically(directory / METADATA_NAME, yaml.safe_dump(values, allow_unicode=True).encode())


class Recorder:
    """Writes a recording. Frames must be added in order. An interrupted recording resumes without duplicates."""

    def __init__(self, directory: Path, metadata: RecordingMetadata) -> None:
        self.directory = directory
        write_metadata(directory, metadata)
        (directory / "frames").mkdir(exist_ok=True)
        self._camera_names = [camera.name for camera in metadata.cameras]

        table_path = directory / FRAME_TABLE_NAME
        lines = table_path.read_bytes().splitlines(keepends=True) if table_path.exists() else []
        complete_rows = [line.decode() for line in lines[1:] if line.endswith(b"\n")]
        header = "file,time_utc,distance_m,camera\n" if metadata.cameras else "file,time_utc,distance_m\n"
        write_atomically(table_path, "".join([header, *complete_rows]).encode())
        self._table_file = table_path.open("a", encoding="utf-8", buffering=1)
        # The first number in a row is the frame index in its file name.
        self._resumed_frame_index = int(re.findall(r"\d+", complete_rows[-1])[0]) if complete_rows else -1
        self._last_time_ns = 0
        self._last_pose_time_ns: int | None = None

    def add_frame(self, pose: FramePose, encoded_image: bytes, camera_index: int = 0) -> None:
        """Append one frame, unless it was recorded before the recording was resumed."""
        if pose.frame_index <= self._resumed_frame_index:
            return
        image_name = f"frames/{pose.frame_index:07}.jpg"
        (self.directory / image_name).write_bytes(encoded_image)
        if not (self._camera_names and pose.time_ns == self._last_pose_time_ns):  # One trigger has one timestamp.
            self._advance_time(pose.time_ns)
        distance_text = f"{pose.chainage_m:.4f}" if pose.is_from_wheel else ""
        cells = [image_name, f"{to_utc_datetime(self._last_time_ns):%Y-%m-%dT%H:%M:%S.%fZ}", distance_text]
        if self._camera_names:
            cells.append(self._camera_names[camera_index])
        self._table_file.write(",".join(cells) + "\n")

    def _advance_time(self, time_ns: int) -> None:
        """Each fix refines the UTC offset. Keep the timestamps increasing, or a replay would detect a clock jump."""
        self._last_pose_time_ns = time_ns
        if 0 <= self._last_time_ns - time_ns < MAX_CLOCK_REFINEMENT_NS:
            self._last_time_ns += TIMESTAMP_RESOLUTION_NS
        else:
            self._last_time_ns = time_ns

    def close(self) -> None:
        self._table_file.close()
        flush_to_disk(self.directory / FRAME_TABLE_NAME)


def save_camera_rigs(directory: Path, setup: CameraSetup, default_rig: Rig) -> tuple[CameraEntry, ...]:
    """Write each camera's own rig to the recording in `directory`, and return the `cameras` of its metadata."""
    entries = []
    for camera in () if isinstance(setup, Rig) else setup:
        rig_path = None if camera.rig == default_rig else Path(f"rig-{camera.name}.yaml")
        if rig_path:
            write_atomically(directory / rig_path, encode_rig(camera.rig))
        entries.append(CameraEntry(**camera.model_dump(include=set(CameraMount.model_fields)), rig=rig_path))
    return tuple(entries)


def resolve_recording_directory(requested_directory: Path, survey_id: str) -> Path:
    """Return `requested_directory`, or a subdirectory of it if it already contains another survey's recording."""
    metadata_path = requested_directory / METADATA_NAME
    if metadata_path.exists():
        is_available = read_settings(RecordingMetadata, metadata_path).id == survey_id
    else:
        is_available = not (requested_directory / FRAME_TABLE_NAME).exists()
    return requested_directory if is_available else requested_directory / survey_id
