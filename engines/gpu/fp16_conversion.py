"""Converts an ONNX graph to mixed precision. TensorRT 11 has no FP16 flag; it uses the types in the graph.

Convolutions run in FP16, and so does any operator with an FP16 input, except those in FLOAT32_OPERATORS. The input
normalization before the first convolution therefore stays in float32, as do the graph's input and output types.
"""

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from crackgauge_core.errors import SetupError
from engines.graph_folding import Constants, fold_batch_norms, fold_constants, serialize_graph

FP16_MAX = float(np.finfo(np.float16).max)
FP16_OPERATORS = {"Conv", "ConvTranspose"}
# Sums over many elements, and functions whose range or precision FP16 cannot represent.
FLOAT32_OPERATORS = {
    *("AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization"),
    *("Cast", "Div", "Exp", "Log", "Pow", "Reciprocal", "Sqrt"),
}


class _MixedPrecisionGraph:
    """Collects nodes in topological order, and inserts a Cast wherever a tensor's precision has to change."""

    def __init__(self, constants: Constants, float_activations: set[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: Constants = {}
        self._constants = constants
        self._float_activations = float_activations
        self._fp16_activations: set[str] = set()
        self._cast_outputs: set[str] = set()

    def add_node(self, node: onnx.NodeProto) -> None:
        has_fp16_input = not self._fp16_activations.isdisjoint(node.input)
        use_fp16 = node.op_type in FP16_OPERATORS or (has_fp16_input and node.op_type not in FLOAT32_OPERATORS)
        for index, name in enumerate(node.input):
            is_resize_parameter = node.op_type == "Resize" and index > 0  # ONNX requires float32 scales.
            node.input[index] = self._convert_input(name, use_fp16 and not is_resize_parameter)
        if use_fp16:
            self._fp16_activations.update(self._float_activations.intersection(node.output))
        self.nodes.append(node)

    def _convert_input(self, name: str, use_fp16: bool) -> str:
        """Return the name of a tensor with the value of `name` and the requested precision, if it is floating-point."""
        converted_name = f"{name}/fp16" if use_fp16 else f"{name}/float32"
        if name in self._constants:
            self.initializers[converted_name] = _convert_constant(self._constants[name], use_fp16)
            return converted_name
        if name not in self._float_activations or use_fp16 == (name in self._fp16_activations):
            return name
        if converted_name not in self._cast_outputs:
            element_type = TensorProto.FLOAT16 if use_fp16 else TensorProto.FLOAT
            self.nodes.append(helper.make_node("Cast", [name], [converted_name], to=element_type))
            self._cast_outputs.add(converted_name)
        return converted_name


def _convert_constant(values: np.ndarray, use_fp16: bool) -> np.ndarray:
    if not use_fp16 or values.dtype.kind != "f":
        return values
    if not (np.abs(values) <= FP16_MAX).all():
        raise SetupError(
            f"the model has a weight of magnitude {np.abs(values).max():.3g}, which exceeds the FP16 maximum of "
            f"{FP16_MAX:.0f}; its training has diverged, so train it again"
        )
    return values.astype(np.float16)


def convert_to_fp16(network: bytes) -> bytes:
    """Return an equivalent of the float32 ONNX `network` with FP16 convolutions."""
    try:
        model = onnx.shape_inference.infer_shapes(onnx.load_from_string(network))
        output_name = model.graph.output[0].name
        nodes, constants = fold_constants(model)
    except (DecodeError, LookupError, ValueError) as error:
        raise SetupError("the model's ONNX graph is damaged; train or copy the model again") from error
    tensors = (*model.graph.input, *model.graph.value_info)
    float_activations = {tensor.name for tensor in tensors if tensor.type.tensor_type.elem_type == TensorProto.FLOAT}

    # The last node gets a new output name, so that a final Cast can produce the graph's float32 output.
    result_name = f"{output_name}/result"
    nodes[-1].output[0] = result_name
    graph = _MixedPrecisionGraph(constants, float_activations | {result_name})
    for node in fold_batch_norms(nodes, constants):
        graph.add_node(node)
    graph.nodes.append(helper.make_node("Cast", [result_name], [output_name], to=TensorProto.FLOAT))
    return serialize_graph(model, graph.nodes, graph.initializers)
