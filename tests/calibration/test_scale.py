import json

import cv2
import numpy as np
import pytest

from calibration.rig import ImageSizeError, Lasers, Rig, resolve_rig
from calibration.scale import estimate_scale, pixel_to_road
from calibration.spots.geometry import compute_distances, compute_pair_scales
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation import laser_spots
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.spot_scenes import SPOT_CONFIGS, render_spot_scene

EQUAL_SPACING_RIG = resolve_rig(None, 50, None)
PAPER_TABLES = {  # table number: (spot centers in px, width in px, mm per px by Eq 9, width in mm)
    3: ([(699.405, 362.5), (698.5, 713.215), (699.405, 1134.42)], 3.54, 0.130273, 0.4612),
    4: ([(263.12, 805.65), (729.5, 804.12), (1195.5, 805.8)], 27.17, 0.107252, 2.9140),
    5: ([(300.12, 489.65), (766.69, 489.62), (1232.89, 489.8)], 2.74, 0.107208, 0.2937),
    6: ([(201.24, 637.24), (770.77, 637.23), (1338.77, 637.23)], 4.90, 0.087910, 0.4308),
    7: ([(111.36, 1186.23), (689.39, 1186.5), (1149.77, 1186.5)], 8.19, 0.097136, 0.7955),
}


def render_spots(centers_px, shape=(300, 700), sigma_px=5, color=laser_spots.RED):
    rng = np.random.default_rng(0)
    irradiance = laser_spots.render_laser_spots(rng, shape, np.array(centers_px), sigma_px, irregularity=0.1)
    return Camera().capture_image(
        rng, laser_spots.apply_laser_illumination(np.full(shape, 0.15, np.float32), irradiance, color)
    )


@pytest.mark.parametrize("table_number", PAPER_TABLES)
def test_equation_9_reproduces_paper_tables(table_number):
    centers_px, width_px, expected_mm_per_px, expected_width_mm = PAPER_TABLES[table_number]
    mm_per_px = compute_pair_scales(compute_distances(np.array(centers_px)), EQUAL_SPACING_RIG).mean()
    assert mm_per_px == pytest.approx(expected_mm_per_px, abs=1e-6)
    assert mm_per_px * width_px == pytest.approx(expected_width_mm, abs=1e-4)


@pytest.mark.parametrize("table_number", [4, 5, 6])
def test_equally_spaced_paper_patterns_reproduce_scale(table_number):
    centers_px, _, expected_mm_per_px, _ = PAPER_TABLES[table_number]
    estimate = estimate_scale(render_spots(np.array(centers_px) / 2, (650, 750)), EQUAL_SPACING_RIG)
    assert len(estimate.spots) == 3
    assert estimate.scale.mm_per_px == pytest.approx(2 * expected_mm_per_px, rel=1e-3)


@pytest.mark.parametrize("table_number", [3, 7])
def test_unequally_spaced_paper_patterns_are_rejected(table_number):
    centers_px, *_ = PAPER_TABLES[table_number]
    estimate = estimate_scale(render_spots(np.array(centers_px) / 2, (650, 750)), EQUAL_SPACING_RIG)
    assert len(estimate.spots) == 3
    assert estimate.scale is None
    assert "proportion" in estimate.warnings[0]


@pytest.mark.parametrize("spot_type", ["red", "green", "mono", "red, in a crack", "red, 70 px across"])
def test_scale_error_of_irregular_spots_is_within_uncertainty(spot_type):
    errors = []
    uncertainties = []
    for seed in range(10):
        frame = render_spot_scene(seed, SPOT_CONFIGS[spot_type])
        if scale := estimate_scale(frame.image, EQUAL_SPACING_RIG).scale:
            errors.append(abs(scale.mm_per_px / frame.mm_per_px - 1))
            uncertainties.append(scale.uncertainty)
    assert len(errors) >= 8
    assert np.mean(errors) < 0.005
    assert np.greater(errors, uncertainties).sum() <= 1


@pytest.mark.parametrize("spot_type", ["red", "green", "red, in a crack"])
def test_distractor_at_position_of_failed_laser_is_rejected(spot_type):
    for seed in range(9):
        estimate = estimate_scale(
            render_spot_scene(seed, SPOT_CONFIGS[spot_type], laser_failed=True).image, EQUAL_SPACING_RIG
        )
        assert estimate.scale is None
        assert estimate.warnings


@pytest.mark.parametrize("color", [laser_spots.RED, None])
def test_specular_highlights_that_match_pattern_are_rejected(color):
    image = render_spots([], color=color)
    for center_px in [(100, 150), (350, 150), (600, 150), (50, 30), (410, 260), (222, 77)]:
        cv2.circle(image, center_px, 2, (255, 255, 255), cv2.FILLED)
    estimate = estimate_scale(image, EQUAL_SPACING_RIG)
    assert estimate.scale is None
    assert estimate.spots == ()


