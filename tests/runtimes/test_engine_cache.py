from dataclasses import replace

import numpy as np
import pytest

from crackgauge_core.errors import SetupError
from engines.factory import open_runtime

NETWORK_COUNT = 3


def list_cache_files(cache_home):
    return sorted((cache_home / "crackgauge/engines").glob("*"))


def count_model_builds(gpu):
    return len(gpu.built_graphs) / NETWORK_COUNT


def test_cache_key_includes_weights_version_and_gpu(gpu, model, scale_weights):
    open_runtime(model)
    open_runtime(model)
    assert count_model_builds(gpu) == 1
    open_runtime(replace(model, cbunet=scale_weights(model.cbunet, 1.01)))
    gpu.tensorrt_version = "10.7.0"
    open_runtime(model)
    gpu.device_name = "NVIDIA Thor"
    open_runtime(model)
    assert count_model_builds(gpu) == 4
    gpu.device_name = "Orin"
    gpu.tensorrt_version = "10.3.0"
    open_runtime(model)
    assert count_model_builds(gpu) == 4


@pytest.mark.parametrize(
    "corrupt_content",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:-100], id="truncated"),
        pytest.param(lambda content: content[:9000] + bytes([content[9000] ^ 1]) + content[9001:], id="bit flip"),
    ],
)
def test_corrupt_cache_file_is_rebuilt(gpu, model, tmp_path, black_tiles, corrupt_content):
    expected_outputs = open_runtime(model).segment_windows(black_tiles)
    (cache_path,) = list_cache_files(tmp_path)
    cache_path.write_bytes(corrupt_content(cache_path.read_bytes()))
    assert np.array_equal(open_runtime(model).segment_windows(black_tiles), expected_outputs)
    open_runtime(model)
    assert count_model_builds(gpu) == 2


def test_engines_that_tensorrt_rejects_are_rebuilt(gpu, model, tmp_path):
    open_runtime(model)
    (cache_path,) = list_cache_files(tmp_path)
    gpu.tensorrt_version = "10.7.0"
    cache_path.rename(cache_path.with_name(cache_path.name.replace("10.3.0", "10.7.0")))
    open_runtime(model)
    assert count_model_builds(gpu) == 2


@pytest.mark.parametrize(
    "transform_output",
    [
        pytest.param(lambda outputs: outputs + 20, id="offset"),
        pytest.param(lambda outputs: np.zeros_like(outputs), id="constant"),
        pytest.param(lambda outputs: np.full_like(outputs, 255), id="overflow"),
        pytest.param(lambda outputs: outputs * np.nan if outputs.ndim == 3 else outputs, id="NaN"),
        pytest.param(lambda outputs: 1.02 * outputs if outputs.ndim == 3 else outputs, id="width network only"),
    ],
)
def test_engines_that_fail_the_parity_check_are_not_cached(gpu, model, tmp_path, transform_output):
    gpu.transform_output = transform_output
    with pytest.raises(SetupError, match=r"do not match|overflowed"):
        open_runtime(model)
    assert not list_cache_files(tmp_path)


def test_unwritable_cache_fails_the_build_command_but_not_inference(gpu, model, tmp_path, black_tiles, cli):
    (tmp_path / "crackgauge").write_text("a file where the cache directory is expected")
    assert open_runtime(model).segment_windows(black_tiles).shape == (1, *black_tiles.shape)
    result = cli("engines", "build")
    assert result.exit_code == 2
    assert "could not be saved" in result.stderr


def test_build_command_reports_parity_and_rebuilds_only_with_force(gpu, cli, tmp_path):
    for args, expected_build_count in (((), 1), ((), 1), (("--force",), 2)):
        result = cli("engines", "build", *args)
        assert result.exit_code == 0
        assert count_model_builds(gpu) == expected_build_count
        assert "masks agree on" in result.stdout
        assert str(list_cache_files(tmp_path)[0]) in result.stdout
