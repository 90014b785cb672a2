import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.rig import Rig
from calibration.scale import Spot
from crackgauge_core.imaging.color import linear_to_srgb
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.cracks import SyntheticCrack, composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.fillings import fill_crack
from crackgauge_core.simulation.laser_spots import render_laser_spots
from crackgauge_core.simulation.scene import render_crack_mask
from edge.measure.extraction import measure_cracks, render_reported_mask
from edge.measure.polylines import measure_polylines
from engines.segmentation import LineFilter, SegmentationResult

SHAPE = (400, 400)
LINE_FILTER = LineFilter(
    min_length_px=40, neutral_probability=0.4, min_branch_evidence_px=15, support_probability=0.5, min_support_px=10
)


def measure_lengths(segmentation):
    cracks = measure_cracks(140 - segmentation.probability // 3, segmentation, (), Rig())
    return [measure_polylines(crack.polylines).length for crack in cracks]


def measure_single_crack(gray_image, mask, spots=()):
    (crack,) = measure_cracks(gray_image, SegmentationResult(mask), spots, Rig())
    return crack, measure_polylines(crack.polylines)


def render_open_crack(crack, laser=0, camera=None):
    rng = np.random.default_rng(0)
    surface = composite_crack(rng, render_asphalt(rng, SHAPE), render_coverage(crack, SHAPE))
    return (camera or Camera()).capture_image(rng, surface * (1 + laser))


def measure_straight_line(angle, width_px, floor_ratio):
    half_vector = 150 * np.array([np.cos(angle), np.sin(angle)])
    line = SyntheticCrack(np.linspace(200 - half_vector, 200 + half_vector, 301), np.full(301, width_px))
    intensity = cv2.GaussianBlur(0.2 * (1 - (1 - floor_ratio) * render_coverage(line, SHAPE)), (0, 0), 0.8)
    return measure_single_crack(linear_to_srgb(intensity), render_crack_mask(line, SHAPE))


@pytest.mark.parametrize(
    ("polylines", "expected_lengths"),
    [
        pytest.param([[(20, 200), (180, 200)], [(200, 202), (380, 200)]], [360], id="short gap"),
        pytest.param([[(20, 200), (140, 200)], [(260, 200), (380, 200)]], [120, 120], id="long gap, short lines"),
        pytest.param([[(10, 200), (165, 200)], [(235, 200), (390, 200)]], [380], id="long gap, long lines"),
        pytest.param([[(20, 200), (380, 200)], [(20, 220), (380, 220)]], [360, 360], id="parallel"),
        pytest.param([[(20, 200), (380, 200)], [(200, 200), (200, 240)]], [400], id="short branch"),
        pytest.param([[(20, 100), (380, 100)], [(200, 100), (200, 380)]], [360, 280], id="long branch"),
        pytest.param([[(20, 200), (380, 200)], [(200, 50), (200, 350)]], [360, 300], id="crossing"),
        pytest.param([[(50, 50), (350, 50), (350, 350), (50, 350), (50, 50)]], [1200], id="cycle"),
        pytest.param(
            [
                line
                for offset in (80, 200, 320)
                for line in ([(20, offset), (380, offset)], [(offset, 20), (offset, 380)])
            ],
            [2160],
            id="closed cells",
        ),
    ],
)
def test_lines_are_grouped_into_cracks(polylines, expected_lengths):
    mask = cv2.polylines(np.zeros(SHAPE, np.uint8), [np.array(polyline) for polyline in polylines], False, 255, 3)
    assert measure_lengths(SegmentationResult(mask)) == pytest.approx(expected_lengths, rel=0.03, abs=8)


@pytest.mark.parametrize(("branch_probability", "expected_length"), [(250, 420), (140, 360)])
def test_a_branch_below_min_evidence_is_pruned(branch_probability, expected_length):
    probability = cv2.line(np.zeros(SHAPE, np.uint8), (200, 200), (200, 260), branch_probability, 3)
    cv2.line(probability, (20, 200), (380, 200), 250, 3)
    lengths = measure_lengths(SegmentationResult(probability, line_filter=LINE_FILTER))
    assert lengths == pytest.approx([expected_length], abs=8)


def test_a_low_probability_path_is_retained_only_between_detected_lines():
    detour = np.array([(140, 200), (160, 260), (240, 260), (260, 200)])
    probability = cv2.polylines(np.zeros(SHAPE, np.uint8), [detour], False, 80, 3)
    assert measure_lengths(SegmentationResult(probability, line_filter=LINE_FILTER)) == []
    cv2.polylines(probability, [np.array([(10, 200), (140, 200)]), np.array([(260, 200), (390, 200)])], False, 250, 3)
    assert measure_lengths(SegmentationResult(probability, line_filter=LINE_FILTER)) == pytest.approx([466], abs=12)


def test_a_crack_on_the_image_border_has_an_uncertainty_of_its_width():
    mask = np.zeros(SHAPE, np.uint8)
    mask[:, -3:] = 255
    crack, size = measure_single_crack(140 - mask // 3, mask)
    assert abs(size.width_mean - 3) < crack.width_uncertainty_px


@given(angle=st.floats(0, np.pi), width_px=st.floats(0.5, 4.5), floor_ratio=st.floats(0.02, 0.22))
def test_a_fine_line_is_within_its_uncertainty(angle, width_px, floor_ratio):
    crack, size = measure_straight_line(angle, width_px, floor_ratio)
    assert abs(size.width_mean - width_px) < min(crack.width_uncertainty_px, 0.85)


@given(angle=st.floats(0, np.pi), width_px=st.floats(4.5, 30), floor_ratio=st.floats(0.02, 0.22))
def test_a_straight_line_at_any_angle_has_its_width_and_length(angle, width_px, floor_ratio):
    _, size = measure_straight_line(angle, width_px, floor_ratio)
    assert size.width_mean == pytest.approx(width_px, abs=0.3 + 0.01 * width_px)
    assert size.length == pytest.approx(300 + width_px, abs=4 + width_px / 2)
    assert size.width_mean <= size.width_max < 1.1 * width_px + 0.3


@pytest.mark.parametrize("width_px", [4, 9, 24])
def test_width_is_independent_of_the_mask_thickness(width_px):
    path = generate_crack_path(np.random.default_rng(1), (-10, 180), (410, 220), width_px, 0.3)
    gray_image = render_open_crack(path)
    for thickness_px in (2, width_px, 3 * width_px):
        mask = render_crack_mask(SyntheticCrack(path.centerline_px, np.full(len(path.width_px), thickness_px)), SHAPE)
        crack, size = measure_single_crack(gray_image, mask)
        assert size.width_mean == pytest.approx(path.clip_to_image(SHAPE).width_mean_px, rel=0.05)
        assert not crack.is_filled


@pytest.mark.parametrize("floor_ratio", [0.4, 0.6, 1.6, 2])
@pytest.mark.parametrize("width_px", [10, 24])
def test_a_filled_crack_is_measured_between_its_walls(width_px, floor_ratio):
    rng = np.random.default_rng(width_px)
    path = generate_crack_path(rng, (-10, 180), (410, 220), width_px, 0.3)
    surface = fill_crack(rng, render_asphalt(rng, SHAPE), render_coverage(path, SHAPE), floor_ratio)
    crack, size = measure_single_crack(Camera().capture_image(rng, surface), render_crack_mask(path, SHAPE))
    assert size.width_mean == pytest.approx(path.clip_to_image(SHAPE).width_mean_px, rel=0.15)
    assert crack.is_filled


@pytest.mark.parametrize("camera", [Camera(blur_px=3), Camera(motion_px=10)], ids=["defocus", "motion"])
def test_blur_is_detected_and_covered_by_the_uncertainty(camera):
    path = generate_crack_path(np.random.default_rng(4), (-10, 190), (410, 210), 5, 0.2)
    crack, size = measure_single_crack(render_open_crack(path, camera=camera), render_crack_mask(path, SHAPE))
    assert abs(size.width_mean - 5) < crack.width_uncertainty_px
    assert crack.is_blurred


def test_a_leak_in_the_mask_does_not_bias_the_width():
    path = generate_crack_path(np.random.default_rng(5), (-10, 200), (410, 200), 8, 0.2, 0.03)
    mask = render_crack_mask(path, SHAPE)
    gray_image = render_open_crack(path)
    stain_center = (path.centerline_px[200] + (0, 12)).astype(int).tolist()
    stain_mask = cv2.circle(np.zeros(SHAPE, np.uint8), stain_center, 30, 255, -1)
    gray_image[stain_mask > 0] //= 2
    _, size = measure_single_crack(gray_image, mask | stain_mask)
    assert size.width_mean == pytest.approx(8, rel=0.06)


def test_a_laser_spot_on_the_crack_does_not_bias_its_width():
    path = generate_crack_path(np.random.default_rng(2), (-10, 200), (410, 200), 8, 0.2, 0.03)
    centers = path.centerline_px[[100, 200, 300]]
    gray_image = render_open_crack(path, laser=render_laser_spots(np.random.default_rng(0), SHAPE, centers, 8, 40))
    _, size = measure_single_crack(gray_image, render_crack_mask(path, SHAPE), [Spot(x, y, 26) for x, y in centers])
    assert size.width_mean == pytest.approx(8, rel=0.04)


def test_a_hairline_is_flagged_and_has_a_width():
    path = generate_crack_path(np.random.default_rng(3), (-10, 200), (410, 200), 0.9, 0.2)
    crack, size = measure_single_crack(render_open_crack(path), render_crack_mask(path, SHAPE))
    assert crack.below_resolution
    assert abs(size.width_mean - 0.9) < max(0.4, crack.width_uncertainty_px)


@given(st.integers(0, 2**32 - 1), st.integers(1, 60), st.integers(1, 60), st.floats(0.3, 3))
def test_any_mask_gives_finite_sizes(seed, row_count, column_count, sigma_px):
    rng = np.random.default_rng(seed)
    mask = (cv2.GaussianBlur(rng.normal(size=(row_count, column_count)), (0, 0), sigma_px) > 0.1) * np.uint8(255)
    cracks = measure_cracks(rng.integers(0, 256, mask.shape, np.uint8), SegmentationResult(mask), (), Rig())
    assert bool(cracks) == mask.any()
    for crack in cracks:
        size = measure_polylines(crack.polylines)
        assert size.length > 0
        assert 0 < size.width_mean <= size.width_max < np.inf
        assert np.isfinite(crack.width_uncertainty_px)


def test_rejected_lines_are_not_in_the_reported_mask():
    probability = np.zeros(SHAPE, np.uint8)
    probability[100:103, 20:380] = 255
    probability[300:303, 20:45] = 255
    segmentation = SegmentationResult(probability, line_filter=LINE_FILTER)
    cracks = measure_cracks(140 - probability // 3, segmentation, (), Rig())
    assert len(cracks) == 1
    assert set(np.nonzero(render_reported_mask(segmentation, cracks, SHAPE))[0]) == {100, 101, 102}
