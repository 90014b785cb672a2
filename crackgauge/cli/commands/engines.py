"""`crackgauge engines`: the subcommands build, train, quantize, evaluate and annotate."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crackgauge.cli import options
from crackgauge.cli.extras import require_extra

if TYPE_CHECKING:
    from engines.training.recipe import ImageSet

directories_argument = click.argument(
    "labeled_directories", metavar="DIRECTORY...", nargs=-1, type=options.EXISTING_DIRECTORY
)
crack_free_option = click.option(
    "--sound",
    "crack_free_directories",
    multiple=True,
    type=options.EXISTING_DIRECTORY,
    help="Unlabelled images of crack-free road.",
)
crack_class_option = click.option(
    "--crack-class", "crack_classes", multiple=True, metavar="NAME", help="A label class that counts as crack."
)


def _create_datasets(
    labeled_directories: tuple[Path, ...], crack_free_directories: tuple[Path, ...], crack_classes: tuple[str, ...]
) -> "list[ImageSet]":
    from engines.training.recipe import ImageSet

    if not labeled_directories and not crack_free_directories:
        raise click.UsageError("pass a DIRECTORY of labelled images")
    return [
        *(ImageSet.model_validate({"path": path, "crack_classes": crack_classes}) for path in labeled_directories),
        *(ImageSet.model_validate({"path": path, "sound": True}) for path in crack_free_directories),
    ]


@click.group("engines")
def command() -> None:
    """Build TensorRT engines; train, evaluate and pre-label with your own images."""


@command.command("build")
@options.weights_option
@click.option("--force", is_flag=True, help="Rebuild even if valid engines are cached.")
def build_command(weights_path: Path | None, force: bool) -> None:
    """Build TensorRT engines for this GPU, and check them against the model."""
    from engines.factory import require_tensorrt
    from engines.model import Model

    require_tensorrt()
    from engines.gpu.engine_cache import prepare_engines

    with require_extra("jetson"):
        click.echo(prepare_engines(Model.read(weights_path), force))


@command.command("train")
@directories_argument
@crack_free_option
@crack_class_option
@click.option("--out", "output_path", type=options.FILE, required=True, help="The model file to write.")
@click.option("--steps", "step_count", type=click.IntRange(1), help="For each network.  [default: 1000 and 1500]")
@click.option(
    "--recipe", "recipe_path", type=options.EXISTING_FILE, help="Datasets and settings, with paths under DIRECTORY."
)
@click.option("--from-scratch", is_flag=True, help="Start from random weights.")
@options.weights_option
def train_command(
    labeled_directories: tuple[Path, ...],
    crack_free_directories: tuple[Path, ...],
    crack_classes: tuple[str, ...],
    output_path: Path,
    step_count: int | None,
    recipe_path: Path | None,
    from_scratch: bool,
    weights_path: Path | None,
) -> None:
    """Fine-tune the networks on images with masks, or Labelme, VOC, COCO or YOLO files.

    Run it again to resume. It ends by comparing the old and the new model on a validation set.
    """
    from crackgauge.office.evaluation import print_metrics
    from crackgauge_core.fileio.yaml_config import read_settings
    from edge.daemon.systemd import configure_logging
    from engines.training.recipe import Recipe

    with require_extra("train"):
        from crackgauge.office.fine_tuning import fine_tune_model

    configure_logging()
    if recipe_path and (len(labeled_directories) != 1 or crack_free_directories or crack_classes):
        raise click.UsageError("--recipe requires exactly one DIRECTORY, and excludes --sound and --crack-class")
    if recipe_path:
        recipe = read_settings(Recipe, recipe_path).resolve_paths(labeled_directories[0])
    else:
        datasets = _create_datasets(labeled_directories, crack_free_directories, crack_classes)
        recipe = Recipe.model_validate({"sets": datasets})
    validation = fine_tune_model(recipe, weights_path, output_path, from_scratch, step_count)
    if validation:
        click.echo(f"Scores on the {validation.image_count} validation images, held out of training:", err=True)
        print_metrics({"old": validation.initial_metrics, "new": validation.trained_metrics})
    else:
        click.echo("There were too few images for a validation set, so the new model is untested.", err=True)
    click.echo(f"Wrote {output_path}. If it scores better than the old model, use it with --weights.", err=True)


@command.command("quantize")
@click.argument("input_paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", "output_path", type=options.FILE, required=True, help="The model file to write.")
@options.weights_option
def quantize_command(input_paths: tuple[Path, ...], output_path: Path, weights_path: Path | None) -> None:
    """Add INT8 networks for the CPU to a model, calibrated on road images. `train` does this itself."""
    from crackgauge_core.imaging.image_io import list_images
    from edge.daemon.systemd import configure_logging
    from engines.model import Model

    with require_extra("train"):
        from engines.quantization.calibration import quantize_model

    configure_logging()
    quantize_model(Model.read(weights_path), list_images(input_paths)).write(output_path)
    click.echo(f"Wrote {output_path}. Use it with --weights.", err=True)


@command.command("evaluate")
@directories_argument
@crack_free_option
@crack_class_option
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each directory.")
@options.weights_option
def evaluate_command(
    labeled_directories: tuple[Path, ...],
    crack_free_directories: tuple[Path, ...],
    crack_classes: tuple[str, ...],
    as_json: bool,
    weights_path: Path | None,
) -> None:
    """Score boxes and masks against labelled images."""
    from crackgauge.office.evaluation import evaluate_segmenter, print_metrics
    from edge.daemon.systemd import configure_logging
    from engines.factory import open_segmenter

    configure_logging()
    datasets = _create_datasets(labeled_directories, crack_free_directories, crack_classes)
    segmenter = open_segmenter(weights_path)
    metrics_by_directory = {
        str(dataset.path): evaluate_segmenter(dataset.find_images(), segmenter) for dataset in datasets
    }
    if not as_json:
        print_metrics(metrics_by_directory)
        return
    for directory, metrics in metrics_by_directory.items():
        click.echo(json.dumps({"folder": directory, **metrics}))


@command.command("annotate")
@click.argument("input_paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out", "output_directory", type=options.DIRECTORY, required=True, help="A new directory for images and labels."
)
@options.weights_option
def annotate_command(input_paths: tuple[Path, ...], output_directory: Path, weights_path: Path | None) -> None:
    """Pre-label images as Labelme and VOC files, lowest confidence first."""
    from crackgauge.office.preannotation import preannotate_images
    from crackgauge_core.imaging.image_io import list_images
    from engines.factory import open_segmenter

    image_paths = list_images(input_paths)
    errors = preannotate_images(image_paths, open_segmenter(weights_path), output_directory)
    for error in errors:
        click.echo(f"Error: {error}", err=True)
    labeled_count = len(image_paths) - len(errors)
    click.echo(f"Labelled {labeled_count} images in {output_directory}. Correct them in file name order.", err=True)
    sys.exit(1 if errors else 0)
