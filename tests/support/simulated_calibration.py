"""Calibration of simulated rigs through the command line, and its errors against the ground truth."""

import tempfile
from pathlib import Path

import numpy as np
import pypdfium2
from click.testing import CliRunner

import crackgauge
from calibration.fitting.target import render_target_pdf
from calibration.lens import create_sample_points
from calibration.points import as_complex, as_pairs
from calibration.rig import Rig, resolve_rig
from calibration.scale import estimate_scale, pixel_to_road
from calibration.spots.geometry import compute_distances
from crackgauge import cli
from crackgauge_core.imaging.image_io import write_image
from crackgauge_core.simulation.rigs import PrintedPage, SimulatedRig
from tests.support.width_profiles import write_profile_images

PAGE_MM_PER_PX = 0.05
MM_PER_PDF_POINT = 25.4 / 72


def render_target_pages() -> list[np.ndarray]:
    """Rasterize each page of the calibration target, in grayscale."""
    pages = pypdfium2.PdfDocument(render_target_pdf("a4"))
    zoom = MM_PER_PDF_POINT / PAGE_MM_PER_PX
    return [np.squeeze(page.render(zoom, grayscale=True).to_numpy()).copy() for page in pages]


def _run_calibrate(*args: object) -> None:
    result = CliRunner().invoke(cli.main, ["calibrate", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def calibrate_simulated_rig(
    simulated_rig: SimulatedRig, pages: list[np.ndarray], directory: Path, images_per_height: int = 4
) -> Rig:
    """Follow docs/calibration.md: the lens page at three positions, then the laser page at two heights."""
    lens_page, laser_page = pages[:2]
    for index, center_mm in enumerate((0, 15 + 8j, -9 - 4j)):
        page = PrintedPage(lens_page, PAGE_MM_PER_PX, center_mm, rotation_rad=0.1 * index)
        write_image(directory / "lens" / f"{index}.bmp", simulated_rig.render_image(index, 1, page, lasers_on=False))
    for index, height in enumerate(np.repeat([1, 0.8], images_per_height)):
        center_mm = simulated_rig.get_beam_positions(height).mean() + 4j + index % 3
        page = PrintedPage(laser_page, PAGE_MM_PER_PX, center_mm, rotation_rad=0.02 * (index % 4))
        write_image(directory / "lasers" / f"{index}.bmp", simulated_rig.render_image(10 + index, height, page))
    rig_path = directory / "rig.yaml"
    laser_fixture = "lines" if simulated_rig.has_line_lasers else "dots"
    _run_calibrate("lens", directory / "lens", "--rig", rig_path)
    _run_calibrate("lasers", directory / "lasers", "--fixture", laser_fixture, "--rig", rig_path)
    return resolve_rig(rig_path, None, None)


def compute_spacing_error_mm(simulated_rig: SimulatedRig, rig: Rig) -> float:
    """Return the maximum error of the three calibrated laser spacings."""
    return float(np.abs(compute_distances(as_pairs(simulated_rig.beams_mm)) - rig.lasers.spacings_mm).max())


def compute_scale_errors(simulated_rig: SimulatedRig, rig: Rig, relative_height: float, seed: int) -> np.ndarray:
    """Return the relative error of a 1 px distance in one frame, shape (sample point count, 4 directions)."""
    shape = simulated_rig.shape
    scale = estimate_scale(simulated_rig.render_image(seed, relative_height), rig).scale
    assert scale.source == "lasers"
    directions = np.exp(0.25j * np.pi * np.arange(4))
    endpoints_px = as_complex(create_sample_points(shape))[:, None] + np.array([-0.5, 0.5])[:, None, None] * directions
    actual_mm = as_complex(pixel_to_road(as_pairs(endpoints_px), shape, rig, scale.mm_per_px))
    expected_mm = simulated_rig.project_to_road(endpoints_px, relative_height)
    return np.abs(actual_mm[1] - actual_mm[0]) / np.abs(expected_mm[1] - expected_mm[0]) - 1


def compute_profile_error_px(profiles_directory: Path) -> float:
    """Return the mean absolute width error on test.csv, after `calibrate width` on train.csv at 1 mm/px."""
    with tempfile.TemporaryDirectory() as directory:
        train_directory = Path(directory, "train")
        test_directory = Path(directory, "test")
        rig_path = Path(directory, "rig.yaml")
        train_widths_px = write_profile_images(profiles_directory / "train.csv", train_directory)
        rows = [f"images/{index:04}.png,{width_px}" for index, width_px in enumerate(train_widths_px)]
        csv_path = train_directory / "readings.csv"
        csv_path.write_text("\n".join(["image,width_mm", *rows]))
        _run_calibrate("width", csv_path, "--use-masks", train_directory / "masks", "--mm-per-px", 1, "--rig", rig_path)
        expected_px = write_profile_images(profiles_directory / "test.csv", test_directory)
        results = crackgauge.measure(test_directory / "images", rig=rig_path, use_masks=test_directory / "masks")
    return float(np.abs(np.array([result.cracks[0].width_mean_px for result in results]) - expected_px).mean())
