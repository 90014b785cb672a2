import numpy as np
import pytest

from engines.segmentation import Box
from engines.training.metrics import BoxScore, MaskScore, extract_boxes


def create_stripe(top, bottom):
    mask = np.zeros((20, 100), np.uint8)
    mask[top:bottom] = 255
    return mask


def compute_mask_metrics(prediction, label, **options):
    score = MaskScore(**options)
    score.add_image(prediction, label)
    return score.compute_metrics()


def test_pixel_metrics():
    metrics = compute_mask_metrics(create_stripe(4, 8), create_stripe(6, 10))
    expected = {"accuracy": 0.8, "mpa": (14 / 16 + 0.5) / 2, "miou": (14 / 18 + 1 / 3) / 2, "f1": 0.5}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("offset_px", "options", "expected_f1"), [(3, {}, 1), (4, {}, 0), (10, {"tolerance_px": 10}, 1)]
)
def test_line_f1_tolerance(offset_px, options, expected_f1):
    metrics = compute_mask_metrics(create_stripe(5, 6), create_stripe(5 + offset_px, 6 + offset_px), **options)
    assert metrics["line_f1"] == expected_f1


def test_average_precision():
    score = BoxScore()
    boxes = Box((0, 0, 10, 10), 0.9), Box((0, 0, 10, 10), 0.8), Box((20, 20, 30, 27.2), 0.7)
    score.add_image(boxes, np.array([[0, 0, 10, 10], [20, 20, 30, 30]]))
    precision_with_two_matches = (51 + 50 * 2 / 3) / 101
    precision_with_one_match = 51 / 101
    assert score.compute_metrics() == pytest.approx(
        {
            "precision": 2 / 3,
            "recall": 1,
            "map50": precision_with_two_matches,
            "map50_95": (precision_with_two_matches + precision_with_one_match) / 2,
        }
    )


def test_nearby_components_share_a_box():
    mask = create_stripe(5, 8)
    mask[:, 20:30] = 0
    mask[:, 50:80] = 0
    assert extract_boxes(mask).tolist() == [[0, 5, 50, 8], [80, 5, 100, 8]]


def test_unknown_pixels_are_not_scored():
    prediction, label, is_scored = np.zeros((3, 40, 100), bool)
    prediction[14:27] = True
    label[20] = True
    is_scored[[*range(16), 20, *range(25, 40)]] = True
    score = MaskScore()
    score.add_image(prediction, label, is_scored)
    assert score.confusion.sum() == is_scored.sum()
    assert score.compute_metrics()["line_precision"] == 1
