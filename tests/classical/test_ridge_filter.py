from itertools import product

import cv2
import numpy as np
import pytest

from engines.classical import ridge_filter


def test_ridge_response_matches_a_per_pixel_implementation(gray_image):
    darkness = ridge_filter.compute_darkness(ridge_filter.normalize_illumination(gray_image))
    padding_px = 20
    padded = np.pad(darkness.astype(int), padding_px, constant_values=int(darkness.mean()))
    expected = np.zeros(darkness.shape)
    for direction_index in range(ridge_filter.DIRECTION_COUNT):
        kernel = ridge_filter.create_ridge_kernel(direction_index)
        sample_offsets = np.array(list(product((0, 1), repeat=3))) @ kernel.tangent_steps
        sample_offsets += padding_px - kernel.tangent_steps.sum(axis=0) // 2
        response = np.zeros(darkness.shape)
        for pixel in np.ndindex(darkness.shape):
            left_sum, center_sum, right_sum = (
                padded[tuple((pixel + sample_offsets + side * kernel.normal_offset).T)].sum() for side in (-1, 0, 1)
            )
            response[pixel] = center_sum - max(left_sum, right_sum)
        response -= response.mean()
        standard_scores = response / (1.25 * np.abs(response).mean() + 2)
        expected = np.maximum(expected, ridge_filter.RESPONSE_OFFSET + ridge_filter.RESPONSE_GAIN * standard_scores)
    np.testing.assert_allclose(ridge_filter.compute_ridge_response(darkness), np.minimum(expected, 255), atol=0.51)


@pytest.mark.parametrize(
    ("direction_index", "expected_steps", "expected_normal"),
    [
        (0, [[0, 2], [0, 4], [0, 8]], [3, 0]),
        (2, [[1, 1], [3, 3], [6, 6]], [2, -2]),
        (4, [[2, 0], [4, 0], [8, 0]], [0, -3]),
    ],
)
def test_create_ridge_kernel_rounds_offsets_to_pixels(direction_index, expected_steps, expected_normal):
    kernel = ridge_filter.create_ridge_kernel(direction_index)
    assert kernel.tangent_steps.tolist() == expected_steps
    assert kernel.normal_offset.tolist() == expected_normal


@pytest.mark.parametrize("end_offset", [(40, 0), (40, 17), (40, 40), (0, 40), (-40, 40)])
def test_line_responds_in_any_direction(end_offset):
    center = np.array([32, 32])
    darkness = cv2.line(np.zeros((65, 65), np.uint8), center - end_offset, center + end_offset, 31, 2)
    response = ridge_filter.compute_ridge_response(darkness)
    assert response[32, 32] > ridge_filter.RESPONSE_OFFSET + 3 * ridge_filter.RESPONSE_GAIN


def test_step_edge_has_no_response():
    darkness = np.zeros((65, 65), np.uint8)
    darkness[32:] = 31
    response = ridge_filter.compute_ridge_response(darkness)
    assert response[24:40, 16:48].max() <= response[16, 32]
