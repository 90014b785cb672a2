"""Contract tests for every implementation of `Runtime`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from crackgauge_core.simulation.scene import render_scene
from engines.factory import open_runtime
from engines.neural_segmenter import NeuralSegmenter
from engines.openvino_runtime import OpenVinoRuntime
from engines.parity_check import compile_reference, compute_probability_error, generate_width_features
from engines.resizing import downscale_image
from engines.runtime import (
    CELL_PX,
    MAX_WIDTH_SAMPLE_COUNT,
    TILE_PX,
    VIEW_MAX_PX,
    VIEW_MULTIPLE_PX,
    WIDTH_CONTEXT_SAMPLE_COUNT,
    NetworkImage,
    Windows,
)
from tests.support.window_factory import create_tiles, create_view, stack_windows


@pytest.fixture(scope="module")
def scene():
    return render_scene(3, shape=(384, 576), width_px=9, color=None)


@pytest.fixture(scope="module")
def features(model):
    return generate_width_features(model)


@pytest.fixture(scope="module")
def cpu_runtime(model):
    return OpenVinoRuntime(replace(model, quantized_graphs=()))  # test_quantization.py covers INT8.


@pytest.fixture(scope="module")
def references(model):
    return {name: compile_reference(network) for name, network in model.networks.items()}


@pytest.fixture(params=["OpenVINO", "TensorRT"])
def runtime(request, model, cpu_runtime):
    if request.param == "OpenVINO":
        return cpu_runtime
    request.getfixturevalue("gpu")
    gpu_runtime = open_runtime(model)
    assert gpu_runtime.name == "TensorRT 10.3.0 FP16"
    return gpu_runtime


def assert_outputs_close(outputs, expected_logits):
    assert outputs.dtype == np.uint8
    assert outputs.shape == expected_logits.shape
    assert compute_probability_error(outputs, expected_logits) < 0.1  # A CPU may use bfloat16.


def test_detector_matches_the_graph_at_every_size(runtime, references, scene):
    large_image = np.tile(scene.image, (6, 4))
    for height, width in [(VIEW_MULTIPLE_PX, VIEW_MULTIPLE_PX), (VIEW_MAX_PX, VIEW_MAX_PX), (160, 640)]:
        image = large_image[:height, :width]  # not contiguous
        outputs = runtime.detect_cracks(create_view(image))
        assert outputs.shape == (1, 5, height // CELL_PX, width // CELL_PX)
        assert_outputs_close(outputs, references["cfsse"](downscale_image(image, 2)[None, None]))


def test_detector_reads_each_view_of_an_image(runtime, references, scene):
    views = Windows(NetworkImage(scene.image), np.array([(0, 0), (192, 288)]), (192, 288))
    half_views = np.stack([downscale_image(view, 2) for view in views.slice_pixels()])
    assert_outputs_close(runtime.detect_cracks(views), references["cfsse"](half_views[:, None]))


def test_segmenter_matches_the_graph_for_any_tile_count(runtime, references, scene):
    for tile_count in (1, 35, 2):
        tiles = create_tiles(scene.image, tile_count, seed=tile_count)
        assert_outputs_close(runtime.segment_windows(tiles), references["cbunet"](stack_windows(tiles))[:, 0])


def test_output_of_a_block_does_not_depend_on_distant_pixels(cpu_runtime, scene):
    gray_image = np.tile(scene.image[96:288], (1, 2))[:, : cpu_runtime.max_window_px]
    modified_image = gray_image.copy()
    modified_image[:, -160:] //= 4
    outputs, modified_outputs = (
        cpu_runtime.segment_windows(create_view(item)) for item in (gray_image, modified_image)
    )
    assert outputs[..., :160].any()
    assert np.array_equal(outputs[..., :160], modified_outputs[..., :160])


def test_width_estimator_matches_the_graph_in_float32_for_any_shape(runtime, references, features):
    for span_count, sample_count in [(1, WIDTH_CONTEXT_SAMPLE_COUNT + 1), (35, MAX_WIDTH_SAMPLE_COUNT), (2, 77)]:
        spans = features[np.arange(span_count) % len(features)][:, :sample_count]  # not contiguous
        outputs = runtime.estimate_widths(spans)
        assert outputs.dtype == np.float32
        assert outputs.shape[:2] == (span_count, sample_count - WIDTH_CONTEXT_SAMPLE_COUNT)
        np.testing.assert_allclose(outputs, references["width"](spans), atol=1e-4)


def test_inputs_are_not_modified_and_outputs_are_not_reused(runtime, scene, features):
    for run_network, inputs in (
        (lambda image: runtime.detect_cracks(create_view(image)), scene.image.copy()),
        (lambda image: runtime.segment_windows(create_tiles(image)), scene.image.copy()),
        (runtime.estimate_widths, features[:1].copy()),
    ):
        inputs.flags.writeable = False
        outputs = run_network(inputs)
        expected_outputs = outputs.copy()
        run_network(1 - inputs)[:] = 0
        assert np.array_equal(outputs, expected_outputs)


def test_concurrent_calls_match_sequential_calls(runtime, scene, features):
    images = [scene.image[30 * index :][:TILE_PX, : TILE_PX + 32 * index] for index in range(6)]

    def run_networks(index):
        spans = features[:, index : 50 + 2 * index]
        return (
            runtime.detect_cracks(create_view(images[index])),
            runtime.segment_windows(create_tiles(images[index], 2)),
            runtime.estimate_widths(spans),
        )

    indices = list(range(len(images)))
    expected_outputs = [run_networks(index) for index in indices]
    with ThreadPoolExecutor(5) as executor:
        np.testing.assert_equal(list(executor.map(run_networks, indices * 2)), expected_outputs * 2)


def test_extreme_inputs_match_the_graph(runtime, references):
    checkerboard = np.indices((TILE_PX, TILE_PX)).sum(axis=0) // 4 % 2
    for pattern in (np.zeros_like(checkerboard), checkerboard, np.ones_like(checkerboard)):
        tiles = create_tiles(255 * pattern.astype(np.uint8))
        assert_outputs_close(runtime.segment_windows(tiles), references["cbunet"](stack_windows(tiles))[:, 0])


def test_neural_segmenter_detects_a_crack(runtime, model, scene):
    assert runtime.weights_id == model.id
    mask = NeuralSegmenter(runtime).segment_image(scene.image).probability >= 128
    assert mask[scene.mask > 0].mean() > 0.5
    assert mask[scene.mask == 0].mean() < 0.05
