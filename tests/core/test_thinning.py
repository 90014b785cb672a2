import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.imaging.thinning import skeletonize_mask, thin_mask


def count_components(mask):
    """Return the numbers of 8-connected foreground labels and 4-connected background labels."""
    background = 1 - np.pad(mask, 1)
    return cv2.connectedComponents(mask)[0], cv2.connectedComponents(background, connectivity=4)[0]


@given(seed=st.integers(0, 2**32 - 1))
def test_skeleton_preserves_topology_and_is_idempotent(seed):
    noise = np.random.default_rng(seed).normal(size=(48, 48))
    mask = (cv2.GaussianBlur(noise, (0, 0), 2) > 0.03).view(np.uint8)
    skeleton = skeletonize_mask(mask)
    assert count_components(skeleton) == count_components(mask)
    assert (skeleton <= mask).all()
    assert np.array_equal(skeletonize_mask(skeleton), skeleton)


def test_thinning_bar_returns_centerline_and_thickness():
    mask = np.zeros((20, 60), np.uint8)
    mask[6:13] = 1
    points, thickness = thin_mask(mask)
    assert set(points[:, 1]) == {9}
    assert abs(np.median(thickness) - 7) <= 1
