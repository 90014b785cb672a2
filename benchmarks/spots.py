"""Errors of the laser spot centers and of the resulting scale: python -m benchmarks.spots [--frames N]"""

import json
import time
from pathlib import Path

import click
import cv2
import numpy as np

from calibration.rig import resolve_rig
from calibration.scale import estimate_scale
from crackgauge_core.simulation.scene import LASER_SPACING_MM
from crackgauge_core.simulation.spot_scenes import SPOT_CONFIGS, render_spot_scene
from tests.support.spot_errors import compute_center_errors

RIG = resolve_rig(None, LASER_SPACING_MM, None)
TIMING_REPEAT_COUNT = 20
EXISTING_PATH = click.Path(exists=True, path_type=Path)


def score_simulated_scenes(seeds: range, backgrounds: list[np.ndarray]) -> None:
    print(
        "| Spots | Ellipse px | Centroid px | Entropy px | Frames with a scale | Scale error | Within uncertainty "
        "| False scales with a failed laser |"
    )
    print("|---" * 8 + "|")
    for name, config in SPOT_CONFIGS.items():
        center_errors_px = []
        scale_errors = []
        is_within_uncertainty = []
        false_scale_count = 0
        for seed in seeds:
            background = backgrounds[seed % len(backgrounds)] if backgrounds else None
            scene = render_spot_scene(seed, config, background)
            if errors_px := compute_center_errors(scene.image, scene.spots_px):
                center_errors_px.append(errors_px)
            if scale := estimate_scale(scene.image, RIG).scale:
                scale_errors.append(abs(scale.mm_per_px / scene.mm_per_px - 1))
                is_within_uncertainty.append(scale_errors[-1] <= scale.uncertainty)
            failed_laser_scene = render_spot_scene(seed, config, background, laser_failed=True)
            false_scale_count += estimate_scale(failed_laser_scene.image, RIG).scale is not None
        center_columns = " | ".join(f"{error_px:.2f}" for error_px in np.mean(center_errors_px, axis=0))
        print(
            f"| {name} | {center_columns} | {len(scale_errors)}/{len(seeds)} | {np.mean(scale_errors):.2%} "
            f"| {np.mean(is_within_uncertainty):.0%} | {false_scale_count} |"
        )


def score_scene_directory(directory: Path) -> None:
    scale_errors = []
    cpu_times_ms = []
    for line in (directory / "truth.jsonl").read_text().splitlines():
        ground_truth = json.loads(line)
        image = cv2.imread(str(directory / ground_truth["image"]))
        estimate = estimate_scale(image, RIG)
        start_time_s = time.thread_time()
        for _ in range(TIMING_REPEAT_COUNT):
            estimate_scale(image, RIG)
        cpu_times_ms.append(1e3 * (time.thread_time() - start_time_s) / TIMING_REPEAT_COUNT)
        if estimate.scale is None:
            print(f"{ground_truth['image']}, with {len(ground_truth['spots'])} spots: {estimate.warnings[0]}")
        else:
            scale_errors.append(abs(estimate.scale.mm_per_px / ground_truth["mm_per_px"] - 1))
    print(f"{len(scale_errors)} scales: mean error {np.mean(scale_errors):.3%}, maximum {max(scale_errors):.3%}")
    print(f"CPU time per frame: median {np.median(cpu_times_ms):.2f} ms, mean {np.mean(cpu_times_ms):.2f} ms")


@click.command(help=__doc__)
@click.option("--frames", "frame_count", default=100, help="Frames per spot configuration.")
@click.option("--first-seed", default=1000)
@click.option("--roads", "roads_directory", type=EXISTING_PATH, help="Crack-free road images to use as backgrounds.")
@click.option("--scenes", "scenes_directory", type=EXISTING_PATH, help="Score and time these scenes instead.")
def main(frame_count: int, first_seed: int, roads_directory: Path | None, scenes_directory: Path | None) -> None:
    cv2.setNumThreads(1)
    if scenes_directory:
        score_scene_directory(scenes_directory)
        return
    background_paths = sorted(roads_directory.glob("*.jpg")) if roads_directory else []
    backgrounds = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in background_paths]
    score_simulated_scenes(range(first_seed, first_seed + frame_count), backgrounds)


if __name__ == "__main__":
    main()
