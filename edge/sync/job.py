"""Validate the options of `crackgauge sync`, create the backends, and run the synchronizer."""

import math
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.state_database import DatabaseLockedError, StateDatabase, open_state_database
from edge.sync.directory_backend import DirectoryDestination, DirectorySource
from edge.sync.protocols import FILE_KINDS, Destination, Source
from edge.sync.rate_limiter import BYTES_PER_MB, Clock, RateLimiter
from edge.sync.synchronizer import Synchronizer, SyncResult

REMOVABLE_MEDIA_PATH = Path("/media")
MOUNT_POINT_KEY = ("self", "mount")  # in the state database


@dataclass(frozen=True)
class _S3Url:
    bucket: str
    prefix: str  # empty, or ends with a slash

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


def sync_store(
    store: str | Path,
    to: str | Path,
    *,
    up_to: str = "frames",
    surveys: Collection[str] = (),
    rate_mb_s: float | None = None,
    daily_cap_mb: float | None = None,
    verify: bool = False,
    mount: Path | None = None,
    endpoint_url: str | None = None,
    clock: Clock = time,
) -> SyncResult:
    """Copy the files of `store` that `to` lacks. One of them may be `s3://BUCKET/PREFIX`.

    The parameters are the command's options. Transfer errors are returned in `SyncResult.faults`, not raised.
    """
    source_location = _parse_location("--store", store)
    destination_location = _parse_location("--to", to)
    bytes_per_s = _convert_limit_to_bytes("--rate-mb-s", rate_mb_s)
    bytes_per_day = _convert_limit_to_bytes("--daily-cap-mb", daily_cap_mb)
    _check_locations(source_location, destination_location, mount)

    s3_url = next((url for url in (source_location, destination_location) if isinstance(url, _S3Url)), None)
    if s3_url:
        from edge.sync.s3_backend import S3Backend
        from edge.sync.s3_client import S3Client

        client = S3Client(str(s3_url), endpoint_url, clock)
    source_name = str(source_location) if isinstance(source_location, Path) else client.name
    destination_name = str(destination_location) if isinstance(destination_location, Path) else client.name

    is_source_writable = isinstance(source_location, Path) and os.access(source_location, os.W_OK)
    state_location = source_location if is_source_writable else destination_location
    state_root = state_location if isinstance(state_location, Path) else None
    job_name = f"to {destination_name}" if is_source_writable else f"from {source_name}"
    try:
        with open_state_database(state_root, job_name) as state_database:
            rate_limiter = RateLimiter(state_database, bytes_per_s, bytes_per_day, clock)
            source: Source
            destination: Destination
            if s3_url:
                source = destination = S3Backend(client, s3_url.bucket, s3_url.prefix, state_database, rate_limiter)
            if isinstance(source_location, Path):
                source = DirectorySource(source_location, is_source_writable)
            if isinstance(destination_location, Path):
                _prepare_destination(destination_location, mount, state_database)
                write_limiter = None if source.is_metered else rate_limiter
                destination = DirectoryDestination(destination_location, state_database.instance_id, write_limiter)
            kinds = FILE_KINDS[: FILE_KINDS.index(up_to) + 1]
            return Synchronizer(source, destination, state_database, rate_limiter, kinds, surveys, verify).sync_files()
    except DatabaseLockedError:
        return SyncResult(destination_name, busy=True)


def _parse_location(option: str, value: str | Path) -> Path | _S3Url:
    """Error messages omit `value`, because it may contain a password."""
    text = str(value).strip()
    if not text:
        raise SetupError(f"{option} is empty; specify a directory or s3://BUCKET/PREFIX")
    if not re.match(r"[A-Za-z][A-Za-z0-9+]+:[/\\]|s3:", text, re.IGNORECASE):
        return Path(text).expanduser().resolve()
    if match := re.fullmatch(r"s3://([\w.-]+)(/[^?@\x00-\x1f]*)?", text, re.IGNORECASE | re.ASCII):
        components = [component for component in (match[2] or "").split("/") if component]
        if {".", ".."}.isdisjoint(components):
            return _S3Url(match[1], "".join(f"{component}/" for component in components))
    raise SetupError(
        f"{option} must be a directory or s3://BUCKET/PREFIX. Mount a network share first; specify a server with "
        "--endpoint-url; set credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    )


def _convert_limit_to_bytes(option: str, limit_mb: float | None) -> float:
    if limit_mb is None:
        return math.inf
    if not limit_mb > 0:  # also rejects NaN
        raise SetupError(f"{option} is {limit_mb:g} and must be above 0; omit it for no limit")
    return limit_mb * BYTES_PER_MB


def _check_locations(source: Path | _S3Url, destination: Path | _S3Url, mount_point: Path | None) -> None:
    if isinstance(source, _S3Url) and isinstance(destination, _S3Url):
        raise SetupError("--store and --to are both buckets; sync to a directory first, then from that directory")
    if isinstance(source, Path) and not source.is_dir():
        raise InputError(f"there is no store at {source}")
    if isinstance(source, Path) and isinstance(destination, Path):
        _check_paths_disjoint(source, destination)
    if mount_point:
        if isinstance(destination, _S3Url):
            raise SetupError(f"--mount requires a directory in --to, not {destination}")
        _check_mounted(destination, mount_point.resolve())


def _check_paths_disjoint(source: Path, destination: Path) -> None:
    """A store that is synchronized to itself would get receipts, and then evict its only copies."""
    path_pairs = [(source, path) for path in (destination, *destination.parents)]
    path_pairs.append((source / "surveys", destination / "surveys"))
    if any(
        first_path.exists() and second_path.exists() and first_path.samefile(second_path)
        for first_path, second_path in path_pairs
    ):
        raise SetupError(f"--to {destination} is the store itself or is inside it; choose another directory")


def _check_mounted(destination: Path, mount_point: Path) -> None:
    if not destination.is_relative_to(mount_point):
        raise SetupError(f"--to {destination} is not under --mount {mount_point}")
    if not os.path.ismount(mount_point):
        raise InputError(f"no disk is mounted at {mount_point}; if {destination} is on another disk, specify --mount")


def _prepare_destination(destination: Path, mount_point: Path | None, state_database: StateDatabase) -> None:
    """Require the mount point of the previous run: without its disk, `destination` would be on the system disk."""
    previous_mount_point = state_database.get_value(*MOUNT_POINT_KEY)
    if previous_mount_point and not mount_point:
        _check_mounted(destination, Path(previous_mount_point))
    actual_mount_point = _find_mount_point(destination)
    is_on_system_disk = REMOVABLE_MEDIA_PATH.is_relative_to(actual_mount_point)
    if destination.is_relative_to(REMOVABLE_MEDIA_PATH) and is_on_system_disk and not mount_point:
        raise InputError(f"no disk is mounted for {destination}; mount it, or specify --mount {actual_mount_point}")
    state_database.set_value(*MOUNT_POINT_KEY, str(actual_mount_point))
    destination.mkdir(parents=True, exist_ok=True)


def _find_mount_point(path: Path) -> Path:
    return next(
        ancestor for ancestor in (path, *path.parents) if os.path.ismount(ancestor) or ancestor == ancestor.parent
    )