@pytest.mark.parametrize("color", [laser_spots.GREEN, None])
@pytest.mark.parametrize(
    ("shape", "distance_px", "sigma_px"), [((60, 100), 30, 0.9), ((1100, 1500), 100, 1), ((900, 1500), 500, 25)]
)
def test_scale_is_accurate_for_small_and_large_spots(shape, distance_px, sigma_px, color):
    centers_px = np.array(shape[::-1]) / 2 + 0.3 + np.outer([-1, 0, 1], [distance_px, 0])
    scale = estimate_scale(render_spots(centers_px, shape, sigma_px, color), EQUAL_SPACING_RIG).scale
    assert scale.mm_per_px == pytest.approx(50 / distance_px, rel=0.005)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 1, 3), (64, 64, 3)])
@pytest.mark.parametrize("fixture", ["dots", "lines"])
def test_noise_and_degenerate_shapes_have_no_scale(shape, fixture):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert estimate_scale(image, Rig(lasers=Lasers(spacings_mm=(50, 50, 100), fixture=fixture))).scale is None


def test_image_size_mismatch_raises():
    with pytest.raises(ImageSizeError):
        estimate_scale(np.zeros((512, 640), np.uint8), Rig(image_size_px=(1280, 1024), mm_per_px=1))


def test_noncollinear_spots_are_rejected_for_collinear_rig():
    assert estimate_scale(render_spots([(100, 130), (350, 180), (600, 130)]), EQUAL_SPACING_RIG).scale is None


def test_mirrored_pattern_is_rejected_for_unequal_spacings():
    calibrated_px = ((100, 150), (325, 150), (600, 150))
    rig = Rig(lasers=Lasers(spacings_mm=(45, 55, 100), spots_px=calibrated_px))
    assert estimate_scale(render_spots(calibrated_px), rig).scale.mm_per_px == pytest.approx(0.2, rel=1e-3)
    assert estimate_scale(render_spots([(100, 150), (375, 150), (600, 150)]), rig).scale is None


def test_missing_spot_falls_back_to_nominal_scale_with_warning():
    estimate = estimate_scale(render_spots([(100, 150), (350, 150)]), EQUAL_SPACING_RIG.copy_with(mm_per_px=0.2))
    assert estimate.scale.source == "nominal"
    assert estimate.scale.uncertainty == 0.1
    assert len(estimate.spots) == 2
    assert "detected 2 of the 3" in estimate.warnings[0]


def test_glare_is_reported_with_fixed_scale():
    image = render_spots([(100, 150), (350, 150), (600, 150)])
    estimate = estimate_scale(image, resolve_rig(None, None, 0.5))
    assert estimate.scale.mm_per_px == 0.5
    assert estimate.scale.source == "given"
    assert len(estimate.glare_circles) == 3
    background_red = image[0, 0, 2]
    for circle in estimate.glare_circles:
        assert image[round(circle.y + circle.radius_px), round(circle.x), 2] < 1.15 * background_red


def test_mean_scale_error_on_rendered_scenes(data):
    errors = []
    for ground_truth in map(json.loads, (data / "scenes/truth.jsonl").read_text().splitlines()):
        scale = estimate_scale(read_image(data / "scenes" / ground_truth["image"]), EQUAL_SPACING_RIG).scale
        assert (scale is None) == (len(ground_truth["spots"]) < 3), ground_truth["image"]
        if scale:
            errors.append(abs(scale.mm_per_px / ground_truth["mm_per_px"] - 1))
    assert np.mean(errors) <= 0.002


def test_scale_from_real_beam_profiles(data):
    for path in (data / "spots").glob("*.png"):
        beam_image = read_image(path)
        image = np.full((400, 1600), np.median(beam_image[:5]), np.uint8)
        for left in (50, 650, 1250):
            image[80 : 80 + beam_image.shape[0], left : left + beam_image.shape[1]] = beam_image
        assert estimate_scale(image, EQUAL_SPACING_RIG).scale.mm_per_px == pytest.approx(50 / 600, rel=2e-3), path


@pytest.mark.parametrize(
    ("travel", "forward_px", "right_px"),
    [("up", (0, -1), (1, 0)), ("down", (0, 1), (-1, 0)), ("left", (-1, 0), (0, -1)), ("right", (1, 0), (0, 1))],
)
def test_road_axes_depend_on_travel_direction(travel, forward_px, right_px):
    points_px = np.array([forward_px, right_px]) + np.array([50, 25])
    assert pixel_to_road(points_px, (51, 101), Rig(travel=travel), 2) == pytest.approx(np.array([[0, 2], [2, 0]]))
