import numpy as np
import pytest

from calibration.spots.center_estimation import compute_entropy_weights
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.spot_scenes import SPOT_CONFIGS, render_spot_scene
from tests.support.spot_errors import compute_center_errors


def test_combined_error_does_not_exceed_either_method(data):
    road_paths = sorted((data / "sound_road/train").iterdir())
    frames = (
        render_spot_scene(seed, SPOT_CONFIGS["red"], to_gray(read_image(path))) for seed, path in enumerate(road_paths)
    )
    frame_errors_px = [compute_center_errors(frame.image, frame.spots_px) for frame in frames]
    ellipse_error_px, centroid_error_px, combined_error_px = np.mean(list(filter(None, frame_errors_px)), 0)
    assert combined_error_px <= min(ellipse_error_px, centroid_error_px) < 1.3


def test_entropy_weights_are_equal_for_zero_errors():
    assert compute_entropy_weights(np.zeros((2, 3))) == pytest.approx([0.5, 0.5])


def test_entropy_weights_prefer_uniform_errors():
    uniform_weight, nonuniform_weight = compute_entropy_weights(np.array([[0.1, 0.1, 0.1], [0.28, 0.01, 0.01]]))
    assert uniform_weight > 0.8
    assert nonuniform_weight < 0.2
