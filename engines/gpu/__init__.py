"""Inference on an NVIDIA GPU, with pycuda and either TensorRT or TensorRT for RTX."""

import importlib.util

TENSORRT_PACKAGES = ("tensorrt", "tensorrt_rtx")  # in order of preference


def find_tensorrt_package() -> str | None:
    """Return the name of the installed TensorRT package without importing it, or None if there is none."""
    return next((name for name in TENSORRT_PACKAGES if importlib.util.find_spec(name)), None)
