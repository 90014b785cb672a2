import shutil

import pytest

from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scenarios import create_linear_crack


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Twenty-one frames: three transverse cracks, one longitudinal crack, and a lost frame."""
    transverse_cracks = [
        create_linear_crack((-0.25, chainage_m), (0.25, chainage_m + 0.03), width_mm)
        for chainage_m, width_mm in ((0.9, 5), (2.1, 8), (7.3, 6))
    ]
    drive = SimulatedDrive(
        speeds=((0, 4), (2, 4)),
        cracks=(*transverse_cracks, create_linear_crack((-0.2, 3), (-0.22, 5.6), 6)),
        dropped_frames=(16,),
    )
    return drive.write_recording(tmp_path_factory.mktemp("recording"))


@pytest.fixture(scope="session")
def get_replayed_store(cli, recording, tmp_path_factory):
    """Return a shared store for a --keep-frames value. Callers must not modify it."""
    stores = {}

    def replay_recording(keep_frames):
        if keep_frames not in stores:
            stores[keep_frames] = tmp_path_factory.mktemp(keep_frames)
            args = ["--laser-spacing-mm", 150, "--keep-frames", keep_frames]
            assert cli("run", "--replay", recording, "--store", stores[keep_frames], *args).exit_code == 0
        return stores[keep_frames]

    return replay_recording


@pytest.fixture
def store(get_replayed_store, tmp_path):
    return shutil.copytree(get_replayed_store("all"), tmp_path / "store")
