"""Segmentation and detection metrics, accumulated over a set of images."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgauge_core.imaging.thinning import skeletonize_mask
from engines.segmentation import Box

LINE_TOLERANCE_PX = 3
BOX_MERGE_DISTANCE_PX = 16  # Label components this close share a box.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)


def _compute_ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0


def compute_f1(precision: float, recall: float) -> float:
    return _compute_ratio(2 * precision * recall, precision + recall)


def count_skeleton_matches(
    mask: np.ndarray, other_mask: np.ndarray, is_scored: np.ndarray | bool = True, tolerance_px: int = LINE_TOLERANCE_PX
) -> np.ndarray:
    """Of the scored pixels of `mask`'s skeleton: the number within `tolerance_px` of `other_mask`, and the total."""
    offsets = np.arange(-tolerance_px, tolerance_px + 1)
    disk = (np.hypot(offsets, offsets[:, None]) <= tolerance_px).view(np.uint8)
    skeleton = (skeletonize_mask(mask) > 0) & is_scored
    return np.array([np.count_nonzero(cv2.dilate(other_mask.astype(np.uint8), disk)[skeleton]), skeleton.sum()])


@dataclass
class MaskScore:
    tolerance_px: int = LINE_TOLERANCE_PX
    confusion: np.ndarray = field(default_factory=lambda: np.zeros((2, 2), int))  # indexed [label, prediction]
    line_counts: np.ndarray = field(default_factory=lambda: np.zeros((2, 2), int))  # for precision, then recall

    def add_image(self, prediction: np.ndarray, label: np.ndarray, is_scored: np.ndarray | bool = True) -> None:
        """Masks are thinned before `is_scored` is applied, since a cropped mask would thin to false lines."""
        prediction = prediction > 0
        label = label > 0
        is_scored = np.broadcast_to(is_scored, label.shape)
        true_positives = np.count_nonzero(prediction & label & is_scored)
        false_positives = np.count_nonzero(prediction & is_scored) - true_positives
        false_negatives = np.count_nonzero(label & is_scored) - true_positives
        true_negatives = np.count_nonzero(is_scored) - true_positives - false_positives - false_negatives
        self.confusion += [[true_negatives, false_positives], [false_negatives, true_positives]]
        self.line_counts += [
            count_skeleton_matches(prediction, label, is_scored, self.tolerance_px),
            count_skeleton_matches(label, prediction, is_scored, self.tolerance_px),
        ]

    def compute_metrics(self) -> dict[str, float]:
        correct_counts = np.diag(self.confusion)
        labeled_counts = self.confusion.sum(axis=1)
        predicted_counts = self.confusion.sum(axis=0)
        line_precision, line_recall = (_compute_ratio(*counts) for counts in self.line_counts)
        return {
            "accuracy": _compute_ratio(correct_counts.sum(), labeled_counts.sum()),
            "mpa": float(np.mean(list(map(_compute_ratio, correct_counts, labeled_counts)))),
            "miou": float(
                np.mean(list(map(_compute_ratio, correct_counts, labeled_counts + predicted_counts - correct_counts)))
            ),
            "f1": _compute_ratio(2 * correct_counts[1], labeled_counts[1] + predicted_counts[1]),
            "line_precision": line_precision,
            "line_recall": line_recall,
            "line_f1": compute_f1(line_precision, line_recall),
        }


def extract_boxes(mask: np.ndarray) -> np.ndarray:
    """(box_count, 4): left, top, right and bottom of each crack in `mask`."""
    mask = (mask > 0).view(np.uint8)
    merged_mask = cv2.dilate(mask, np.ones((BOX_MERGE_DISTANCE_PX + 1,) * 2))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(merged_mask)
    boxes = []
    for label, (x, y, column_count, row_count, _) in enumerate(statistics[1:], 1):
        window = np.s_[y : y + row_count, x : x + column_count]
        left, top, width, height = cv2.boundingRect(mask[window] * (labels[window] == label))
        boxes.append((x + left, y + top, x + left + width, y + top + height))
    return np.array(boxes, float).reshape(-1, 4)


def _compute_ious(box: Box, true_boxes: np.ndarray) -> np.ndarray:
    top_left, bottom_right = np.reshape(box.bounds, (2, 2))
    overlap = np.minimum(bottom_right, true_boxes[:, 2:]) - np.maximum(top_left, true_boxes[:, :2])
    intersections = overlap.clip(min=0).prod(axis=1)
    true_areas = (true_boxes[:, 2:] - true_boxes[:, :2]).prod(axis=1)
    return intersections / ((bottom_right - top_left).prod() + true_areas - intersections)


@dataclass
class BoxScore:
    """Eq 19 to 21 of the laser-width paper, with COCO's matching and its 101-point average precision."""

    confidences: list[float] = field(default_factory=list)
    matches: list[np.ndarray] = field(default_factory=list)  # for each box, whether it matched at each IoU threshold
    true_count: int = 0

    def add_image(self, boxes: tuple[Box, ...], true_boxes: np.ndarray) -> None:
        self.true_count += len(true_boxes)
        is_unmatched = np.ones((len(IOU_THRESHOLDS), len(true_boxes)), bool)
        for box in sorted(boxes, key=lambda box: -box.confidence):
            ious = is_unmatched * _compute_ious(box, true_boxes)
            is_match = ious.max(axis=1, initial=0) >= IOU_THRESHOLDS
            if is_match.any():
                is_unmatched[is_match, ious.argmax(axis=1)[is_match]] = False
            self.confidences.append(box.confidence)
            self.matches.append(is_match)

    def compute_metrics(self) -> dict[str, float]:
        matches = np.reshape(self.matches, (-1, len(IOU_THRESHOLDS)))[np.argsort(self.confidences)[::-1]]
        average_precisions = []
        for match_counts in matches.cumsum(axis=0).T:
            precisions = match_counts / np.arange(1, len(match_counts) + 1)
            envelope = np.append(np.maximum.accumulate(precisions[::-1])[::-1], 0)
            ranks = np.searchsorted(match_counts / max(self.true_count, 1), RECALL_LEVELS)
            average_precisions.append(float(envelope[ranks].mean()))
        return {
            "precision": _compute_ratio(matches[:, 0].sum(), len(matches)),
            "recall": _compute_ratio(matches[:, 0].sum(), self.true_count),
            "map50": average_precisions[0],
            "map50_95": float(np.mean(average_precisions)),
        }
