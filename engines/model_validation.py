"""Checks that an ONNX graph implements the interface of the network that it is stored as."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from engines.openvino_loader import import_openvino
from engines.runtime import MAX_WIDTH_SAMPLE_COUNT, TILE_PX, WIDTH_CONTEXT_SAMPLE_COUNT

if TYPE_CHECKING:
    import openvino


@dataclass(frozen=True)
class NetworkInterface:
    """A network's input and output tensors. The output is always float32.

    The example shapes list the leading axes. The graph defines the size of any remaining axis.
    """

    input_name: str
    input_dtype: type
    output_name: str
    example_input_shape: tuple[int, ...]
    example_output_shape: tuple[int, ...]


NETWORK_INTERFACES = {
    "cfsse": NetworkInterface("pixels", np.uint8, "logits", (1, 1, 128, 192), (1, 5, 16, 24)),
    "cbunet": NetworkInterface("pixels", np.uint8, "logits", (2, 1, TILE_PX, TILE_PX), (2, 1, TILE_PX, TILE_PX)),
    "width": NetworkInterface(
        "features",
        np.float32,
        "outputs",
        (2, MAX_WIDTH_SAMPLE_COUNT),
        (2, MAX_WIDTH_SAMPLE_COUNT - WIDTH_CONTEXT_SAMPLE_COUNT),
    ),
}


def read_example_graph(network_name: str, network: bytes) -> "openvino.Model":
    """Parse the ONNX `network` and reshape its input to the example shape of `network_name`.

    Raises:
        ValueError: If `network` is not a valid ONNX graph with the expected tensors.
    """
    interface = NETWORK_INTERFACES[network_name]
    try:
        graph = import_openvino().Core().read_model(network)
    except RuntimeError:
        raise ValueError("it is not a valid ONNX graph") from None
    tensors = [(port.any_name, port.element_type.to_dtype()) for port in graph.inputs + graph.outputs]
    if tensors != [(interface.input_name, interface.input_dtype), (interface.output_name, np.float32)]:
        description = ", ".join(f"{name!r} ({dtype})" for name, dtype in tensors)
        raise ValueError(
            f"expected the {np.dtype(interface.input_dtype)} input {interface.input_name!r} and the float32 output "
            f"{interface.output_name!r}, but its tensors are {description}"
        )
    remaining_axes = list(graph.input().partial_shape)[len(interface.example_input_shape) :]
    try:
        graph.reshape([*interface.example_input_shape, *(axis.get_length() for axis in remaining_axes)])
    except RuntimeError:
        raise ValueError(f"it does not accept the input shape {interface.example_input_shape}") from None
    return graph


def validate_network(network_name: str, network: bytes) -> None:
    """Raise ValueError unless `network` has the tensors and output shape of `network_name`, and finite weights."""
    graph = read_example_graph(network_name, network)
    expected_shape = NETWORK_INTERFACES[network_name].example_output_shape
    output_shape = tuple(graph.output().partial_shape.get_max_shape())
    if output_shape[: len(expected_shape)] != expected_shape:
        raise ValueError(f"its output shape is {output_shape}, but a {network_name} network gives {expected_shape}")
    constants = (node.data for node in graph.get_ops() if node.get_type_name() == "Constant")
    if not all(np.isfinite(values).all() for values in constants):
        raise ValueError("it has weights that are NaN or infinite")
