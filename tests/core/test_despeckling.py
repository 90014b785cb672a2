import numpy as np

from crackgauge_core.imaging.despeckling import remove_impulse_noise
from crackgauge_core.simulation.scene import render_scene


def test_an_image_without_impulse_noise_is_unchanged():
    gray_image = render_scene(0, shape=(200, 300), color=None).image
    assert remove_impulse_noise(gray_image) is gray_image


def test_dead_and_hot_pixels_are_replaced():
    gray_image = render_scene(0, shape=(200, 300), color=None, laser_count=0).image
    random_values = np.random.default_rng(0).random(gray_image.shape)
    noisy_image = np.select([random_values < 0.01, random_values > 0.99], [np.uint8(0), np.uint8(255)], gray_image)
    errors = np.abs(remove_impulse_noise(noisy_image).astype(int) - gray_image)
    assert np.mean(errors > 50) < 0.001
    assert np.mean(errors > 0) < 0.025
