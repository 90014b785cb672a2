"""Compiles a model's ONNX graphs to serialized TensorRT engines."""

from typing import Any

from crackgauge_core.errors import SetupError
from engines.gpu.bindings import TENSORRT_LOGGER, convert_dims, is_rtx_library, trt
from engines.gpu.engine_profiles import ENGINE_PROFILES
from engines.model import Model
from engines.model_validation import NETWORK_INTERFACES

SerializedEngines = dict[str, bytes]  # by network name

BUILDER_VERSION = 3  # Increment this with any change to how engines are built; it invalidates cached engines.
WORKSPACE_BYTES = 1 << 30  # A Jetson's GPU shares the system memory.


def append_static_axes(leading_shape: tuple[int, ...], tensor_dims: trt.Dims) -> tuple[int, ...]:
    """Complete one of an `EngineProfile`'s shapes with the remaining axes of the input tensor."""
    return leading_shape + convert_dims(tensor_dims)[len(leading_shape) :]


def _target_current_gpu(config: Any) -> None:
    """Make TensorRT for RTX compile for the installed GPU. By default, it compiles for all RTX architectures."""
    rtx: Any = trt  # The type stubs are those of the standard TensorRT.
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(rtx.ComputeCapability.CURRENT, 0):
        raise TENSORRT_LOGGER.create_error("select the compute capability of this GPU")


def _build_engine(network_name: str, graph: bytes, portable: bool) -> bytes:
    try:
        builder = trt.Builder(TENSORRT_LOGGER)
    except TypeError:  # The bindings raise this for a null builder.
        raise TENSORRT_LOGGER.create_error("create a builder") from None
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, TENSORRT_LOGGER)
    if not parser.parse(graph):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise SetupError(f"TensorRT could not parse {network_name}: {reasons}")

    profile = ENGINE_PROFILES[network_name]
    min_dims, optimal_dims, max_dims = (
        trt.Dims(list(append_static_axes(shape, network.get_input(0).shape)))
        for shape in (profile.min_shape, profile.optimal_shape, profile.max_shape)
    )
    optimization_profile = builder.create_optimization_profile()
    optimization_profile.set_shape(NETWORK_INTERFACES[network_name].input_name, min_dims, optimal_dims, max_dims)

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # TF32 would round float32 operands to FP16's 10-bit mantissa.
    if is_rtx_library() and not portable:
        _target_current_gpu(config)
    if config.add_optimization_profile(optimization_profile) < 0:
        raise TENSORRT_LOGGER.create_error(f"set the input shapes of {network_name}")
    serialized_engine = builder.build_serialized_network(network, config)
    if serialized_engine is None:
        raise TENSORRT_LOGGER.create_error(f"build {network_name}")
    return bytes(serialized_engine)


def build_engines(model: Model, *, portable: bool = False) -> SerializedEngines:
    """Build an engine for each network of `model`.

    Args:
        portable: With TensorRT for RTX, compile for all RTX architectures, which requires no GPU.
    """
    from engines.gpu.byte_interface import add_byte_encoding, add_downscaling
    from engines.gpu.fp16_conversion import convert_to_fp16

    graphs = {
        "cfsse": add_byte_encoding(add_downscaling(convert_to_fp16(model.cfsse))),
        "cbunet": add_byte_encoding(convert_to_fp16(model.cbunet)),
        "width": model.width,
    }
    return {name: _build_engine(name, graph, portable) for name, graph in graphs.items()}
