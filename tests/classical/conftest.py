import cv2
import numpy as np
import pytest


@pytest.fixture
def gray_image():
    """A 48x40 px noise image with one dark line."""
    image = np.random.default_rng(0).normal(130, 15, (40, 48)).astype(np.uint8)
    return cv2.line(image, (0, 10), (47, 25), 15, 2)
