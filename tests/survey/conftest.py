"""The fixture that gives each test its own copy of a rendered recording."""

import shutil
from dataclasses import replace

import pytest

from tests.support.editable_recording import (
    DRIVE,
    EditableRecording,
)


@pytest.fixture(scope="session")
def rendered_directories():
    return {}


@pytest.fixture
def create_recording(rendered_directories, tmp_path_factory):
    """A function that returns a modifiable recording of DRIVE with changed fields. Each is rendered only once."""

    def create_recording(**changes):
        key = repr(changes)
        if key not in rendered_directories:
            rendered_directories[key] = replace(DRIVE, **changes).write_recording(tmp_path_factory.mktemp("rendered"))
        copy_path = tmp_path_factory.mktemp("copy") / "recording"
        return EditableRecording(shutil.copytree(rendered_directories[key], copy_path))

    return create_recording
