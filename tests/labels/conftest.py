import numpy as np
import pytest

from crackgauge_core.imaging.image_io import write_image


@pytest.fixture
def create_dataset(tmp_path):
    """Return a function that writes a 200x100 px image and text files under `tmp_path`, and returns that directory."""

    def write_files(image_name, file_contents):
        write_image(tmp_path / image_name, np.full((100, 200), 120, np.uint8))
        for file_name, content in file_contents.items():
            (tmp_path / file_name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write_files
