"""PyTorch networks to ONNX and back. Batch norms are not folded, so that a shipped model can be trained further."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from engines.width_estimator import FEATURE_COUNT, MAX_SPAN_LENGTH

OPSET_VERSION = 17  # supported by TensorRT 10.3, the oldest that a vehicle has


def _export_network(network: nn.Module, example_input: Tensor, dynamic_axes: dict[str, dict[int, str]]) -> bytes:
    """`dynamic_axes` has two keys: the input's name, then the output's."""
    input_name, output_name = dynamic_axes
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter writes source paths into the graph, and renames the weights that `load_weights` needs.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            (example_input,),
            buffer,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=[output_name],
            dynamic_axes=dynamic_axes,
            do_constant_folding=False,
            opset_version=OPSET_VERSION,
            dynamo=False,
        )
    return buffer.getvalue()


def export_image_network(network: nn.Module) -> bytes:
    """Serialize CFSSE or CBU-Net."""
    dynamic_axes = {
        "pixels": {0: "count", 2: "rows", 3: "columns"},
        "logits": {0: "count", 2: "output_rows", 3: "output_columns"},
    }
    return _export_network(network, torch.zeros(1, 1, 64, 64, dtype=torch.uint8), dynamic_axes)


def export_width_network(network: nn.Module) -> bytes:
    dynamic_axes = {
        "features": {0: "span_count", 1: "sample_count"},
        "outputs": {0: "span_count", 1: "output_sample_count"},
    }
    return _export_network(network, torch.zeros(1, MAX_SPAN_LENGTH, FEATURE_COUNT), dynamic_axes)


def read_weights(serialized_graph: bytes) -> dict[str, Tensor]:
    """The graph's weights by their PyTorch names."""
    graph = onnx.load_from_string(serialized_graph).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    # The exporter stores equal tensors once, and refers to them through Identity nodes.
    return weights | {node.output[0]: weights[node.input[0]] for node in graph.node if node.op_type == "Identity"}


def load_weights(network: nn.Module, serialized_graph: bytes) -> None:
    counters = {name: value for name, value in network.state_dict().items() if name.endswith("num_batches_tracked")}
    network.load_state_dict(read_weights(serialized_graph) | counters)
