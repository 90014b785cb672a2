"""The neural method: CFSSE selects cells, and CBU-Net segments them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from engines.detection import detect_cracks
from engines.joints import erase_joints
from engines.resizing import downscale_image
from engines.runtime import NetworkImage, Runtime
from engines.segmentation import MASK_THRESHOLD, Box, Joint, LineFilter, SegmentationResult
from engines.tiling import segment_cells
from engines.wide_cracks import MIN_WIDTH_PX, segment_wide_cracks

# Fitted on the validation images by `python -m benchmarks.segmentation_accuracy --validation`.
LINE_FILTER = LineFilter(
    min_length_px=30,
    neutral_probability=0.35,
    min_branch_evidence_px=10,
    support_probability=0.5,
    min_support_px=36,
)
# Where the scale is known. At high magnification, a gap between stones has more pixels than a short crack.
MIN_LENGTH_MM = 10
MIN_SUPPORT_MM = 12
MIN_MM_PER_PX = 0.05  # A finer image is downscaled: the training images have no stones of more pixels.
MAX_CRACK_WIDTH_MM = 150
PYRAMID_RATIO = 4
MIN_PYRAMID_SIDE_PX = 64


def _upscale_probability(probability: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(cv2.resize(probability, None, fx=factor, fy=factor)[: shape[0], : shape[1]])


def smooth_probability(probability: np.ndarray) -> np.ndarray:
    """Remove the checkerboard pattern of CBU-Net's pixel shuffle, which would thin to spurs and false cells."""
    closed = cv2.morphologyEx(probability, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return cv2.GaussianBlur(closed, (3, 3), 0)


def _select_base_factor(shape: tuple[int, ...], mm_per_px: float | None) -> int:
    """The downscale factor of the finest pyramid level, a power of 2."""
    factor = 1
    while mm_per_px and mm_per_px * factor < MIN_MM_PER_PX and min(shape) >= 4 * factor * MIN_PYRAMID_SIDE_PX:
        factor *= 2
    return factor


def _scale_line_filter(factor: int, shape: tuple[int, ...], mm_per_px: float | None) -> LineFilter:
    min_length_px = min(MIN_LENGTH_MM / mm_per_px, min(shape) / 4) if mm_per_px else 0
    min_support_px = min(MIN_SUPPORT_MM / mm_per_px, min(shape) / 16) if mm_per_px else 0
    return replace(
        LINE_FILTER,
        min_length_px=max(factor * LINE_FILTER.min_length_px, min_length_px),
        min_branch_evidence_px=factor * LINE_FILTER.min_branch_evidence_px,
        min_support_px=max(factor * LINE_FILTER.min_support_px, min_support_px),
    )


@dataclass(frozen=True)
class NeuralSegmenter:
    runtime: Runtime

    @property
    def name(self) -> str:
        return f"neural {self.runtime.weights_id}"

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        """Segment the finest pyramid level in full. Coarser levels only add cracks that are too wide for it."""
        base_factor = _select_base_factor(gray_image.shape, mm_per_px)
        base_image = downscale_image(gray_image, base_factor)
        network_image = NetworkImage(base_image)
        detection = detect_cracks(self.runtime, network_image)
        probability = segment_cells(self.runtime, network_image, detection.cells) if detection.boxes else None

        level_image = base_image
        factor = 1
        while min(level_image.shape) >= PYRAMID_RATIO * MIN_PYRAMID_SIDE_PX:
            factor *= PYRAMID_RATIO
            if mm_per_px and MIN_WIDTH_PX * factor * base_factor * mm_per_px > MAX_CRACK_WIDTH_MM:
                break
            level_image = downscale_image(level_image, PYRAMID_RATIO)
            if (wide_probability := segment_wide_cracks(self.runtime, level_image)) is not None:
                wide_probability = _upscale_probability(wide_probability, factor, base_image.shape)
                probability = wide_probability if probability is None else cv2.max(probability, wide_probability)

        boxes = tuple(
            Box(tuple(np.multiply(box.bounds, base_factor).tolist()), box.confidence) for box in detection.boxes
        )
        if probability is None or probability.max() < MASK_THRESHOLD:
            return SegmentationResult(None, boxes)
        probability = smooth_probability(probability)
        joints = tuple(
            Joint(base_factor * (joint.points + 0.5) - 0.5, base_factor * joint.width_px)
            for joint in erase_joints(base_image, probability)
        )
        if base_factor > 1:
            probability = _upscale_probability(probability, base_factor, gray_image.shape)
        line_filter = _scale_line_filter(base_factor, gray_image.shape, mm_per_px)
        return SegmentationResult(probability, boxes, line_filter, self.runtime.estimate_widths, joints)
