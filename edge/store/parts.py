"""Parts: the SQLite files of a store.

    STORE/surveys/<survey>/<edition>-<sequence>-<kind>-<md5>.sqlite    closed and immutable
    STORE/surveys/<survey>/<edition>-<sequence>-<kind>-open.sqlite     being written

An edition is one set of results for a survey. The drive writes the first, and reprocessing adds others.
"""

import hashlib
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from crackgauge_core.fileio.atomic import DISK_FULL_ERRNOS, flush_to_disk, write_atomically
from edge.store.schema import PART_KINDS
from edge.store.sql import check_schema_version

SURVEY_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}"
OPEN_MARKER = "open"  # replaces the checksum in the name of an open part
QUARANTINE_DIRECTORY_NAME = "damaged"
UNNAMED_DESTINATION = "an unnamed destination"  # of a receipt that was written on a full disk
BUSY_TIMEOUT_S = 30
READ_CHUNK_BYTES = 1 << 20
_PART_NAME_PATTERN = re.compile(
    rf"surveys/(?P<survey>{SURVEY_ID_PATTERN})/(?P<edition>\d{{3}}[a-z0-9]{{0,16}})-(?P<sequence>\d{{6}})"
    rf"-(?P<kind>{'|'.join(PART_KINDS)})-(?P<md5>[0-9a-f]{{32}}|{OPEN_MARKER})\.sqlite"
)


@dataclass(frozen=True, order=True)
class Part:
    root: Path
    survey: str
    edition: str  # a three-digit sequence number, then a tag that prevents collisions between machines
    sequence: int
    kind: str  # one of `PART_KINDS`
    md5: str = OPEN_MARKER  # checksum of the closed file

    @staticmethod
    def parse_name(root: Path, name: str) -> "Part | None":
        """Parse a path relative to the store `root`. Return None for any other name, which prevents path traversal."""
        match = _PART_NAME_PATTERN.fullmatch(name)
        if match is None:
            return None
        return Part(root, match["survey"], match["edition"], int(match["sequence"]), match["kind"], match["md5"])

    @property
    def name(self) -> str:
        """The relative path, which is the same in every store and bucket."""
        return f"surveys/{self.survey}/{self.edition}-{self.sequence:06}-{self.kind}-{self.md5}.sqlite"

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def is_closed(self) -> bool:
        return self.md5 != OPEN_MARKER

    @property
    def _receipt_path(self) -> Path:
        return self.path.with_suffix(".sent")

    def read_receipts(self) -> list[str]:
        """Return the destinations that hold a verified copy. A receipt makes an image or frame part evictable."""
        if not self._receipt_path.exists():
            return []
        return self._receipt_path.read_text("utf-8").splitlines() or [UNNAMED_DESTINATION]

    def add_receipt(self, destination: str) -> None:
        """Record a copy at `destination`. The caller must have verified it against `md5`."""
        destinations = set(self.read_receipts())
        if destination not in destinations:
            self._write_receipts(destinations - {UNNAMED_DESTINATION} | {destination})

    def remove_receipt(self, destination: str) -> None:
        """Record that the copy at `destination` is missing or damaged."""
        destinations = set(self.read_receipts())
        if destinations & {destination, UNNAMED_DESTINATION}:
            self._write_receipts(destinations - {destination, UNNAMED_DESTINATION})

    def _write_receipts(self, destinations: set[str]) -> None:
        if not destinations:
            self._receipt_path.unlink(missing_ok=True)
            flush_to_disk(self.path.parent)
            return
        try:
            write_atomically(self._receipt_path, "\n".join(sorted(destinations)).encode())
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS:
                raise
            write_atomically(self._receipt_path, b"")  # An empty file needs no data block.

    def quarantine_files(self) -> None:
        """Move the part and its journal files to STORE/damaged, where they remain available for recovery."""
        directory = self.root / QUARANTINE_DIRECTORY_NAME / f"{self.survey}-{secrets.token_hex(3)}"
        directory.mkdir(parents=True)
        for path in sorted(self.path.parent.glob(f"{self.path.name}*"), reverse=True):
            path.rename(directory / path.name)
        flush_to_disk(self.path.parent)

    @contextmanager
    def open_read_only(self) -> Iterator[sqlite3.Connection]:
        """Raise `sqlite3.DatabaseError` if the file is damaged. The writer cannot seal a part while it is read."""
        part = self._resolve_renamed_part()
        # SQLite requires the server name of a Windows UNC path in the URI's path, after an empty authority.
        uri = re.sub(r"^file://(?!/)", "file:////", part.path.absolute().as_uri())
        uri += "?immutable=1" if part.is_closed else "?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            check_schema_version(connection, part.path)
            yield connection

    def _resolve_renamed_part(self) -> "Part":
        """Return the closed part if the writer has sealed this one since it was listed."""
        if self.is_closed or self.path.exists():
            return self
        paths = self.path.parent.glob(self.path.name.replace(f"-{OPEN_MARKER}.", "-*."))
        return next(_parse_paths(self.root, paths), self)


def _parse_paths(root: Path, paths: Iterable[Path]) -> Iterator[Part]:
    for path in paths:
        if part := Part.parse_name(root, path.relative_to(root).as_posix()):
            yield part


def list_parts(root: Path, survey_glob: str = "*") -> list[Part]:
    """Return the parts sorted by survey, edition and sequence. Other files are ignored."""
    return sorted(_parse_paths(root, root.glob(f"surveys/{survey_glob}/*.sqlite")))


def compute_md5(chunks: Iterable[bytes]) -> str:
    """Return the hex digest. MD5 is used because S3 servers verify it; it detects corruption, not tampering."""
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def compute_file_md5(path: Path) -> str:
    return compute_md5(read_chunks(path))


def read_chunks(path: Path, offset: int = 0, chunk_bytes: int = READ_CHUNK_BYTES) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        while chunk := file.read(chunk_bytes):
            yield chunk
