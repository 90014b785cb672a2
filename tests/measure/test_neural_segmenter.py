"""The shipped model through the whole single-frame pipeline."""

import cv2
import numpy as np
import pytest

import crackgauge
from calibration.rig import Rig
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.crack_patterns import generate_alligator_cells, generate_crack_network
from crackgauge_core.simulation.cracks import composite_crack, render_coverage
from crackgauge_core.simulation.road_objects import add_printed_card
from crackgauge_core.simulation.scene import render_scene
from edge.measure.extraction import render_reported_mask
from edge.measure.pipeline import measure_frame
from edge.measure.polylines import measure_polylines
from engines.factory import open_segmenter
from engines.training.metrics import MaskScore


@pytest.fixture(scope="module")
def segmenter():
    return open_segmenter()


def measure_sizes(image, segmenter):
    return [measure_polylines(crack.polylines) for crack in measure_frame(image, Rig(), segmenter).cracks]


def measure_case(data, case_name):
    (result,) = crackgauge.measure(list((data.parent / "cases" / case_name).glob("photo.*")))
    return result.cracks


@pytest.mark.parametrize(
    ("width_px", "shape"),
    [(1.5, (600, 800)), (45, (1024, 1280)), (80, (1024, 1280)), (150, (1024, 1280)), (150, (2160, 4096))],
)
def test_cracks_of_every_width_are_measured_in_one_piece(segmenter, width_px, shape):
    scene = render_scene(3, shape=shape, width_px=width_px, laser_count=0, color=None)
    (size,) = measure_sizes(scene.image, segmenter)
    assert size.length == pytest.approx(scene.crack.length_px, rel=0.1)
    assert size.width_mean == pytest.approx(scene.crack.width_mean_px, rel=0.05, abs=0.5)


def test_the_length_on_soft_asphalt_is_continuous_in_the_frame_size(segmenter):
    rng = np.random.default_rng(0)
    shape = (1200, 1200)
    cells = [100 * cell for cell in generate_alligator_cells(rng, 4, 4)]
    branches = generate_crack_network(rng, cells, 5, 0)
    coverage = np.maximum.reduce([render_coverage(branch, shape) for branch in branches])
    image = Camera(blur_px=2).capture_image(rng, composite_crack(rng, render_asphalt(rng, shape, 30), coverage))
    for row_count in (1199, 1200):
        length_px = sum(size.length for size in measure_sizes(image[:row_count], segmenter))
        assert length_px == pytest.approx(sum(branch.length_px for branch in branches), rel=0.1)


def test_a_printed_card_is_not_a_crack(segmenter):
    """The other road objects are not always rejected. `benchmarks.segmentation_accuracy` scores them."""
    rng = np.random.default_rng(7)
    surface = add_printed_card(rng, render_asphalt(rng, (600, 600)))
    assert measure_sizes(Camera().capture_image(rng, surface.astype(np.float32)), segmenter) == []


def test_a_crack_between_two_joints_is_reported_alone(data, segmenter):
    directory = data / "cracks/nha12d/train"
    measurement = measure_frame(to_gray(read_image(directory / "images/CPVD_03.jpg")), Rig(), segmenter)
    score = MaskScore()
    mask = render_reported_mask(measurement.segmentation, measurement.cracks, measurement.shape)
    score.add_image(mask, cv2.imread(str(directory / "masks/CPVD_03.png"), cv2.IMREAD_GRAYSCALE))
    assert score.compute_metrics()["line_f1"] > 0.9


def test_a_faint_crack_is_detected(data):
    assert sum(crack.length_px for crack in measure_case(data, "missed-crack-a")) >= 300


def test_a_painted_line_is_not_a_crack(data):
    for crack in measure_case(data, "lookalike-a"):
        left, top, right, bottom = crack.bbox
        overlaps_line = left < 300 and right > 200 and top < 520 and bottom > 350
        assert not (overlaps_line and crack.length_px > 150)


def test_the_edge_of_a_gauge_card_is_not_a_crack(data):
    assert max(crack.bbox[3] for crack in measure_case(data, "gauge-card-a")) < 480


@pytest.mark.parametrize(("case_name", "width_range_px"), [("filled-crack-a", (7, 35)), ("grit-rendered-a", (14, 18))])
def test_a_crack_filled_with_grit_is_not_a_hairline(data, case_name, width_range_px):
    crack = measure_case(data, case_name)[0]
    assert width_range_px[0] <= crack.width_mean_px <= width_range_px[1]
    assert crack.interior == "filled"
