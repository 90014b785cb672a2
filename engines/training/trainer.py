"""From labeled images to a model archive."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from engines.factory import open_runtime
from engines.labels.dataset import LabeledImage
from engines.model import Model
from engines.networks.cbunet import CbuNet, infer_stages
from engines.networks.cfsse import Cfsse
from engines.neural_segmenter import NeuralSegmenter
from engines.quantization.calibration import quantize_model
from engines.runtime import TILE_PX
from engines.training.crop_sampler import CropSampler
from engines.training.example_loading import load_example_sets
from engines.training.loop import TrainingTask, fit_network, select_device
from engines.training.losses import compute_cell_loss, compute_mask_loss
from engines.training.onnx_io import export_image_network, load_weights, read_weights
from engines.training.recipe import Recipe

DETECTOR_CROP_PX = 320


def _get_checkpoint_directory(
    recipe: Recipe, training_sets: list[list[LabeledImage]], initial_id: str | None, output_path: Path
) -> Path:
    """A directory beside `output_path` whose name identifies the run, so that only the same run resumes from it."""
    image_paths = [item.image_path for items in training_sets for item in items]
    run_id = hashlib.sha256(repr((recipe, image_paths, initial_id)).encode()).hexdigest()[:8]
    return output_path.with_name(f"{output_path.name}.checkpoints-{run_id}")


def train_model(
    recipe: Recipe, training_sets: list[list[LabeledImage]], initial_model: Model, from_scratch: bool, output_path: Path
) -> None:
    """Train CFSSE and CBU-Net on `training_sets`, one for each of `recipe.sets`. An interrupted run resumes.

    The width network, and a network with 0 steps, are copied from `initial_model`.
    """
    initial_id = None if from_scratch else initial_model.id
    checkpoint_directory = _get_checkpoint_directory(recipe, training_sets, initial_id, output_path)
    segmenter = NeuralSegmenter(open_runtime(initial_model))
    sampler = CropSampler(load_example_sets(recipe, training_sets, segmenter, from_scratch), select_device())
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)

    def train_network(
        name: str, network: nn.Module, compute_loss: Callable[..., Tensor], crop_px: int, step_count: int
    ) -> bytes:
        if not step_count:
            return initial_model.networks[name]
        if not from_scratch:
            load_weights(network, initial_model.networks[name])
        task = TrainingTask(
            partial(sampler.sample_batch, recipe.batch_size, crop_px), compute_loss, step_count, recipe.rate
        )
        fit_network(network, task, checkpoint_directory / f"{name}.pt")
        return export_image_network(network)

    cbunet = CbuNet() if from_scratch else CbuNet(infer_stages(read_weights(initial_model.cbunet)))
    trained_model = replace(
        initial_model,
        cbunet=train_network("cbunet", cbunet, compute_mask_loss, TILE_PX, recipe.cbunet_steps),
        cfsse=train_network("cfsse", Cfsse(), compute_cell_loss, DETECTOR_CROP_PX, recipe.cfsse_steps),
    )
    image_paths = [item.image_path for items in training_sets for item in items]
    quantize_model(trained_model, image_paths).write(output_path)
    shutil.rmtree(checkpoint_directory)
