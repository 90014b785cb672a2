import pytest
import yaml

from calibration.rig import ImageSizeError, Rig, load_rig_or_default, resolve_rig, save_rig
from crackgauge_core.errors import SetupError

VERSION_1_YAML = """
version: 1
image_size_px: [1280, 1024]
travel: left
tone: linear
mm_per_px: 0.16
lasers:
  spacings_mm: [48.5, 51.2, 99.7]
  fixture: dots
  spread_px: [17.4, 17.5, 34.9]
  spots_px: [[330, 500], [633, 505], [953, 498]]
  uncertainty: 0.0003
lens: {radial: [0.04, 0.001, 0], axis: [0.01, 0], perspective: [0.07, 0], stretch: [0.008, 0]}
width: {offset_px: -0.2, slopes: [0.1, 0, 0, 0.05], least: [1, 0, 0.2], most: [20, 2, 0.9], error_px: 0.1}
wheel: {mm_per_pulse: 2.01}
records:
  wheel: {date: '2027-01-05T10:00:00Z', method: gnss, residual: 0.3, unit: '%'}
"""
VERSION_1_ID = "9425e8ee9965"  # Stored results refer to rigs by this ID, so it must never change.


@pytest.fixture
def rig_path(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text(VERSION_1_YAML)
    return path


def test_save_rig_preserves_keys_and_backs_up_existing_file(rig_path):
    save_rig(load_rig_or_default(rig_path), rig_path)
    assert yaml.safe_load(rig_path.read_text()) == yaml.safe_load(VERSION_1_YAML)
    assert rig_path.with_name("rig.yaml.previous").read_text() == VERSION_1_YAML


def test_rig_id_depends_only_on_values(rig_path):
    rig = load_rig_or_default(rig_path)
    assert rig.id == VERSION_1_ID
    save_rig(rig, rig_path)
    assert load_rig_or_default(rig_path).id == VERSION_1_ID
    assert rig.copy_with(mm_per_px=0.17).id != VERSION_1_ID


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("version: 2\nfuture: 1", "version 2"),
        ("lasers: {spacings_mm: [50, 50, 200]}", "no three points"),
        ("lasers: {spacings_mm: [50, 50, 100], spread_px: [1, 1, 2]}", "requires mm_per_px"),
        ("lens: {}", "image_size_px"),
        ("mm_per_pixel: 1", "unknown key"),
    ],
)
def test_invalid_rig_file_is_rejected(rig_path, content, expected_message):
    rig_path.write_text(content)
    with pytest.raises(SetupError, match=expected_message):
        resolve_rig(rig_path, None, None)


@pytest.mark.parametrize(("laser_spacing_mm", "mm_per_px"), [(0, None), (float("nan"), None), (None, -1), (50, 0.1)])
def test_invalid_scale_options_are_rejected(laser_spacing_mm, mm_per_px):
    with pytest.raises(SetupError):
        resolve_rig(None, laser_spacing_mm, mm_per_px)


def test_image_size_error_contains_both_sizes():
    with pytest.raises(ImageSizeError, match=r"1280x1024.*640x512") as error_info:
        Rig(image_size_px=(1280, 1024)).validate_image_size((512, 640, 3))
    assert error_info.value.expected_size_px == (1280, 1024)
    assert error_info.value.actual_size_px == (640, 512)
