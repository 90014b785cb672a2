"""A segmenter for synthetic roads that needs no weights, so that survey tests do not depend on a trained model."""

import cv2
import numpy as np

from engines.segmentation import SegmentationResult

INTENSITY_THRESHOLD_FRACTION = 0.62  # of the median intensity
MIN_COMPONENT_SIZE_PX = 20


class ThresholdSegmenter:
    name = "darkness"  # Recorded in stores as the name of the weights.

    def segment_image(self, gray_image, mm_per_px=None):
        dark_mask = cv2.GaussianBlur(gray_image, (0, 0), 0.6) < INTENSITY_THRESHOLD_FRACTION * np.median(
            gray_image[::8, ::8]
        )
        _, labels, stats, _ = cv2.connectedComponentsWithStats(dark_mask.view(np.uint8))
        is_crack = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > MIN_COMPONENT_SIZE_PX
        is_crack[0] = False  # Label 0 is the background.
        return SegmentationResult(is_crack[labels] * np.uint8(255) if is_crack.any() else None)
