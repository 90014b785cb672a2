import cv2
import numpy as np
import pytest

from calibration.spots.blob_detection import detect_blobs, generate_laser_masks, generate_pyramid


def test_pyramid_ends_at_full_resolution():
    levels = [(level.shape, stride) for level, stride in generate_pyramid(np.zeros((1200, 1200), np.uint8))]
    assert levels == [((200, 200), 6), ((600, 600), 2), ((1200, 1200), 1)]


@pytest.mark.parametrize(
    ("spot_bgr", "expected_colors"),
    [((80, 80, 80), []), ((80, 80, 255), ["red", "white"]), ((80, 255, 80), ["green", "white"]), (255, ["white"])],
)
def test_masks_are_generated_for_present_colors(spot_bgr, expected_colors):
    image = np.full((40, 40, 3), 80, np.uint8)
    image[10:14, 10:14] = spot_bgr
    masks = dict(generate_laser_masks(image))
    assert list(masks) == expected_colors
    assert all(mask.sum() == 16 for mask in masks.values())


def test_detect_blobs_merges_fragments_and_excludes_lines():
    mask = np.zeros((200, 200), np.uint8)
    cv2.circle(mask, (50, 60), 10, 1, cv2.FILLED)
    mask[:, 50:52] = 0  # a crack that divides the spot
    mask[150:152, 100:160] = 1  # a road marking
    assert detect_blobs(mask) == pytest.approx(np.array([[50, 60, 10.5]]), abs=0.5)
