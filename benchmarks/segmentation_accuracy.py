"""Segmentation scores on every test set: python -m benchmarks.segmentation_accuracy ../shared/data"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import crackgauge
from calibration.rig import Rig
from crackgauge.office.evaluation import evaluate_segmenter, print_metrics
from crackgauge_core.fileio.yaml_config import read_settings
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.road_objects import ROAD_OBJECTS
from edge.measure.pipeline import measure_frame
from engines.factory import open_segmenter
from engines.labels.dataset import LabeledImage, split_dataset
from engines.labels.shapes import DISTRACTOR
from engines.model import SHIPPED_WEIGHTS_DIRECTORY
from engines.segmentation import Segmenter
from engines.training.metrics import LINE_TOLERANCE_PX
from engines.training.recipe import Recipe

LINE_TOLERANCES_PX = {"huyan": 10}  # Its brush strokes deviate this far from the crack.
SEALED_CRACK_VALUE = 90  # in PaveSeg's masks
NETWORK_TYPES = ("block", "alligator")
CONCRETE_MM_PER_PX = 2.0
ROAD_OBJECT_IMAGE_COUNT = 20


def find_datasets(data_directory: Path, use_validation: bool) -> dict[str, list[LabeledImage]]:
    """The test split of each set of the shipped recipe, or the images that training holds out."""
    recipe = read_settings(Recipe, SHIPPED_WEIGHTS_DIRECTORY / "recipe.yaml").resolve_paths(data_directory)
    datasets = {}
    for image_set in recipe.sets:
        test_set = image_set.model_copy(update={"path": image_set.path.with_name("test")})
        if use_validation:
            datasets[image_set.path.parent.name] = split_dataset(image_set.find_images())[1]
        elif test_set.path.is_dir():
            datasets[image_set.path.parent.name] = test_set.find_images()
    return datasets


def print_network_classification(directory: Path, weights_path: Path | None) -> None:
    """Of the images whose label contains a block or alligator crack, count those where the networks find one too."""

    def find_network_images(**options: object) -> set[str]:
        results = crackgauge.measure(directory / "images", **options)
        return {result.image for result in results if any(crack.type in NETWORK_TYPES for crack in result.cracks)}

    expected = find_network_images(use_masks=directory / "masks")
    detected = find_network_images(weights=weights_path)
    print(
        f"cracksc: {len(expected & detected)} of {len(expected)} crack networks are detected from the image alone, "
        f"and {len(detected - expected)} other images"
    )


def print_concrete_length(directory: Path, weights_path: Path | None) -> None:
    image_paths = sorted((directory / "images").glob("CPVD_*"))
    for title, options in (("labeled", {"use_masks": directory / "masks"}), ("detected", {"weights": weights_path})):
        results = crackgauge.measure(image_paths, mm_per_px=CONCRETE_MM_PER_PX, **options)
        length_m = sum(crack.length_mm for result in results for crack in result.cracks) / 1000
        print(f"nha12d/{directory.name}, {len(image_paths)} concrete frames with joints: {length_m:.1f} m {title}")


def print_road_object_rates(segmenter: Segmenter) -> None:
    """Count the rendered, crack-free images of each kind of object that get a crack."""
    for add_object in ROAD_OBJECTS:
        false_positive_count = 0
        for seed in range(ROAD_OBJECT_IMAGE_COUNT):
            rng = np.random.default_rng(10**6 + seed)
            image = Camera().capture_image(rng, add_object(rng, render_asphalt(rng, (600, 600))).astype(np.float32))
            false_positive_count += bool(measure_frame(image, Rig(), segmenter).cracks)
        print(f"{add_object.__name__}: {false_positive_count} of {ROAD_OBJECT_IMAGE_COUNT} rendered images get a crack")


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--validation", is_flag=True, help="Score the images held out of training, as for choosing thresholds.")
@click.option("--weights", "weights_path", type=click.Path(exists=True, path_type=Path))
def main(data_directory: Path, validation: bool, weights_path: Path | None) -> None:
    segmenter = open_segmenter(weights_path)
    datasets = find_datasets(data_directory, validation)
    datasets["paveseg"] = [
        replace(image, mask_value_map={SEALED_CRACK_VALUE: DISTRACTOR}) for image in datasets["paveseg"]
    ]
    metrics = {
        name: evaluate_segmenter(images, segmenter, LINE_TOLERANCES_PX.get(name, LINE_TOLERANCE_PX))
        for name, images in datasets.items()
    }
    print(f"paveseg: {metrics.pop('paveseg')['lookalikes_reported']:.1%} of the sealed length is reported as crack")
    print_metrics(metrics)
    if not validation:
        print_road_object_rates(segmenter)
        print_network_classification(data_directory / "cracks/cracksc/test", weights_path)
        for split_name in ("train", "test"):
            print_concrete_length(data_directory / "cracks/nha12d" / split_name, weights_path)


if __name__ == "__main__":
    main()
