"""The unit of transfer, an immutable file with its checksum in its name, and the interfaces of the backends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from edge.store.parts import OPEN_MARKER, SURVEY_ID_PATTERN, Part

FILE_KINDS = ("corrections", "results", "pictures", "imagery", "frames")  # in transfer order
LOW_PRIORITY_KINDS = ("pictures", "imagery", "frames")
TOP_DIRECTORIES = ("corrections", "surveys")
_CORRECTION_NAME_PATTERN = re.compile(
    rf"corrections/(?P<survey>{SURVEY_ID_PATTERN})/[A-Za-z0-9_-]{{1,80}}-(?P<md5>[0-9a-f]{{32}})\.json"
)


@dataclass(frozen=True)
class SyncFile:
    name: str  # the relative path, which is the same in every store and bucket
    survey_id: str
    kind: str
    md5: str  # the expected checksum, from the name
    size_bytes: int
    revision: str  # the file's modification time, or the object's ETag

    @staticmethod
    def parse_name(name: str, size_bytes: int, revision: str) -> "SyncFile | None":
        """Return None unless `name` is a part or a correction, which prevents path traversal."""
        if part := Part.parse_name(Path(), name):
            return SyncFile(name, part.survey, part.kind, part.md5, size_bytes, revision)
        if match := _CORRECTION_NAME_PATTERN.fullmatch(name):
            return SyncFile(name, match["survey"], "corrections", match["md5"], size_bytes, revision)
        return None

    @property
    def is_open(self) -> bool:
        return self.md5 == OPEN_MARKER

    @property
    def directory(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def fingerprint(self) -> str:
        """Changes when this copy is modified. The state database stores it."""
        return f"{self.size_bytes} {self.revision}"


class SourceFileError(Exception):
    """One source file is damaged or unreadable. The transfer of other files continues."""


class ChecksumMismatchError(SourceFileError):
    def __init__(self) -> None:
        super().__init__("is damaged: its MD5 checksum does not match its name")


class Backend(Protocol):
    name: str
    is_metered: bool  # Listing and reading count against the daily cap, so the synchronizer minimizes them.

    def list_files(self, directory: str) -> Iterator[SyncFile]:
        """Yield the files under a directory such as `surveys` or `surveys/<survey>`."""


class Source(Backend, Protocol):
    def read_chunks(self, file: SyncFile, offset: int, chunk_bytes: int) -> Iterator[bytes]:
        """Yield the content from `offset`. Raise `SourceFileError` if it cannot be read."""

    def was_evicted(self, file: SyncFile) -> bool:
        """Return True if the daemon has deleted `file` since it was listed."""

    def update_receipt(self, file: SyncFile, destination_name: str, is_verified: bool) -> None:
        """Record whether the destination holds a verified copy, if this source keeps receipts."""


class Destination(Backend, Protocol):
    def verify_copy(self, copy: SyncFile, source: Source, read_back: bool) -> bool:
        """Return True if `copy` is intact. With `read_back`, hash its content and ignore server checksums."""

    def receive_file(self, file: SyncFile, source: Source) -> SyncFile | None:
        """Transfer `file`. Return the verified copy, or None if verification failed."""
