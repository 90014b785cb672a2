import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.store.reader import Store
from edge.store.records import Progress
from edge.sync.directory_backend import DirectoryDestination
from edge.sync.job import sync_store
from edge.sync.protocols import SyncFile
from tests.support.store_factory import (
    ALL_KINDS,
    corrupt_file,
    find_part,
    hash_store_files,
    list_sent_kinds,
    write_survey,
)


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "Straße 1" / "archive"


@pytest.fixture
def received_kinds(monkeypatch):
    """The kind of each transferred file, in order."""
    kinds = []
    receive_file = DirectoryDestination.receive_file

    def record_kind(self, file, source):
        kinds.append(file.kind)
        return receive_file(self, file, source)

    monkeypatch.setattr(DirectoryDestination, "receive_file", record_kind)
    return kinds


def test_destination_is_a_store_and_sync_is_idempotent(cli, store, archive):
    assert cli("sync", "--store", store, "--to", archive).exit_code == 0
    assert hash_store_files(archive) == hash_store_files(store)
    assert list_sent_kinds(store) == ALL_KINDS
    assert list_sent_kinds(archive) == []
    assert Store(archive).surveys()[0].drive.is_complete
    assert ": 0 (0.0 MB), already there: 3, waiting: 0" in cli("sync", "--store", store, "--to", f"{archive}/").stdout


def test_results_are_sent_before_images(store, archive, received_kinds):
    write_survey(store, "van1-0002")
    assert sync_store(store, archive, up_to="pictures").waiting == 2
    assert received_kinds == ["results", "results", "pictures", "pictures"]


def test_new_results_are_queued_before_the_backlog(store, archive, received_kinds, monkeypatch):
    receive_file = DirectoryDestination.receive_file

    def add_survey_during_transfer(self, file, source):
        if received_kinds == ["results"]:
            write_survey(store, "van1-0002")
        return receive_file(self, file, source)

    monkeypatch.setattr(DirectoryDestination, "receive_file", add_survey_during_transfer)
    monkeypatch.setattr("edge.sync.synchronizer.RESCAN_INTERVAL_S", 0)
    sync_store(store, archive)
    assert received_kinds == ["results", "pictures", "results", "pictures", "frames", "frames"]


def test_open_parts_are_sent_after_sealing(cli, store, archive):
    writer = write_survey(store, "van1-0002", finished=False)
    assert "has not closed them yet: 3" in cli("sync", "--store", store, "--to", archive).stdout
    assert not (archive / "surveys/van1-0002").exists()
    writer.commit(Progress(finished=True))
    assert sync_store(store, archive).sent == 3
    assert hash_store_files(archive) == hash_store_files(store)


def test_part_evicted_during_sync_is_not_an_error(store, archive, monkeypatch):
    receive_file = DirectoryDestination.receive_file
    frames_path = find_part(store, "frames").path
    monkeypatch.setattr(
        DirectoryDestination, "receive_file", lambda *args: frames_path.unlink(True) or receive_file(*args)
    )
    result = sync_store(store, archive)
    assert (result.sent, result.waiting, result.faults) == (2, 0, [])
    assert len(list((archive / "surveys/van1-0001").iterdir())) == 2


def test_corrections_of_two_stores_merge(store, archive):
    sync_store(store, archive)
    for root in (store, archive):
        content = root.name.encode()
        path = root / "corrections/van1-0001" / f"office-{hashlib.md5(content).hexdigest()}.json"
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    assert sync_store(store, archive, up_to="results").sent == sync_store(archive, store).sent == 1
    assert hash_store_files(store) == hash_store_files(archive)
    assert len(hash_store_files(store)) == 5


def test_missing_and_corrupted_copies_are_sent_again(store, archive):
    sync_store(store, archive)
    shutil.rmtree(archive)
    assert sync_store(store, archive).sent == 3
    copy = archive / find_part(store, "frames").name
    original_mtime_ns = copy.stat().st_mtime_ns
    corrupt_file(copy)
    os.utime(copy, ns=(0, original_mtime_ns + 10**9))
    assert sync_store(store, archive).sent == 1
    original_mtime_ns = copy.stat().st_mtime_ns
    corrupt_file(copy)
    os.utime(copy, ns=(0, original_mtime_ns))
    assert sync_store(store, archive, verify=True).sent == 1
    assert hash_store_files(archive) == hash_store_files(store)


def test_corrupted_source_file_is_reported_and_retained(cli, store, archive):
    results_part = find_part(store, "results")
    corrupt_file(results_part.path)
    result = cli("sync", "--store", store, "--to", archive)
    assert result.exit_code == 1
    assert f"{results_part.name} in {store} is damaged" in result.stderr
    assert list_sent_kinds(store) == ["frames", "pictures"]
    assert results_part.path.exists()
    assert results_part.name not in hash_store_files(archive)


