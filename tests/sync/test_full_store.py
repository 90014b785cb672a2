"""Synchronization from a store on a real file system with no free block."""

import os
import subprocess
import sys

import pytest

from tests.support.store_factory import ALL_KINDS, hash_store_files, list_sent_kinds

# Runs in a private mount namespace. The store is copied back, because the mount ends with the process.
FULL_DISK_SCRIPT = """set -e
mkdir disk && mount -t tmpfs -o size=8m none disk && cp -a store disk/
sync_store() { "$0" -m crackgauge sync --store disk/store --to archive "$@"; }
if [ "$1" = True ]; then sync_store --up-to results; fi
! cat /dev/zero > disk/filler
sync_store
cp -a disk/store synced
"""


@pytest.mark.parametrize("has_earlier_state", [False, True])
def test_full_store_is_synchronized_and_becomes_evictable(has_earlier_state, program, store, tmp_path, cli):
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path) if has_earlier_state else ""}
    command = [program("unshare"), "-rm", "sh", "-c", FULL_DISK_SCRIPT, sys.executable, str(has_earlier_state)]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "No space left" in process.stderr
    assert hash_store_files(tmp_path / "archive") == hash_store_files(store)
    assert list_sent_kinds(tmp_path / "synced") == ALL_KINDS

    # A destination that lacks the parts revokes the receipts that name no destination.
    assert cli("sync", "--store", tmp_path / "synced", "--to", tmp_path / "other", "--up-to", "results").exit_code == 0
    assert list_sent_kinds(tmp_path / "synced") == ["results"]
