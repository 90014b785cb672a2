"""The classical method: image classification and line F1 through `measure`, and its time relative to the networks."""

import math
import resource
import statistics
import tempfile
import time
from pathlib import Path

import click
import cv2
import numpy as np

import crackgauge
from calibration.rig import Rig
from crackgauge_core.imaging.image_io import read_image, read_mask, write_image
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.crack_patterns import generate_pattern
from crackgauge_core.simulation.cracks import composite_crack
from crackgauge_core.simulation.scene import render_scene
from edge.measure.pipeline import measure_frame
from engines.classical import ClassicalSegmenter
from engines.factory import open_segmenter
from engines.segmentation import Segmenter
from engines.training.metrics import MaskScore

SHAPE = (1024, 1280)
FIRST_SEED = 1000


def classify_images(image_paths: list[Path], **options: object) -> list[bool]:
    """Return whether the classical method detects any crack in each image."""
    return [bool(result.cracks) for result in crackgauge.measure(image_paths, method="classical", **options)]


def compute_balanced_f1(recall: float, false_positive_rate: float) -> float:
    """Return the expected per-image F1 on equal numbers of cracked and crack-free images."""
    return 2 * recall / (1 + recall + false_positive_rate)


def score_dataset(
    split_directory: Path, max_image_count: int, false_positive_rate: float, output_directory: Path
) -> list[bool]:
    """Print the table row of one crack dataset, and return the result of `classify_images`."""
    image_paths = sorted((split_directory / "images").iterdir())
    image_paths = image_paths[:: math.ceil(len(image_paths) / max_image_count)]
    detections = classify_images(image_paths, masks=output_directory)
    score = MaskScore()
    for image_path in image_paths:
        shape = read_image(image_path).shape
        mask_name = f"{image_path.stem}.png"
        score.add_image(
            read_mask(output_directory / mask_name, shape), read_mask(split_directory / "masks" / mask_name, shape)
        )
    metrics = score.compute_metrics()
    columns = " | ".join(f"{metrics[key]:.2f}" for key in ("line_precision", "line_recall", "line_f1"))
    image_f1 = compute_balanced_f1(sum(detections) / len(detections), false_positive_rate)
    counts = f"{len(image_paths)} | {sum(detections)}"
    print(f"| {split_directory.parent.name} | {counts} | {image_f1:.3f} | {columns} |", flush=True)
    return detections


def print_accuracy(data_directory: Path, split: str, max_image_count: int, output_directory: Path) -> None:
    crack_free_paths = sorted((data_directory / "sound_road" / split).iterdir())
    false_positives = classify_images(crack_free_paths)
    false_positive_rate = sum(false_positives) / len(false_positives)
    print("| Dataset | Images | Classified as cracked | Per-image F1 | Line precision | Line recall | Line F1 |")
    print("|---" * 7 + "|")
    detections_by_dataset = [
        score_dataset(split_directory, max_image_count, false_positive_rate, output_directory)
        for split_directory in sorted(data_directory.glob(f"cracks/*/{split}"))
    ]
    print(f"false positives: {sum(false_positives)} of {len(crack_free_paths)}")
    recalls = {
        "images": np.concatenate(detections_by_dataset).mean(),
        "datasets": np.mean([np.mean(detections) for detections in detections_by_dataset]),
    }
    for averaging_unit, recall in recalls.items():
        print(
            f"averaged over {averaging_unit}: recall {recall:.3f},",
            f"F1 {compute_balanced_f1(recall, false_positive_rate):.3f}",
        )
    for zoom, interpolation in ((0.5, cv2.INTER_AREA), (2, cv2.INTER_CUBIC)):
        resized_paths = [output_directory / f"{path.stem}.bmp" for path in crack_free_paths]
        for path, resized_path in zip(crack_free_paths, resized_paths, strict=True):
            write_image(resized_path, cv2.resize(read_image(path), None, fx=zoom, fy=zoom, interpolation=interpolation))
        print(f"false positives at {zoom}x size: {sum(classify_images(resized_paths))} of {len(crack_free_paths)}")


def measure_frame_time_ms(image: np.ndarray, segmenter: Segmenter) -> float:
    """Return the wall time of `measure_frame`, after one warm-up call."""
    measure_frame(image, Rig(), segmenter)
    start_time_s = time.perf_counter()
    measure_frame(image, Rig(), segmenter)
    return 1000 * (time.perf_counter() - start_time_s)


def print_speed(frame_count: int, megapixels: float) -> None:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    seeds = range(FIRST_SEED, FIRST_SEED + frame_count)
    surface = render_asphalt(rng, SHAPE)
    coverages = [generate_pattern(seed, "alligator", SHAPE).render_mask(SHAPE) / np.float32(255) for seed in seeds]
    images_by_label = {
        "crack-free": [render_scene(seed, has_crack=False, color=None).image for seed in seeds],
        "one crack": [render_scene(seed, color=None).image for seed in seeds],
        "alligator": [Camera().capture_image(rng, composite_crack(rng, surface, coverage)) for coverage in coverages],
    }
    classical_segmenter = ClassicalSegmenter()
    neural_segmenter = open_segmenter()
    for label, images in images_by_label.items():
        classical_times_ms = [measure_frame_time_ms(image, classical_segmenter) for image in images]
        neural_median_ms = statistics.median(measure_frame_time_ms(image, neural_segmenter) for image in images)
        median_ms = statistics.median(classical_times_ms)
        print(
            f"{label}, segmentation and measurement: median {median_ms:.0f} ms,",
            f"maximum {max(classical_times_ms):.0f} ms, {median_ms / neural_median_ms:.1f} times the neural method",
        )
    if megapixels:
        repeat_count = round((megapixels * 1e6 / surface.size) ** 0.5)
        large_image = np.tile(images_by_label["one crack"][0], (repeat_count, repeat_count))
        start_time_s = time.perf_counter()
        classical_segmenter.segment_image(large_image)
        duration_s = time.perf_counter() - start_time_s
        peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{large_image.size / 1e6:.0f} Mpx, cracked throughout: {duration_s:.1f} s, peak {peak_memory_mb:.0f} MB")


@click.command(help=__doc__)
@click.option(
    "--data", "data_directory", type=click.Path(exists=True, path_type=Path), help="Score this data instead of timing."
)
@click.option("--split", default="test", show_default=True)
@click.option("--max-images", "max_image_count", default=1000, show_default=True, help="Images per crack dataset.")
@click.option("--count", "frame_count", default=10, show_default=True, help="1280x1024 frames to time per row.")
@click.option("--megapixels", default=50.0, show_default=True, help="The size of one large frame; 0 skips it.")
def main(data_directory: Path | None, split: str, max_image_count: int, frame_count: int, megapixels: float) -> None:
    if data_directory:
        with tempfile.TemporaryDirectory() as output_directory:
            print_accuracy(data_directory, split, max_image_count, Path(output_directory))
    else:
        print_speed(frame_count, megapixels)


if __name__ == "__main__":
    main()
