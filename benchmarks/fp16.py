"""Compare a model's FP16 graphs, as TensorRT receives them, with float32 by emulating FP16 rounding on the CPU.

    python -m benchmarks.fp16 [IMAGE...] [--weights MODEL] [--scenes N]

Weights and activations are FP16. Convolutions accumulate in float32, and their partial sums are bounded separately.
The exit status is 1 if any value could overflow, or if the masks agree on less than 99.9%.
"""

from pathlib import Path

import click
import cv2
import numpy as np
import onnx
import torch
from torch.nn import functional

from crackgauge_core.simulation.scene import render_scene
from engines.gpu.fp16_conversion import FP16_MAX, convert_to_fp16
from engines.model import Model
from engines.neural_segmenter import NeuralSegmenter
from engines.parity_check import MIN_MASK_AGREEMENT, compile_reference, compute_sigmoid
from engines.resizing import downscale_image
from engines.runtime import TILE_PX
from engines.segmentation import MASK_THRESHOLD

OPERATORS = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Log": torch.log,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "AveragePool": lambda x, kernel_shape, strides, pads=(0, 0), count_include_pad=0, **_: functional.avg_pool2d(
        x, kernel_shape, strides, pads[:2], count_include_pad=bool(count_include_pad)
    ),
    "Cast": lambda x, to: x.half() if to == onnx.TensorProto.FLOAT16 else x.float(),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "DepthToSpace": lambda x, blocksize, mode: functional.pixel_shuffle(x, blocksize),
    "LeakyRelu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "MaxPool": lambda x, kernel_shape, strides, pads, **_: functional.max_pool2d(x, kernel_shape, strides, pads[:2]),
    "ReduceMean": lambda x, axes, keepdims: x.mean(axes, bool(keepdims)),
    "Resize": lambda x, scales, mode, **_: functional.interpolate(
        x, scale_factor=scales[2:].tolist(), mode="bilinear" if mode == b"linear" else "nearest"
    ),
}


class Fp16Interpreter:
    """Evaluates an ONNX graph in FP16, and records the largest magnitude of any activation or partial sum."""

    def __init__(self, onnx_content):
        self.graph = onnx.load_from_string(convert_to_fp16(onnx_content)).graph
        self.weights = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in self.graph.initializer
        }
        self.max_magnitude = 0.0

    def run_convolution(self, inputs, kernel, bias=None, *, strides, pads, group, **_):
        inputs = inputs.float()
        kernel = kernel.float()
        bias = None if bias is None else bias.float()
        options = {"stride": strides, "padding": pads[:2], "groups": group}
        # By the triangle inequality, the sum of the magnitudes bounds every partial sum in any order.
        upper_bound = functional.conv2d(inputs.abs(), kernel.abs(), None if bias is None else bias.abs(), **options)
        self.max_magnitude = max(self.max_magnitude, float(upper_bound.max()))
        return functional.conv2d(inputs, kernel, bias, **options).half()

    def __call__(self, pixels):
        tensors = self.weights | {"pixels": torch.tensor(np.ascontiguousarray(pixels))}
        for node in self.graph.node:
            operator = self.run_convolution if node.op_type == "Conv" else OPERATORS[node.op_type]
            attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
            output = operator(*(tensors[name] for name in node.input if name), **attributes)
            tensors[node.output[0]] = output
            self.max_magnitude = max(self.max_magnitude, float(output.abs().max().nan_to_num(torch.inf, torch.inf)))
        return tensors["logits"].numpy()


class CallableRuntime:
    """A `Runtime` over the two callables that `compile_network` returns."""

    name = ""
    weights_id = ""
    max_window_px = TILE_PX
    estimate_widths = None

    def __init__(self, model, compile_network):
        self.cfsse = compile_network(model.cfsse)
        self.cbunet = compile_network(model.cbunet)

    def detect_cracks(self, views):
        return run_windows(self.cfsse, [downscale_image(view, 2) for view in views.slice_pixels()])

    def segment_windows(self, windows):
        return run_windows(self.cbunet, windows.slice_pixels())[:, 0]


def run_windows(network, windows):
    logits = np.concatenate([network(window[None, None]) for window in windows])
    return np.round(255 * compute_sigmoid(logits)).astype(np.uint8)


def compute_mask(runtime, gray_image):
    probability = NeuralSegmenter(runtime).segment_image(gray_image).probability
    return np.zeros(gray_image.shape, bool) if probability is None else probability >= MASK_THRESHOLD


def create_stress_tiles():
    """Return black, white, random, striped and checkered tiles, which maximize activations."""
    rows, columns = np.indices((TILE_PX, TILE_PX))
    patterns = [np.zeros_like(rows), np.ones_like(rows), np.random.default_rng(0).integers(2, size=rows.shape)]
    for stripe_px in (1, 2, 4, 8, 16):
        patterns += [rows // stripe_px, columns // stripe_px, rows // stripe_px + columns // stripe_px]
    return (np.array(patterns) % 2 * 255).astype(np.uint8)


@click.command(help=__doc__)
@click.argument("image_paths", nargs=-1, type=click.Path(exists=True))
@click.option("--weights", "weights_path", type=click.Path(exists=True, path_type=Path))
@click.option("--scenes", "scene_count", default=12, help="Simulated frames, in addition to the images.")
def main(image_paths, weights_path, scene_count):
    model = Model.read(weights_path)
    fp16_runtime = CallableRuntime(model, Fp16Interpreter)
    fp32_runtime = CallableRuntime(model, compile_reference)
    images = [render_scene(seed, color=None).image for seed in range(scene_count)]
    images += [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in image_paths]
    mask_pairs = [(compute_mask(fp16_runtime, image), compute_mask(fp32_runtime, image)) for image in images]
    for tile in create_stress_tiles():
        fp16_runtime.cfsse(tile[None, None])
        fp16_runtime.cbunet(tile[None, None])

    min_agreement = min(np.mean(actual == expected) for actual, expected in mask_pairs)
    intersection = sum((actual & expected).sum() for actual, expected in mask_pairs)
    union = sum((actual | expected).sum() for actual, expected in mask_pairs)
    cfsse_max = fp16_runtime.cfsse.max_magnitude
    cbunet_max = fp16_runtime.cbunet.max_magnitude
    print(f"weights {model.id}, {len(images)} frames")
    print(f"largest value or partial sum: CFSSE {cfsse_max:.0f}, CBU-Net {cbunet_max:.0f}; limit {FP16_MAX:.0f}")
    print(f"minimum pixel agreement per frame: {min_agreement:.4%}")
    print(f"intersection over union of crack pixels: {intersection / union:.3%}")
    passed = max(cfsse_max, cbunet_max) < FP16_MAX and min(min_agreement, intersection / union) >= MIN_MASK_AGREEMENT
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