def test_daily_cap_reserves_quota_for_results_and_ignores_clock_jumps(large_store, archive, clock):
    def sync_on_date(date):
        clock.date = date
        result = sync_store(large_store, archive, daily_cap_mb=1)
        return result, sum(path.stat().st_size for path in archive.glob("surveys/*/*"))

    result, archive_bytes = sync_on_date("2030-01-01")
    assert result.capped
    assert not result.faults
    assert 0.78e6 < archive_bytes <= 0.8e6
    write_survey(large_store, "van1-0002")
    result, archive_bytes = sync_on_date("2030-01-01")
    assert result.sent == 1
    assert list_sent_kinds(large_store).count("results") == 2
    assert archive_bytes <= 1e6
    clock.date = "1970-01-01"
    assert sync_store(large_store, archive, daily_cap_mb=1, up_to="pictures").sent == 1
    assert sync_on_date("2030-01-01")[0].sent == 0
    assert "frames" not in list_sent_kinds(large_store)
    assert not sync_on_date("2030-01-02")[0].capped
    assert hash_store_files(archive) == hash_store_files(large_store)


def test_corrupted_partial_file_is_transferred_again(large_store, archive):
    assert sync_store(large_store, archive, daily_cap_mb=1).capped
    (partial_path,) = archive.glob("surveys/*/.*.partial")
    corrupt_file(partial_path)
    assert sync_store(large_store, archive).sent == 1
    assert hash_store_files(archive) == hash_store_files(large_store)
    assert not partial_path.exists()


def test_rate_limit_sets_transfer_time(large_store, archive, clock):
    assert sync_store(large_store, archive, rate_mb_s=0.1).sent_bytes / 1e5 == pytest.approx(clock.now_s, rel=0.03)


def test_damaged_state_database_is_replaced(store, archive):
    sync_store(store, archive)
    (state_path,) = (store / "sync").iterdir()
    state_path.write_bytes(b"x" * 9000)
    assert sync_store(store, archive).already_there == 3
    assert state_path.with_suffix(".damaged").exists()
    assert list_sent_kinds(store) == ALL_KINDS


@pytest.fixture
def run_in_mount_namespace(program, large_store, tmp_path):
    """Run a shell script in a private mount namespace."""

    def run_script(script):
        (tmp_path / "usb").mkdir()
        prelude = (
            f'sync_store() {{ "{sys.executable}" -m crackgauge sync --store store "$@" 2>&1; echo "status $?"; }}; '
        )
        command = [program("unshare"), "-rm", "sh", "-c", prelude + script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    return run_script


def test_full_or_unmounted_destination_is_an_error(run_in_mount_namespace, large_store, tmp_path):
    output = run_in_mount_namespace(
        "mount -t tmpfs -o size=512k usb usb; sync_store --to usb/a; ls -A usb/a/*/*; umount usb; sync_store --to usb/a"
    )
    assert "usb/a is full" in output
    assert "partial" not in output
    assert "no disk is mounted at" in output
    assert output.count("status 1") == 2
    assert list_sent_kinds(large_store) == ["pictures", "results"]
    assert not list((tmp_path / "usb").iterdir())


def test_read_only_store_is_synchronized(run_in_mount_namespace, large_store, tmp_path):
    assert "status 0" in run_in_mount_namespace("mount --bind -o ro store store; sync_store --to usb")
    assert hash_store_files(tmp_path / "usb") == hash_store_files(large_store)


@pytest.mark.parametrize(
    ("args", "status", "expected_message"),
    [
        (["--to", "store"], 2, "the store itself"),
        (["--to", "link/inner"], 2, "inside it"),
        (["--to", ""], 2, "is empty"),
        (["--to", "s3:/fleet"], 2, "s3://BUCKET/PREFIX"),
        (["--to", "smb://nas/archive"], 2, "Mount a network share"),
        (["--to", "usb/a", "--mount", "usb"], 1, "no disk is mounted"),
        (["--to", "a", "--rate-mb-s", "nan"], 2, "above 0"),
        (["--to", "a", "--daily-cap-mb", "0"], 2, "above 0"),
        (["--to", "a", "--store", "typo"], 1, "no store at"),
    ],
)
def test_invalid_options_write_nothing(cli, store, tmp_path, monkeypatch, args, status, expected_message):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to(store)
    original_paths = sorted(tmp_path.rglob("*"))
    result = cli("sync", "--store", "store", *args)
    assert result.exit_code == status
    assert expected_message in result.stderr
    assert sorted(tmp_path.rglob("*")) == original_paths


@given(st.sampled_from(["surveys", "corrections"]), st.text("a./\\:-", max_size=8), st.text("a./\\", max_size=4))
def test_parse_name_rejects_path_traversal(top_directory, survey, name_prefix):
    file_name = f"001-000001-results-{'0' * 32}.{'sqlite' if top_directory == 'surveys' else 'json'}"
    assert SyncFile.parse_name(f"{top_directory}/a/{file_name}", 0, "")
    if file := SyncFile.parse_name(f"{top_directory}/{survey}/{name_prefix}{file_name}", 0, ""):
        assert file.name.count("/") == 2
        assert ".." not in file.name
        assert not set(file.name) & set("\\:")


def test_directory_without_surveys_is_reported(cli, tmp_path):
    (tmp_path / "wrong").mkdir()
    result = cli("sync", "--store", tmp_path / "wrong", "--to", tmp_path / "archive")
    assert result.exit_code == 0
    assert "There is no survey" in result.stdout


def test_first_sync_to_unmounted_removable_disk_writes_nothing(cli, store, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.sync.job.REMOVABLE_MEDIA_PATH", tmp_path / "media")
    result = cli("sync", "--store", store, "--to", tmp_path / "media/usb/archive")
    assert result.exit_code == 1
    assert "no disk is mounted" in result.stderr
    assert not (tmp_path / "media").exists()
    assert list_sent_kinds(store) == []
