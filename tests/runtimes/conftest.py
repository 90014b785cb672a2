import sys

import numpy as np
import onnx
import pytest

from engines.model import Model
from engines.runtime import TILE_PX
from tests.support import fake_cuda, fake_tensorrt
from tests.support.window_factory import create_tiles


@pytest.fixture(scope="session")
def model():
    return Model.read()


@pytest.fixture
def black_tiles():
    return create_tiles(np.zeros((TILE_PX, TILE_PX), np.uint8))


@pytest.fixture(scope="session")
def scale_weights():
    """Return a function that multiplies the last float32 initializer of a serialized ONNX graph by a factor."""

    def scale_last_initializer(network, factor):
        onnx_model = onnx.load_from_string(network)
        *_, tensor = (tensor for tensor in onnx_model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT)
        scaled_values = onnx.numpy_helper.to_array(tensor) * np.float32(factor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(scaled_values, tensor.name))
        return onnx_model.SerializeToString()

    return scale_last_initializer


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A fake GPU with TensorRT and an empty engine cache. The test fails on API misuse or a context left pushed."""
    for name, module in fake_tensorrt.create_modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    gpu_state = fake_cuda.GpuState()
    monkeypatch.setattr(fake_cuda, "gpu", gpu_state)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("CRACKGAUGE_RUNTIME", raising=False)
    from engines.gpu import cuda_context, engine_cache, tensorrt_runtime

    runtimes = []

    def create_tracked_runtime(*args):
        runtimes.append(tensorrt_runtime.TensorRtRuntime(*args))
        return runtimes[-1]

    cuda_context.retain_primary_context.cache_clear()
    monkeypatch.setattr(engine_cache, "TensorRtRuntime", create_tracked_runtime)
    yield gpu_state
    for runtime in runtimes:
        runtime.close()
    assert gpu_state.misuses == []
    assert gpu_state.pushed_context_count == 0
