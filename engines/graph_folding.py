"""Simplifications of an ONNX graph that precede a change of its precision."""

from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Constants = dict[str, np.ndarray]  # by tensor name

DEFAULT_BATCH_NORM_EPSILON = 1e-5


def fold_constants(model: onnx.ModelProto) -> tuple[list[onnx.NodeProto], Constants]:
    """Return the nodes that depend on the graph's input, and the values of all other tensors."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    nodes = []
    for node in model.graph.node:
        input_names = [name for name in node.input if name]  # An omitted optional input has an empty name.
        if all(name in constants for name in input_names):
            outputs = ReferenceEvaluator(node, opsets=opsets).run(None, {name: constants[name] for name in input_names})
            constants.update(zip(node.output, map(np.asarray, outputs), strict=True))
        else:
            nodes.append(node)
    return nodes, constants


def _fold_batch_norm(convolution: onnx.NodeProto, batch_norm: onnx.NodeProto, constants: Constants) -> None:
    """Modify `convolution` to compute the output of `batch_norm`, and add its new weights to `constants`."""
    scale, shift, mean, variance = (constants[name].astype(np.float64) for name in batch_norm.input[1:])
    epsilon = next((item.f for item in batch_norm.attribute if item.name == "epsilon"), DEFAULT_BATCH_NORM_EPSILON)
    gain = scale / np.sqrt(variance + epsilon)
    kernel, *optional_bias = (constants[name] for name in convolution.input[1:] if name)
    bias = optional_bias[0] if optional_bias else 0
    output_name = batch_norm.output[0]
    constants[f"{output_name}/kernel"] = (kernel * gain.reshape(-1, *[1] * (kernel.ndim - 1))).astype(np.float32)
    constants[f"{output_name}/bias"] = (shift + (bias - mean) * gain).astype(np.float32)
    convolution.input[1:] = [f"{output_name}/kernel", f"{output_name}/bias"]
    convolution.output[0] = output_name


def fold_batch_norms(nodes: list[onnx.NodeProto], constants: Constants) -> list[onnx.NodeProto]:
    """Fold each batch norm that is a convolution's only consumer. An unfolded variance can overflow FP16."""
    convolutions = {node.output[0]: node for node in nodes if node.op_type == "Conv"}
    consumer_counts = Counter(name for node in nodes for name in node.input)
    remaining_nodes = []
    for node in nodes:
        input_name = node.input[0]
        if node.op_type == "BatchNormalization" and input_name in convolutions and consumer_counts[input_name] == 1:
            _fold_batch_norm(convolutions[input_name], node, constants)
        else:
            remaining_nodes.append(node)
    return remaining_nodes


def serialize_graph(original: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: Constants) -> bytes:
    """Serialize a model with the inputs, outputs and metadata of `original`. Unused `constants` are omitted."""
    input_names = {name for node in nodes for name in node.input}
    initializers = [numpy_helper.from_array(values, name) for name, values in constants.items() if name in input_names]
    graph = helper.make_graph(nodes, original.graph.name, original.graph.input, original.graph.output, initializers)
    model = helper.make_model(
        graph, opset_imports=original.opset_import, ir_version=original.ir_version, doc_string=original.doc_string
    )
    return model.SerializeToString()
