"""Selects the runtime for this machine and creates the neural segmenter."""

import importlib
import os
from functools import cache
from pathlib import Path

from crackgauge_core.errors import SetupError
from engines.gpu import find_tensorrt_package
from engines.model import Model
from engines.openvino_runtime import OpenVinoRuntime, load_width_network
from engines.runtime import Runtime
from engines.segmentation import Segmenter, WidthNetwork

JETSON_RELEASE_PATH = Path("/etc/nv_tegra_release")


def _should_use_tensorrt() -> bool:
    """Return true on a Jetson even without TensorRT: its CPU is too slow, so a missing TensorRT must be an error."""
    requested_runtime = os.environ.get("CRACKGAUGE_RUNTIME", "").strip().lower()
    if requested_runtime not in ("", "cpu", "tensorrt"):
        raise SetupError(f"CRACKGAUGE_RUNTIME is {requested_runtime!r}; set it to cpu or tensorrt, or unset it")
    if requested_runtime:
        return requested_runtime == "tensorrt"
    return JETSON_RELEASE_PATH.exists() or find_tensorrt_package() is not None


def require_tensorrt() -> None:
    """Raise SetupError unless TensorRT and pycuda can be imported."""
    try:
        importlib.import_module(find_tensorrt_package() or "tensorrt")
        importlib.import_module("pycuda.driver")
    except ImportError as error:
        raise SetupError(
            f"TensorRT cannot be used: {error}. On a Jetson, run deploy.sh. Elsewhere, install tensorrt or "
            'tensorrt-rtx, and ".[jetson]"; or set CRACKGAUGE_RUNTIME=cpu to use the CPU, which needs no engines'
        ) from None


def open_runtime(model: Model) -> Runtime:
    """Load `model` on TensorRT or on the CPU."""
    if _should_use_tensorrt():
        require_tensorrt()
        from engines.gpu.engine_cache import open_engines

        return open_engines(model)
    return OpenVinoRuntime(model)


def preload_networks() -> None:
    """Start compiling the shipped networks for the CPU in the background, while the caller imports its modules."""
    if not _should_use_tensorrt():
        OpenVinoRuntime(Model.read())


def open_segmenter(weights_path: Path | None = None) -> Segmenter:
    """Create the neural segmenter from a model archive, or from the shipped model if the path is None."""
    from engines.neural_segmenter import NeuralSegmenter  # It imports Numba, which must follow `preload_networks`.

    return NeuralSegmenter(open_runtime(Model.read(weights_path)))


@cache
def get_shipped_width_network() -> WidthNetwork:
    """Return the shipped width network on the CPU, for masks that do not come from a `Runtime`."""
    return load_width_network(Model.read().width)
