"""Version 1 of the spool format. Its keys and array orders are explicit, and tests assert them literally.

    STORE/spool/<survey_id>/plan.json        the manifest; its "version" covers the whole directory
                            events.jsonl     one record per line, appended only after its JPEG is on disk
                            <number>.jpegs   a segment: concatenated JPEGs, from the event with that number onward

The records of events.jsonl:

    {"shot": [event_number, timestamp_ns, distance_m], "at": [segment_number, offset_bytes, size_bytes]}    a frame
    {"shot": [event_number, timestamp_ns, distance_m], "fault": gap_reason}    a status event; "fault" is optional
    {"fix": [...]}    a GNSS fix, in the order of `_encode_fix`
    {"end": true}     the end marker

A frame or status event also has "camera": camera_index, an index into the manifest's "cameras", unless that is 0.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from calibration.rig import Rig
from crackgauge_core.fileio.yaml_config import Settings
from edge.cameras import CameraSetup, MountedCamera
from edge.config import SurveyConfig
from edge.devices.nmea import Fix


class SpoolManifest(Settings, populate_by_name=True):
    """The parameters needed to survey a spool, also after a restart. The aliases are the keys in plan.json."""

    version: Literal[1] = 1
    survey_config: SurveyConfig = Field(validation_alias="survey", serialization_alias="survey")
    rig: Rig
    has_gnss: bool = Field(validation_alias="gnss", serialization_alias="gnss")
    utc_offset_ns: int  # UTC minus the sensor clock, from the system clock. The first fix supersedes it.
    recording_directory: Path | None = Field(default=None, validation_alias="record", serialization_alias="record")
    cameras: tuple[MountedCamera, ...] = ()  # Empty, and absent from the file, for a single camera.

    @property
    def camera_setup(self) -> CameraSetup:
        return self.cameras or self.rig

    def encode_json(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude=None if self.cameras else {"cameras"}).encode()


@dataclass(frozen=True)
class JpegLocation:
    segment_number: int
    offset_bytes: int
    size_bytes: int


@dataclass(frozen=True)
class CaptureRecord:
    """A frame if `jpeg_location` is set; otherwise a status event."""

    event_number: int  # Sequential from 1, over frames and status events.
    timestamp_ns: int
    distance_m: float | None  # None without a wheel encoder.
    gap_reason: str | None = None
    jpeg_location: JpegLocation | None = None
    camera_index: int = 0


@dataclass(frozen=True)
class EndMarker:
    """No further record follows."""


SpoolRecord = CaptureRecord | Fix | EndMarker


def encode_record(record: SpoolRecord) -> bytes:
    """Return one newline-terminated line of events.jsonl."""
    fields: dict[str, Any] = {}
    if isinstance(record, CaptureRecord):
        fields["shot"] = [record.event_number, record.timestamp_ns, record.distance_m]
        if record.gap_reason:
            fields["fault"] = record.gap_reason
        if location := record.jpeg_location:
            fields["at"] = [location.segment_number, location.offset_bytes, location.size_bytes]
        if record.camera_index:
            fields["camera"] = record.camera_index
    elif isinstance(record, Fix):
        fields["fix"] = _encode_fix(record)
    else:
        fields["end"] = True
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def decode_record(line: bytes) -> SpoolRecord | None:
    """Return None for a line that is empty or was truncated by a power failure."""
    try:
        fields = dict(json.loads(line))
    except (ValueError, TypeError):
        return None
    if "end" in fields:
        return EndMarker()
    if "fix" in fields:
        return _decode_fix(fields["fix"])
    if "shot" not in fields:
        return None
    event_number, timestamp_ns, distance_m = fields["shot"]
    location = None
    if "at" in fields:
        segment_number, offset_bytes, size_bytes = fields["at"]
        location = JpegLocation(segment_number=segment_number, offset_bytes=offset_bytes, size_bytes=size_bytes)
    return CaptureRecord(event_number, timestamp_ns, distance_m, fields.get("fault"), location, fields.get("camera", 0))


def _encode_fix(fix: Fix) -> list[Any]:
    return [
        fix.timestamp_ns,
        fix.time_ns,
        fix.lon,
        fix.lat,
        fix.quality,
        fix.uncertainty_m,
        fix.speed_m_s,
        fix.course_deg,
        fix.timestamp_uncertainty_s,
        fix.has_date,
    ]


def _decode_fix(values: list[Any]) -> Fix:
    return Fix(
        timestamp_ns=values[0],
        time_ns=values[1],
        lon=values[2],
        lat=values[3],
        quality=values[4],
        uncertainty_m=values[5],
        speed_m_s=values[6],
        course_deg=values[7],
        timestamp_uncertainty_s=values[8],
        has_date=values[9],
    )
