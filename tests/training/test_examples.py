import numpy as np
import pytest
import torch

from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN
from engines.training.crop_sampler import CropSampler, ExampleSet
from engines.training.examples import MIN_BACKGROUND_PX, UNIT_WEIGHT, create_example


@pytest.mark.parametrize("seed", range(20))
def test_the_background_contains_no_label(seed):
    rng = np.random.default_rng(seed)
    label = np.zeros(rng.integers(2 * MIN_BACKGROUND_PX + 30, 700, 2), np.uint8)
    row, column = rng.integers(np.array(label.shape) - 20)
    label[row : row + 20] = (CRACK, DISTRACTOR)[seed % 2]
    label[:, column : column + 20] = (CRACK, DISTRACTOR)[seed % 2]
    background = create_example(label // 2 + 100, label).extract_background()
    assert min(background.shape) >= MIN_BACKGROUND_PX
    assert (background == 100).all()


@pytest.mark.parametrize(
    ("gray_level", "labeled_rows", "label_value"),
    [(100, np.s_[::150], CRACK), (100, 0, UNKNOWN), (0, 0, CRACK)],
    ids=["densely cracked", "partly labeled", "black"],
)
def test_an_unsuitable_image_has_no_background(gray_level, labeled_rows, label_value):
    label = np.zeros((600, 600), np.uint8)
    label[labeled_rows] = label_value
    assert create_example(np.full_like(label, gray_level), label).extract_background() is None


def test_anchors_include_false_positives_except_in_unknown_regions_and_beside_labels():
    label = np.zeros((400, 400), np.uint8)
    label[50] = CRACK
    label[190:210] = UNKNOWN
    predicted_mask = np.zeros((400, 400), bool)
    predicted_mask[[55, 200, 350]] = True
    assert set(create_example(label, label, predicted_mask=predicted_mask).anchors[:, 1]) == {50, 350}


def test_a_loose_label_is_trimmed_and_its_remainder_has_a_low_weight():
    label = np.zeros((100, 200), np.uint8)
    label[40:61] = CRACK
    _, target, weight = create_example(label, label, max_label_width_px=11).layers[:, 100].T
    assert np.flatnonzero(target).tolist() == list(range(45, 56))
    assert np.flatnonzero(weight < UNIT_WEIGHT).tolist() == [*range(40, 45), *range(56, 61)]


def test_crops_keep_the_image_and_its_target_aligned():
    label = np.zeros((300, 200), np.uint8)
    label[100:130] = CRACK
    torch.manual_seed(0)
    example_set = ExampleSet([create_example(160 - label // 2, label)], 1, (0.7, 1.5))
    images, targets, _ = CropSampler([example_set], torch.device("cpu")).sample_batch(32, 96)
    correlation = np.corrcoef(images.flatten(), targets.flatten())[0, 1]
    assert correlation < -0.6
