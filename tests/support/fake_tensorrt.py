"""A strict fake of `tensorrt` and `tensorrt_rtx` that evaluates the ONNX graph on the CPU, using `fake_cuda`.

As in TensorRT, a call fails by returning None or False and logging the reason.
"""

import functools
import pickle
import threading
from enum import IntEnum
from types import SimpleNamespace

import numpy as np
import onnx

from engines.openvino_loader import import_openvino
from engines.parity_check import compile_reference
from tests.support import fake_cuda
from tests.support.fake_cuda import ThreadBoundResource, check_usage

Severity = IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", "STRONGLY_TYPED")
BuilderFlag = IntEnum("BuilderFlag", "TF32")
ComputeCapability = IntEnum("ComputeCapability", "CURRENT")
MemoryPoolType = IntEnum("MemoryPoolType", "WORKSPACE")

compile_graph = functools.cache(compile_reference)
INFERENCE_LOCK = threading.Lock()


class ILogger:
    Severity = Severity


def report_failure(trt_logger, call_name, is_invalid=False, reason="out of memory"):
    """Log `reason` and return True if the call is invalid or the test has made it fail."""
    has_failed = is_invalid or call_name in fake_cuda.gpu.failing_calls
    if has_failed:
        trt_logger.log(Severity.ERROR, f"{call_name}: {reason}")
    return has_failed


@functools.cache
def describe_tensors(graph):
    """Return the name, dtype and shape of the input and of the output of the serialized ONNX `graph`."""
    parsed_graph = onnx.load_from_string(graph).graph
    return [
        SimpleNamespace(
            name=tensor.name,
            dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type),
            shape=tuple(axis.dim_value or -1 for axis in tensor.type.tensor_type.shape.dim),
        )
        for tensor in (*parsed_graph.input, *parsed_graph.output)
    ]


@functools.cache
def infer_output_shape(graph, input_shape):
    """Return None if `graph` does not accept `input_shape`."""
    openvino_graph = import_openvino().Core().read_model(graph)
    try:
        openvino_graph.reshape(input_shape)
    except RuntimeError:
        return None
    return tuple(openvino_graph.output().shape)


def is_nondecreasing(*shapes):
    return np.all(np.diff(shapes, axis=0) >= 0)


class Network:
    graph = None

    def get_input(self, index):
        return describe_tensors(self.graph)[index]


class OnnxParser:
    def __init__(self, network, trt_logger):
        self._network = network
        self._errors = []

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index):
        return SimpleNamespace(desc=lambda: self._errors[index])

    def parse(self, graph):
        model = onnx.load_from_string(graph)
        try:  # Like ONNX, a strongly typed network rejects operands of mixed types.
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            self._errors.append(str(error))
        input_tensor, _ = describe_tensors(graph)
        input_operators = {node.op_type for node in model.graph.node if input_tensor.name in node.input}
        if input_tensor.dtype == np.uint8 and input_operators - {"Cast", "Shape"}:
            self._errors.append("uint8 can only be cast to float or half")
        self._network.graph = graph
        return not self._errors


class OptimizationProfile(dict):
    def set_shape(self, tensor_name, min_shape, optimal_shape, max_shape):
        check_usage(is_nondecreasing(min_shape, optimal_shape, max_shape), "profile shapes are out of order")
        self[tensor_name] = min_shape, max_shape


class BuilderConfig:
    def __init__(self):
        self.profiles = []
        self.flags = {BuilderFlag.TF32}
        self.num_compute_capabilities = 0

    def set_memory_pool_limit(self, pool_type, size_bytes):
        check_usage(size_bytes > 0, "the memory pool is empty")

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def set_compute_capability(self, compute_capability, index):
        return index < self.num_compute_capabilities

    def add_optimization_profile(self, profile):
        self.profiles.append(dict(profile))
        return len(self.profiles) - 1


class Builder(ThreadBoundResource):
    create_optimization_profile = OptimizationProfile
    create_builder_config = BuilderConfig

    def __init__(self, trt_logger):
        super().__init__()
        if report_failure(trt_logger, "Builder"):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        self._logger = trt_logger

    def create_network(self, flags=0):
        is_strongly_typed = flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        check_usage(is_strongly_typed, "TensorRT 10 ignores a graph's types without STRONGLY_TYPED")
        return Network()

    def build_serialized_network(self, network, config):
        self.check_thread()
        check_usage(BuilderFlag.TF32 not in config.flags, "TF32 reduces the precision of float32 layers")
        shape_range = config.profiles[0].get(network.get_input(0).name)
        if report_failure(self._logger, "build", shape_range is None):
            return None
        gpu = fake_cuda.gpu
        gpu.built_graphs.append(network.graph)
        return memoryview(pickle.dumps(((gpu.tensorrt_version, gpu.device_name), network.graph, shape_range)))


