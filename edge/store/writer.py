"""Write one edition of one survey. A crash at any moment leaves the state of the last commit."""

import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from loguru import logger

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.atomic import flush_to_disk, replace_atomically
from edge.store import sql
from edge.store.parts import BUSY_TIMEOUT_S, QUARANTINE_DIRECTORY_NAME, Part, compute_file_md5, list_parts
from edge.store.records import Progress, Record, StoredCrack, SurveyMetadata
from edge.store.schema import PART_KINDS, TABLES

MAX_PART_BYTES = 64 << 20
MAX_PART_AGE_S = 300.0  # Only closed parts can be synchronized during a drive.
SEAL_POLL_INTERVAL_S = 0.02
RESULTS_PAGE_BYTES = 4096
IMAGE_PAGE_BYTES = 32768


def create_edition_name(root: Path, survey_id: str, tag: str = "") -> str:
    """Return an edition name that sorts after all editions of the survey. `tag` defaults to a random suffix."""
    last_edition_number = max((int(part.edition[:3]) for part in list_parts(root, survey_id)), default=0)
    return f"{last_edition_number + 1:03}{tag or secrets.token_hex(2)}"


def _create_part_file(part: Part, metadata: SurveyMetadata) -> None:
    is_results = part.kind == "results"
    with replace_atomically(part.path) as temporary_path, closing(sqlite3.connect(temporary_path)) as connection:
        connection.execute(f"PRAGMA page_size = {RESULTS_PAGE_BYTES if is_results else IMAGE_PAGE_BYTES}")
        connection.execute(f"PRAGMA auto_vacuum = {'INCREMENTAL' if is_results else 'NONE'}")
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        with connection:
            sql.initialize_part(connection, part.kind, metadata)
        connection.execute("PRAGMA journal_mode = WAL")
    flush_to_disk(part.root / "surveys")
    flush_to_disk(part.root)


