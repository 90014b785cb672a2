"""Train the width network: `python -m engines.training.gauge SOUND_ROAD_DIRECTORY OUT.onnx [--labeled ...]`."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackgauge_core.fileio.atomic import write_atomically
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import list_images, read_image
from engines.labels.dataset import LabeledImage, find_labeled_images, split_dataset
from engines.labels.shapes import CRACK
from engines.networks.width_net import WidthNet
from engines.training.loop import TrainingTask, fit_network, select_device
from engines.training.onnx_io import export_width_network
from engines.training.width_samples import AnnotatedCrack, render_crack, sample_labeled_cracks, sample_training_strip

LEARNING_RATE = 3e-3
CRACKS_PER_TASK = 500
STRIPS_PER_CRACK = 3
RUNS_PER_IMAGE = 36
LABELED_LOSS_WEIGHT = 0.6
TYPICAL_RELATIVE_ERROR = 0.04
Strips = tuple[np.ndarray, np.ndarray]  # features and targets of `sample_training_strip`, stacked on a first axis
LabeledSource = tuple[Path, float, float]  # directory, crack width over label width, and its relative tolerance


def _sample_strips(rng: np.random.Generator, cracks: list[AnnotatedCrack]) -> list[Strips]:
    return [sample_training_strip(rng, crack) for crack in cracks for _ in range(STRIPS_PER_CRACK)]


def _render_strips(seed: int, crack_count: int, road_directory: Path) -> list[Strips]:
    rng = np.random.default_rng(seed)
    roads = [to_gray(read_image(path)) for path in list_images([road_directory])]
    return _sample_strips(rng, [render_crack(rng, roads) for _ in range(crack_count)])


def _extract_strips(seed: int, item: LabeledImage, width_ratio: float, tolerance: float) -> list[Strips]:
    rng = np.random.default_rng(seed)
    pixels, label, _ = item.read_arrays()
    mask = (label == CRACK).view(np.uint8)
    return _sample_strips(
        rng, sample_labeled_cracks(rng, to_gray(pixels), mask, width_ratio, tolerance, RUNS_PER_IMAGE)
    )


def generate_strips(road_directory: Path, crack_count: int, labeled_sources: Sequence[LabeledSource]) -> Strips:
    """Strips of `crack_count` synthetic cracks, and of the training images of `labeled_sources`."""
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as executor:
        futures = [
            executor.submit(_render_strips, start, min(CRACKS_PER_TASK, crack_count - start), road_directory)
            for start in range(0, crack_count, CRACKS_PER_TASK)
        ]
        for directory, width_ratio, tolerance in labeled_sources:
            training_items, _ = split_dataset(find_labeled_images(directory, excluded_directories=("test",)))
            for item in training_items:
                futures.append(executor.submit(_extract_strips, len(futures), item, width_ratio, tolerance))
        features, targets = zip(*(strip for future in futures for strip in future.result()), strict=True)
    return np.stack(features), np.stack(targets)


def compute_width_loss(network: nn.Module, features: Tensor, targets: Tensor) -> Tensor:
    """Errors relative to the width: of each profile, and of the strip's mean. See `sample_training_strip`."""
    center, width, log_error, filled_logit, log_blur = network(features).unbind(2)
    true_center, true_width, pixel, tolerance, is_filled, blur_px = targets.unbind(2)
    tolerance = tolerance[:, 0]
    is_synthetic = tolerance == 0
    mean_width = true_width.mean(1)
    mean_error = (((width - true_width) / pixel).mean(1) * pixel.mean(1)).abs()
    profile_error = ((center - true_center).abs() + (width - true_width).abs()).mean(1)
    # Within the label's tolerance only a weak gradient remains.
    excess_error = 0.2 * mean_error + 0.8 * (mean_error - tolerance * mean_width).relu()
    accuracy_loss = (0.4 * profile_error + excess_error) / (mean_width + 1.5 * pixel.mean(1))
    expected_error = log_error.exp().mean(1) + 0.01
    # Strips that cannot be measured precisely count less, or their noise would limit the accuracy on the others.
    relative_error = (expected_error / (mean_width + 1.5 * pixel.mean(1))).detach()
    accuracy_loss = accuracy_loss * (TYPICAL_RELATIVE_ERROR / relative_error).sqrt().clamp(0.5, 2)
    laplace_loss = mean_error.detach() / expected_error + expected_error.log()
    filled_loss = functional.binary_cross_entropy_with_logits(filled_logit, is_filled.nan_to_num(), reduction="none")
    blur_loss = (log_blur - blur_px.nan_to_num(1).log()).abs()
    auxiliary_loss = laplace_loss + is_synthetic * (filled_loss + blur_loss).mean(1)
    return (torch.where(is_synthetic, 1, LABELED_LOSS_WEIGHT) * accuracy_loss + 0.02 * auxiliary_loss).mean()


def fit_width_network(network: WidthNet, strips: Strips, step_count: int, batch_size: int) -> list[float]:
    """Train `network` in place, and return its loss history."""
    device = select_device()
    features, targets = (torch.from_numpy(array).to(device) for array in strips)

    def sample_batch() -> tuple[Tensor, Tensor]:
        indices = torch.randint(len(features), (batch_size,), device=device)
        return features[indices].float(), targets[indices]

    task = TrainingTask(sample_batch, compute_width_loss, step_count, LEARNING_RATE)
    with tempfile.TemporaryDirectory() as directory:
        return fit_network(network, task, Path(directory, "width.pt"))


@click.command()
@click.argument("road_directory", type=click.Path(exists=True, path_type=Path))
@click.argument("output_path", type=click.Path(path_type=Path))
@click.option(
    "--labeled",
    "labeled_sources",
    multiple=True,
    type=(click.Path(exists=True, path_type=Path), float, click.FloatRange(0, min_open=True)),
    metavar="DIRECTORY RATIO TOLERANCE",
    help="Real cracks that are RATIO times as wide as their masks, within the relative TOLERANCE.",
)
@click.option("--cracks", "crack_count", default=36_000, show_default=True, help="Synthetic cracks to render.")
@click.option("--steps", "step_count", default=36_000, show_default=True)
@click.option("--batch-size", default=32, show_default=True)
def main(
    road_directory: Path,
    output_path: Path,
    labeled_sources: tuple[LabeledSource, ...],
    crack_count: int,
    step_count: int,
    batch_size: int,
) -> None:
    """Train the width network on cracks rendered on the crack-free images in ROAD_DIRECTORY, and write it as ONNX."""
    torch.manual_seed(0)
    network = WidthNet()
    fit_width_network(network, generate_strips(road_directory, crack_count, labeled_sources), step_count, batch_size)
    write_atomically(output_path, export_width_network(network))


if __name__ == "__main__":
    main()
