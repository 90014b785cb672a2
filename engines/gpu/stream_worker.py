"""One CUDA stream with its own engines and buffers. A single thread must create, use and free each worker."""

import math

import numpy as np
import pycuda.driver as cuda

from crackgauge_core.errors import SetupError
from engines.gpu.bindings import TENSORRT_LOGGER, convert_dims, trt
from engines.gpu.device_memory import ResidentImages, TransferBuffer
from engines.gpu.engine_builder import SerializedEngines, append_static_axes
from engines.gpu.engine_profiles import ENGINE_PROFILES, OVERFLOW_BYTE
from engines.gpu.job_queue import Job
from engines.model_validation import NETWORK_INTERFACES
from engines.runtime import Windows


class _EngineExecutor:
    """One deserialized engine, with its execution context and buffers for the largest input."""

    def __init__(self, runtime: trt.Runtime, network_name: str, serialized_engine: bytes) -> None:
        self._network_name = network_name
        self._interface = NETWORK_INTERFACES[network_name]
        self._engine = runtime.deserialize_cuda_engine(serialized_engine)
        if self._engine is None:
            raise TENSORRT_LOGGER.create_error(f"load {network_name}")
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise TENSORRT_LOGGER.create_error(f"create an execution context for {network_name}")
        input_dims = self._engine.get_tensor_shape(self._interface.input_name)
        profile = ENGINE_PROFILES[network_name]
        max_input_shape = append_static_axes(profile.max_shape, input_dims)
        self.input_buffer = TransferBuffer(max_input_shape, self._interface.input_dtype)
        self._output_buffer = TransferBuffer(self._set_input_shape(max_input_shape), profile.output_dtype)
        self._bind_tensor(self._interface.input_name, self.input_buffer)
        self._bind_tensor(self._interface.output_name, self._output_buffer)

    def _bind_tensor(self, tensor_name: str, buffer: TransferBuffer) -> None:
        if not self._context.set_tensor_address(tensor_name, int(buffer.device)):
            raise TENSORRT_LOGGER.create_error(f"set the address of tensor {tensor_name!r} of {self._network_name}")

    def _set_input_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Set the shape of the next input, and return the shape of its output."""
        if not self._context.set_input_shape(self._interface.input_name, trt.Dims(list(shape))):
            raise TENSORRT_LOGGER.create_error(f"set the input shape of {self._network_name} to {shape}")
        return convert_dims(self._context.get_tensor_shape(self._interface.output_name))

    def enqueue_inference(self, input_shape: tuple[int, ...], stream: cuda.Stream) -> np.ndarray:
        """Run the batch in `input_buffer`. The result is valid from when `stream` completes until the next call."""
        output_shape = self._set_input_shape(input_shape)
        if not self._context.execute_async_v3(stream.handle):
            raise TENSORRT_LOGGER.create_error(f"run {self._network_name}")
        return self._output_buffer.enqueue_download(output_shape, stream)


class StreamWorker:
    def __init__(self, engines: SerializedEngines) -> None:
        try:
            runtime = trt.Runtime(TENSORRT_LOGGER)
        except TypeError:  # The bindings raise this for a null runtime.
            raise TENSORRT_LOGGER.create_error("create a runtime") from None
        # A comprehension's closure would retain `runtime` in a traceback, and another thread would then free it.
        self._executors = {}
        for network_name, serialized_engine in engines.items():
            self._executors[network_name] = _EngineExecutor(runtime, network_name, serialized_engine)
        self._runtime = runtime  # It must outlive its engines, and attributes are freed in assignment order.
        self._stream = cuda.Stream()
        # Synchronizing on the stream itself would busy-wait and occupy a CPU core.
        self._completion_event = cuda.Event(cuda.event_flags.BLOCKING_SYNC | cuda.event_flags.DISABLE_TIMING)
        self._images = ResidentImages(self._stream)

    def _enqueue_batch(self, jobs: list[Job]) -> np.ndarray:
        executor = self._executors[jobs[0].network_name]
        first_inputs = jobs[0].inputs
        if isinstance(first_inputs, np.ndarray):
            executor.input_buffer.enqueue_upload(first_inputs, self._stream)
            return executor.enqueue_inference(first_inputs.shape, self._stream)
        input_shape = (sum(len(job.inputs) for job in jobs), 1, *first_inputs.shape)
        if math.prod(input_shape) > executor.input_buffer.size:
            raise SetupError(f"the input shape {input_shape} exceeds the buffer of {jobs[0].network_name}")
        first_index = 0
        for job in jobs:
            assert isinstance(job.inputs, Windows)
            self._images.enqueue_crops(job.inputs, executor.input_buffer, first_index)
            first_index += len(job.inputs)
        return executor.enqueue_inference(input_shape, self._stream)

    def run_batch(self, jobs: list[Job]) -> list[np.ndarray]:
        """Run a result of `JobQueue.take_batch`, and return each job's output as a new array."""
        network_name = jobs[0].network_name
        try:
            try:
                outputs = self._enqueue_batch(jobs)
            finally:  # Even after an error, a pending upload reads a buffer that the next batch overwrites.
                self._completion_event.record(self._stream)
                self._completion_event.synchronize()
        except cuda.Error as error:
            raise SetupError(f"CUDA failed while running {network_name}: {error}") from None
        is_finite = outputs.max() < OVERFLOW_BYTE if outputs.dtype == np.uint8 else np.isfinite(outputs).all()
        if not is_finite:
            raise SetupError(
                f"{network_name} overflowed on the GPU: its output is not finite. Use other weights, or set "
                "CRACKGAUGE_RUNTIME=cpu"
            )
        return np.split(outputs.copy(), np.cumsum([len(job.inputs) for job in jobs[:-1]], dtype=int))
