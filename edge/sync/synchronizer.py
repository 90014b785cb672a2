"""Select the files to transfer, order them by priority, and record verified copies."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from loguru import logger
from tqdm import tqdm

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.state_database import StateDatabase
from edge.store.parts import READ_CHUNK_BYTES, compute_md5
from edge.sync.protocols import (
    FILE_KINDS,
    LOW_PRIORITY_KINDS,
    TOP_DIRECTORIES,
    ChecksumMismatchError,
    Destination,
    Source,
    SourceFileError,
    SyncFile,
)
from edge.sync.rate_limiter import BYTES_PER_MB, DailyCapError, RateLimiter

MAX_TRANSFER_ATTEMPTS = 3  # for a copy that fails verification
RESCAN_INTERVAL_S = 60.0  # New results of a running survey are queued ahead of a backlog of images.
MAX_AUDITED_FILES = 500  # Verified copies to list again in each run, if the destination is metered.
VERIFIED_TOPIC = "verified"  # in the state database: file name to the fingerprint of its verified copy
AUDIT_TOPIC = "audited"  # in the state database: directory to the value of the audit counter at its last audit
AUDIT_COUNTER_KEY = ("self", "turn")


@dataclass
class SyncResult:
    """The field names are the keys of `sync --json`."""

    destination: str = ""
    sent: int = 0
    sent_bytes: int = 0
    already_there: int = 0
    waiting: int = 0  # files not sent because of the daily cap, an error or --up-to
    waiting_bytes: int = 0
    still_open: int = 0  # parts that are still being written
    capped: bool = False
    busy: bool = False  # another sync holds the lock, so nothing was done
    faults: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if self.busy:
            return f"Another sync to {self.destination} is running, so this one did nothing"
        lines = [
            f"Files sent to {self.destination}: {self.sent} ({self.sent_bytes / BYTES_PER_MB:.1f} MB), already there: "
            f"{self.already_there}, waiting: {self.waiting} ({self.waiting_bytes / BYTES_PER_MB:.1f} MB)"
        ]
        if not (self.sent or self.already_there or self.waiting or self.still_open or self.capped or self.faults):
            lines.append("There is no survey in --store. A store is the directory that contains `surveys`")
        if self.capped:
            lines.append("The daily cap is reached. The remaining files can be sent after midnight UTC")
        if self.still_open:
            lines.append(f"Not sent because their survey has not closed them yet: {self.still_open}")
        return "\n".join(lines)


@dataclass
class Synchronizer:
    source: Source
    destination: Destination
    state_database: StateDatabase
    rate_limiter: RateLimiter
    kinds: Collection[str]
    survey_ids: Collection[str]  # empty selects all surveys
    read_back: bool  # hash the content of every existing copy

    def __post_init__(self) -> None:
        self._result = SyncResult(self.destination.name)
        self._source_files: dict[str, SyncFile] = {}
        self._destination_files: dict[str, SyncFile] = {}  # as listed, whether verified or not
        self._queue: list[SyncFile] = []  # highest priority last

    def sync_files(self) -> SyncResult:
        """Transfer the selected files by priority until done, the daily cap, or an error of the destination."""
        result = self._result
        try:
            self._enqueue_files(self._scan_source())
            if missing_ids := set(self.survey_ids) - {file.survey_id for file in self._source_files.values()}:
                result.faults.append(f"{self.source.name} has no closed files of {', '.join(sorted(missing_ids))}")
            self._process_queue()
        except DailyCapError:
            result.capped = True
        except InputError as error:
            result.faults.append(str(error))
        pending_files = [file for file in self._source_files.values() if not self._get_verified_fingerprint(file)]
        result.waiting = len(pending_files)
        result.waiting_bytes = sum(file.size_bytes for file in pending_files)
        result.already_there = len(self._source_files) - result.waiting - result.sent
        return result

    def _scan_source(self) -> list[SyncFile]:
        """Return the closed files that have appeared since the previous scan."""
        files = [file for directory in TOP_DIRECTORIES for file in self.source.list_files(directory)]
        if not files and self.source.is_metered:  # A mistyped bucket prefix gives an empty listing, not an error.
            raise InputError(f"there is no store in {self.source.name}")
        files = [file for file in files if not self.survey_ids or file.survey_id in self.survey_ids]
        self._result.still_open = sum(file.is_open for file in files)
        new_files = [file for file in files if not file.is_open and file.name not in self._source_files]
        self._source_files.update((file.name, file) for file in new_files)
        return new_files

    def _enqueue_files(self, files: list[SyncFile]) -> None:
        """Audit the destination, least recently audited directory first, and queue files with no verified copy.

        The destination's listing overrides the state database, because a disk can be replaced or an object deleted.
        """
        files_by_directory: dict[str, list[SyncFile]] = defaultdict(list)
        for file in files:
            files_by_directory[file.directory].append(file)
        self.rate_limiter.is_low_priority = False
        is_audit_limited = self.destination.is_metered and not self.read_back
        audited_count = 0
        directories = sorted(files_by_directory, key=lambda name: self.state_database.get_value(AUDIT_TOPIC, name, 0))
        for directory in directories:
            directory_files = files_by_directory[directory]
            was_synced = all(
                self._get_verified_fingerprint(file) for file in directory_files if file.kind in self.kinds
            )
            if was_synced and is_audit_limited and audited_count >= MAX_AUDITED_FILES:
                continue
            unverified_files = self._audit_directory(directory, directory_files)
            self._queue += [file for file in unverified_files if file.kind in self.kinds]
            if was_synced and not unverified_files:  # A failed audit does not count toward the limit.
                audited_count += len(directory_files)
        self._queue.sort(key=lambda file: (FILE_KINDS.index(file.kind), file.name), reverse=True)

    def _audit_directory(self, directory: str, files: list[SyncFile]) -> list[SyncFile]:
        """Update the receipts of `files` from the destination's listing. Return those to verify or transfer."""
        self._destination_files.update((copy.name, copy) for copy in self.destination.list_files(directory))
        unverified_files = []
        for file in files:
            copy = self._destination_files.get(file.name)
            if copy and copy.fingerprint == self._get_verified_fingerprint(file):
                self.source.update_receipt(file, self.destination.name, is_verified=True)
                if not self.read_back:
                    continue
            else:
                self._mark_copy_unverified(file)
            unverified_files.append(file)
        audit_counter = self.state_database.get_value(*AUDIT_COUNTER_KEY, 0) + 1
        self.state_database.set_value(AUDIT_TOPIC, directory, audit_counter)
        self.state_database.set_value(*AUDIT_COUNTER_KEY, audit_counter)
        return unverified_files

    def _process_queue(self) -> None:
        last_scan_time_s = time.monotonic()
        total_bytes = sum(file.size_bytes for file in self._queue)
        with tqdm(total=total_bytes, unit="B", unit_scale=True, leave=False, disable=None) as progress_bar:
            while self._queue:
                file = self._queue.pop()
                self.rate_limiter.is_low_priority = file.kind in LOW_PRIORITY_KINDS
                try:
                    if not self._verify_existing_copy(file):
                        self._transfer_file(file)
                except SourceFileError as error:
                    if self.source.was_evicted(file):  # Another destination has a verified copy.
                        del self._source_files[file.name]
                    else:
                        self._result.faults.append(f"{file.name} in {self.source.name} {error}")
                progress_bar.update(file.size_bytes)
                if not self.source.is_metered and time.monotonic() - last_scan_time_s >= RESCAN_INTERVAL_S:
                    self._enqueue_files(self._scan_source())
                    last_scan_time_s = time.monotonic()

    def _verify_existing_copy(self, file: SyncFile) -> bool:
        copy = self._destination_files.get(file.name)
        if copy is None:
            return False
        if self.destination.verify_copy(copy, self.source, self.read_back):
            self._mark_copy_verified(file, copy)
            return True
        logger.warning(f"{file.name} in {self.destination.name} is damaged; sending it again")
        self._mark_copy_unverified(file)
        return False

    def _transfer_file(self, file: SyncFile) -> None:
        for _ in range(MAX_TRANSFER_ATTEMPTS):
            if copy := self.destination.receive_file(file, self.source):
                self._mark_copy_verified(file, copy)
                self._result.sent += 1
                self._result.sent_bytes += file.size_bytes
                return
            if not self.source.is_metered and not self._is_source_intact(file):
                raise ChecksumMismatchError
        if self.source.is_metered:  # Every download had the wrong checksum.
            raise ChecksumMismatchError
        raise InputError(
            f"{self.destination.name} corrupted {file.name} in {MAX_TRANSFER_ATTEMPTS} attempts; check its disk"
        )

    def _is_source_intact(self, file: SyncFile) -> bool:
        return compute_md5(self.source.read_chunks(file, 0, READ_CHUNK_BYTES)) == file.md5

    def _get_verified_fingerprint(self, file: SyncFile) -> str | None:
        return self.state_database.get_value(VERIFIED_TOPIC, file.name)

    def _mark_copy_verified(self, file: SyncFile, copy: SyncFile) -> None:
        """A receipt permits eviction of the source file, so it is written last."""
        self.state_database.set_value(VERIFIED_TOPIC, file.name, copy.fingerprint)
        self.source.update_receipt(file, self.destination.name, is_verified=True)

    def _mark_copy_unverified(self, file: SyncFile) -> None:
        """A receipt permits eviction of the source file, so it is removed first."""
        self.source.update_receipt(file, self.destination.name, is_verified=False)
        self.state_database.delete_value(VERIFIED_TOPIC, file.name)
