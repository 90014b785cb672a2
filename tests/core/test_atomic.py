import pytest

from crackgauge_core.fileio.atomic import replace_atomically, write_atomically


def test_write_creates_directories_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "config" / "rig.yaml"
    write_atomically(path, b"content")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"content"


def test_failed_replacement_preserves_original_file(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text("original")
    with pytest.raises(RuntimeError), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise RuntimeError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]
