"""Converts an ONNX graph's convolutions to INT8, as QuantizeLinear and DequantizeLinear nodes.

Activations are asymmetric per tensor, and weights symmetric per output channel. The first convolution, depthwise
convolutions and the squeeze-excitation stay in float32.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from engines.graph_folding import Constants, fold_batch_norms, fold_constants, serialize_graph
from engines.model import compute_checksum
from engines.openvino_loader import compile_float32

# Without VNNI, x86 adds pairs of products in 16 bits with saturation, which 7-bit weights cannot reach. See oneDNN's
# "Nuances of int8 Computations".
MAX_WEIGHT = 63
MAX_ACTIVATION = 255
RANGE_PERCENTILE = 99  # of the samples' extrema. Crack pixels are the outliers of a sample, so none is trimmed.
MIN_SCALE = 1e-8


@dataclass(frozen=True)
class _ActivationStatistics:
    minimum: float  # at most 0, so that zero padding is exact
    maximum: float  # at least 0
    channel_means: np.ndarray


def _replace_normalization(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: Constants
) -> list[onnx.NodeProto]:
    """Replace the elementwise nodes before the first convolution with a lookup table: OpenVINO's Log is scalar."""
    stem_index = next(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    input_name = model.graph.input[0].name
    normalized_name = nodes[stem_index].input[0]
    gray_levels = np.arange(256, dtype=np.uint8)
    evaluator = ReferenceEvaluator(serialize_graph(model, nodes[:stem_index], constants))
    (lookup_table,) = evaluator.run([normalized_name], {input_name: gray_levels})
    constants["lookup_table"] = np.asarray(lookup_table)
    return [
        helper.make_node("Cast", [input_name], ["lookup_indices"], to=TensorProto.INT32),
        helper.make_node("Gather", ["lookup_table", "lookup_indices"], [normalized_name]),
        *nodes[stem_index:],
    ]


def _select_convolutions(nodes: list[onnx.NodeProto], constants: Constants) -> list[onnx.NodeProto]:
    """The convolutions that have several input channels per group, and whose input is not a spatial mean."""
    pooled_names: set[str] = set()
    for node in nodes:
        if node.op_type == "ReduceMean" or node.input[0] in pooled_names:
            pooled_names.update(node.output)
    return [
        node
        for node in nodes
        if node.op_type == "Conv" and constants[node.input[1]].shape[1] > 1 and node.input[0] not in pooled_names
    ]


def _measure_activations(
    network: bytes, tensor_names: list[str], samples: Sequence[np.ndarray]
) -> dict[str, _ActivationStatistics]:
    model = onnx.load_from_string(network)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in tensor_names)
    compiled_model = compile_float32(model.SerializeToString())
    summaries: dict[str, list[tuple[float, float, np.ndarray]]] = {name: [] for name in tensor_names}
    for sample in samples:
        outputs = compiled_model(sample[None, None])
        for name, values in zip(tensor_names, outputs.to_tuple(), strict=True):
            summaries[name].append((values.min(initial=0), values.max(initial=0), values.mean((0, 2, 3))))
    statistics = {}
    for name, rows in summaries.items():
        minima, maxima, channel_means = zip(*rows, strict=True)
        statistics[name] = _ActivationStatistics(
            float(np.percentile(minima, 100 - RANGE_PERCENTILE)),
            float(np.percentile(maxima, RANGE_PERCENTILE)),
            np.mean(channel_means, axis=0),
        )
    return statistics


def _quantize_activation(name: str, statistics: _ActivationStatistics, constants: Constants) -> list[onnx.NodeProto]:
    """Return the nodes that compute `NAME/rounded`, and add their parameters to `constants`."""
    scale = max((statistics.maximum - statistics.minimum) / MAX_ACTIVATION, MIN_SCALE)
    parameters: Constants = {
        f"{name}/scale": np.array(scale, np.float32),
        f"{name}/zero_point": np.array(round(-statistics.minimum / scale), np.uint8),
    }
    constants.update(parameters)
    return [
        helper.make_node("QuantizeLinear", [name, *parameters], [f"{name}/uint8"]),
        helper.make_node("DequantizeLinear", [f"{name}/uint8", *parameters], [f"{name}/rounded"]),
    ]


def _quantize_weights(convolution: onnx.NodeProto, input_means: np.ndarray, constants: Constants) -> onnx.NodeProto:
    """Modify `convolution` to use INT8 weights, and return the node that dequantizes them.

    The bias absorbs the mean of the rounding error (Nagel et al. 2019, "Data-Free Quantization", section 4.2).
    """
    name = convolution.output[0]
    kernel, *optional_bias = (constants[input_name] for input_name in convolution.input[1:])
    scales = np.maximum(np.abs(kernel).max((1, 2, 3), keepdims=True) / MAX_WEIGHT, MIN_SCALE)
    integers = np.round(kernel / scales)
    mean_error = (integers * scales - kernel).sum((2, 3)) @ input_means
    constants[f"{name}/int8_kernel"] = integers.astype(np.int8)
    constants[f"{name}/kernel_scales"] = scales.ravel().astype(np.float32)
    constants[f"{name}/corrected_bias"] = (sum(optional_bias) - mean_error).astype(np.float32)
    convolution.input[1:] = [f"{name}/rounded_kernel", f"{name}/corrected_bias"]
    return helper.make_node(
        "DequantizeLinear", [f"{name}/int8_kernel", f"{name}/kernel_scales"], [f"{name}/rounded_kernel"], axis=0
    )


def convert_to_int8(network: bytes, samples: Sequence[np.ndarray]) -> bytes:
    """Quantize the float32 ONNX `network`, with activation ranges from the uint8 (rows, columns) `samples`."""
    model = onnx.load_from_string(network)
    model.doc_string = f"quantized from SHA-256 {compute_checksum(network)}"  # `Model.int8_networks` checks this.
    nodes, constants = fold_constants(model)
    nodes = _replace_normalization(model, fold_batch_norms(nodes, constants), constants)
    convolutions = _select_convolutions(nodes, constants)
    statistics = _measure_activations(network, sorted({node.input[0] for node in convolutions}), samples)

    quantized_nodes = [
        _quantize_weights(node, statistics[node.input[0]].channel_means, constants) for node in convolutions
    ]
    for node in nodes:
        # Every consumer reads the rounded tensor, so that its producer can write it as bytes.
        node.input[:] = [f"{name}/rounded" if name in statistics else name for name in node.input]
        quantized_nodes.append(node)
        if (name := node.output[0]) in statistics:
            quantized_nodes += _quantize_activation(name, statistics[name], constants)
    return serialize_graph(model, quantized_nodes, constants)
