"""End-to-end tests of `crackgauge calibrate` on simulated rigs."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from calibration.points import as_pairs
from calibration.rig import Rig, load_rig_or_default
from calibration.scale import estimate_scale
from calibration.spots.geometry import compute_distances
from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.rigs import PrintedPage, SimulatedRig, create_misaligned_rig
from crackgauge_core.simulation.scene import render_scene
from edge.calibrate import acquisition
from edge.devices.protocols import CameraCapabilities
from edge.measure.extraction import measure_cracks
from edge.measure.polylines import measure_polylines
from engines.segmentation import SegmentationResult
from tests.support.simulated_calibration import (
    PAGE_MM_PER_PX,
    calibrate_simulated_rig,
    compute_scale_errors,
    compute_spacing_error_mm,
    render_target_pages,
)

UNDISTORTED_RIG = SimulatedRig(np.array([-46, 0, 53], complex), np.zeros(3))


@pytest.fixture(scope="module")
def page_images():
    return render_target_pages()


@pytest.fixture(scope="module")
def calibration_run(page_images, tmp_path_factory):
    """A distorted, tilted rig after the lens and lasers steps."""
    simulated_rig = create_misaligned_rig(1)
    directory = tmp_path_factory.mktemp("rig")
    rig = calibrate_simulated_rig(simulated_rig, page_images, directory)
    return SimpleNamespace(simulated_rig=simulated_rig, rig=rig, directory=directory)


@pytest.fixture
def calibrated_rig_path(calibration_run, tmp_path):
    return shutil.copyfile(calibration_run.directory / "rig.yaml", tmp_path / "rig.yaml")


@pytest.fixture(scope="module")
def road_image_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("road") / "road.bmp"
    write_image(path, UNDISTORTED_RIG.render_image(0))
    return path


def test_raised_board_in_first_image_does_not_set_nominal_scale(cli, calibration_run, calibrated_rig_path):
    raised_path, road_path = (calibration_run.directory / "lasers" / name for name in ("7.bmp", "0.bmp"))
    assert cli("calibrate", "lasers", raised_path, road_path, "--rig", calibrated_rig_path).exit_code == 0
    assert load_rig_or_default(calibrated_rig_path).mm_per_px == pytest.approx(calibration_run.rig.mm_per_px, rel=0.01)


def test_distorted_rig_is_accurate_across_frame_and_heights(calibration_run):
    simulated_rig = calibration_run.simulated_rig
    rig = calibration_run.rig
    assert compute_spacing_error_mm(simulated_rig, rig) <= 0.05
    for height_ratio in (0.9, 1.1):
        assert np.abs(compute_scale_errors(simulated_rig, rig, height_ratio, 5)).max() <= 0.003
    nominal_spacings_mm = compute_distances(as_pairs(simulated_rig.beams_mm))
    raised_spacings_mm = compute_distances(as_pairs(simulated_rig.get_beam_positions(1.1)))
    divergences_mm = np.array(rig.lasers.spread_px) * rig.mm_per_px / 10
    assert divergences_mm == pytest.approx(raised_spacings_mm - nominal_spacings_mm, abs=0.03)
    assert set(rig.records) == {"lens", "lasers"}
    file_names = {path.name for path in calibration_run.directory.iterdir()}
    assert {"rig-lens.png", "rig-lasers.png", "rig.yaml.previous"} <= file_names


@pytest.mark.parametrize("pattern", ["triangle", "lines"])
def test_triangle_and_line_fixtures_are_calibrated(page_images, tmp_path, pattern):
    simulated_rig = create_misaligned_rig(2, pattern)
    rig = calibrate_simulated_rig(simulated_rig, page_images, tmp_path, 2)
    assert compute_spacing_error_mm(simulated_rig, rig) <= 0.05
    assert np.abs(compute_scale_errors(simulated_rig, rig, 1.1, 5)).max() <= 0.003
    image = simulated_rig.render_image(3)
    for circle in estimate_scale(image, rig).glare_circles:
        cv2.circle(image, (round(circle.x), round(circle.y)), round(circle.radius_px), (0, 0, 0), cv2.FILLED)
    unmasked_chroma = image[20:-20, :, 2].astype(int) - image[20:-20, :, 1]
    assert unmasked_chroma.max() <= 60


def test_lasers_step_corrects_tilt_without_lens_step(cli, calibration_run, tmp_path):
    image_paths = [calibration_run.directory / f"lasers/{index}.bmp" for index in range(2)]
    result = cli("calibrate", "lasers", *image_paths, "--rig", tmp_path / "rig.yaml")
    assert "calibrate lens" in result.stdout
    rig = load_rig_or_default(tmp_path / "rig.yaml")
    assert compute_spacing_error_mm(calibration_run.simulated_rig, rig) <= 0.05
    assert np.abs(compute_scale_errors(calibration_run.simulated_rig, rig, 1, 5)).mean() <= 0.003


def test_measure_uses_spacings_calibrated_from_known_scale(cli, road_image_path, tmp_path):
    rig_path = tmp_path / "new/rig.yaml"
    assert cli("calibrate", "lasers", road_image_path, "--mm-per-px", 0.16, "--rig", rig_path).exit_code == 0
    assert load_rig_or_default(rig_path).lasers.spacings_mm == pytest.approx((46, 53, 99), abs=0.2)
    write_image(tmp_path / "low.bmp", UNDISTORTED_RIG.render_image(1, 0.9))
    write_image(tmp_path / "small.bmp", np.zeros((64, 64), np.uint8))
    result = cli("measure", tmp_path / "low.bmp", tmp_path / "small.bmp", "--rig", rig_path, "--json")
    low_camera_result, small_image_result = map(json.loads, result.stdout.splitlines())
    assert low_camera_result["mm_per_px"] == pytest.approx(0.144, rel=3e-3)
    assert low_camera_result["scale_source"] == "lasers"
    assert "image size" in small_image_result["error"]


def test_caliper_spacings_are_validated_against_image(cli, road_image_path, tmp_path):
    rig_path = tmp_path / "rig.yaml"
    result = cli("calibrate", "lasers", road_image_path, "--spacings-mm", 53, 46, 99, "--rig", rig_path)
    assert "proportion" in result.stderr
    assert not rig_path.exists()
    cli("calibrate", "lasers", "--spacings-mm", 46, 53, 99, "--rig", rig_path)
    assert load_rig_or_default(rig_path).lasers.spacings_mm == (46, 53, 99)
    assert load_rig_or_default(rig_path).mm_per_px is None
    cli("calibrate", "lasers", road_image_path, "--spacings-mm", 46, 53, 99, "--rig", rig_path)
    assert load_rig_or_default(rig_path).mm_per_px == pytest.approx(0.16, rel=3e-3)


def test_lens_step_updates_existing_laser_spacings(cli, calibration_run, tmp_path):
    simulated_rig = calibration_run.simulated_rig
    rig_path = tmp_path / "rig.yaml"
    write_image(tmp_path / "road.bmp", simulated_rig.render_image(7))
    cli("calibrate", "lasers", tmp_path / "road.bmp", "--mm-per-px", calibration_run.rig.mm_per_px, "--rig", rig_path)
    assert compute_spacing_error_mm(simulated_rig, load_rig_or_default(rig_path)) > 0.4
    cli("calibrate", "lens", calibration_run.directory / "lens", "--rig", rig_path)
    assert compute_spacing_error_mm(simulated_rig, load_rig_or_default(rig_path)) < 0.2


def render_invalid_image(defect, simulated_rig, page_images):
    page_index = 0 if defect in ("warped board", "partial board", "page 1") else 1
    page = None if defect == "no board" else PrintedPage(page_images[page_index], PAGE_MM_PER_PX)
    if defect == "missing spot":
        simulated_rig = replace(simulated_rig, beams_mm=simulated_rig.beams_mm + np.array([0, 0, 60j]))
    if defect == "changed tilt":
        simulated_rig = replace(simulated_rig, tilt=0.5 * simulated_rig.tilt)
    image = simulated_rig.render_image(0, 1, page, lasers_on=defect != "partial board")
    if defect == "partial board":
        image[:, 640:] = 100
    if defect == "warped board":
        image[:, 500:800] = np.roll(image[:, 500:800], 4, 0)
    return image[:600] if defect == "wrong size" else image


@pytest.mark.parametrize(
    ("step", "defect", "expected_message"),
    [
        ("lens", "no board", "target was not detected"),
        ("lens", "partial board", "too little of the frame"),
        ("lens", "warped board", "flat plate"),
        ("lasers", "wrong size", "image size"),
        ("lasers", "missing spot", "found 2"),
        ("lasers", "page 1", "use page 2"),
        ("lasers", "changed tilt", "camera has moved"),
        ("width", "page 2", "page 3"),
    ],
)
def test_invalid_image_is_rejected_without_modifying_rig(
    cli, calibration_run, page_images, calibrated_rig_path, step, defect, expected_message
):
    original_content = calibrated_rig_path.read_bytes()
    image_path = calibrated_rig_path.with_name("invalid.bmp")
    write_image(image_path, render_invalid_image(defect, calibration_run.simulated_rig, page_images))
    result = cli("calibrate", step, image_path, "--rig", calibrated_rig_path)
    assert result.exit_code == 1
    assert expected_message in result.stderr
    assert calibrated_rig_path.read_bytes() == original_content


@pytest.mark.parametrize(
    "args", ["lasers", "lens", "lasers a.png --mm-per-px nan", "lasers --spacings-mm 50 50 200", "wheel", "width"]
)
def test_invalid_arguments_are_usage_errors(cli, tmp_path, args):
    assert cli("calibrate", *args.split(), "--rig", tmp_path / "rig.yaml").exit_code == 2
    assert not list(tmp_path.iterdir())


def test_rig_path_defaults_to_configured_path(cli, tmp_path):
    config_path = tmp_path / "config.yaml"
    config_path.write_text("rig: default.yaml")
    args = ("calibrate", "lasers", "--spacings-mm", 46, 53, 99, "--config", config_path)
    assert cli(*args, "--rig", tmp_path / "explicit.yaml").exit_code == 0
    assert not (tmp_path / "default.yaml").exists()
    assert cli(*args).exit_code == 0
    assert load_rig_or_default(tmp_path / "default.yaml").lasers.spacings_mm == (46, 53, 99)
    config_path.write_text("")
    assert "--rig" in cli(*args).stderr


@pytest.mark.parametrize(("unusable_view_count", "expected_prompt_count"), [(0, 2), (1, 3), (9, 5)])
def test_live_view_is_validated_before_the_next(
    cli, monkeypatch, road_image_path, tmp_path, unusable_view_count, expected_prompt_count
):
    prompts = []

    def open_fake_camera(_config, enable_lasers):
        def capture_frame():
            image = cv2.imread(str(road_image_path))
            return image if enable_lasers and len(prompts) > unusable_view_count else np.zeros_like(image)

        capture_frame.capabilities = CameraCapabilities(tone="linear")
        return nullcontext(capture_frame)

    config_path = tmp_path / "config.yaml"
    config_path.write_text("camera: {driver: simulated}")
    monkeypatch.setattr(acquisition, acquisition.open_stationary_capture.__name__, open_fake_camera)
    monkeypatch.setattr("click.prompt", lambda text, **_: prompts.append(text))
    rig_path = tmp_path / "rig.yaml"
    result = cli("calibrate", "lasers", "--live", 2, "--config", config_path, "--mm-per-px", 0.16, "--rig", rig_path)
    assert len(prompts) == expected_prompt_count
    assert prompts[1].startswith("Rejected" if unusable_view_count else "View 2")
    if unusable_view_count >= acquisition.MAX_VIEW_ATTEMPTS:
        assert (result.exit_code, rig_path.exists()) == (1, False)
    else:
        rig = load_rig_or_default(rig_path)
        assert rig.lasers.spots_px[1] == pytest.approx((639.5, 511.5), abs=0.7)
        assert rig.tone == "linear"


@pytest.fixture
def width_page_image(calibration_run, page_images):
    return calibration_run.simulated_rig.render_image(
        0, 1, PrintedPage(page_images[2], PAGE_MM_PER_PX, 0, 0.05), lasers_on=False
    )


def test_width_step_corrects_nonstandard_gamma(cli, calibration_run, width_page_image, calibrated_rig_path):
    image_path = calibrated_rig_path.with_name("lines.bmp")
    write_image(image_path, (255 * (width_page_image / 255) ** 1.6).astype(np.uint8))
    result = cli("calibrate", "width", image_path, "--rig", calibrated_rig_path)
    assert "12 samples" in result.stdout
    rig = load_rig_or_default(calibrated_rig_path)
    assert rig.width.error_px < 0.15
    assert rig.lasers == calibration_run.rig.lasers


def test_response_from_black_lines_generalizes_to_lower_contrast_cracks(cli, width_page_image, calibrated_rig_path):
    image_path = calibrated_rig_path.with_name("lines.bmp")
    write_image(image_path, width_page_image)
    cli("calibrate", "width", image_path, "--rig", calibrated_rig_path)
    rig = Rig(width=load_rig_or_default(calibrated_rig_path).width)
    for seed, width_px in enumerate((3, 5, 8, 13, 20, 28)):
        scene = render_scene(seed, shape=(400, 400), width_px=width_px, laser_count=0, color=None)
        (crack,) = measure_cracks(scene.image, SegmentationResult(scene.mask), (), rig)
        assert measure_polylines(crack.polylines).width_mean == pytest.approx(
            scene.crack.width_mean_px, abs=0.3, rel=0.025
        )
