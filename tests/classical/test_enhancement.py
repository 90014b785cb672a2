"""Compares the vectorized enhancement with a direct implementation of Eq 1 to 7."""

import cv2
import numpy as np
import pytest

from engines.classical import enhancement, nsct


def test_pca_threshold_matches_the_equations():
    image = cv2.GaussianBlur(np.random.default_rng(0).normal(9, 30, (40, 64)), (0, 0), 1)
    observations = image.reshape(-1, enhancement.PCA_VARIABLE_COUNT)
    centered = observations - observations.mean(axis=0)
    covariance = np.cov(observations, rowvar=False)
    eigenvectors, variances, _ = np.linalg.svd(covariance)
    component_count = next(count for count in range(32) if variances[:count].sum() / np.trace(covariance) >= 0.7)
    components = eigenvectors[:, :component_count]
    reconstruction = components @ (components.T @ centered.T)
    assert component_count > 1
    assert enhancement.compute_pca_threshold(image) == pytest.approx(np.median(np.abs(reconstruction)))


@pytest.mark.parametrize(
    ("coefficients", "expected"),
    [
        pytest.param([3, -0.5, 1, 0], [3, -0.5, 1, 0], id="strong edge"),
        pytest.param([1.5, -0.5, 0.25, 0], [1.5, -0.5 * 2**0.3, 0.25 * 4**0.3, 0], id="weak edge"),
        pytest.param([0.9, -0.9, 0.9, 0], [0, 0, 0, 0], id="noise"),
    ],
)
def test_apply_gains_depends_on_the_edge_class(coefficients, expected):
    subbands = np.array(coefficients, np.float32).reshape(4, 1, 1)
    np.testing.assert_allclose(enhancement.apply_gains(subbands, threshold=1.0).ravel(), expected, rtol=1e-5)


def test_tiled_enhancement_matches_an_untiled_transform(monkeypatch):
    image = np.random.default_rng(0).normal(0, 10, (200, 300)).astype(np.float32)
    monkeypatch.setattr(enhancement, "compute_pca_threshold", lambda _: 6.0)
    threshold = 6.0 * enhancement.EDGE_THRESHOLD_RATIO
    scales, lowpass = nsct.decompose_image(image, enhancement.DIRECTIONAL_DEPTHS)
    expected = nsct.reconstruct_image([enhancement.apply_gains(subbands, threshold) for subbands in scales], lowpass)
    actual = enhancement.enhance_image(image, np.ones(image.shape, np.uint8))
    assert np.abs(actual - expected)[20:-20, 20:-20].mean() < 0.01 * np.abs(expected).mean()


def test_enhancement_increases_the_signal_to_noise_ratio_of_a_line():
    def compute_snr(image):
        return -image[60:62].mean() / image[:50].std()

    noisy_image = np.random.default_rng(0).normal(0, 8, (120, 120)).astype(np.float32)
    noisy_image[60:62] -= 25
    enhanced_image = enhancement.enhance_image(noisy_image, np.ones(noisy_image.shape, np.uint8))
    assert compute_snr(enhanced_image) > 1.1 * compute_snr(noisy_image)
