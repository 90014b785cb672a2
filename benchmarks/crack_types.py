"""Accuracy of crack type classification through `measure --use-masks`, and the time to classify and grade."""

import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np

import crackgauge
from crackgauge.office.grading import load_standard
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.crack_patterns import generate_pattern
from crackgauge_core.simulation.cracks import composite_crack, generate_crack_path
from edge.measure.classification import classify_crack
from edge.measure.pattern_fit import extract_polylines_mm

FIRST_SEED = 10_000  # Above the seeds that the classifier was fitted to.
SHAPE = (512, 640)
TIMING_REPEAT_COUNT = 200
ACCEPTED_TYPES_BY_LABEL = {
    "G-Transverse": ("transverse",),
    "G-Longitudinal": ("longitudinal",),
    "G-alligator": ("block", "alligator"),
}


def classify_longest_crack(image_path: Path, masks_directory: Path, mm_per_px: float | None = None) -> str:
    (result,) = crackgauge.measure(image_path, use_masks=masks_directory, mm_per_px=mm_per_px)
    return max(result.cracks, key=lambda crack: crack.length_px).type if result.cracks else "none"


def score_labeled_dataset(directory: Path) -> None:
    image_paths = {path.stem: path for path in directory.glob("*/images/*")}
    label_lines = (directory / "types.txt").read_text().splitlines()
    labels = {Path(name).stem: label for name, label in map(str.split, label_lines)}
    predictions = {
        stem: classify_longest_crack(image_paths[stem], image_paths[stem].parents[1] / "masks")
        for stem in labels
        if stem in image_paths
    }
    errors = [
        f"{stem} ({labels[stem]}) as {crack_type}"
        for stem, crack_type in predictions.items()
        if crack_type not in ACCEPTED_TYPES_BY_LABEL[labels[stem]]
    ]
    print(f"{directory.name}: {len(predictions) - len(errors)} of {len(predictions)} correct", *errors, sep="\n  ")


def score_simulated_patterns(pattern_count: int, directory: Path) -> None:
    rng = np.random.default_rng(0)
    surface = render_asphalt(rng, SHAPE)
    image_path = directory / "road.bmp"
    masks_directory = directory / "masks"
    for crack_type in CRACK_TYPES:
        counts_with_scale: Counter[str] = Counter()
        counts_without_scale: Counter[str] = Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + pattern_count):
            pattern = generate_pattern(seed, crack_type, SHAPE)
            mask = pattern.render_mask(SHAPE)
            write_image(image_path, Camera().capture_image(rng, composite_crack(rng, surface, mask / np.float32(255))))
            write_image(masks_directory / "road.png", mask)
            counts_with_scale[classify_longest_crack(image_path, masks_directory, pattern.mm_per_px)] += 1
            counts_without_scale[classify_longest_crack(image_path, masks_directory)] += 1
        print(f"simulated {crack_type}: with a scale {dict(counts_with_scale)}, without {dict(counts_without_scale)}")


def print_speed(row_count: int) -> None:
    rng = np.random.default_rng(0)
    crack = generate_crack_path(rng, (0, 0), (1280, 100), 4)
    polylines_by_label = {
        "linear": [np.column_stack([crack.centerline_px, crack.width_px])[::2]],
        "alligator": extract_polylines_mm(generate_pattern(FIRST_SEED, "alligator")),
    }
    for label, polylines in polylines_by_label.items():
        start_time_s = time.process_time()
        for _ in range(TIMING_REPEAT_COUNT):
            classify_crack(polylines, in_mm=True)
        duration_ms = 1e3 * (time.process_time() - start_time_s) / TIMING_REPEAT_COUNT
        print(f"classifying one {label} crack: {duration_ms:.2f} ms")
    standard = load_standard()
    crack_types = rng.integers(len(CRACK_TYPES), size=row_count)
    sizes = rng.uniform(0, 1500, (5, row_count))
    start_time_s = time.process_time()
    standard.grade_cracks(crack_types, *sizes)
    print(f"grading {row_count} cracks: {time.process_time() - start_time_s:.3f} s")


@click.command(help=__doc__)
@click.option(
    "--data", "data_directory", type=click.Path(exists=True, path_type=Path), help="Datasets with a types.txt."
)
@click.option("--count", "pattern_count", default=100, show_default=True, help="Simulated patterns per type.")
@click.option("--rows", "row_count", default=1_000_000, show_default=True, help="Cracks to grade.")
def main(data_directory: Path | None, pattern_count: int, row_count: int) -> None:
    for labels_path in sorted(data_directory.glob("cracks/*/types.txt")) if data_directory else ():
        score_labeled_dataset(labels_path.parent)
    with tempfile.TemporaryDirectory() as directory:
        score_simulated_patterns(pattern_count, Path(directory))
    print_speed(row_count)


if __name__ == "__main__":
    main()
