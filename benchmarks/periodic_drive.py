"""Recordings of any length from a few rendered frames.

The road's texture and its cracks repeat with the frames. Visual odometry therefore registers the last frame of a period
with the first, and a longitudinal crack continues across them.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import yaml

from crackgauge_core.parallel import map_in_order
from crackgauge_core.simulation.drive import RoadCrack, SimulatedDrive
from crackgauge_core.simulation.scenarios import LANE_WIDTH_M, create_lane_cameras, create_linear_crack

SPEED_M_S = 20
STEP_FRACTION = 0.75  # of a frame's length, before rounding to the texture's period
LANE_SHAPE = (2048, 2448)
LANE_MM_PER_PX = 0.55  # The frames are as wide as those that `create_lane_cameras` assumes.
LANE_CRACK_WIDTH_MM = 4
ALLIGATOR_CELL_SIZE_M = 0.15


def write_jpeg(path: Path, image: np.ndarray) -> Path:
    """Write `image` with the daemon's default JPEG quality, and return `path`."""
    path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())
    return path


@dataclass(frozen=True)
class PeriodicDrive:
    drive: SimulatedDrive
    period_trigger_count: int

    @classmethod
    def from_drive(cls, drive: SimulatedDrive, period_trigger_count: int) -> "PeriodicDrive":
        """Set the trigger distance so that `period_trigger_count` triggers span an integer count of texture periods."""
        nominal_period_m = period_trigger_count * STEP_FRACTION * drive.shape[0] * drive.mm_per_px / 1e3
        step_m = round(nominal_period_m / drive.texture_period_m) * drive.texture_period_m / period_trigger_count
        return cls(replace(drive, speeds=((0, SPEED_M_S), (1, SPEED_M_S)), step_m=step_m), period_trigger_count)

    @property
    def period_m(self) -> float:
        return self.period_trigger_count * self.drive.step_m

    def copy_with_cracks(self, cracks: Sequence[RoadCrack]) -> "PeriodicDrive":
        """`cracks` lie in the first period, and are repeated in the two adjacent ones."""
        repeated_cracks = [
            RoadCrack(crack.type, tuple(polyline + np.array([0, 1e3 * shift_m, 0]) for polyline in crack.polylines))
            for crack, shift_m in product(cracks, (-self.period_m, 0, self.period_m))
        ]
        return replace(self, drive=replace(self.drive, cracks=repeated_cracks))

    def render_period(self, directory: Path) -> list[Path]:
        """Write the frames of one period, and return their paths in the order of a recording."""
        directory.mkdir(parents=True)

        def write_frame(indices: tuple[int, ...]) -> Path:
            return write_jpeg(directory / "{}-{}.jpg".format(*indices), self.drive.render_frame(*indices))

        return list(map_in_order(write_frame, np.ndindex(self.period_trigger_count, len(self.drive.cameras))))

    def write_recording(self, directory: Path, image_paths: Sequence[Path], trigger_count: int) -> None:
        """Write a recording whose frames are hard links to `image_paths`, the result of `render_period`."""
        drive = self.drive
        has_several_cameras = len(drive.cameras) > 1
        (directory / "frames").mkdir(parents=True)
        rows = ["file,time_utc,distance_m" + ",camera" * has_several_cameras]
        for frame_index, (trigger_index, camera) in enumerate(product(range(trigger_count), drive.cameras)):
            file_name = f"frames/{frame_index:06}.jpg"
            os.link(image_paths[frame_index % len(image_paths)], directory / file_name)
            distance_m = trigger_index * drive.step_m
            timestamp = drive.start_time + timedelta(seconds=distance_m / SPEED_M_S)
            row = f"{file_name},{timestamp:%Y-%m-%dT%H:%M:%S.%fZ},{distance_m:.4f}"
            rows.append(row + f",{camera.name}" * has_several_cameras)
        (directory / "frames.csv").write_text("\n".join(rows))
        if has_several_cameras:
            (directory / "recording.yaml").write_text(yaml.safe_dump({"cameras": drive.list_camera_mounts()}))
        full_drive = replace(drive, speeds=((0, SPEED_M_S), (trigger_count * drive.step_m / SPEED_M_S, SPEED_M_S)))
        sentences = b"".join(epoch_sentences for _, epoch_sentences in full_drive.generate_nmea_epochs())
        (directory / "track.nmea").write_bytes(sentences)


def create_single_camera_drive(width_px: int, continuous_crack: bool) -> PeriodicDrive:
    """Every fifth frame has a transverse crack. If `continuous_crack`, a longitudinal one runs through every frame."""
    mm_per_px = 640 / width_px
    periodic = PeriodicDrive.from_drive(SimulatedDrive(shape=(width_px * 4 // 5, width_px), mm_per_px=mm_per_px), 20)
    cracks = [
        create_linear_crack((-0.2, chainage_m), (0.27, chainage_m), 6 * mm_per_px**0.5)
        for chainage_m in np.arange(2.15, periodic.period_trigger_count, 5) * periodic.drive.step_m
    ]
    if continuous_crack:
        chainages_mm = np.linspace(0, 1e3 * periodic.period_m, round(1e3 * periodic.period_m))
        # Seven waves have no common divisor with the period, so no two frames show the crack at the same pixels.
        offsets_mm = -270 + 15 * np.sin(7 * 2 * np.pi * chainages_mm / chainages_mm[-1])
        polyline = np.column_stack([offsets_mm, chainages_mm, np.full(len(chainages_mm), 8.0)])
        cracks.append(RoadCrack("longitudinal", (polyline,)))
    return periodic.copy_with_cracks(cracks)


def create_lane_drives() -> tuple[PeriodicDrive, PeriodicDrive, PeriodicDrive]:
    """Return drives of three cameras with cracks in one frame of six, in every frame, and over the whole lane."""
    drive = SimulatedDrive(
        shape=LANE_SHAPE, mm_per_px=LANE_MM_PER_PX, cameras=create_lane_cameras(), lane_width_m=LANE_WIDTH_M
    )
    periodic = PeriodicDrive.from_drive(drive, 6)

    def create_cracks(right_offsets_m: Sequence[float], chainages_m: Sequence[float]) -> list[RoadCrack]:
        endpoints = [((right_m, 0.0), (right_m, periodic.period_m)) for right_m in right_offsets_m]
        endpoints += [((-1.7, chainage_m), (1.7, chainage_m)) for chainage_m in chainages_m]
        return [
            create_linear_crack(start, end, LANE_CRACK_WIDTH_MM, seed=seed)
            for seed, (start, end) in enumerate(endpoints)
        ]

    transverse_chainages_m = [2.15 * periodic.drive.step_m]
    alligator_cracks = create_cracks(
        np.arange(-1.65, 1.7, ALLIGATOR_CELL_SIZE_M).tolist(),
        np.arange(0, periodic.period_m, ALLIGATOR_CELL_SIZE_M).tolist(),
    )
    return (
        periodic.copy_with_cracks(create_cracks([], transverse_chainages_m)),
        periodic.copy_with_cracks(create_cracks([-1.0, 0.35, 1.0], transverse_chainages_m)),
        periodic.copy_with_cracks(alligator_cracks),
    )
