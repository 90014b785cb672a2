import json
from itertools import cycle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.imaging.image_io import read_image, write_image
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.crack_patterns import SyntheticPattern, generate_alligator_cells, generate_crack_network
from crackgauge_core.simulation.cracks import composite_crack
from crackgauge_core.simulation.scene import render_scene
from engines.classical import ClassicalSegmenter
from engines.training.metrics import MaskScore

IMAGE_SHAPE = (400, 520)


def render_road(modify_surface):
    rng = np.random.default_rng(0)
    return Camera().capture_image(rng, modify_surface(render_asphalt(rng, IMAGE_SHAPE, 10)))


def render_cracked_road(mask):
    return render_road(lambda surface: composite_crack(np.random.default_rng(0), surface, mask / np.float32(255)))


def compute_line_f1(gray_image, mask, **segmenter_options):
    score = MaskScore()
    score.add_image(ClassicalSegmenter(**segmenter_options).segment_image(gray_image).probability, mask)
    return score.compute_metrics()["line_f1"]


@pytest.mark.parametrize("width_px", [2.5, 6, 14, 28])
def test_crack_is_segmented_at_any_width(width_px):
    scene = render_scene(3, shape=IMAGE_SHAPE, width_px=width_px, color=None)
    assert compute_line_f1(scene.image, scene.mask) > 0.85


def test_dense_crack_network_is_not_classified_as_texture():
    rng = np.random.default_rng(0)
    polylines = generate_crack_network(rng, [(cell - 4.5) * 50 for cell in generate_alligator_cells(rng, 12, 10)], 3, 0)
    mask = SyntheticPattern("alligator", polylines, 1, []).render_mask(IMAGE_SHAPE)
    assert compute_line_f1(render_cracked_road(mask), mask) > 0.85


@pytest.mark.parametrize("width_px", [3, 16])
def test_straight_crack_is_not_classified_as_a_marking(width_px):
    mask = cv2.line(np.zeros(IMAGE_SHAPE, np.uint8), (0, 200), (519, 200), 255, width_px)
    assert compute_line_f1(render_cracked_road(mask), mask) > 0.9


@pytest.mark.parametrize(
    ("rows", "gain"),
    [
        pytest.param(slice(0, 0), 1, id="plain"),
        pytest.param(slice(150, 220), 3, id="paint"),
        pytest.param(slice(200, None), 0.3, id="shadow edge"),
        pytest.param(slice(190, 210), 0.55, id="pole shadow"),
    ],
)
def test_crack_free_road_skips_the_stages_after_screening(tmp_path, rows, gain):
    def scale_rows(surface):
        surface[rows] *= gain
        return surface

    assert ClassicalSegmenter(tmp_path).segment_image(render_road(scale_rows)).probability is None
    assert not read_image(tmp_path / "2-enhanced.png").any()


def render_curve_mask(center_row, width_px, amplitude_px):
    columns = np.arange(IMAGE_SHAPE[1])
    points = np.column_stack([columns, center_row + amplitude_px * np.sin(columns / 50)]).astype(np.int32)
    return cv2.polylines(np.zeros(IMAGE_SHAPE, np.uint8), [points], False, 255, width_px)


@pytest.mark.parametrize(
    ("center_row", "width_px", "amplitude_px", "gain", "is_crack"),
    [
        pytest.param(200, 60, 30, 0.2, True, id="wide crack"),
        pytest.param(14, 24, 12, 0.2, True, id="crack along the border"),
        pytest.param(200, 8, 40, 1.8, True, id="dust-filled crack"),
        pytest.param(200, 8, 0, 1.8, False, id="straight faded paint"),
        pytest.param(200, 12, 40, 5, False, id="curved paint"),
    ],
)
def test_curve_is_classified_by_width_shape_and_brightness(center_row, width_px, amplitude_px, gain, is_crack):
    mask = render_curve_mask(center_row, width_px, amplitude_px) > 0
    gray_image = render_road(lambda surface: surface * np.where(mask, gain, 1).astype(np.float32))
    probability = ClassicalSegmenter().segment_image(gray_image).probability
    if is_crack:
        assert (probability[mask] > 0).mean() > 0.4
    else:
        assert probability is None


def test_crack_is_continuous_across_tile_boundaries():
    scene = render_scene(3, shape=IMAGE_SHAPE, width_px=3, color=None)
    assert compute_line_f1(scene.image, scene.mask, max_tile_px=180) > 0.9


@given(st.integers(1, 150), st.integers(1, 150), st.sampled_from([0, 128, 255]), st.booleans())
def test_any_image_size_is_accepted(height, width, background_value, has_line):
    gray_image = np.full((height, width), background_value, np.uint8)
    if has_line:
        gray_image[height // 2 : height // 2 + 3] = 0
    probability = ClassicalSegmenter().segment_image(gray_image).probability
    if probability is not None:
        assert has_line
        assert background_value > 0
        assert probability.shape == gray_image.shape


def test_false_positive_rate_is_low_on_rescaled_real_asphalt(data):
    paths = sorted((data / "sound_road/train").iterdir())
    false_positive_count = 0
    for path, scale in zip(paths, cycle((1.7, 0.6, 1.3))):
        gray_image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[:448, :448]
        result = ClassicalSegmenter().segment_image(cv2.resize(gray_image, None, fx=scale, fy=scale))
        false_positive_count += result.probability is not None
    assert false_positive_count <= 0.1 * len(paths)


def test_measure_reports_the_width_and_writes_each_stage_image(cli, tmp_path):
    scene = render_scene(3, shape=IMAGE_SHAPE, width_px=6, color=None)
    write_image(tmp_path / "road.png", scene.image)
    result = cli("measure", tmp_path / "road.png", "--method", "classical", "--stages", tmp_path / "stages", "--json")
    assert json.loads(result.stdout)["cracks"][0]["width_mean_px"] == pytest.approx(scene.crack.width_mean_px, rel=0.1)
    paths = sorted((tmp_path / "stages" / "road").iterdir())
    expected_stems = ["1-screening", "2-enhanced", "3-intensity", "4-contrast", "5-linked", "6-cracks"]
    assert [path.stem for path in paths] == expected_stems
    assert all(read_image(path).std() > 1 for path in paths)
