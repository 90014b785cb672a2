"""Extends CFSSE's and CBU-Net's ONNX graphs, so that the GPU does the resizing and returns only bytes."""

import onnx
from onnx import TensorProto

from engines.gpu.engine_profiles import OVERFLOW_BYTE

# This rounds as `engines.resizing.downscale_image` does. TensorRT allows uint8 only for a graph's input and output.
_DOWNSCALE_GRAPH = """
downscale (uint8[count, 1, rows, columns] pixels) => (float[count, 1, half_rows, half_columns] downscaled_pixels)
<float rounding_offset = {0.5}>
{
    float_pixels = Cast<to = 1>(pixels)
    mean_pixels = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(float_pixels)
    offset_pixels = Add(mean_pixels, rounding_offset)
    downscaled_pixels = Floor(offset_pixels)
}
"""
# A comparison with NaN is false, so NaN and infinity both give OVERFLOW_BYTE.
_ENCODE_GRAPH = f"""
encode (float[count, channels, rows, columns] raw_logits) => (uint8[count, channels, rows, columns] logits)
<float byte_scale = {{255}}, float max_byte = {{{OVERFLOW_BYTE - 1}}}, float overflow_byte = {{{OVERFLOW_BYTE}}},
 float max_magnitude = {{1e30}}>
{{
    probabilities = Sigmoid(raw_logits)
    scaled_probabilities = Mul(probabilities, byte_scale)
    rounded_probabilities = Round(scaled_probabilities)
    clipped_probabilities = Min(rounded_probabilities, max_byte)
    magnitudes = Abs(raw_logits)
    is_finite = Less(magnitudes, max_magnitude)
    byte_values = Where(is_finite, clipped_probabilities, overflow_byte)
    logits = Cast<to = 2>(byte_values)
}}
"""


def _rename_tensor(graph: onnx.GraphProto, old_name: str, new_name: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new_name if name == old_name else name for name in names]


def add_downscaling(network: bytes) -> bytes:
    """Return a graph that runs `network` on its input at half size."""
    model = onnx.load_from_string(network)
    prefix = onnx.parser.parse_graph(_DOWNSCALE_GRAPH)
    _rename_tensor(model.graph, prefix.input[0].name, prefix.output[0].name)
    for index, node in enumerate(prefix.node):
        model.graph.node.insert(index, node)
    model.graph.initializer.extend(prefix.initializer)
    return model.SerializeToString()


def add_byte_encoding(network: bytes) -> bytes:
    """Return a graph whose output is 255 times the sigmoid of `network`'s, as uint8. Its name is unchanged."""
    model = onnx.load_from_string(network)
    suffix = onnx.parser.parse_graph(_ENCODE_GRAPH)
    _rename_tensor(model.graph, suffix.output[0].name, suffix.input[0].name)
    model.graph.node.extend(suffix.node)
    model.graph.initializer.extend(suffix.initializer)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.UINT8
    return model.SerializeToString()
