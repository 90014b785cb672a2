"""Atomic, durable file replacement: after a power failure, a file has either its old or its new content."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)

TEMPORARY_PREFIX = ".draft-"  # Fixed, because existing stores can contain such files.


def flush_to_disk(path: Path) -> None:
    """Call fsync on a file or a directory. Directories are skipped on Windows, which cannot open them."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path with the suffix of `path`, and rename it to `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary_path
        flush_to_disk(temporary_path)
        temporary_path.replace(path)
        flush_to_disk(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, creating parent directories as needed."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