class _OpenPart:
    """A write connection to an existing part file."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._open_time_s = time.monotonic()
        self.connection = sqlite3.connect(part.path, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
        try:
            sql.check_schema_version(self.connection, part.path)
            self.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if self.connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("PRAGMA quick_check failed")
            sql.check_metadata_table(self.connection)
            sql.add_missing_schema(self.connection, part.kind)
        except BaseException:
            self.connection.close()
            raise

    def exceeds_limits(self, max_age_s: float) -> bool:
        return self._part.path.stat().st_size > MAX_PART_BYTES or time.monotonic() - self._open_time_s > max_age_s

    def try_seal(self, timeout_s: float) -> bool:
        """Merge the WAL into the file and rename it with its checksum. Return False if a reader blocks that."""
        deadline_s = time.monotonic() + timeout_s
        with suppress(sqlite3.OperationalError):  # A full disk must not prevent sealing.
            self.connection.executescript("PRAGMA incremental_vacuum")  # frees the pages of old checkpoints
        while not self._try_disable_journal():
            if time.monotonic() > deadline_s:
                return False
            time.sleep(SEAL_POLL_INTERVAL_S)
        self.connection.close()
        path = self._part.path
        flush_to_disk(path)
        path.rename(replace(self._part, md5=compute_file_md5(path)).path)
        flush_to_disk(path.parent)
        return True

    def _try_disable_journal(self) -> bool:
        try:
            # Other modes can leave a hot journal after a crash, which a read-only connection cannot roll back.
            self.connection.execute("PRAGMA journal_mode = OFF")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            return False
        return True


class EditionWriter:
    """Creates or resumes an edition. `progress` and `checkpoint` hold the values of its last commit."""

    def __init__(
        self, root: Path, metadata: SurveyMetadata, edition: str, max_part_age_s: float = MAX_PART_AGE_S
    ) -> None:
        self.root = root
        self.metadata = metadata
        self.edition = edition
        self.progress = Progress()
        self.checkpoint = b""
        self._max_part_age_s = max_part_age_s
        self._pending_records: dict[type, list[Record]] = defaultdict(list)
        self._open_parts: dict[str, _OpenPart] = {}
        parts = [part for part in list_parts(root, metadata.survey) if part.edition == edition]
        self._last_sequence = max((part.sequence for part in parts), default=0)
        with self._translate_errors():
            for part in parts:
                if not part.is_closed:
                    self._reopen_part(part)
            for part in reversed(parts):
                if part.kind == "results" and part.path.exists() and self._try_load_checkpoint(part):
                    break

    def add_records(self, *records: Record) -> None:
        """Buffer `records` until the next commit."""
        for record in records:
            self._pending_records[type(record)].append(record)

    def commit(self, progress: Progress, checkpoint: bytes = b"") -> None:
        """Write the buffered records with `checkpoint`, the caller's opaque resume data. Seal a finished edition."""
        crack_count = self.progress.crack_count + len(self._pending_records.get(StoredCrack, ()))
        progress = replace(progress, crack_count=crack_count)
        self.add_records(progress)
        with self._translate_errors():
            # Results commit last. After a crash before that, the resumed survey rewrites the images and frames.
            for kind in reversed(PART_KINDS):
                self._commit_part(kind, checkpoint)
        self.progress = progress
        self.checkpoint = checkpoint
        self.seal_parts(force=progress.finished)

    def seal_parts(self, force: bool = True) -> None:
        """Close parts permanently, so that they can be synchronized. Call this only directly after a commit.

        Unless `force` is set, close only the parts that exceed the size or age limit and have no reader.
        """
        timeout_s = BUSY_TIMEOUT_S if force else 0
        with self._translate_errors():
            for kind in reversed(PART_KINDS):
                part = self._open_parts.get(kind)
                if part and (force or part.exceeds_limits(self._max_part_age_s)) and part.try_seal(timeout_s):
                    del self._open_parts[kind]

    def close(self) -> None:
        """Close the connections without sealing. Uncommitted records are discarded."""
        for part in self._open_parts.values():
            part.connection.close()
        self._open_parts.clear()

    def _commit_part(self, kind: str, serialized_checkpoint: bytes) -> None:
        record_types = [record_type for record_type in self._pending_records if TABLES[record_type].part_kind == kind]
        if not record_types:
            return
        with self._connect_to_part(kind) as connection:
            if kind == "results":
                connection.execute("DELETE FROM progress")
                if not connection.execute("UPDATE checkpoint SET state = ?", (serialized_checkpoint,)).rowcount:
                    row = (self.progress.to_m, serialized_checkpoint)
                    connection.execute("INSERT INTO checkpoint (after_m, state) VALUES (?, ?)", row)
            for record_type in record_types:
                sql.insert_records(connection, self._pending_records.pop(record_type))

    def _connect_to_part(self, kind: str) -> sqlite3.Connection:
        """Create the next part if none of this kind is open."""
        if kind not in self._open_parts:
            self._last_sequence += 1
            part = Part(self.root, self.metadata.survey, self.edition, self._last_sequence, kind)
            _create_part_file(part, self.metadata)
            self._open_parts[kind] = _OpenPart(part)
        return self._open_parts[kind].connection

    def _reopen_part(self, part: Part) -> None:
        try:
            self._open_parts[part.kind] = _OpenPart(part)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and "no such table" not in str(error):
                raise  # The disk is full or failing; the file itself may be intact.
            logger.error(f"{part.path} is damaged ({error}); moving it to {self.root / QUARANTINE_DIRECTORY_NAME}")
            part.quarantine_files()

    def _try_load_checkpoint(self, part: Part) -> bool:
        """Return False if the part is damaged or has no commit."""
        with suppress(sqlite3.DatabaseError), part.open_read_only() as connection:
            if progress := next(sql.select_records(connection, Progress), None):
                (self.checkpoint,) = connection.execute("SELECT state FROM checkpoint").fetchone()
                self.progress = progress
                return True
        return False

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot write to the store {self.root}: {error}") from error


def seal_abandoned_parts(root: Path) -> None:
    """Seal the parts that a killed daemon left open. The caller must hold the store's lock.

    Reprocessed editions are skipped: `reprocess` does not take that lock, so it may still be writing them.
    """
    editions = {
        (part.survey, part.edition) for part in list_parts(root) if not (part.is_closed or _is_reprocessed(part))
    }
    for survey_id, edition in sorted(editions):
        with closing(EditionWriter(root, SurveyMetadata(survey_id), edition)) as writer:
            writer.seal_parts()


def _is_reprocessed(part: Part) -> bool:
    with suppress(sqlite3.DatabaseError), part.open_read_only() as connection:
        return any(metadata.source == "reprocess" for metadata in sql.select_records(connection, SurveyMetadata))
    return False
