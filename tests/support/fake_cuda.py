"""A strict fake of `pycuda.driver`.

Operations on a stream run only when it is synchronized, and until then the destination of a download contains NaN.
API misuse that would silently corrupt data on a real GPU is recorded and raises ApiMisuseError.
"""

import itertools
import threading
import weakref
from enum import IntEnum
from types import ModuleType, SimpleNamespace

import numpy as np

UNINITIALIZED_BYTE = 0xFF  # Four of these are a float32 NaN.


class ApiMisuseError(AssertionError):
    pass


class CudaError(Exception):
    pass


class GpuState:
    """The state of the fake GPU. Tests set the first group of attributes and inspect the second."""

    def __init__(self):
        self.device_name = "Orin"
        self.tensorrt_version = "10.3.0"
        self.failing_calls = set()
        self.transform_output = lambda outputs: outputs
        self.on_synchronize = lambda: None

        self.built_graphs = []
        self.allocation_count = 0
        self.transfers = []  # ("upload" or "download", dtype, byte count)
        self.batch_shapes = []
        self.retain_count = 0
        self.pushed_context_count = 0
        self.misuses = []

        self.allocations = weakref.WeakValueDictionary()  # by device address
        self.page_locked_arrays = weakref.WeakValueDictionary()  # by id
        self.streams = weakref.WeakValueDictionary()  # by handle
        self.handles = itertools.count(0x1000, 0x1000)
        self.thread_state = threading.local()


gpu = GpuState()


def check_usage(condition, message):
    if not condition:
        gpu.misuses.append(message)
        raise ApiMisuseError(message)


def get_context_depth():
    return getattr(gpu.thread_state, "context_depth", 0)


def begin_cuda_call(call_name):
    check_usage(get_context_depth() > 0, f"{call_name} called without a current context")
    if call_name in gpu.failing_calls:
        raise CudaError(f"{call_name} failed: unspecified launch failure")


class ThreadBoundResource:
    """An object that only the thread that created it may use or free."""

    def __init__(self):
        self._owner_thread_id = threading.get_ident()
        self._gpu = gpu
        check_usage(get_context_depth() > 0, f"{type(self).__name__} created without a current context")

    def check_thread(self):
        is_owner = threading.get_ident() == self._owner_thread_id
        check_usage(is_owner and get_context_depth() > 0, f"{type(self).__name__} used by another thread")

    def __del__(self):
        if threading.get_ident() != self._owner_thread_id:
            self._gpu.misuses.append(f"{type(self).__name__} freed by another thread")


class Context:
    def push(self):
        gpu.thread_state.context_depth = get_context_depth() + 1
        gpu.pushed_context_count += 1

    @staticmethod
    def pop():
        check_usage(get_context_depth() > 0, "pop from an empty context stack")
        gpu.thread_state.context_depth -= 1
        gpu.pushed_context_count -= 1


class Device:
    def __init__(self, device_index):
        check_usage(device_index == 0, f"device {device_index} does not exist")

    def name(self):
        return gpu.device_name

    def compute_capability(self):
        return 8, 7

    def retain_primary_context(self):
        gpu.retain_count += 1
        return Context()


class DeviceAllocation(ThreadBoundResource):
    def __init__(self, size_bytes):
        super().__init__()
        self.data = np.full(size_bytes, UNINITIALIZED_BYTE, np.uint8)
        self.address = next(gpu.handles)
        gpu.allocations[self.address] = self
        gpu.allocation_count += 1

    def __int__(self):
        return self.address


class Stream(ThreadBoundResource):
    def __init__(self):
        super().__init__()
        self.handle = next(gpu.handles)
        self.pending_operations = []
        gpu.streams[self.handle] = self

    def synchronize(self):
        self.run_operations(len(self.pending_operations))

    def run_operations(self, operation_count):
        self.check_thread()
        begin_cuda_call("synchronize")
        gpu.on_synchronize()
        for _ in range(operation_count):
            self.pending_operations.pop(0)()


class Event(ThreadBoundResource):
    def __init__(self, flags=0):
        super().__init__()
        self._recordings = []

    def record(self, stream):
        self.check_thread()
        self._recordings = [(stream, len(stream.pending_operations))]

    def synchronize(self):
        self.check_thread()
        if self._recordings:
            stream, operation_count = self._recordings.pop()
            stream.run_operations(operation_count)


