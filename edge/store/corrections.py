"""Reviewers' decisions about cracks, stored beside the results.

    STORE/corrections/<survey>/<time_ns>-<md5>.json

Each action of a reviewer is one immutable file, so two stores merge by copying. The latest correction of a crack
applies. A version 1 file is one decision on a detected crack; a version 2 file lists any number of corrections.
"""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from loguru import logger

from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.atomic import write_atomically
from edge.store.records import Profile, StoredCrack
from edge.store.schema import TABLES

FORMAT_VERSION = 2
JSON_KEYS = ("survey", "edition", "crack", "verdict", "reason", "type", "time_ns")  # in the order of the fields
REJECTION_REASONS = ("sealed", "joint", "shadow", "other")
# "cleared" reverts an earlier decision, and "removed" deletes a manual crack permanently.
VERDICTS = ("cleared", "accepted", "rejected", "removed")
MANUAL_IDS = range(1 << 40, 1 << 52)  # above every detected crack's, and exact as a float


@dataclass(frozen=True)
class ManualCrack:
    """A crack that a reviewer drew, or a part of one that a reviewer split. It belongs to every edition."""

    record: StoredCrack
    profile: Profile
    parent_id: int | None = None  # the crack that it was split from


@dataclass(frozen=True)
class Correction:
    survey: str
    edition: str
    crack: int  # `StoredCrack.id` in that edition
    verdict: str
    reason: str | None = None  # only for a rejected crack
    type: str | None = None  # the corrected type of an accepted crack
    time_ns: int = field(default_factory=time.time_ns)
    manual_crack: ManualCrack | None = None  # set by the correction that creates the crack

    def __post_init__(self) -> None:
        if not (isinstance(self.crack, int) and isinstance(self.time_ns, int) and isinstance(self.edition, str)):
            raise ValueError(f"edition must be a string, and crack and time_ns must be integers, in {self}")
        if self.verdict not in VERDICTS:
            raise ValueError(f"verdict {self.verdict!r} must be one of {', '.join(VERDICTS)}")
        if self.verdict == "rejected" and self.reason not in REJECTION_REASONS:
            raise ValueError(f"reason {self.reason!r} must be one of {', '.join(REJECTION_REASONS)}")
        if self.verdict != "rejected" and self.reason is not None:
            raise ValueError(f"reason {self.reason!r} requires the verdict 'rejected', not {self.verdict!r}")
        if self.type is not None and self.type not in CRACK_TYPES:
            raise ValueError(f"type {self.type!r} must be one of {', '.join(CRACK_TYPES)}")
        if self.type is not None and self.verdict != "accepted":
            raise ValueError(f"type {self.type!r} requires the verdict 'accepted', not {self.verdict!r}")


def save_correction(root: Path, *corrections: Correction) -> None:
    """Write the corrections of one action, all of one survey, atomically."""
    first_correction = corrections[0]
    document = {"version": FORMAT_VERSION, "corrections": [_serialize_correction(item) for item in corrections]}
    if len(corrections) == 1 and first_correction.crack not in MANUAL_IDS:
        document = {"version": 1, **_serialize_correction(first_correction)}  # Earlier releases can read it.
    content = json.dumps(document).encode()
    write_atomically(
        root / "corrections" / first_correction.survey / f"{first_correction.time_ns}-{_compute_md5(content)}.json",
        content,
    )


def read_corrections(root: Path, survey_id: str) -> list[Correction]:
    """Return the survey's corrections, oldest first. A damaged file is skipped with a warning."""
    corrections = []
    for path in sorted((root / "corrections" / survey_id).glob("[!.]*.json")):
        try:
            corrections += _read_file(path)
        except (KeyError, TypeError, ValueError) as error:
            logger.warning(f"{path} is damaged ({error}); skipping this correction")
    return sorted(corrections, key=lambda correction: correction.time_ns)


def _read_file(path: Path) -> list[Correction]:
    content = path.read_bytes()
    if _compute_md5(content) not in path.stem:
        raise ValueError("checksum mismatch")
    values = dict(json.loads(content))
    version = values.get("version", 0)
    if version > FORMAT_VERSION:
        raise SetupError(
            f"{path} has version {version}, and this crackgauge reads up to {FORMAT_VERSION}; upgrade crackgauge"
        )
    return [_parse_correction(item) for item in (values["corrections"] if version > 1 else [values])]


def _serialize_correction(correction: Correction) -> dict[str, Any]:
    values = dict(zip(JSON_KEYS, astuple(correction), strict=False))
    if crack := correction.manual_crack:
        values["manual_crack"] = {
            "record": _serialize_record(crack.record),
            "profile": _serialize_record(crack.profile),
            "parent_id": crack.parent_id,
        }
    return values


def _parse_correction(values: dict[str, Any]) -> Correction:
    manual_crack = None
    if crack := values.get("manual_crack"):
        record = StoredCrack(*_parse_record(StoredCrack, crack["record"]))
        manual_crack = ManualCrack(record, Profile(*_parse_record(Profile, crack["profile"])), crack["parent_id"])
    fields: Sequence[Any] = [*(values[key] for key in JSON_KEYS), manual_crack]
    return Correction(*fields)


def _serialize_record(record: StoredCrack | Profile) -> dict[str, Any]:
    """Use the column names of the record's table, and hexadecimal for a blob."""
    pairs = zip(TABLES[type(record)].column_names, astuple(record), strict=True)
    return {name: value.hex() if isinstance(value, bytes) else value for name, value in pairs}


def _parse_record(record_type: type, values: dict[str, Any]) -> list[Any]:
    """A column that was added after the file was written is null."""
    pairs = ((column.sql_type, values.get(column.name)) for column in TABLES[record_type].columns)
    return [bytes.fromhex(value) if sql_type == "BLOB" and value else value for sql_type, value in pairs]


def _compute_md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
