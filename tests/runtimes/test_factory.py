import sys

import numpy as np
import pytest

from crackgauge_core.errors import SetupError
from engines import factory
from engines.parity_check import compile_reference, generate_width_features


@pytest.fixture
def jetson_without_tensorrt(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(factory, "JETSON_RELEASE_PATH", tmp_path)
    monkeypatch.delenv("CRACKGAUGE_RUNTIME", raising=False)


def test_jetson_does_not_fall_back_to_the_cpu(jetson_without_tensorrt, model):
    with pytest.raises(SetupError, match=r"deploy\.sh"):
        factory.open_runtime(model)


def test_environment_variable_selects_the_cpu(jetson_without_tensorrt, model, monkeypatch):
    monkeypatch.setenv("CRACKGAUGE_RUNTIME", "cpu")
    assert factory.open_runtime(model).name.startswith("OpenVINO")


def test_unknown_runtime_name_is_rejected(model, monkeypatch):
    monkeypatch.setenv("CRACKGAUGE_RUNTIME", "gpu")
    with pytest.raises(SetupError, match="cpu or tensorrt"):
        factory.open_runtime(model)


def test_shipped_width_network_is_shared_and_matches_the_graph(model):
    width_network = factory.get_shipped_width_network()
    features = generate_width_features(model)
    np.testing.assert_allclose(width_network(features), compile_reference(model.width)(features), atol=1e-4)
    assert factory.get_shipped_width_network() is width_network
