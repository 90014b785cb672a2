"""Recordings of several cameras, from simulated drives and from real frames, and the scoring of their surveys."""

import csv
import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml
from click.testing import CliRunner

from calibration.rig import Rig
from crackgauge.cli import main
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.config import Config
from edge.daemon.replay import replay_recording
from edge.store.reader import Store
from engines.segmentation import Segmenter

Row = dict[str, str]


def derive_recording(
    drive: SimulatedDrive,
    source_path: Path,
    output_path: Path,
    edit_row: Callable[[Row], Row | None] = lambda row: row,
    laser_cameras: Sequence[str] = ("left", "centre", "right"),
) -> Path:
    """Write a recording that shares the images of `source_path`, with a laser rig for each of `laser_cameras`.

    `edit_row` returns the new row of frames.csv, or None to omit it.
    """
    output_path.mkdir()
    for name in ("frames", "track.nmea"):
        (output_path / name).symlink_to(source_path / name)
    spacing_mm = drive.laser_spacing_mm
    (output_path / "lasers.yaml").write_text(f"lasers: {{spacings_mm: [{spacing_mm}, {spacing_mm}, {2 * spacing_mm}]}}")
    cameras = [
        {**mount, "rig": "lasers.yaml" if mount["name"] in laser_cameras else None}
        for mount in drive.list_camera_mounts()
    ]
    (output_path / "recording.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    rows = list(filter(None, map(edit_row, csv.DictReader((source_path / "frames.csv").read_text().splitlines()))))
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    (output_path / "frames.csv").write_text("".join(",".join(cells) + "\n" for cells in lines))
    return output_path


def survey_recording(recording_path: Path, segmenter: Segmenter, rig: Rig | None = None) -> Store:
    """Replay into the subdirectory "store". `rig` applies to the cameras for which the recording names none."""
    config = Config.model_validate({"store": {"path": recording_path / "store"}})
    replay_recording(recording_path, config, rig or Rig(), segmenter, threading.Event())
    return Store(config.store.path)


def compute_lane_offset_error_mm(drive: SimulatedDrive, store: Store) -> float:
    """Return the largest error of the exported `lane_offset_m`. Each crack is paired with the nearest in chainage."""
    output_path = store.root / "cracks.geojson"
    CliRunner().invoke(main, ["export", "--store", str(store.root), "--out", str(output_path)], catch_exceptions=False)
    cracks = [feature["properties"] for feature in json.loads(output_path.read_text())["features"]]
    errors_mm = []
    for expected in drive.cracks:
        points_mm = np.concatenate(expected.polylines)[:, :2]
        right_mm, chainage_mm = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
        actual = cracks[np.argmin([abs(1e3 * crack["chainage_m"] - chainage_mm) for crack in cracks])]
        errors_mm.append(abs(1e3 * actual["lane_offset_m"] - right_mm))
    return max(errors_mm)


def write_cropped_recording(
    images: Sequence[np.ndarray], step_m: float, mm_per_px: float, column_ranges: dict[str, slice], directory: Path
) -> Path:
    """Write a recording in which each camera shows its columns of `images`, which are `step_m` apart."""
    directory.mkdir()
    lines = ["file,time_utc,distance_m,camera"]
    for index, image in enumerate(images):
        for name, columns in column_ranges.items():
            cv2.imwrite(str(directory / f"{index}-{name}.png"), image[:, columns])
            lines.append(f"{index}-{name}.png,2026-05-12T09:30:{index:02}Z,{index * step_m},{name}")
    (directory / "frames.csv").write_text("\n".join(lines) + "\n")
    cameras = [
        {"name": name, "offset_right_m": (columns.start + columns.stop - images[0].shape[1]) / 2 * mm_per_px / 1e3}
        for name, columns in column_ranges.items()
    ]
    (directory / "recording.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    return directory
