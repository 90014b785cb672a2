"""Compares the vectorized maps with a per-pixel implementation of Eq 12 to 18."""

import numpy as np

from engines.classical import intensity


def extract_window(image, row, column):
    return np.pad(image, 10, "reflect")[row : row + 21, column : column + 21].astype(float)


def compute_trimmed_statistics(values):
    mean = np.sort(values)[1:-1].mean()
    return mean, max(np.sqrt(((values - mean) ** 2).mean()), 1)


def test_intensity_map_matches_the_equations(gray_image):
    image = gray_image.astype(np.float32)
    roi_mask = np.ones(image.shape, np.uint8)
    roi_mask[:, 30:] = 0
    row_offsets, column_offsets = np.mgrid[-10:11, -10:11]
    weights = np.exp(-(row_offsets**2 + column_offsets**2) / 64)
    expected = np.zeros(image.shape)
    for row, column in np.argwhere(roi_mask):
        terms = (image[row, column] - extract_window(image, row, column)) * weights
        negative_terms = terms[terms < 0]
        value = abs(negative_terms.sum() / 441)
        if len(negative_terms) > 0.8 * 441 and value > intensity.MIN_INTENSITY:
            expected[row, column] = value
    assert expected.max() > 30  # The paper's upper limit would reject this pixel.
    np.testing.assert_allclose(intensity.compute_intensity_map(image, roi_mask), expected, atol=1e-3)


def test_contrast_map_matches_the_equations(gray_image):
    intensity_map = intensity.compute_intensity_map(gray_image.astype(np.float32), np.ones_like(gray_image))
    expected = np.zeros(gray_image.shape)
    for row, column in np.argwhere(intensity_map):
        window = extract_window(gray_image, row, column)
        crack_mask = extract_window(intensity_map, row, column) > 0
        crack_mean, crack_std = compute_trimmed_statistics(window[crack_mask])
        road_mean, road_std = compute_trimmed_statistics(window[~crack_mask])
        if abs(crack_mean - road_mean) > intensity.MIN_MEAN_DIFFERENCE:
            expected[row, column] = abs(crack_mean - road_mean) / np.sqrt(crack_std * road_std)
    assert expected.max() > 2
    np.testing.assert_allclose(intensity.compute_contrast_map(gray_image, intensity_map), expected, rtol=1e-3)


def test_normalize_to_uint8_uses_the_full_range():
    assert intensity.normalize_to_uint8(np.array([[2, 3, 7]], np.float32)).tolist() == [[0, 51, 255]]
