import os
import subprocess
import sys
from pathlib import Path

KERNEL_SOURCE = """
from crackgauge_core.jit import compile_kernel
from dependency import OFFSET, multiply_value, read_bias

@compile_kernel
def compute_value(value):
    return multiply_value(value) + OFFSET + read_bias()

print(compute_value(10), len(compute_value.stats.cache_hits))
"""
DEPENDENCY_SOURCE = """
from numba.extending import register_jitable
from crackgauge_core.jit import compile_kernel

OFFSET = {offset}
BIAS = {bias}

@register_jitable
def read_bias():
    return BIAS

@compile_kernel
def multiply_value(value):
    return {factor} * value
"""


def run_kernel(directory, factor, offset, cache_directory, bias=0):
    """Return the kernel's result and its cache hit count, from a new process."""
    (directory / "kernel.py").write_text(KERNEL_SOURCE)
    (directory / "dependency.py").write_text(DEPENDENCY_SOURCE.format(factor=factor, offset=offset, bias=bias))
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "NUMBA_CACHE_DIR": str(cache_directory),
        "XDG_CACHE_HOME": str(cache_directory),
    }
    output = subprocess.check_output([sys.executable, "-B", directory / "kernel.py"], env=environment)
    return tuple(map(int, output.split()))


def test_cache_is_reused_until_an_imported_constant_or_function_changes(tmp_path):
    assert run_kernel(tmp_path, 2, 1, tmp_path / "cache") == (21, 0)
    assert run_kernel(tmp_path, 2, 1, tmp_path / "cache") == (21, 1)
    assert run_kernel(tmp_path, 2, 5, tmp_path / "cache") == (25, 0)
    assert run_kernel(tmp_path, 3, 5, tmp_path / "cache") == (35, 0)
    assert run_kernel(tmp_path, 3, 5, tmp_path / "cache", bias=100) == (135, 0)


def test_kernel_runs_without_a_writable_cache_directory(tmp_path):
    regular_file = tmp_path / "__pycache__"  # Unlike a permission, this also stops root.
    regular_file.touch()
    assert run_kernel(tmp_path, 2, 1, regular_file / "cache") == (21, 0)
