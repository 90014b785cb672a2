"""The interface of a crack segmentation method, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

MASK_THRESHOLD = 128  # A pixel whose probability, of 255, is at least this is crack.
FAINT_THRESHOLD = 60  # The minimum probability of a crack pixel that exceeds half of the local maximum.
FAINT_NEIGHBORHOOD_PX = 11

WidthNetwork = Callable[[np.ndarray], np.ndarray]  # `Runtime.estimate_widths`


@dataclass(frozen=True)
class Box:
    bounds: tuple[float, float, float, float]  # left, top, right, bottom, in image pixels
    confidence: float


@dataclass(frozen=True)
class Joint:
    points: np.ndarray  # (count, 2) x and y in image pixels
    width_px: float


@dataclass(frozen=True)
class LineFilter:
    """Thresholds that a centerline must meet to be a crack. The defaults accept all of them.

    A path's evidence is the integral along it of the crack probability minus `neutral_probability`, in pixels. Its
    support is the integral of the probability's excess over `support_probability`, so faint parts do not reduce it.
    """

    neutral_probability: float = 0
    min_branch_evidence_px: float = 0
    support_probability: float = 0
    min_support_px: float = 0  # of an entire connected component
    min_length_px: float = 0  # of an entire connected component, not counting bridges


ACCEPT_ALL_LINES = LineFilter()


@dataclass(frozen=True)
class SegmentationResult:
    probability: np.ndarray | None  # uint8 (rows, columns), 255 for certain crack; None if the image is crack-free
    boxes: tuple[Box, ...] = ()
    line_filter: LineFilter = ACCEPT_ALL_LINES
    width_network: WidthNetwork | None = None  # that of the segmenter's model; by default the shipped one
    joints: tuple[Joint, ...] = ()  # already erased from `probability`


def threshold_probability(probability: np.ndarray) -> np.ndarray:
    """A 0/255 mask of the pixels above half of the local maximum: tight on clear cracks, and unbroken on faint ones."""
    local_maximum = cv2.dilate(probability, np.ones((FAINT_NEIGHBORHOOD_PX,) * 2, np.uint8))
    deficit = cv2.subtract(local_maximum, probability, dst=local_maximum)
    return cv2.compare(probability, np.maximum(deficit, FAINT_THRESHOLD - 1, out=deficit), cv2.CMP_GT)


class Segmenter(Protocol):
    """Implementations are thread-safe."""

    @property
    def name(self) -> str:
        """Stored with each result: the method, and its weights if it has any."""

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        """Segment a uint8 sRGB image (rows, columns) of any size. `mm_per_px` is its scale, if known."""


@dataclass(frozen=True)
class UserMaskSegmenter:
    """Returns the user's own mask of one image, every component of which is measured."""

    mask: np.ndarray
    name: str = "given masks"

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        return SegmentationResult(self.mask)
