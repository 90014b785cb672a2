"""The example configuration that the service installs, and invalid configurations."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from crackgauge_core.errors import SetupError
from edge.config import Config, read_config

EXAMPLE_PATH = Path(__file__).parents[2] / "systemd" / "crackgauge.yaml"


def test_example_lists_every_key_and_parses_as_utf16_with_crlf(tmp_path):
    uncommented_text = re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", EXAMPLE_PATH.read_text())
    config_path = tmp_path / "config.yaml"
    config_path.write_bytes(uncommented_text.replace("\n", "\r\n").encode("utf-16"))
    config = read_config(config_path)
    for section in (config, *(value for _, value in config if isinstance(value, BaseModel))):
        assert section.model_fields_set == set(type(section).model_fields)
    assert config.rig == tmp_path / "rig.yaml"


def test_example_uses_default_store_path():
    assert read_config(EXAMPLE_PATH).store.path == Config().store.path


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [
        ("store: {keep_frame: all}", "store.keep_frame"),
        ("store: {mount: /mnt/survey}", "store.mount"),
        ("gnss: {port: a, baud: fast}", "gnss.baud"),
        ("pins: {lasers: PA.00}", "interlock"),
        ("pins: {lamp: PA.00, buzzer: PA.00}", "PA.00"),
        ("trigger: {source: wheel}", "pins.wheel"),
        ("camera: {driver: aravis}", "device"),
    ],
)
def test_invalid_configuration_error_names_the_key_or_value(tmp_path, config_text, expected_message):
    config_path = tmp_path / "config.yaml"
    config_path.write_text(config_text)
    with pytest.raises(SetupError, match=expected_message):
        read_config(config_path)
