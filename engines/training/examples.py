"""Labeled images in the form that the losses consume: gray level, target and loss weight for each pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge_core.imaging.thinning import skeletonize_mask
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN
from engines.training.synthetic_samples import render_sample

UNIT_WEIGHT = 50  # the stored value of a loss weight of 1
ANCHOR_COUNT = 128  # candidate crop centers for each image
FALSE_POSITIVE_CLEARANCE_PX = 21  # side of the label-free square around a false positive
BLACK_LEVEL = 4  # gray level of regions that were masked out of an image
MIN_BACKGROUND_PX = 200  # side of the smallest crack-free square that synthetic cracks are rendered on
MAX_BACKGROUND_PX = 1024


def _create_disk(radius_px: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)


def _find_dark_points(gray_image: np.ndarray) -> np.ndarray:
    """(count, 2) rows and columns of stains and voids, where crack-free road causes false positives."""
    thumbnail_size = (-(-gray_image.shape[1] // 8), -(-gray_image.shape[0] // 8))
    thumbnail = cv2.resize(gray_image, thumbnail_size, interpolation=cv2.INTER_AREA) + 1.0
    contrast = cv2.blur(thumbnail, (2, 2)) / cv2.blur(thumbnail, (15, 15))
    return 8 * np.argwhere(contrast <= np.percentile(contrast, 1))


@dataclass(frozen=True)
class Example:
    layers: np.ndarray  # uint8 (rows, columns, 3): gray level, target (255 = crack), loss weight (UNIT_WEIGHT = 1)
    anchors: np.ndarray  # (ANCHOR_COUNT, 2): x and y of points to center crops on

    def extract_background(self) -> np.ndarray | None:
        """The largest unlabeled square of the gray image, or None if it is small or the labels are incomplete."""
        gray_image, target, weight = cv2.split(self.layers)
        if not weight.all():
            return None
        is_exposed = cv2.blur(gray_image, (31, 31)) > BLACK_LEVEL
        is_background = np.pad(is_exposed & (target == 0) & (weight == UNIT_WEIGHT), 1)
        _, distance, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(is_background.view(np.uint8), cv2.DIST_C, 3))
        radius = min(int(distance) - 1, MAX_BACKGROUND_PX // 2)
        if 2 * radius < MIN_BACKGROUND_PX:
            return None
        return gray_image[y - radius : y + radius, x - radius : x + radius].copy()


def create_example(
    gray_image: np.ndarray,
    label: np.ndarray,
    tolerance_px: int = 0,
    max_label_width_px: int | None = None,
    predicted_mask: np.ndarray | None = None,
) -> Example:
    """Derive the target and loss weights from `label`, whose levels are those of `engines.labels.shapes`.

    Centerlines have the highest weight. Pixels within `tolerance_px` outside the label, and those that trimming it
    to `max_label_width_px` removes, have almost none. Anchors include the false positives of `predicted_mask`.
    """
    crack_mask = (label == CRACK).view(np.uint8)
    centerlines = skeletonize_mask(crack_mask)
    target = crack_mask | cv2.dilate(centerlines, _create_disk(1)) if tolerance_px else crack_mask
    tolerance_mask = cv2.dilate(target, _create_disk(tolerance_px))
    if max_label_width_px:
        target = target & cv2.dilate(centerlines, _create_disk(max_label_width_px // 2))
    is_distractor = label == DISTRACTOR
    weight = np.full(gray_image.shape, UNIT_WEIGHT, np.uint8)
    weight[tolerance_mask > target] = UNIT_WEIGHT // 4
    weight[label == UNKNOWN] = 0
    weight[centerlines > 0] = 4 * UNIT_WEIGHT
    weight[is_distractor] = 2 * UNIT_WEIGHT

    points = np.concatenate([np.argwhere(centerlines)[::4], 8 * np.argwhere(is_distractor[::8, ::8])])
    if not len(points):
        points = _find_dark_points(gray_image)
    if predicted_mask is not None:
        near_label_mask = cv2.dilate(crack_mask, np.ones((FALSE_POSITIVE_CLEARANCE_PX,) * 2))
        false_positives = predicted_mask & (label != UNKNOWN) & (near_label_mask == 0)
        points = np.concatenate([points, np.argwhere(skeletonize_mask(false_positives))[::2]])
    anchors = points[np.linspace(0, len(points) - 1, ANCHOR_COUNT).astype(int), ::-1]
    return Example(np.dstack([gray_image, target * np.uint8(255), weight]), anchors.astype(np.float32))


def render_examples(seed: int, count: int, backgrounds: list[np.ndarray]) -> list[Example]:
    """Render `count` synthetic examples on the crack-free gray `backgrounds`."""
    rng = np.random.default_rng(seed)
    return [create_example(*render_sample(rng, backgrounds)) for _ in range(count)]
