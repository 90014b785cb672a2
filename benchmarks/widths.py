"""Width and scale errors on rendered cracks: python -m benchmarks.widths ../shared/data"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import crackgauge
from crackgauge.office.image_results import ImageResult
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import list_images, read_image, write_image
from crackgauge_core.simulation import laser_spots
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.scene import LASER_SPACING_MM, render_scene
from tests.support.width_profiles import write_profile_images

MIN_COMPLETE_FRACTION = 0.9  # A crack is detected completely if one result has this fraction of its length.
SPOT_COLORS = (laser_spots.RED, laser_spots.GREEN, None)

# Each variant maps a random generator to the arguments of `render_scene`, and has a fraction of the scene count.
VARIANTS: dict[str, tuple[Callable[[np.random.Generator], dict], float]] = {
    "open, 2.5 to 28 px": (lambda rng: {}, 1),
    "open, with 2.5 px of motion blur": (lambda rng: {"camera": Camera(motion_px=2.5)}, 0.1),
    "open, defocused by 2 to 4 px": (lambda rng: {"camera": Camera(blur_px=rng.uniform(2, 4))}, 0.1),
    "open, 40 to 150 px": (lambda rng: {"width_px": rng.uniform(40, 150)}, 0.15),
    "filled, 8 to 30 px": (
        lambda rng: {"width_px": rng.uniform(8, 30), "filling_ratio": np.exp(rng.uniform(np.log(1 / 3), np.log(2)))},
        0.3,
    ),
}


def print_errors(title: str, results: list[ImageResult], ground_truths: list[dict]) -> None:
    """Score each image's longest crack. An image with no scale is scored at the true scale, and counted."""
    complete_count = 0
    extra_count = 0
    width_errors = []
    is_covered = []
    scale_errors = []
    for result, ground_truth in zip(results, ground_truths, strict=True):
        extra_count += max(0, len(result.cracks) - len(ground_truth["cracks"]))
        scale_errors.append(abs(result.mm_per_px / ground_truth["mm_per_px"] - 1) if result.mm_per_px else np.nan)
        mm_per_px = result.mm_per_px or ground_truth["mm_per_px"]
        for crack, expected in zip(result.cracks, ground_truth["cracks"], strict=False):
            complete_count += crack.length_px * mm_per_px > MIN_COMPLETE_FRACTION * expected["length_mm"]
            error_mm = abs(crack.width_mean_px * mm_per_px - expected["width_mean_mm"])
            width_errors.append(error_mm / expected["width_mean_mm"])
            is_covered.append(error_mm <= (crack.width_uncertainty_mm or crack.width_uncertainty_px * mm_per_px))
    crack_count = sum(len(ground_truth["cracks"]) for ground_truth in ground_truths)
    print(
        f"{title}: {complete_count} of {crack_count} in one piece, {extra_count} extra; mean width error "
        f"{np.mean(width_errors):.2%} of {len(width_errors)}, max {max(width_errors):.1%}, within the uncertainty "
        f"{np.mean(is_covered):.0%}; mean scale error {np.nanmean(scale_errors):.3%}, "
        f"no scale on {np.isnan(scale_errors).sum()}",
        flush=True,
    )


def write_scene(path: Path, seed: int, background: np.ndarray, options: dict) -> dict:
    """Render one scene to `path`, and return its ground truth in the format of scenes/truth.jsonl."""
    scene = render_scene(seed, background=background, color=SPOT_COLORS[seed % len(SPOT_COLORS)], **options)
    write_image(path, scene.image)
    sizes_px = {"length_mm": scene.crack.length_px, "width_mean_mm": scene.crack.width_mean_px}
    return {"mm_per_px": scene.mm_per_px, "cracks": [{key: size * scene.mm_per_px for key, size in sizes_px.items()}]}


def print_profile_errors(table_path: Path) -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        expected_px = write_profile_images(table_path, directory)
        cracks = [
            result.cracks[0] for result in crackgauge.measure(directory / "images", use_masks=directory / "masks")
        ]
    errors_px = np.array([crack.width_mean_px for crack in cracks]) - expected_px
    is_covered = np.abs(errors_px) <= [crack.width_uncertainty_px for crack in cracks]
    print(
        f"profiles: mean width error {np.abs(errors_px).mean():.3f} px, bias {errors_px.mean():+.2f} px, "
        f"within the uncertainty {is_covered.mean():.0%}"
    )


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--scenes", "scene_count", default=200, show_default=True, help="Rendered scenes of the first variant.")
@click.option("--validation", is_flag=True, help="Use the training asphalt and profiles, as for choosing thresholds.")
def main(data_directory: Path, scene_count: int, validation: bool) -> None:
    split_name = "train" if validation else "test"
    if not validation:
        ground_truths = list(map(json.loads, (data_directory / "scenes/truth.jsonl").read_text().splitlines()))
        image_paths = [data_directory / "scenes" / ground_truth["image"] for ground_truth in ground_truths]
        print_errors("scenes/", crackgauge.measure(image_paths, laser_spacing_mm=LASER_SPACING_MM), ground_truths)
    road_paths = [path for path in list_images([data_directory / "sound_road" / split_name]) if "asphalt" in path.name]
    roads = [to_gray(read_image(path)) for path in road_paths]
    first_seed = 2 * 10**6 if validation else 10**6
    for title, (sample_options, fraction) in VARIANTS.items():
        rng = np.random.default_rng(first_seed)
        with tempfile.TemporaryDirectory() as directory:
            ground_truths = [
                write_scene(Path(directory, f"{seed}.bmp"), seed, roads[seed % len(roads)], sample_options(rng))
                for seed in range(first_seed, first_seed + round(fraction * scene_count))
            ]
            print_errors(title, crackgauge.measure(directory, laser_spacing_mm=LASER_SPACING_MM), ground_truths)
    print_profile_errors(data_directory / "profiles" / f"{split_name}.csv")


if __name__ == "__main__":
    main()
