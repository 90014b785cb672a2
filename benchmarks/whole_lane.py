"""Accuracy of surveys with several cameras, with the shipped weights.

python -m benchmarks.whole_lane [--seeds 3] [--nha12d ../shared/data/cracks/nha12d/train/images]
"""

import tempfile
from pathlib import Path

import click
from loguru import logger

from calibration.rig import Rig
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.scenarios import create_lane_drive
from crackgauge_core.simulation.scoring import score_survey
from engines.factory import open_segmenter
from engines.segmentation import Segmenter
from tests.support.lane_survey import (
    Row,
    compute_lane_offset_error_mm,
    derive_recording,
    survey_recording,
    write_cropped_recording,
)

UNPLUGGED_INTERVAL_M = (9.5, 12)  # The right camera's strip has no crack there.
NHA12D_SEQUENCES = (range(2, 5), range(5, 10))  # The indices of consecutive CPVD frames.
NHA12D_MM_PER_PX = 2.0
NHA12D_STEP_M = 1.33
COLUMN_RANGES = {
    "whole": {"whole": slice(0, 1920)},
    "halves": {"left": slice(0, 985), "right": slice(935, 1920)},
    "cut along a crack": {"left": slice(0, 535), "right": slice(485, 1920)},
}


def unplug_right_camera(row: Row) -> Row | None:
    from_m, to_m = UNPLUGGED_INTERVAL_M
    return None if row["camera"] == "right" and from_m < float(row["distance_m"]) < to_m else row


def print_lane_scores(seed: int, segmenter: Segmenter, directory: Path) -> None:
    drive = create_lane_drive(seed)
    source_path = drive.write_recording(directory / "source")
    recording_paths = (
        derive_recording(drive, source_path, directory / "all lasers"),
        derive_recording(drive, source_path, directory / "center lasers", laser_cameras=["centre"]),
        derive_recording(drive, source_path, directory / "one unplugged", unplug_right_camera),
    )
    for recording_path in recording_paths:
        store = survey_recording(recording_path, segmenter)
        (survey,) = store.surveys()
        score = score_survey(list(drive.compute_ground_truth()), list(store.cracks(survey)))
        print(
            f"seed {seed}, {recording_path.name:14} extra {score.extra_count:+} length {score.length_error:.1%},",
            f"width {score.width_error:.1%}, lane offset {compute_lane_offset_error_mm(drive, store):.0f} mm",
            *(f"gap {gap.camera} {gap.from_m:.2f}-{gap.to_m:.2f}" for gap in store.strip_gaps(survey)),
        )


def print_nha12d_lengths(image_directory: Path, segmenter: Segmenter, directory: Path) -> None:
    for frame_indices in NHA12D_SEQUENCES:
        images = [to_gray(read_image(image_directory / f"CPVD_{frame_index:02}.jpg")) for frame_index in frame_indices]
        descriptions = []
        for label, column_ranges in COLUMN_RANGES.items():
            recording_path = directory / f"{label} {frame_indices[0]}"
            write_cropped_recording(images, NHA12D_STEP_M, NHA12D_MM_PER_PX, column_ranges, recording_path)
            store = survey_recording(recording_path, segmenter, Rig(mm_per_px=NHA12D_MM_PER_PX))
            cracks = list(store.cracks(store.surveys()[0]))
            total_m = sum(crack.length_mm or 0.0 for crack in cracks) / 1e3
            left_m = sum(crack.length_mm or 0.0 for crack in cracks if (crack.offset_m or 0.0) < 0) / 1e3
            descriptions.append(f"{label} {total_m:.2f} m in {len(cracks)} cracks, {left_m:.2f} m left of the center")
        print(f"CPVD {frame_indices[0]} to {frame_indices[-1]}:", "; ".join(descriptions))


@click.command(help=__doc__)
@click.option("--seeds", "seed_count", default=1, help="Number of random variants of the simulated lane.")
@click.option("--nha12d", "image_directory", type=click.Path(exists=True, path_type=Path), help="The real frames.")
def main(seed_count: int, image_directory: Path | None) -> None:
    logger.remove()
    segmenter = open_segmenter()
    with tempfile.TemporaryDirectory() as directory:
        if image_directory:
            print_nha12d_lengths(image_directory, segmenter, Path(directory))
        for seed in range(seed_count):
            print_lane_scores(seed, segmenter, Path(directory, str(seed)))


if __name__ == "__main__":
    main()
