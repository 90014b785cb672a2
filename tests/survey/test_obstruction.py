import cv2
import numpy as np
import pytest

from crackgauge_core.imaging.pyramid import GrayPyramid
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.survey.obstruction import is_view_obscured


@pytest.fixture(scope="module")
def road_image():
    return SimulatedDrive().render_frame(0)


def cover_region(image, region, intensity):
    """Blend `region` with `intensity` and sensor noise, with the soft edge of an unfocused object."""
    opacity = np.zeros(image.shape)
    opacity[region] = 1
    opacity = cv2.blur(opacity, (25, 25))
    cover = np.random.default_rng(0).normal(intensity, 1.5, image.shape)
    return np.clip(image * (1 - opacity) + cover * opacity, 0, 255).astype(np.uint8)


@pytest.mark.parametrize("intensity", [5, 40, 110])
@pytest.mark.parametrize("region", [np.s_[:, :260], np.s_[:, :440], np.s_[400:], np.s_[100:380, 200:480]])
def test_covered_region_is_detected(road_image, region, intensity):
    assert is_view_obscured(GrayPyramid(cover_region(road_image, region, intensity)), "srgb")


def test_marking_and_shadow_are_not_obstructions(road_image):
    shadowed_image = np.hstack([road_image[:, :260] // 4, road_image[:, 260:]])
    for image in (road_image, shadowed_image, cover_region(road_image, np.s_[:, 100:300], 220)):
        assert not is_view_obscured(GrayPyramid(image), "srgb")


def test_real_lanes_are_not_obscured(data):
    image_paths = sorted((data / "cracks/nha12d/train/images").iterdir())
    assert {is_view_obscured(GrayPyramid(cv2.imread(str(path))), "srgb") for path in image_paths} == {False}
