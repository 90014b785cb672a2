"""The CPU runtime, which uses OpenVINO."""

import io
import platform
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from engines.model import Model
from engines.openvino_graphs import read_graph
from engines.openvino_loader import FLOAT32_CONFIG, import_openvino
from engines.resizing import downscale_image
from engines.runtime import CELL_PX, TILE_PX, Windows
from engines.segmentation import WidthNetwork

if TYPE_CHECKING:
    import openvino

# Parallelism across frames is faster than within a frame. With these settings, inference runs on the calling thread.
SINGLE_THREAD_CONFIG = {"NUM_STREAMS": 1, "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
# OpenVINO generates code for each layer and input shape. Its default would keep that of hundreds of image sizes.
KERNEL_CACHE_CONFIG = {"CPU_RUNTIME_CACHE_CAPACITY": 256}
INT8_MACHINES = ("x86_64", "AMD64")  # INT8 has been measured to be faster only on these.
MAX_CACHED_NETWORK_COUNT = 6  # two models
# A batch shares the overhead of each layer, but the activations of a larger one would not fit in the CPU cache.
MAX_BATCH_VALUE_COUNT = 4 * TILE_PX**2

# The first inference imports NumPy's C API under a C++ lock, which deadlocks if two threads do it concurrently.
_FIRST_INFERENCE_LOCK = threading.Lock()


class _RequestPool:
    """Inference requests for one network. The pool grows to one request per concurrent caller."""

    def __init__(self, network_name: str, network: bytes, is_int8: bool = False) -> None:
        self._core = import_openvino().Core()
        self._network_name = network_name
        self._network = network
        precision_config = FLOAT32_CONFIG if is_int8 or network_name == "width" else {}
        self._config = {**SINGLE_THREAD_CONFIG, **KERNEL_CACHE_CONFIG, **precision_config}
        self._first_compiled_model: openvino.CompiledModel | None = None
        self._idle_requests: list[openvino.InferRequest] = []
        self._lock = threading.Lock()

    def _create_request(self) -> "openvino.InferRequest":
        """The requests of one compiled model run serially, so each gets a copy, which is faster than compiling."""
        if self._first_compiled_model is not None:
            exported_model = io.BytesIO()
            self._first_compiled_model.export_model(exported_model)
            return self._core.import_model(exported_model, "CPU", self._config).create_infer_request()
        graph = read_graph(self._core, self._network_name, self._network)
        compiled_model = self._core.compile_model(graph, "CPU", self._config)
        request = compiled_model.create_infer_request()
        port = graph.input()
        shape = [1, *(axis.get_length() if axis.is_static else TILE_PX for axis in list(port.partial_shape)[1:])]
        with _FIRST_INFERENCE_LOCK:
            request.infer(np.zeros(shape, port.element_type.to_dtype()))
        self._first_compiled_model = compiled_model
        return request

    def compile_network(self) -> None:
        with self._lock:
            if self._first_compiled_model is None:
                self._idle_requests.append(self._create_request())

    def run_network(self, inputs: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Run `inputs`, which have one shape, and stack their outputs."""
        batch_size = max(MAX_BATCH_VALUE_COUNT // inputs[0].size, 1)
        batches = (np.stack(list(inputs[start : start + batch_size])) for start in range(0, len(inputs), batch_size))
        with self._lock:
            request = self._idle_requests.pop() if self._idle_requests else self._create_request()
        outputs = np.concatenate([request.infer(batch, share_inputs=True)[0] for batch in batches])
        self._idle_requests.append(request)
        return outputs


_get_request_pool = lru_cache(MAX_CACHED_NETWORK_COUNT)(_RequestPool)


def _compile_networks(*pools: _RequestPool) -> None:
    for pool in pools:
        pool.compile_network()


def load_width_network(network: bytes) -> WidthNetwork:
    """Return the width network alone. It compiles lazily."""
    return _get_request_pool("width", network).run_network


class OpenVinoRuntime:
    """Implements `engines.runtime.Runtime`. Instances with the same networks share their compiled models."""

    max_window_px = 42 * CELL_PX  # A larger window is slower for each pixel.

    def __init__(self, model: Model) -> None:
        int8_networks = model.int8_networks if platform.machine() in INT8_MACHINES else {}
        self.name = "OpenVINO INT8" if int8_networks else "OpenVINO"
        self.weights_id = model.id
        networks = model.networks | int8_networks
        self._cfsse_pool = _get_request_pool("cfsse", networks["cfsse"], "cfsse" in int8_networks)
        self._cbunet_pool = _get_request_pool("cbunet", networks["cbunet"], "cbunet" in int8_networks)
        self._width_pool = _get_request_pool("width", model.width)
        # The networks compile in the background, in order of use, while the caller reads the first image.
        pools = (self._cfsse_pool, self._cbunet_pool, self._width_pool)
        threading.Thread(target=_compile_networks, args=pools, name="compile").start()

    def detect_cracks(self, views: Windows) -> np.ndarray:
        return self._cfsse_pool.run_network([downscale_image(view, 2)[None] for view in views.slice_pixels()])

    def segment_windows(self, windows: Windows) -> np.ndarray:
        return self._cbunet_pool.run_network([window[None] for window in windows.slice_pixels()])[:, 0]

    def estimate_widths(self, features: np.ndarray) -> np.ndarray:
        return self._width_pool.run_network(features)
