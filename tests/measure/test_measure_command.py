"""`crackgauge measure` and `crackgauge.measure`."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import crackgauge
from crackgauge.cli import main
from crackgauge_core.imaging.image_io import read_image, write_image
from crackgauge_core.simulation.scene import render_scene


@pytest.fixture(scope="module")
def scene():
    return render_scene(3, shape=(640, 800), width_px=9)


@pytest.fixture
def image_path(tmp_path, scene):
    path = tmp_path / "images" / "路 面.PNG"
    write_image(path, scene.image)
    return path


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_laser_spacing_gives_metric_results(cli, image_path, scene):
    (record,) = parse_json_lines(cli("measure", image_path, "--laser-spacing-mm", 50, "--json"))
    (crack,) = record["cracks"]
    assert (record["scale_source"], len(record["spots"]), record["error"]) == ("lasers", 3, None)
    assert record["mm_per_px"] == pytest.approx(scene.mm_per_px, rel=0.005)
    assert crack["width_mean_mm"] == pytest.approx(scene.crack.width_mean_px * scene.mm_per_px, rel=0.03)
    assert crack["length_mm"] == pytest.approx(scene.crack.length_px * scene.mm_per_px, rel=0.03)
    assert crack["severity"] == "light"


def test_metric_fields_are_null_without_scale_option(cli, image_path):
    (record,) = parse_json_lines(cli("measure", image_path, "--json"))
    (crack,) = record["cracks"]
    assert (record["mm_per_px"], crack["width_mean_mm"], crack["severity"]) == (None, None, None)
    assert crack["width_mean_px"] > 0


def test_python_api_matches_json_and_table_output(cli, image_path):
    (record,) = parse_json_lines(cli("measure", image_path.parent, "--mm-per-px", 0.5, "--json"))
    (result,) = crackgauge.measure(image_path.parent, mm_per_px=0.5)
    assert json.loads(json.dumps(result, default=vars)) == record
    assert f"{result.cracks[0].width_mean_mm:.2f} ±" in cli("measure", image_path, "--mm-per-px", 0.5).stdout


def test_unreadable_files_do_not_affect_other_images(cli, image_path):
    input_directory = image_path.parent
    (input_directory / "empty.jpg").touch()
    (input_directory / "truncated.png").write_bytes(image_path.read_bytes()[:5000])
    result = cli("measure", input_directory, input_directory / "missing.jpg", "--json")
    records = parse_json_lines(result)
    assert result.exit_code == 1
    assert [record["error"] is not None for record in records] == [True, True, False, True]
    assert [len(record["cracks"]) for record in records] == [0, 0, 1, 0]


def test_written_masks_round_trip_through_use_masks(cli, image_path, scene, tmp_path):
    write_image(image_path.with_suffix(".bmp"), render_scene(4, shape=(300, 300), has_crack=False).image)
    mask_directory = tmp_path / "masks"
    overlay_directory = tmp_path / "overlays"
    output_args = ("--masks", mask_directory, "--overlays", overlay_directory)
    network_records = parse_json_lines(cli("measure", image_path.parent, "--json", *output_args))
    cracked_mask, crack_free_mask = (read_image(path) > 0 for path in sorted(mask_directory.iterdir()))
    expected_mask = scene.mask > 0
    assert (cracked_mask & expected_mask).sum() / (cracked_mask | expected_mask).sum() > 0.85
    assert not crack_free_mask.any()
    assert [read_image(path).shape for path in sorted(overlay_directory.iterdir())] == [(640, 800, 3), (300, 300, 3)]
    mask_records = parse_json_lines(cli("measure", image_path.parent, "--json", "--use-masks", mask_directory))
    expected_width_px = network_records[0]["cracks"][0]["width_mean_px"]
    assert mask_records[0]["cracks"][0]["width_mean_px"] == pytest.approx(expected_width_px, rel=0.01)


@pytest.mark.parametrize("mask_directory_name", [".", "masks"])
def test_input_masks_are_not_measured_as_images(tmp_path, scene, mask_directory_name):
    mask_directory = tmp_path / mask_directory_name
    write_image(tmp_path / "a.jpg", scene.image)
    write_image(mask_directory / "a.png", scene.mask)
    assert [len(result.cracks) for result in crackgauge.measure(tmp_path, use_masks=mask_directory)] == [1]


def test_output_write_error_affects_only_its_image(tmp_path):
    for file_name in ("a.png", "b.png"):
        write_image(tmp_path / "input" / file_name, np.zeros((8, 8), np.uint8))
    (tmp_path / "output" / "a.png").mkdir(parents=True)
    first_result, second_result = crackgauge.measure(tmp_path / "input", method="classical", masks=tmp_path / "output")
    assert "could not be written" in first_result.error
    assert second_result.error is None


def test_black_image_warns_on_non_unicode_terminal(tmp_path):
    write_image(tmp_path / "路.png", np.zeros((64, 64), np.uint8))
    result = CliRunner(charset="cp1252").invoke(main, ["measure", str(tmp_path), "--method", "classical"])
    assert result.exit_code == 0
    assert "too dark" in result.stdout


def test_output_directory_containing_inputs_is_rejected(cli, image_path):
    original_content = image_path.read_bytes()
    assert cli("measure", image_path, "--masks", image_path.parent).exit_code == 2
    assert image_path.read_bytes() == original_content


@pytest.mark.parametrize(
    "args", [("--mm-per-px", 0), ("--mm-per-px", "nan"), ("--mm-per-px", 1, "--laser-spacing-mm", 5)]
)
def test_invalid_scale_is_a_usage_error(cli, image_path, args):
    assert cli("measure", image_path, *args).exit_code == 2


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (48, 64), (193, 191)])
def test_small_images_are_measured_without_error(tmp_path, scene, shape):
    write_image(tmp_path / "small.png", cv2.resize(scene.image, shape[::-1], interpolation=cv2.INTER_AREA))
    (result,) = crackgauge.measure(tmp_path, laser_spacing_mm=50, overlays=tmp_path / "overlays")
    assert result.error is None


def test_linear_16_bit_gray_image_gives_same_width(tmp_path, scene):
    linear_intensity = (cv2.cvtColor(scene.image, cv2.COLOR_BGR2GRAY) / 255) ** 2.2
    write_image(tmp_path / "linear.tif", (linear_intensity * 65535).astype(np.uint16))
    (result,) = crackgauge.measure(tmp_path, linear=True)
    assert result.cracks[0].width_mean_px == pytest.approx(scene.crack.width_mean_px, rel=0.03)


def test_measure_imports_no_torch_opens_no_socket_and_writes_no_home_file(image_path, tmp_path):
    script = (
        "import sys; sys.addaudithook(lambda event, _: event.startswith('socket.') and print(event));"
        "import crackgauge; crackgauge.measure(sys.argv[1]);"
        "print(sorted({'torch', 'openvino_telemetry'} & set(sys.modules)))"
    )
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    process = subprocess.run(
        [sys.executable, "-c", script, image_path], env={"HOME": str(home_directory)}, capture_output=True, text=True
    )
    assert process.stdout == "[]\n", process.stderr
    assert not list(home_directory.iterdir())


def test_help_imports_no_slow_library():
    script = (
        "import sys; from crackgauge.cli import main; main(['--help'], standalone_mode=False);"
        "print(sorted({'numpy', 'cv2', 'pydantic', 'loguru'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "measure" in process.stdout
    assert process.stdout.splitlines()[-1] == "[]"
