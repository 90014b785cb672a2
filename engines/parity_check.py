"""Compares a runtime's outputs with a float32 evaluation of the model's ONNX graphs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crackgauge_core.simulation.scene import render_scene
from engines.model import Model
from engines.model_validation import read_example_graph
from engines.openvino_loader import compile_float32
from engines.resizing import downscale_image
from engines.runtime import TILE_PX, NetworkImage, Runtime, Windows
from engines.segmentation import MASK_THRESHOLD

MIN_MASK_AGREEMENT = 0.999
# Almost all pixels are background, so a network with constant output would pass on mask agreement alone.
MAX_PROBABILITY_ERROR = 0.05
MAX_WIDTH_OUTPUT_ERROR = 0.01
TEST_FEATURE_STD = 0.3


@dataclass(frozen=True)
class ParityResult:
    mask_agreement: float  # The fraction of CBU-Net's pixels with the same class.
    max_probability_error: float  # Over all outputs of CFSSE and CBU-Net, after a sigmoid.
    max_width_output_error: float  # Relative to the largest output of the width network.

    @property
    def passed(self) -> bool:
        return (
            self.mask_agreement >= MIN_MASK_AGREEMENT
            and self.max_probability_error <= MAX_PROBABILITY_ERROR
            and self.max_width_output_error <= MAX_WIDTH_OUTPUT_ERROR
        )

    def __str__(self) -> str:
        return (
            f"masks agree on {self.mask_agreement:.3%} of pixels; the maximum error is "
            f"{self.max_probability_error:.3f} in probability and {self.max_width_output_error:.3%} in width outputs"
        )


def compile_reference(network: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Compile the ONNX `network` in float32, as a function from its input of any shape to its output."""
    compiled_model = compile_float32(network)
    return lambda inputs: compiled_model(np.ascontiguousarray(inputs))[0]


def generate_width_features(model: Model) -> np.ndarray:
    """Return reproducible random input for the width network: float32 (2, MAX_WIDTH_SAMPLE_COUNT, feature_count)."""
    shape = tuple(read_example_graph("width", model.width).input().shape)
    return np.random.default_rng(0).normal(0, TEST_FEATURE_STD, shape).astype(np.float32)


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return (np.tanh(logits / 2) + 1) / 2  # Unlike exp, tanh cannot overflow.


def compute_probability_error(outputs: np.ndarray, expected_logits: np.ndarray) -> float:
    """Return the maximum difference in probability between a runtime's uint8 `outputs` and a graph's logits."""
    return float(np.abs(outputs / 255 - compute_sigmoid(expected_logits)).max())


def check_parity(runtime: Runtime, model: Model) -> ParityResult:
    """Compare the outputs for a synthetic crack with saturated laser spots, and for random width features."""
    image = NetworkImage(render_scene(0, shape=(2 * TILE_PX, 3 * TILE_PX), width_px=8, color=None).image)
    detector_error = compute_probability_error(
        runtime.detect_cracks(Windows(image, np.zeros((1, 2), int), image.view_shape)),
        compile_reference(model.cfsse)(downscale_image(image.pixels, 2)[None, None]),
    )

    tiles = Windows(image, np.indices((2, 3)).reshape(2, -1).T * TILE_PX, (TILE_PX, TILE_PX))
    probabilities = runtime.segment_windows(tiles)
    expected_mask_logits = compile_reference(model.cbunet)(np.stack(tiles.slice_pixels())[:, None])[:, 0]
    segmenter_error = compute_probability_error(probabilities, expected_mask_logits)

    features = generate_width_features(model)
    expected_width_outputs = compile_reference(model.width)(features)
    width_errors = np.abs(runtime.estimate_widths(features) - expected_width_outputs)
    return ParityResult(
        mask_agreement=float(np.mean((probabilities >= MASK_THRESHOLD) == (expected_mask_logits > 0))),
        max_probability_error=float(np.max([detector_error, segmenter_error])),
        max_width_output_error=float(width_errors.max() / np.abs(expected_width_outputs).max()),
    )
