import hashlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from crackgauge_core.errors import SetupError
from engines.model import Model


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file_name, content in members.items():
            archive.writestr(file_name, content)
    return path


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {file_name: archive.read(file_name) for file_name in archive.namelist()}


@pytest.fixture
def archive_path(model, tmp_path):
    model.write(tmp_path / "model.zip")
    return tmp_path / "model.zip"


def test_archive_round_trips_all_three_networks(model, scale_weights, archive_path):
    custom_model = replace(model, width=scale_weights(model.width, 1.5))
    custom_model.write(archive_path)
    assert Model.read(archive_path) == custom_model


@pytest.mark.parametrize("network_name", ["cfsse", "cbunet", "width"])
def test_id_depends_on_each_network(model, scale_weights, network_name):
    modified_model = replace(model, **{network_name: scale_weights(model.networks[network_name], 1.5)})
    assert modified_model.id != model.id


def test_archive_has_the_version_2_format(archive_path):
    members = read_members(archive_path)
    names = ("cfsse", "cbunet", "width", "cfsse.int8", "cbunet.int8")
    checksums = {name: hashlib.sha256(members[f"{name}.onnx"]).hexdigest() for name in names}
    assert json.loads(members["manifest.json"]) == {"version": 2, "sha256": checksums}


def test_version_1_archive_uses_the_shipped_width_network(model, tmp_path):
    path = write_archive(tmp_path / "old.zip", {"cfsse.onnx": model.cfsse, "cbunet.onnx": model.cbunet})
    assert Model.read(path) == replace(model, quantized_graphs=())


def test_version_1_archive_with_swapped_networks_is_rejected(model, tmp_path):
    path = write_archive(tmp_path / "old.zip", {"cfsse.onnx": model.cbunet, "cbunet.onnx": model.cfsse})
    with pytest.raises(SetupError, match=r"cfsse\.onnx is damaged or is a different network"):
        Model.read(path)


@pytest.mark.parametrize("network_name", ["cfsse", "cbunet", "width"])
def test_invalid_network_is_rejected_despite_a_matching_checksum(model, scale_weights, archive_path, network_name):
    network = model.networks[network_name]
    other_networks = [other for other in model.networks.values() if other != network]
    for invalid_network in (*other_networks, b"", network[:5000], scale_weights(network, np.nan)):
        replace(model, **{network_name: invalid_network}).write(archive_path)
        with pytest.raises(SetupError, match=rf"{network_name}\.onnx is damaged or is a different network"):
            Model.read(archive_path)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("cfsse.onnx", b"modified", r"cfsse\.onnx does not match its checksum"),
        ("cbunet.int8.onnx", b"modified", r"cbunet\.int8\.onnx does not match its checksum"),
        ("width.onnx", None, r"width\.onnx is missing"),
        ("manifest.json", None, r"manifest\.json is missing"),
        ("manifest.json", b"{", r"manifest\.json is invalid"),
        ("manifest.json", b"[]", r"manifest\.json is invalid"),
        ("manifest.json", b'{"version": 3}', "version is 3"),
    ],
)
def test_modified_archive_is_rejected(archive_path, file_name, content, expected_message):
    members = read_members(archive_path) | {file_name: content}
    write_archive(archive_path, {name: data for name, data in members.items() if data is not None})
    with pytest.raises(SetupError, match=expected_message):
        Model.read(archive_path)


def test_bit_flip_in_the_archive_is_rejected(archive_path):
    content = bytearray(archive_path.read_bytes())
    content[len(content) // 2] ^= 1
    archive_path.write_bytes(content)
    with pytest.raises(SetupError, match="Bad CRC"):
        Model.read(archive_path)
