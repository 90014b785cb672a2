import numpy as np
import pytest

from calibration.spots.radial_profile import measure_candidates

BGR_GAINS = {"red": (40, 60, 600), "green": (40, 600, 60), "white": (500, 500, 500)}
TRUE_CENTER_PX = (40.5, 39)


def render_spot(color, has_crack=False):
    """Render a saturated Gaussian spot, optionally with a vertical crack through its right side."""
    y, x = np.mgrid[:80, :80]
    gaussian = np.exp(-((x - TRUE_CENTER_PX[0]) ** 2 + (y - TRUE_CENTER_PX[1]) ** 2) / 72)
    image = 80 + gaussian[..., None] * np.array(BGR_GAINS[color])
    if has_crack:
        image[:, 46:50] *= 0.1
    return np.clip(image, 0, 255).astype(np.uint8)


def measure_spot(image, color, origin_px=(40, 40)):
    return measure_candidates(image, np.array([origin_px], float), np.array([10.0]), color, "srgb")


# Regression values. The ratios are contrast, halo, occluded fraction, roughness and mean ray weight.
@pytest.mark.parametrize(
    ("color", "has_crack", "expected_circle_px", "expected_ratios", "expected_core_intensity"),
    [
        ("red", False, (40.492, 39.025, 13.246), (2.028, 0.178, 0, 0.001, 1), 117),
        ("red", True, (39.908, 39.032, 12.897), (2.026, 0.183, 0.449, 0.042, 0.879), 117),
        ("green", False, (40.492, 39.023, 13.263), (2.043, 0.18, 0, 0.001, 1), 117),
        ("green", True, (39.911, 39.031, 12.907), (2.04, 0.182, 0.449, 0.042, 0.879), 117),
        ("white", False, (40.511, 38.994, 9.426), (2.454, 0.374, 0, 0.002, 1), 255),
        ("white", True, (38.345, 39.183, 8.56), (2.478, 0.367, 0.449, 0.047, 0.551), 255),
    ],
)
def test_features_match_regression_values(
    color, has_crack, expected_circle_px, expected_ratios, expected_core_intensity
):
    spot = measure_spot(render_spot(color, has_crack), color)
    assert np.append(spot.center_px, spot.radius_px) == pytest.approx(expected_circle_px, abs=0.03)
    ratios = np.concatenate(
        [spot.contrast, spot.halo, spot.occluded_fraction, spot.roughness, spot.ray_weights.mean(1)]
    )
    assert ratios == pytest.approx(expected_ratios, abs=0.01)
    assert spot.peak_intensity[0] == 255
    assert spot.core_intensity[0] == pytest.approx(expected_core_intensity, abs=1)


@pytest.mark.parametrize("color", BGR_GAINS)
@pytest.mark.parametrize("origin_px", [(38, 39), (42, 41), (40.5, 36.5)])
def test_center_is_independent_of_ray_origin(color, origin_px):
    assert measure_spot(render_spot(color), color, origin_px).center_px[0] == pytest.approx(TRUE_CENTER_PX, abs=0.2)


def test_crack_reduces_weight_of_intersecting_rays_only():
    (ray_weights,) = measure_spot(render_spot("white", has_crack=True)[..., 0], "white").ray_weights
    assert ray_weights[0] < 0.1  # toward +x
    assert ray_weights[len(ray_weights) // 2] == 1  # toward -x


def test_painted_disk_has_no_halo():
    y, x = np.mgrid[:80, :80]
    image = np.where(np.hypot(x - 40, y - 40) < 10, 255, 80).astype(np.uint8)
    spot = measure_spot(image, "white")
    assert spot.radius_px[0] == pytest.approx(10, abs=1)  # The edge threshold is near the peak, not at half of it.
    assert spot.halo[0] == pytest.approx(0, abs=0.02)
