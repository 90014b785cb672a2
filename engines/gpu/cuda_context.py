"""The GPU's primary CUDA context, which TensorRT also uses."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pycuda.driver as cuda

from crackgauge_core.errors import SetupError

_RETAIN_LOCK = threading.Lock()


@cache
def retain_primary_context() -> "cuda.Context":
    """Retain the context once per process. pycuda detaches it when a context object is freed, even if it is in use."""
    cuda.init()
    return cuda.Device(0).retain_primary_context()


@contextmanager
def activate_cuda_context() -> Iterator[None]:
    """Make the primary context current on this thread. CUDA errors in the block become SetupError."""
    try:
        with _RETAIN_LOCK:
            context = retain_primary_context()
        context.push()
        try:
            yield
        finally:
            context.pop()
    except cuda.Error as error:
        raise SetupError(f"CUDA failed: {error}") from None
