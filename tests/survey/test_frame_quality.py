import cv2
import numpy as np
import pytest

from crackgauge_core.simulation.drive import SimulatedDrive
from edge.survey.frame_quality import detect_quality_defect


@pytest.mark.parametrize(
    ("transform_image", "expected_defect"),
    [
        (lambda image: image, None),
        (lambda image: cv2.cvtColor(image // 2, cv2.COLOR_GRAY2BGR), None),
        (lambda image: cv2.rectangle(image, (100, 0), (260, 512), 255, -1), None),
        (lambda image: image // 10, "too dark"),
        (lambda image: cv2.multiply(image, 4), "blinded"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 5), "blurred"),
        (lambda image: cv2.blur(image, (1, 30)), "blurred"),
        (lambda image: np.full_like(image, 120), "blurred"),
    ],
)
def test_exposure_and_blur_defects_are_detected(transform_image, expected_defect):
    assert detect_quality_defect(transform_image(SimulatedDrive().render_frame(0)), "srgb") == expected_defect


def test_real_sharp_asphalt_has_no_defect(data):
    image_paths = sorted((data / "sound_road/train").iterdir())[::5]
    assert {detect_quality_defect(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), "srgb") for path in image_paths} == {
        None
    }
