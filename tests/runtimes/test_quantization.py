import platform
from dataclasses import replace

import numpy as np
import onnx
import pytest

from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.scene import render_scene
from engines.model import Model
from engines.neural_segmenter import NeuralSegmenter
from engines.openvino_runtime import OpenVinoRuntime
from engines.quantization import calibration
from engines.segmentation import MASK_THRESHOLD


@pytest.fixture
def image_path(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "SYNTHETIC_WIDTHS_PX", (3, 12))
    write_image(tmp_path / "road.png", render_scene(5, shape=(200, 700), has_crack=False).image)
    return tmp_path / "road.png"


def assert_masks_match_float32(model):
    gray_image = render_scene(40, shape=(320, 480), width_px=7, color=None).image
    int8_mask, float_mask = (
        NeuralSegmenter(OpenVinoRuntime(variant)).segment_image(gray_image).probability >= MASK_THRESHOLD
        for variant in (model, replace(model, quantized_graphs=()))
    )
    assert (int8_mask & float_mask).sum() / (int8_mask | float_mask).sum() > 0.93


def test_shipped_int8_graphs_are_quantized_from_the_shipped_weights(model):
    assert list(model.int8_networks) == ["cfsse", "cbunet"], "run `engines quantize` as in docs/model-card.md"
    assert_masks_match_float32(model)


def test_weights_have_7_bits_so_that_avx2_cannot_saturate(model):
    for graph in model.int8_networks.values():
        initializers = map(onnx.numpy_helper.to_array, onnx.load_from_string(graph).graph.initializer)
        max_weight = max(np.abs(values).max() for values in initializers if values.dtype == np.int8)
        assert 2 * 255 * int(max_weight) <= np.iinfo(np.int16).max


def test_graph_quantized_from_other_weights_is_neither_used_nor_written(model, scale_weights, tmp_path):
    retrained_model = replace(model, cbunet=scale_weights(model.cbunet, 1.5))
    assert list(retrained_model.int8_networks) == ["cfsse"]
    retrained_model.write(tmp_path / "model.zip")
    assert Model.read(tmp_path / "model.zip").quantized_graphs == (model.int8_networks["cfsse"],)


@pytest.mark.parametrize(("machine", "expected_name"), [("x86_64", "OpenVINO INT8"), ("aarch64", "OpenVINO")])
def test_precision_depends_on_the_processor(model, monkeypatch, machine, expected_name):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert OpenVinoRuntime(model).name == expected_name


def test_quantize_command_adds_int8_graphs_to_a_float_archive(cli, model, image_path, tmp_path):
    replace(model, quantized_graphs=()).write(tmp_path / "float.zip")
    assert OpenVinoRuntime(Model.read(tmp_path / "float.zip")).name == "OpenVINO"
    result = cli("engines", "quantize", image_path, "--weights", tmp_path / "float.zip", "--out", tmp_path / "int8.zip")
    assert result.exit_code == 0
    quantized_model = Model.read(tmp_path / "int8.zip")
    assert quantized_model.id == model.id
    assert list(quantized_model.int8_networks) == ["cfsse", "cbunet"]
    assert_masks_match_float32(quantized_model)


def test_network_that_deviates_in_int8_stays_in_float32(model, image_path, monkeypatch):
    monkeypatch.setattr("engines.quantization.int8_conversion.MAX_WEIGHT", 1)
    assert calibration.quantize_model(model, [image_path]).int8_networks == {}
