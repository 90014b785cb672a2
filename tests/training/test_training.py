import json
from functools import partial

import pytest
import torch

from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.scene import render_scene
from engines.labels.shapes import PREANNOTATION_MARKER
from engines.model import Model
from engines.networks.blocks import Bicubic
from engines.networks.cbunet import CbuNet, EncoderStage, infer_stages
from engines.networks.width_net import WidthNet
from engines.parity_check import compile_reference
from engines.runtime import TILE_PX
from engines.training import loop
from engines.training.crop_sampler import CropSampler, ExampleSet
from engines.training.examples import create_example
from engines.training.gauge import fit_width_network, generate_strips
from engines.training.losses import compute_mask_loss
from engines.training.onnx_io import export_image_network, export_width_network, load_weights, read_weights

SMALL_STAGES = (EncoderStage(16, (16,)), EncoderStage(16, (24, 32)), EncoderStage(32, (32,)))


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labeled")
    for seed in range(3):
        scene = render_scene(seed, shape=(320, 320), width_px=6, laser_count=0)
        write_image(directory / "images" / f"road{seed}.jpg", scene.image)
        write_image(directory / "masks" / f"road{seed}.png", scene.mask)
    return directory


def test_upsampling_is_catmull_rom():
    impulse = torch.zeros(1, 1, 9, 9)
    impulse[0, 0, 4, 4] = 1
    taps = torch.tensor([-3, -9, 29, 111, 111, 29, -9, -3]) / 128
    assert torch.allclose(Bicubic(1)(impulse)[0, 0, 5:13, 5:13], torch.outer(taps, taps))


def test_the_shipped_graph_matches_the_pytorch_network():
    model = Model.read()
    tiles = render_scene(1, shape=(TILE_PX, TILE_PX), color=None).image[None]
    network = CbuNet(infer_stages(read_weights(model.cbunet))).eval()
    load_weights(network, model.cbunet)
    expected_logits = network(torch.from_numpy(tiles)[None])[0].detach().numpy()
    assert ((compile_reference(model.cbunet)(tiles[None])[0] > 0) == (expected_logits > 0)).mean() > 0.998


def test_the_encoder_size_is_inferred_from_the_graph():
    assert infer_stages(read_weights(export_image_network(CbuNet(SMALL_STAGES)))) == SMALL_STAGES


def test_training_reduces_the_loss(tmp_path, monkeypatch):
    scene = render_scene(0, shape=(128, 128), width_px=8, laser_count=0, color=None)
    sampler = CropSampler([ExampleSet([create_example(scene.image, scene.mask)], 1, (1, 1))], loop.select_device())
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_STEPS", 20)
    task = loop.TrainingTask(partial(sampler.sample_batch, 4, 64), compute_mask_loss, 80, 1e-2)
    losses = loop.fit_network(CbuNet(SMALL_STAGES), task, tmp_path / "checkpoint.pt")
    assert losses[-1] < 0.6 * losses[0]


def test_an_interrupted_run_resumes_and_its_model_measures(cli, dataset_directory, tmp_path, monkeypatch):
    model_path = tmp_path / "model.zip"
    args = ("engines", "train", dataset_directory, "--steps", 3, "--out", model_path)
    checkpoint_names = []
    write_checkpoint = loop.write_atomically

    def write_and_interrupt_once(path, content):
        write_checkpoint(path, content)
        checkpoint_names.append(path.stem)
        if len(checkpoint_names) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_STEPS", 1)
    monkeypatch.setattr(loop, "write_atomically", write_and_interrupt_once)
    assert cli(*args).exit_code == 1
    result = cli(*args)
    assert checkpoint_names == ["cbunet"] * 3 + ["cfsse"] * 3
    assert result.stdout.split()[:2] == ["old", "new"]
    assert list(tmp_path.iterdir()) == [model_path]
    assert Model.read(model_path).id != Model.read().id
    assert list(Model.read(model_path).int8_networks) == ["cfsse", "cbunet"]
    result = cli("measure", dataset_directory / "images/road0.jpg", "--weights", model_path, "--json")
    assert json.loads(result.stdout)["cracks"]


def test_preannotations_read_back_as_the_detections(cli, dataset_directory, tmp_path):
    assert cli("engines", "annotate", dataset_directory / "images", "--out", tmp_path).exit_code == 0
    assert json.loads(cli("engines", "evaluate", tmp_path, "--json").stdout)["f1"] > 0.9
    for voc_path in tmp_path.glob("*.xml"):  # as LabelImg saves them
        voc_path.write_text(voc_path.read_text().replace(PREANNOTATION_MARKER, ""))
    metrics = json.loads(cli("engines", "evaluate", tmp_path, "--json").stdout)
    assert metrics["recall"] == 1
    assert "f1" not in metrics
    assert cli("engines", "annotate", dataset_directory / "images", "--out", tmp_path).exit_code == 2


def test_width_training_reduces_the_loss_and_exports_a_valid_network(dataset_directory, tmp_path, monkeypatch):
    write_image(tmp_path / "roads/road.png", render_scene(0, shape=(200, 200), has_crack=False, color=None).image)
    strips = generate_strips(tmp_path / "roads", 8, [(dataset_directory, 1, 0.1)])
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_STEPS", 30)
    network = WidthNet()
    losses = fit_width_network(network, strips, step_count=120, batch_size=4)
    assert losses[-1] < 0.6 * losses[0]
    shipped_model = Model.read()
    Model(shipped_model.cfsse, shipped_model.cbunet, export_width_network(network)).write(tmp_path / "model.zip")
    assert Model.read(tmp_path / "model.zip").id != shipped_model.id
