import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from crackgauge_core.errors import SetupError
from crackgauge_core.simulation.scene import render_scene
from engines.factory import open_runtime
from engines.neural_segmenter import NeuralSegmenter
from tests.support import fake_cuda
from tests.support.window_factory import create_tiles, create_view

UNCLOSED_RUNTIME_SCRIPT = """
import atexit, sys
atexit.register(lambda: print(fake_cuda.gpu.pushed_context_count, fake_cuda.gpu.misuses))
from tests.support import fake_cuda, fake_tensorrt
sys.modules.update(fake_tensorrt.create_modules(sys.argv[1]))
from engines.factory import open_runtime
from engines.model import Model
runtime = open_runtime(Model.read())
print(runtime.name)
"""


@pytest.mark.parametrize(
    "call_name",
    ["init", "Builder", "build", "deserialize", "context", "mem_alloc", "execute", "memcpy", "Memcpy2D", "synchronize"],
)
def test_failed_call_raises_an_error_with_the_reason(gpu, model, call_name):
    gpu.failing_calls.add(call_name)
    with pytest.raises(SetupError, match=f"(?i)(TensorRT|CUDA).*: .*{call_name}"):
        open_runtime(model)


def test_failed_job_does_not_affect_later_jobs(gpu, model, black_tiles):
    runtime = open_runtime(model)
    expected_outputs = runtime.segment_windows(black_tiles)
    gpu.failing_calls.add("execute")
    with pytest.raises(SetupError, match="could not run cbunet"):
        runtime.segment_windows(create_tiles(np.full((160, 160), 99, np.uint8)))
    gpu.failing_calls.clear()
    with pytest.raises(SetupError, match="shape"):
        runtime.detect_cracks(replace(create_view(np.zeros((2080, 32), np.uint8)), shape=(2080, 32)))
    with pytest.raises(TypeError):
        runtime.segment_windows(create_tiles(np.zeros((160, 160), np.float32)))
    assert np.array_equal(runtime.segment_windows(black_tiles), expected_outputs)


def test_logged_errors_are_thread_local(gpu):
    from engines.gpu.bindings import TENSORRT_LOGGER, trt

    with ThreadPoolExecutor(1) as executor:
        executor.submit(TENSORRT_LOGGER.log, trt.ILogger.Severity.ERROR, "worker error").result()
        TENSORRT_LOGGER.log(trt.ILogger.Severity.ERROR, "main error")
        assert "worker error" in str(executor.submit(TENSORRT_LOGGER.create_error, "run").result())
    assert "main error" in str(TENSORRT_LOGGER.create_error("run"))
    assert "no error message" in str(TENSORRT_LOGGER.create_error("run"))


def test_unresponsive_gpu_times_out(gpu, model, black_tiles):
    runtime = open_runtime(model)
    runtime.timeout_s = 0.01
    release_event = threading.Event()
    gpu.on_synchronize = release_event.wait
    with pytest.raises(SetupError, match="did not respond"):
        runtime.segment_windows(black_tiles)
    release_event.set()


def test_two_streams_run_concurrently_and_reuse_their_buffers(gpu, model):
    runtime = open_runtime(model)
    initial_allocation_count = gpu.allocation_count
    gpu.on_synchronize = threading.Barrier(2, timeout=60).wait  # It times out unless both streams have a job.
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(runtime.detect_cracks, [create_view(np.zeros((64, 64), np.uint8)) for _ in range(2)]))
    gpu.on_synchronize = lambda: None
    for gray_level in range(12):
        runtime.detect_cracks(create_view(np.full((64, 64), gray_level, np.uint8)))
    assert gpu.allocation_count <= initial_allocation_count + 8  # at most two images per stream, on host and device


def test_a_frame_is_uploaded_once_and_only_bytes_are_downloaded(gpu, model):
    segmenter = NeuralSegmenter(open_runtime(model))
    gray_image = render_scene(3, shape=(224, 576), width_px=6, color=None).image
    gpu.transfers.clear()
    assert segmenter.segment_image(gray_image).probability.any()
    assert [size for direction, _, size in gpu.transfers if direction == "upload"] == [gray_image.size]
    assert {dtype for _, dtype, _ in gpu.transfers} == {np.dtype(np.uint8)}


def test_tiles_of_different_frames_share_a_batch(gpu, model):
    from engines.gpu.job_queue import Job

    runtime = open_runtime(model)
    images = [render_scene(seed, shape=(192, 224 + 32 * seed), color=None).image for seed in range(3)]
    inputs = [create_tiles(image, count) for image, count in zip(images, (2, 31, 3), strict=True)]
    jobs = [Job("cbunet", tiles) for tiles in inputs]
    jobs.insert(1, Job("cfsse", create_view(images[0])))
    gpu.batch_shapes.clear()
    runtime._select_queue(inputs[0]).add_jobs(jobs)
    outputs = [job.future.result(120)[:, 0] for job in jobs if job.network_name == "cbunet"]
    assert [shape[0] for shape in gpu.batch_shapes] == [2 + 3, 1, 31]
    for index in (0, 2):
        np.testing.assert_allclose(outputs[index], runtime.segment_windows(inputs[index]).astype(int), atol=1)


def test_primary_context_is_retained_once_per_process(gpu, model):
    open_runtime(model).close()
    open_runtime(model)
    assert gpu.retain_count == 1


@pytest.mark.parametrize(
    ("package_name", "expected_name"), [("tensorrt", "TensorRT"), ("tensorrt_rtx", "TensorRT for RTX")]
)
def test_either_package_is_selected_and_contexts_are_popped_at_exit(tmp_path, package_name, expected_name):
    output = subprocess.check_output(
        [sys.executable, "-c", UNCLOSED_RUNTIME_SCRIPT, package_name],
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path), "CRACKGAUGE_RUNTIME": ""},
    )
    assert output.splitlines() == [f"{expected_name} 10.3.0 FP16", "0 []"]


def test_fake_cuda_defers_copies_and_rejects_misuse(gpu):
    cuda = fake_cuda.driver
    context = cuda.Device(0).retain_primary_context()
    context.push()
    stream = cuda.Stream()
    allocation = cuda.mem_alloc(4)
    allocation.data[:] = 0
    host_array = cuda.pagelocked_empty(1, np.float32)
    cuda.memcpy_dtoh_async(host_array, allocation, stream)
    assert np.isnan(host_array[0])
    stream.synchronize()
    assert host_array[0] == 0
    with pytest.raises(fake_cuda.ApiMisuseError, match="page-locked"):
        cuda.memcpy_htod_async(allocation, np.zeros(4, np.uint8), stream)
    with ThreadPoolExecutor(1) as executor, pytest.raises(fake_cuda.ApiMisuseError, match="another thread"):
        executor.submit(stream.synchronize).result()
    context.pop()
    gpu.misuses.clear()
