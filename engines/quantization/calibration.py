"""Selects calibration samples from images, quantizes a model with them, and checks the result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from loguru import logger

from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.scene import render_scene
from engines.model import IMAGE_NETWORK_NAMES, Model
from engines.parity_check import compile_reference, compute_sigmoid
from engines.quantization.int8_conversion import convert_to_int8
from engines.resizing import downscale_image, pad_image
from engines.runtime import CELL_PX, TILE_PX

MAX_IMAGE_COUNT = 100
# Synthetic cracks are added, so that the ranges cover distinct cracks even if the images have none.
SYNTHETIC_WIDTHS_PX = (2, 3, 4, 6, 8, 12, 16, 24) * 2
TILES_PER_SIDE = 3
CROP_PX = TILES_PER_SIDE * TILE_PX
MAX_RELATIVE_ERROR = 0.1  # the summed absolute error of the probabilities, relative to their sum


def _read_crops(image_paths: Sequence[Path]) -> list[np.ndarray]:
    """One random square from each of at most MAX_IMAGE_COUNT images, and the synthetic cracks."""
    rng = np.random.default_rng(0)
    crops = [
        render_scene(seed, shape=(CROP_PX, CROP_PX), width_px=width_px, color=None).image
        for seed, width_px in enumerate(SYNTHETIC_WIDTHS_PX)
    ]
    for index in rng.permutation(len(image_paths))[:MAX_IMAGE_COUNT]:
        gray_image = pad_image(to_gray(read_image(image_paths[index])), CROP_PX, CROP_PX)
        top, left = rng.integers(np.array(gray_image.shape) - CROP_PX + 1)
        crops.append(gray_image[top : top + CROP_PX, left : left + CROP_PX].copy())
    return crops


def _select_tile(crop: np.ndarray, detector: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The tile of `crop` with the highest sum of CFSSE's confidence, since CBU-Net sees few tiles without a crack."""
    confidence = compute_sigmoid(detector(downscale_image(crop, 2)[None, None])[0, 0])
    tile_scores = confidence.reshape(TILES_PER_SIDE, TILE_PX // CELL_PX, TILES_PER_SIDE, -1).sum((1, 3))
    top, left = np.multiply(divmod(tile_scores.argmax(), TILES_PER_SIDE), TILE_PX)
    return crop[top : top + TILE_PX, left : left + TILE_PX].copy()


def _compute_relative_error(network: bytes, quantized_network: bytes, samples: list[np.ndarray]) -> float:
    expected, actual = (
        np.array([compute_sigmoid(run_network(sample[None, None])[0, 0]) for sample in samples])
        for run_network in map(compile_reference, (network, quantized_network))
    )
    return float(np.abs(actual - expected).sum() / (expected.sum() + 1))


def quantize_model(model: Model, image_paths: Sequence[Path]) -> Model:
    """Return `model` with INT8 graphs. A network that would deviate by more than MAX_RELATIVE_ERROR gets none."""
    crops = _read_crops(image_paths)
    detector = compile_reference(model.cfsse)
    samples = {
        "cfsse": [downscale_image(crop, 2) for crop in crops],
        "cbunet": [_select_tile(crop, detector) for crop in crops],
    }
    quantized_graphs = []
    for name in IMAGE_NETWORK_NAMES:
        quantized_graph = convert_to_int8(model.networks[name], samples[name])
        error = _compute_relative_error(model.networks[name], quantized_graph, samples[name])
        if error <= MAX_RELATIVE_ERROR:
            logger.info("{} is quantized to INT8; its probabilities differ from float32 by {:.1%}", name, error)
            quantized_graphs.append(quantized_graph)
        else:
            logger.warning("{} stays in float32; in INT8 its probabilities would differ by {:.1%}", name, error)
    return replace(model, quantized_graphs=tuple(quantized_graphs))