class Runtime(ThreadBoundResource):
    def __init__(self, trt_logger):
        super().__init__()
        self._logger = trt_logger

    def deserialize_cuda_engine(self, serialized_engine):
        self.check_thread()
        build_target, graph, shape_range = pickle.loads(serialized_engine)
        is_incompatible = build_target != (fake_cuda.gpu.tensorrt_version, fake_cuda.gpu.device_name)
        if report_failure(self._logger, "deserialize", is_incompatible, "the engine is not compatible"):
            return None
        return Engine(self._logger, graph, shape_range)


class Engine(ThreadBoundResource):
    def __init__(self, trt_logger, graph, shape_range):
        super().__init__()
        self._logger = trt_logger
        self._graph = graph
        self._shape_range = shape_range

    def get_tensor_shape(self, tensor_name):
        return {tensor.name: tensor.shape for tensor in describe_tensors(self._graph)}[tensor_name]

    def create_execution_context(self):
        if report_failure(self._logger, "context"):
            return None
        return ExecutionContext(self._logger, self._graph, self._shape_range)


class ExecutionContext(ThreadBoundResource):
    def __init__(self, trt_logger, graph, shape_range):
        super().__init__()
        self._logger = trt_logger
        self._graph = graph
        self._min_shape, self._max_shape = shape_range
        self._input, self._output = describe_tensors(graph)
        self._input_shape = None
        self._addresses = {}

    def set_input_shape(self, tensor_name, shape):
        self.check_thread()
        is_valid = (
            tensor_name == self._input.name
            and len(shape) == len(self._min_shape)
            and is_nondecreasing(self._min_shape, shape, self._max_shape)
            and infer_output_shape(self._graph, shape)
        )
        if report_failure(self._logger, "set_input_shape", not is_valid, "the shape is outside the profile"):
            return False
        self._input_shape = shape
        return True

    def get_tensor_shape(self, tensor_name):
        self.check_thread()
        check_usage(tensor_name == self._output.name, f"{tensor_name} is not the output")
        check_usage(self._input_shape, "the output shape is unknown until the input shape is set")
        return infer_output_shape(self._graph, self._input_shape)

    def set_tensor_address(self, tensor_name, address):
        self.check_thread()
        check_usage(type(address) is int, "an address must be an int")
        self._addresses[tensor_name] = address
        return tensor_name in (self._input.name, self._output.name)

    def execute_async_v3(self, stream_handle):
        self.check_thread()
        gpu = fake_cuda.gpu
        addresses = [self._addresses.get(tensor.name) for tensor in (self._input, self._output)]
        if report_failure(self._logger, "execute", None in (self._input_shape, *addresses), "a tensor is not set"):
            return False
        check_usage(all(address in gpu.allocations for address in addresses), "an address was freed")
        input_bytes, output_bytes = (gpu.allocations[address].data for address in addresses)
        inputs = input_bytes.view(self._input.dtype)[: np.prod(self._input_shape)].reshape(self._input_shape)
        outputs = output_bytes.view(self._output.dtype)
        output_size = np.prod(self.get_tensor_shape(self._output.name))
        check_usage(output_size <= outputs.size, "the output exceeds its buffer")
        graph = self._graph
        gpu.batch_shapes.append(self._input_shape)

        def run_inference():
            with INFERENCE_LOCK:
                outputs[:output_size] = gpu.transform_output(compile_graph(graph)(inputs)).ravel()

        gpu.streams[stream_handle].pending_operations.append(run_inference)
        return True


def get_module_attribute(name):
    if name != "__version__":
        raise AttributeError(name)
    return fake_cuda.gpu.tensorrt_version


def create_modules(package_name="tensorrt"):
    """Return the `sys.modules` entries of a machine with pycuda and the TensorRT package `package_name`."""
    definitions = [Builder, BuilderFlag, ILogger, MemoryPoolType, NetworkDefinitionCreationFlag, OnnxParser, Runtime]
    if package_name == "tensorrt_rtx":
        definitions.append(ComputeCapability)
    package = fake_cuda.create_module(package_name, *definitions, Dims=tuple, __getattr__=get_module_attribute)
    return {package_name: package, **fake_cuda.MODULES}
