"""Replay of recordings and simulated drives into a new store."""

import threading
from pathlib import Path

from calibration.rig import resolve_rig
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.config import Config
from edge.daemon.replay import replay_recording
from edge.store.reader import Store
from engines.segmentation import Segmenter


def replay_into_store(
    recording_path: Path,
    store_path: Path,
    laser_spacing_mm: float,
    segmenter: Segmenter,
    antenna_offset_m: complex = 0j,
) -> Store:
    """Replay a recording in this process. `antenna_offset_m` is forward + 1j * left."""
    survey_config = {"antenna_ahead_m": antenna_offset_m.real, "antenna_right_m": -antenna_offset_m.imag}
    config = Config.model_validate({"store": {"path": store_path}, "survey": survey_config})
    replay_recording(recording_path, config, resolve_rig(None, laser_spacing_mm, None), segmenter, threading.Event())
    return Store(store_path)


def replay_drive(drive: SimulatedDrive, directory: Path, segmenter: Segmenter, with_odometry: bool = True) -> Store:
    """Write `drive` to `directory`/recording and replay it into `directory`/store."""
    recording_path = drive.write_recording(directory / "recording", with_odometry)
    store_path = directory / "store"
    return replay_into_store(recording_path, store_path, drive.laser_spacing_mm, segmenter, drive.antenna_offset_m)
