"""Compilation of inner loops to machine code that runs without the GIL."""

import zlib
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _hash_dependencies(function: Any) -> str:
    """Return a checksum of the bytecode of `function`, and of the global constants and kernels that it references."""
    code = function.__code__
    dependencies: list[object] = [code.co_code, code.co_consts, code.co_names]
    for name in code.co_names:
        value = function.__globals__.get(name)
        if numba.extending.is_jitted(value):
            dependencies.append(value.py_func.__qualname__)  # ends with that kernel's checksum
        elif isinstance(value, FunctionType) and value is not function:  # from `numba.extending.register_jitable`
            dependencies.append(_hash_dependencies(value))
        elif isinstance(value, int | float | tuple | np.ndarray):
            dependencies.append(value.tobytes() if isinstance(value, np.ndarray) else value)
    return f"{zlib.crc32(repr(dependencies).encode()):08x}"


def compile_kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile `function` at its first call. The machine code is cached on disk for later processes.

    Define the constants and kernels that `function` references before it, and no function inside it.
    """
    # Numba inlines imported constants and kernels, but invalidates its cache only if the kernel's own file changes.
    # The cache's file name includes `__qualname__`.
    function.__qualname__ += f"_{_hash_dependencies(function)}"
    create_decorator = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return create_decorator(cache=True)(function)
    except RuntimeError:  # No cache directory is writable, so each process compiles the kernel.
        return create_decorator(cache=False)(function)
