import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from crackgauge_core.errors import SetupError
from engines.factory import open_runtime
from engines.gpu.byte_interface import add_byte_encoding
from engines.gpu.fp16_conversion import convert_to_fp16

# Local contrast normalization, a skip connection from it, a computed Resize size and an unfoldable batch norm.
NORMALIZING_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
normalizing (uint8[batch, 1, height, width] pixels) => (float[batch, 2, height, width] logits)
<float offset = {10}, float[1, 1, 1, 1] kernel = {3}, float[1] one = {1}, float[1] zero = {0},
 float[2] ones = {1, 1}, float[2] zeros = {0, 0}, float[2] variance = {1e6, 4}>
{
    values = Cast<to = 1>(pixels)
    shifted = Add(values, offset)
    log_values = Log(shifted)
    pooled = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(log_values)
    shape = Shape(log_values)
    background = Resize<mode = "linear">(pooled, , , shape)
    normalized = Sub(log_values, background)
    shared_kernel = Identity(kernel)
    convolved = Conv(normalized, shared_kernel)
    folded = BatchNormalization(convolved, one, one, zero, one)
    joined = Concat<axis = 1>(folded, normalized)
    logits = BatchNormalization(joined, ones, zeros, zeros, variance)
}
"""
IDENTITY_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
identity (float[count] values) => (float[count] logits) { logits = Identity(values) }
"""


def get_output_types(network, operator):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(network), strict_mode=True).graph
    element_types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in graph.value_info}
    return {element_types[node.output[0]] for node in graph.node if node.op_type == operator}


def test_image_engines_use_fp16_and_the_width_engine_is_unconverted(gpu, model):
    open_runtime(model)
    *image_graphs, width_graph = gpu.built_graphs
    assert [get_output_types(graph, "Conv") for graph in image_graphs] == [{TensorProto.FLOAT16}] * 2
    assert width_graph == model.width


def test_normalization_stays_in_float32_and_the_output_is_preserved():
    original = onnx.parser.parse_model(NORMALIZING_GRAPH)
    converted = convert_to_fp16(original.SerializeToString())
    onnx.checker.check_model(converted, full_check=True)
    for operator in ("Log", "AveragePool", "Resize", "Sub", "BatchNormalization"):
        assert get_output_types(converted, operator) == {TensorProto.FLOAT}
    for operator in ("Conv", "Concat"):
        assert get_output_types(converted, operator) == {TensorProto.FLOAT16}
    inputs = {"pixels": np.random.default_rng(0).integers(120, 136, (2, 1, 8, 12), np.uint8)}
    np.testing.assert_allclose(
        ReferenceEvaluator(converted).run(None, inputs), ReferenceEvaluator(original).run(None, inputs), atol=1e-4
    )


def test_only_an_output_that_is_not_finite_is_encoded_as_255():
    identity = onnx.parser.parse_model(IDENTITY_GRAPH).SerializeToString()
    values = np.array([-1e4, -1, 0, 1e4, np.inf, -np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        (outputs,) = ReferenceEvaluator(add_byte_encoding(identity)).run(None, {"values": values})
    assert outputs.tolist() == [0, 69, 128, 254, 255, 255, 255]


def test_weights_outside_the_fp16_range_are_rejected(model, scale_weights):
    with pytest.raises(SetupError, match="exceeds the FP16 maximum"):
        convert_to_fp16(scale_weights(model.cbunet, 1e12))


@pytest.mark.parametrize("size_bytes", [0, 5000])
def test_truncated_graph_is_rejected(model, size_bytes):
    with pytest.raises(SetupError, match="damaged"):
        convert_to_fp16(model.cbunet[:size_bytes])
