"""Scale errors of simulated rigs after calibration: python -m benchmarks.calibration_accuracy [--rigs N]"""

import tempfile
from pathlib import Path

import click
import numpy as np

from calibration.lens import create_sample_points
from calibration.points import as_complex
from crackgauge_core.simulation.laser_spots import RED
from crackgauge_core.simulation.rigs import create_misaligned_rig
from tests.support.simulated_calibration import (
    calibrate_simulated_rig,
    compute_profile_error_px,
    compute_scale_errors,
    compute_spacing_error_mm,
    render_target_pages,
)

LASER_PATTERNS = ("row", "triangle", "lines")
LASER_COLORS = (("red", RED), ("mono", None))
RELATIVE_HEIGHTS = (0.9, 1, 1.1)


def print_rig_errors(rig_index: int, pages: list[np.ndarray], frame_count: int) -> None:
    pattern = LASER_PATTERNS[rig_index % len(LASER_PATTERNS)]
    color_name, color = LASER_COLORS[rig_index % len(LASER_COLORS)]
    simulated_rig = create_misaligned_rig(100 + rig_index, pattern, color=color)
    with tempfile.TemporaryDirectory() as directory:
        rig = calibrate_simulated_rig(simulated_rig, pages, Path(directory))
    max_errors = [
        np.abs(compute_scale_errors(simulated_rig, rig, height, seed=100 * frame_index + int(10 * height))).max()
        for height in RELATIVE_HEIGHTS
        for frame_index in range(frame_count)
    ]
    points_px = as_complex(create_sample_points(simulated_rig.shape))
    pixel_sizes_mm = np.abs(simulated_rig.project_to_road(points_px + 1) - simulated_rig.project_to_road(points_px))
    uncalibrated_error = np.abs(pixel_sizes_mm / rig.mm_per_px - 1).max()
    print(
        f"| {pattern}, {color_name} | {compute_spacing_error_mm(simulated_rig, rig):.3f} mm "
        f"| {np.mean(max_errors):.2%} | {max(max_errors):.2%} | {uncalibrated_error:.0%} |"
    )


@click.command(help=__doc__)
@click.option("--rigs", "rig_count", default=6)
@click.option("--frames", "frame_count", default=4, help="Road frames at each of three heights.")
@click.option(
    "--profiles",
    "profiles_directory",
    type=click.Path(exists=True, path_type=Path),
    help="Score `calibrate width` on these intensity profiles instead.",
)
def main(rig_count: int, frame_count: int, profiles_directory: Path | None) -> None:
    if profiles_directory:
        print(f"mean width error after calibration: {compute_profile_error_px(profiles_directory):.3f} px")
        return
    pages = render_target_pages()
    print("| Rig | Maximum spacing error | Maximum scale error per frame: mean | maximum | Uncalibrated |")
    print("|---" * 5 + "|")
    for rig_index in range(rig_count):
        print_rig_errors(rig_index, pages, frame_count)


if __name__ == "__main__":
    main()
