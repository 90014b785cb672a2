from functools import partial
from math import comb

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.classical import nsct


def generate_random_image(seed, shape):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(np.float32)


@given(st.integers(0, 99), st.sampled_from([(32, 32), (33, 47)]), st.sampled_from([(2, 3), (0, 1, 3)]))
def test_reconstruction_is_exact_to_float32_precision(seed, shape, depths):
    image = generate_random_image(seed, shape)
    scales, lowpass = nsct.decompose_image(image, depths)
    assert [subbands.shape for subbands in scales] == [(2**depth, *shape) for depth in depths]
    assert np.abs(nsct.reconstruct_image(scales, lowpass) - image).max() < 255 * 8 * np.finfo(np.float32).eps


@given(st.tuples(st.integers(-40, 40), st.integers(-40, 40)))
def test_transform_is_shift_equivariant(shift):
    image = generate_random_image(0, (33, 47))
    scales, lowpass = nsct.decompose_image(image, (2, 3))
    shifted_scales, shifted_lowpass = nsct.decompose_image(np.roll(image, shift, (0, 1)), (2, 3))
    for original, shifted in zip([*scales, lowpass], [*shifted_scales, shifted_lowpass], strict=True):
        np.testing.assert_allclose(np.roll(original, shift, (-2, -1)), shifted, atol=1e-3)


@pytest.mark.parametrize(("subband_index", "angle_deg"), list(enumerate([-36, -13, 13, 36, 54, 77, 103, 126])))
def test_line_energy_is_in_the_subband_of_its_direction(subband_index, angle_deg):
    y, x = np.mgrid[48:-48:-1, -48:48]
    normal_distance = y * np.cos(np.radians(angle_deg)) - x * np.sin(np.radians(angle_deg))
    line_image = np.exp(-(normal_distance**2) / 1.5 - (x**2 + y**2) / 600)
    scales, _ = nsct.decompose_image(line_image, (3, 3))
    for subbands in scales:
        energies = (subbands**2).sum(axis=(1, 2))
        assert energies[subband_index] > 0.6 * energies.sum()


def apply_cosine_filter(image, offset):
    """Average the two neighbors at +-`offset` (x, y). The frequency response is a cosine."""
    return (np.roll(image, offset, (1, 0)) + np.roll(image, np.negative(offset), (1, 0))) / 2


def apply_fan_filter(image, matrix):
    return (apply_cosine_filter(image, matrix[0]) - apply_cosine_filter(image, matrix[1])) / 2


def apply_halfband_filter(image, prototype_filter, order):
    total = 0
    term = image
    for power in range(order):
        total = total + comb(order - 1 + power, power) * term
        term = (term - prototype_filter(term)) / 2
    for _ in range(order):
        total = (total + prototype_filter(total)) / 2
    return total


def test_frequency_domain_transform_matches_spatial_filter_banks():
    image = cv2.GaussianBlur(generate_random_image(1, (40, 36)), (3, 3), 0.5)
    scales, lowpass = nsct.decompose_image(image, (2, 3))
    expected_lowpass = image.astype(float)
    for dilation, depth, subbands in zip((1, 2), (2, 3), scales, strict=True):
        level_input = expected_lowpass
        for offset in ((dilation, 0), (0, dilation)):
            prototype_filter = partial(apply_cosine_filter, offset=offset)
            expected_lowpass = apply_halfband_filter(expected_lowpass, prototype_filter, nsct.PYRAMID_ORDER)
        expected_subbands = [level_input - expected_lowpass]
        for matrices in nsct.FAN_TREE[:depth]:
            child_subbands = []
            for subband, matrix in zip(expected_subbands, np.multiply(matrices, dilation), strict=True):
                passband = apply_halfband_filter(subband, partial(apply_fan_filter, matrix=matrix), nsct.FAN_ORDER)
                child_subbands += [passband, subband - passband]
            expected_subbands = child_subbands
        np.testing.assert_allclose(subbands, expected_subbands, atol=1e-3)
    np.testing.assert_allclose(lowpass, expected_lowpass, atol=1e-3)