def init():
    if "init" in gpu.failing_calls:
        raise CudaError("cuInit failed: no CUDA-capable device is detected")


def mem_alloc(size_bytes):
    begin_cuda_call("mem_alloc")
    return DeviceAllocation(size_bytes)


def pagelocked_empty(shape, dtype):
    begin_cuda_call("pagelocked_empty")
    array = np.empty(shape, dtype)
    gpu.page_locked_arrays[id(array)] = array
    gpu.allocation_count += 1
    return array


def _validate_copy(host_array, allocation, stream):
    """Return the host bytes and the device bytes of an asynchronous copy."""
    begin_cuda_call("memcpy")
    allocation.check_thread()
    stream.check_thread()
    is_page_locked = id(host_array) in gpu.page_locked_arrays or id(host_array.base) in gpu.page_locked_arrays
    check_usage(is_page_locked, "an asynchronous copy requires page-locked memory")
    check_usage(host_array.flags.c_contiguous, "a copy requires a contiguous array")
    check_usage(host_array.nbytes <= allocation.data.size, "a copy exceeds its allocation")
    return host_array.reshape(-1).view(np.uint8), allocation.data[: host_array.nbytes]


def memcpy_htod_async(allocation, host_array, stream):
    host_bytes, device_bytes = _validate_copy(host_array, allocation, stream)
    gpu.transfers.append(("upload", host_array.dtype, host_array.nbytes))
    stream.pending_operations.append(lambda: np.copyto(device_bytes, host_bytes))


def memcpy_dtoh_async(host_array, allocation, stream):
    host_bytes, device_bytes = _validate_copy(host_array, allocation, stream)
    gpu.transfers.append(("download", host_array.dtype, host_array.nbytes))
    host_bytes[:] = UNINITIALIZED_BYTE
    stream.pending_operations.append(lambda: np.copyto(host_bytes, device_bytes))


class Memcpy2D:
    """A copy of a rectangle within the device. As in CUDA, a call reads the attributes immediately."""

    __slots__ = (
        *("_destination_address", "_source_address", "height", "width_in_bytes"),
        *("dst_pitch", "dst_x_in_bytes", "dst_y", "src_pitch", "src_x_in_bytes", "src_y"),
    )

    def __init__(self):
        for name in self.__slots__:
            setattr(self, name, 0)

    def set_src_device(self, address):
        self._source_address = address

    def set_dst_device(self, address):
        self._destination_address = address

    def _get_rectangle(self, address, pitch, x, y):
        check_usage(address in gpu.allocations, "an address was freed")
        check_usage(all(type(value) is int and value >= 0 for value in (pitch, x, y)), "an offset must be a size_t")
        allocation = gpu.allocations[address]
        allocation.check_thread()
        check_usage(x + self.width_in_bytes <= pitch, "a rectangle exceeds its pitch")
        check_usage((y + self.height) * pitch <= allocation.data.size, "a copy exceeds its allocation")
        return allocation.data[y * pitch : (y + self.height) * pitch].reshape(-1, pitch)[:, x : x + self.width_in_bytes]

    def __call__(self, stream):
        begin_cuda_call("Memcpy2D")
        stream.check_thread()
        source = self._get_rectangle(self._source_address, self.src_pitch, self.src_x_in_bytes, self.src_y)
        destination = self._get_rectangle(self._destination_address, self.dst_pitch, self.dst_x_in_bytes, self.dst_y)
        stream.pending_operations.append(lambda: np.copyto(destination, source))


def create_module(module_name, *definitions, **attributes):
    """Return an importable module with the functions and classes in `definitions` under their own names."""
    module = ModuleType(module_name)
    vars(module).update({definition.__name__: definition for definition in definitions})
    vars(module).update(attributes, __spec__=SimpleNamespace(name=module_name))
    return module


driver = create_module(
    "pycuda.driver",
    *(Device, Event, Memcpy2D, Stream, init, mem_alloc, memcpy_dtoh_async, memcpy_htod_async, pagelocked_empty),
    Error=CudaError,
    event_flags=IntEnum("event_flags", "BLOCKING_SYNC DISABLE_TIMING"),
)
MODULES = {"pycuda": create_module("pycuda", driver=driver), "pycuda.driver": driver}
