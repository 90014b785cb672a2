"""Selection of a mask's connected components, as in hysteresis thresholding."""

import cv2
import numpy as np


def select_components(mask: np.ndarray, seeds: np.ndarray, min_seed_count: int = 1) -> np.ndarray:
    """The 8-connected components of `mask` that contain at least `min_seed_count` pixels of `seeds`.

    Both arguments and the result are boolean images of one shape.
    """
    label_count, label_image = cv2.connectedComponents(mask.view(np.uint8))
    labels = np.asarray(label_image, np.int32)
    is_selected = np.bincount(labels[seeds], minlength=label_count) >= min_seed_count
    is_selected[0] = False
    return is_selected[labels]
