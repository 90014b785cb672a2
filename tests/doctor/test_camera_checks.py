import cv2
import numpy as np
import pytest

from calibration.scale import ScaleEstimate
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.scene import render_scene
from edge.doctor.camera_checks import check_focus

NO_SPOTS = ScaleEstimate(None)


def render_road(seed, blur_px, noise=0.008):
    camera = Camera(blur_px, noise=noise)
    return render_scene(seed, shape=(384, 480), has_crack=False, laser_count=0, color=None, camera=camera).image


@pytest.mark.parametrize("noise", [0.008, 0.04])
@pytest.mark.parametrize(("blur_px", "expected_state"), [(0.5, "go"), (1.1, "go"), (2.5, "no-go"), (8, "no-go")])
def test_focus_result_is_independent_of_noise(blur_px, noise, expected_state):
    assert {check_focus(render_road(seed, blur_px, noise), NO_SPOTS).state for seed in (10, 11)} == {expected_state}


def test_focus_message_identifies_blurred_corner_and_blank_image():
    image = render_road(10, 0.7)
    image[:140, -170:] = render_road(10, 3)[:140, -170:]
    assert "top right" in check_focus(image, NO_SPOTS).message
    assert "no detail" in check_focus(np.zeros_like(image), NO_SPOTS).message


def test_real_asphalt_fails_focus_check_only_when_blurred(data):
    for path in sorted((data / "sound_road/test").glob("*.jpg"))[::4]:
        gray_image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[:480, :480]
        assert check_focus(gray_image, NO_SPOTS).state != "no-go"
        assert check_focus(cv2.GaussianBlur(gray_image, (0, 0), 4), NO_SPOTS).state == "no-go"
