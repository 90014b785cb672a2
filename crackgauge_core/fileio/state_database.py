"""A job's persistent key-value state, which is also its lock. Losing the state repeats work but loses no data."""

import hashlib
import json
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from loguru import logger

from crackgauge_core.errors import InputError, SetupError

SCHEMA_VERSION = 1
MIN_FREE_BYTES = 4 << 20  # for the write-ahead log
INSTANCE_ID_KEY = ("self", "tag")


class DatabaseLockedError(Exception):
    """Another process has this state database open."""


class StateDatabase:
    """JSON values by topic and key. Each change is committed immediately."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.instance_id: str = self.get_value(*INSTANCE_ID_KEY) or secrets.token_hex(4)
        self.set_value(*INSTANCE_ID_KEY, self.instance_id)

    def get_value(self, topic: str, key: str, default: Any = None) -> Any:
        row = self._connection.execute("SELECT value FROM notes WHERE topic = ? AND key = ?", (topic, key)).fetchone()
        return json.loads(row[0]) if row else default

    def set_value(self, topic: str, key: str, value: Any) -> None:
        row = (topic, key, json.dumps(value))
        self._connection.execute("INSERT OR REPLACE INTO notes (topic, key, value) VALUES (?, ?, ?)", row)

    def delete_value(self, topic: str, key: str) -> None:
        self._connection.execute("DELETE FROM notes WHERE topic = ? AND key = ?", (topic, key))


@contextmanager
def open_state_database(root: Path | None, job_name: str) -> Iterator[StateDatabase]:
    """Open and lock the job's database in the store `root`, or an in-memory database if `root` is None."""
    try:
        with closing(_open_connection(root, job_name)) as connection:
            yield StateDatabase(connection)
    except sqlite3.Error as error:
        if "locked" in str(error):
            raise DatabaseLockedError from None
        raise InputError(f"cannot write to the store {root}: {error}") from error


def _open_connection(root: Path | None, job_name: str) -> sqlite3.Connection:
    if root is None:
        return _connect_exclusively(":memory:")
    if not root.exists() or shutil.disk_usage(root).free >= MIN_FREE_BYTES:
        return _open_file(root, job_name)
    # The job may be the only way to free the disk. The runtime directory is in memory, and lasts between runs.
    runtime_directory = os.environ.get("XDG_RUNTIME_DIR", "")
    runtime_root = Path(runtime_directory, "crackgauge") if os.access(runtime_directory, os.W_OK) else None
    connection = _open_file(runtime_root, f"{root} {job_name}") if runtime_root else _connect_exclusively(":memory:")
    _copy_missing_values(_get_database_path(root, job_name), connection)
    return connection


def _copy_missing_values(path: Path, connection: sqlite3.Connection) -> None:
    """Copy from the database at `path` if it is readable. The instance id is omitted, because its lock is not held."""
    uri = f"{path.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as source:
        rows = source.execute("SELECT topic, key, value FROM notes WHERE (topic, key) != (?, ?)", INSTANCE_ID_KEY)
        connection.executemany("INSERT OR IGNORE INTO notes (topic, key, value) VALUES (?, ?, ?)", rows)


def _get_database_path(root: Path, job_name: str) -> Path:
    return root / "sync" / f"{hashlib.sha256(os.fsencode(job_name)).hexdigest()[:16]}.sqlite"


def _open_file(root: Path, job_name: str) -> sqlite3.Connection:
    path = _get_database_path(root, job_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch()
        if os.name == "posix" and os.geteuid() == 0:  # After a run under sudo, the service must still have access.
            _copy_owner(root, path.parent)
            _copy_owner(root, path)
    try:
        return _connect_exclusively(path)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        backup_path = path.with_suffix(".damaged")
        logger.warning(f"{path} is damaged ({error}); renaming it to {backup_path.name} and creating a new one")
        path.replace(backup_path)
        return _connect_exclusively(path)


def _copy_owner(reference_path: Path, path: Path) -> None:
    reference = reference_path.stat()
    if path.stat().st_uid != reference.st_uid:
        os.chown(path, reference.st_uid, reference.st_gid)


def _connect_exclusively(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        # SQLite's file lock is portable, and the operating system releases it when the process is killed.
        connection.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
        )
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise SetupError(
                f"{path} has version {version}, and this crackgauge reads up to {SCHEMA_VERSION}; upgrade crackgauge"
            )
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("PRAGMA quick_check failed")
        connection.execute(
            "CREATE TABLE IF NOT EXISTS notes (topic, key, value, PRIMARY KEY (topic, key)) WITHOUT ROWID"
        )
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    except BaseException:
        connection.close()
        raise
    return connection
