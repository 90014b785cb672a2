import pytest

from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.yaml_config import Settings, read_settings


class ExampleSettings(Settings):
    width_mm: float = 1
    route: str = ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_are_accepted(tmp_path, encoding):
    (tmp_path / "config.yaml").write_bytes("width_mm: 2.5\r\n".encode(encoding))
    assert read_settings(ExampleSettings, tmp_path / "config.yaml").width_mm == 2.5


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("widht_mm: 2", "widht_mm: unknown key"),
        ("width_mm: 1\nwidth_mm: 2", "twice"),
        ("width_mm: nan", "finite"),
        ("width_mm: yes", "number"),
        ("width_mm: 2026-13-45", "month"),
    ],
)
def test_invalid_settings_error_names_reason(tmp_path, text, expected_message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(SetupError, match=expected_message):
        read_settings(ExampleSettings, tmp_path / "config.yaml")


@pytest.mark.parametrize("route", ["010", "1.10", "12:30", "0x1F", "7", "no"])
def test_string_field_is_not_reinterpreted_by_yaml(tmp_path, route):
    (tmp_path / "config.yaml").write_text(f"route: {route}\nwidth_mm: 010")
    assert read_settings(ExampleSettings, tmp_path / "config.yaml") == ExampleSettings(route=route, width_mm=10)
