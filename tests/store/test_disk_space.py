import shutil

import pytest

from crackgauge_core.errors import InputError, SetupError
from edge.config import StoreConfig
from edge.store.disk_space import DiskSpaceMonitor, is_daemon_running, lock_store
from edge.store.parts import list_parts
from tests.store.multipart_survey import write_multipart_survey


def test_low_disk_space_evicts_only_sent_images_and_frames(tmp_path):
    write_multipart_survey(tmp_path)
    original_parts = list_parts(tmp_path)
    for part in original_parts[:6]:
        part.add_receipt("depot")
    original_parts[0].remove_receipt("depot")
    config = StoreConfig(path=tmp_path, low_gb=1e9, stop_gb=0)
    with lock_store(config):
        assert DiskSpaceMonitor(StoreConfig(path=tmp_path, low_gb=0, stop_gb=0)).check_capacity() == "sufficient"
        assert list_parts(tmp_path) == original_parts
        assert DiskSpaceMonitor(config).check_capacity() == "low"
        assert DiskSpaceMonitor(StoreConfig(path=tmp_path, low_gb=1e9, stop_gb=1e9)).check_capacity() == "full"
    assert set(original_parts) - set(list_parts(tmp_path)) == {
        part for part in original_parts[1:6] if part.kind != "results"
    }


def test_store_lock_is_exclusive(tmp_path):
    with lock_store(StoreConfig(path=tmp_path)):
        assert is_daemon_running(tmp_path)
        with pytest.raises(SetupError, match="already running"), lock_store(StoreConfig(path=tmp_path)):
            pass
    assert not is_daemon_running(tmp_path)


def test_missing_mount_prevents_writing(tmp_path):
    with (
        pytest.raises(InputError, match="no disk is mounted"),
        lock_store(StoreConfig(path=tmp_path / "s", mount=tmp_path)),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_removed_store_raises_input_error(tmp_path):
    with lock_store(config := StoreConfig(path=tmp_path / "s")):
        monitor = DiskSpaceMonitor(config)
        shutil.rmtree(config.path)
        with pytest.raises(InputError, match="no longer available"):
            monitor.check_capacity()
