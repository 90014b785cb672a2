"""Prepares a model's ONNX graphs for the CPU runtime."""

from typing import TYPE_CHECKING

import numpy as np

from engines.openvino_loader import import_openvino
from engines.runtime import CELL_PX, MAX_WIDTH_SAMPLE_COUNT, TILE_PX, WIDTH_CONTEXT_SAMPLE_COUNT

if TYPE_CHECKING:
    import openvino

POOLING_RADIUS_CELLS = TILE_PX // CELL_PX - 1


def _localize_means(graph: "openvino.Model") -> None:
    """Replace the squeeze-excitation's global mean with a moving average that, on a tile, covers the whole tile.

    A block's output then depends only on the road nearby, as in training.
    """
    opset = import_openvino().opset13
    for node in graph.get_ops():
        if node.get_type_name() == "ReduceMean":
            mean = node.input_value(0)
            for radii in ([POOLING_RADIUS_CELLS, 0], [0, POOLING_RADIUS_CELLS]):
                kernel_shape = [2 * radius + 1 for radius in radii]
                mean = opset.avg_pool(mean, [1, 1], radii, radii, kernel_shape, exclude_pad=True).output(0)
            node.output(0).replace(mean)


def _encode_output(graph: "openvino.Model") -> None:
    """Convert the output to bytes, as `engines.runtime.Runtime` specifies."""
    opset = import_openvino().opset13
    result = graph.get_results()[0]
    scaled = opset.multiply(opset.sigmoid(result.input_value(0)), np.array(255, np.float32))
    result.input(0).replace_source_output(opset.convert(opset.round(scaled), np.uint8).output(0))


def read_graph(core: "openvino.Core", network_name: str, network: bytes) -> "openvino.Model":
    """Parse the ONNX `network`, for batches of windows or spans of any size."""
    graph = core.read_model(network)
    if network_name == "width":
        sample_count_range = (WIDTH_CONTEXT_SAMPLE_COUNT + 1, MAX_WIDTH_SAMPLE_COUNT)
        graph.reshape([-1, sample_count_range, graph.input().partial_shape[2]])
        return graph
    if network_name == "cbunet":
        _localize_means(graph)
    _encode_output(graph)
    graph.reshape([-1, 1, -1, -1])
    graph.validate_nodes_and_infer_types()
    return graph
