"""The sync backend for a store on a local disk or a mounted network share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.atomic import DISK_FULL_ERRNOS, flush_to_disk
from edge.store.parts import Part, compute_file_md5, read_chunks
from edge.sync.protocols import Source, SourceFileError, SyncFile
from edge.sync.rate_limiter import RateLimiter

COPY_CHUNK_BYTES = 5 << 20  # Each chunk of a download is one S3 request.


class _DirectoryBackend:
    is_metered = False

    def __init__(self, root: Path) -> None:
        self.name = str(root)
        self._root = root

    def list_files(self, directory: str) -> Iterator[SyncFile]:
        try:
            entries = list(os.scandir(self._root / directory))
        except FileNotFoundError:
            return
        is_top_directory = "/" not in directory
        for entry in entries:
            name = f"{directory}/{entry.name}"
            with suppress(FileNotFoundError):  # sealed or evicted since the scan
                if entry.is_dir():
                    if is_top_directory:
                        yield from self.list_files(name)
                elif name.endswith((".sqlite", ".json")) and (file := _describe_file(name, entry.stat())):
                    yield file


class DirectorySource(_DirectoryBackend):
    def __init__(self, root: Path, is_writable: bool) -> None:
        super().__init__(root)
        self._is_writable = is_writable

    def read_chunks(self, file: SyncFile, offset: int, chunk_bytes: int) -> Iterator[bytes]:
        try:
            yield from read_chunks(self._root / file.name, offset, chunk_bytes)
        except OSError as error:
            raise SourceFileError(f"cannot be read ({error.strerror})") from error

    def was_evicted(self, file: SyncFile) -> bool:
        return not (self._root / file.name).exists()

    def update_receipt(self, file: SyncFile, destination_name: str, is_verified: bool) -> None:
        part = Part.parse_name(self._root, file.name)
        if part is None or not self._is_writable:
            return
        if is_verified:
            part.add_receipt(destination_name)
        else:
            part.remove_receipt(destination_name)


class DirectoryDestination(_DirectoryBackend):
    def __init__(self, root: Path, instance_id: str, rate_limiter: RateLimiter | None) -> None:
        """`instance_id` separates the partial files of concurrent senders. A metered source limits its own rate."""
        super().__init__(root)
        self._instance_id = instance_id
        self._rate_limiter = rate_limiter

    def verify_copy(self, copy: SyncFile, source: Source, read_back: bool) -> bool:
        try:
            return _compute_uncached_md5(self._root / copy.name) == copy.md5
        except OSError:
            return False

    def receive_file(self, file: SyncFile, source: Source) -> SyncFile | None:
        """Append to a partial file, which a later run can resume, and rename it only after verification."""
        path = self._root / file.name
        partial_path = path.with_name(f".{path.name}.{self._instance_id}.partial")
        with self._translate_errors(partial_path):
            _create_directory(path.parent)
            with partial_path.open("ab") as output_file:
                for chunk in source.read_chunks(file, output_file.tell(), COPY_CHUNK_BYTES):
                    output_file.writelines(self._rate_limiter.limit_content(chunk) if self._rate_limiter else [chunk])
            flush_to_disk(partial_path)
            if _compute_uncached_md5(partial_path) != file.md5:
                partial_path.unlink()
                return None
            partial_path.replace(path)
            flush_to_disk(path.parent)
            return _describe_file(file.name, path.stat())

    @contextmanager
    def _translate_errors(self, partial_path: Path) -> Iterator[None]:
        try:
            yield
        except SourceFileError:
            partial_path.unlink(missing_ok=True)
            raise
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS:
                raise InputError(f"cannot write to {self._root}: {error.strerror}") from error
            partial_path.unlink(missing_ok=True)
            raise InputError(f"{self._root} is full; free disk space and run sync again") from error


def _describe_file(name: str, stat_result: os.stat_result) -> SyncFile | None:
    return SyncFile.parse_name(name, stat_result.st_size, str(stat_result.st_mtime_ns))


def _create_directory(survey_directory: Path) -> None:
    """Flush each directory that may have a new entry, up to the parent of the store."""
    if survey_directory.is_dir():
        return
    survey_directory.mkdir(parents=True, exist_ok=True)
    for directory in survey_directory.parents[:3]:
        with suppress(PermissionError):  # On a network share, the store's parent may be unreadable.
            flush_to_disk(directory)


def _compute_uncached_md5(path: Path) -> str:
    """Drop the file from the page cache first, so that the checksum reflects the data on the disk."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return compute_file_md5(path)
