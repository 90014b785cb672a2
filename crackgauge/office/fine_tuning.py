"""The procedure of `engines train`: split the data, train, and score both models on the validation set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crackgauge.office.evaluation import evaluate_segmenter
from engines.factory import open_segmenter
from engines.labels.dataset import LabeledImage, split_dataset
from engines.model import Model
from engines.training.recipe import Recipe
from engines.training.trainer import train_model

EXCLUDED_DIRECTORY_NAMES = ("test",)


@dataclass(frozen=True)
class ValidationResult:
    image_count: int
    initial_metrics: dict[str, float]
    trained_metrics: dict[str, float]


def _split_datasets(recipe: Recipe) -> tuple[list[list[LabeledImage]], Sequence[LabeledImage]]:
    """Return one training set for each dataset of `recipe`, and their combined validation set."""
    training_sets = []
    validation_set = []
    for dataset in recipe.sets:
        training_samples, validation_samples = split_dataset(dataset.find_images(EXCLUDED_DIRECTORY_NAMES))
        training_sets.append(training_samples)
        validation_set.extend(validation_samples)
    return training_sets, validation_set


def fine_tune_model(
    recipe: Recipe, weights_path: Path | None, output_path: Path, from_scratch: bool, step_count: int | None
) -> ValidationResult | None:
    """Train a model and write it to `output_path`. Return None if there are too few images for a validation set.

    `weights_path` is the initial model; None selects the bundled one. `step_count`, if set, overrides the recipe's
    step count for each network.
    """
    if from_scratch:
        recipe = recipe.apply_from_scratch_defaults()
    if step_count:
        recipe = recipe.model_copy(update={"cfsse_steps": step_count, "cbunet_steps": step_count})
    training_sets, validation_set = _split_datasets(recipe)
    initial_segmenter = open_segmenter(weights_path)  # Loaded now, because `output_path` may equal `weights_path`.
    train_model(recipe, training_sets, Model.read(weights_path), from_scratch, output_path)
    if not validation_set:
        return None
    return ValidationResult(
        image_count=len(validation_set),
        initial_metrics=evaluate_segmenter(validation_set, initial_segmenter),
        trained_metrics=evaluate_segmenter(validation_set, open_segmenter(output_path)),
    )
