import cv2
import numpy as np
import pytest

from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.cracks import SyntheticCrack, composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.scene import render_crack_mask
from engines.joints import erase_joints

SHAPE = (600, 800)


def create_joint(angle, width_px, sagitta_px=0):
    positions = np.arange(-500.0, 501)
    offsets = sagitta_px * (positions / 500) ** 2
    tangent = np.array([np.cos(angle), np.sin(angle)])
    centerline = np.array([400, 300]) + np.outer(positions, tangent) + np.outer(offsets, [-tangent[1], tangent[0]])
    return SyntheticCrack(centerline, np.full(len(positions), width_px))


def render_lines(*lines):
    """Return the gray image and the mask of `lines`."""
    rng = np.random.default_rng(0)
    coverage = np.maximum.reduce([render_coverage(line, SHAPE) for line in lines])
    gray_image = Camera().capture_image(rng, composite_crack(rng, render_asphalt(rng, SHAPE, 6), coverage))
    return gray_image, np.maximum.reduce([render_crack_mask(line, SHAPE) for line in lines])


@pytest.mark.parametrize(
    ("angle", "width_px", "sagitta_px"), [(0, 3, 0), (np.pi / 2, 6, 0), (0.03, 10, 0), (0.7, 4, 0), (2.5, 5, 6)]
)
def test_a_joint_is_erased(angle, width_px, sagitta_px):
    gray_image, probability = render_lines(create_joint(angle, width_px, sagitta_px))
    erase_joints(gray_image, probability)
    assert not probability.any()


def test_every_joint_of_a_grid_is_erased():
    vertical_lines = [[(x, 0), (x + 4, SHAPE[0])] for x in range(50, SHAPE[1], 100)]
    horizontal_lines = [[(0, y), (SHAPE[1], y + 4)] for y in range(50, SHAPE[0], 100)]
    lines = np.array(vertical_lines + horizontal_lines, np.int32)
    gray_image = cv2.polylines(np.full(SHAPE, 150, np.uint8), lines, False, 40, 3, cv2.LINE_AA)
    probability = cv2.polylines(np.zeros(SHAPE, np.uint8), lines, False, 255, 3)
    assert len(erase_joints(gray_image, probability)) == len(lines)
    assert not probability.any()


def test_a_fragment_of_a_joint_is_erased_on_the_evidence_of_the_image():
    gray_image, probability = render_lines(create_joint(0.02, 5))
    probability[:, :300] = 0
    probability[:, 400:] = 0
    erase_joints(gray_image, probability)
    assert not probability.any()


def test_a_crack_that_crosses_two_joints_remains():
    crack = generate_crack_path(np.random.default_rng(1), (100, -10), (700, 610), 5, 0.3)
    gray_image, probability = render_lines(crack, create_joint(0, 5), create_joint(np.pi / 2, 5))
    assert len(erase_joints(gray_image, probability)) == 2
    crack_mask = render_crack_mask(crack, SHAPE)
    assert np.count_nonzero(probability & crack_mask) > 0.9 * np.count_nonzero(crack_mask)
    assert np.count_nonzero(probability & ~crack_mask) == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_nearly_straight_crack_remains(seed):
    crack = generate_crack_path(np.random.default_rng(seed), (-10, 290), (810, 310), 3 + seed, roughness=0.1)
    assert erase_joints(*render_lines(crack)) == []
