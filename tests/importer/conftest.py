import pytest

from crackgauge_core.simulation.drive import SimulatedDrive
from tests.support.media_factory import RecordingMedia


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """Five seconds at a varying speed, in small frames that overlap."""
    speeds = ((0, 1.0), (1.5, 3.0), (3, 0.8), (5, 2.0))
    drive = SimulatedDrive(speeds=speeds, shape=(256, 256), mm_per_px=4, laser_spacing_mm=160, step_m=0.35)
    recording_directory = drive.write_recording(tmp_path_factory.mktemp("media") / "recording")
    return RecordingMedia(recording_directory)
