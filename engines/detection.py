"""CFSSE on an entire image: the cells that may contain a crack, and their boxes."""

from dataclasses import dataclass

import cv2
import numpy as np

from engines.runtime import CELL_PX, NetworkImage, Runtime, Windows
from engines.segmentation import Box

# A detection is a connected group of cells above the first confidence, one of which is above the second.
MIN_CELL_CONFIDENCE = 0.2
MIN_PEAK_CONFIDENCE = 0.45

# A box side is a fraction of the cell, which the runtime has passed through a sigmoid. This table is the inverse.
_CELL_FRACTIONS = np.clip(2 * np.arctanh(np.linspace(-1, 1, 256).clip(-0.9, 0.9)), 0, 1)


@dataclass(frozen=True)
class Detection:
    cells: np.ndarray  # bool, one for each CELL_PX square of the image: whether it is in a box
    boxes: tuple[Box, ...]


def _run_detector(runtime: Runtime, image: NetworkImage) -> np.ndarray:
    """CFSSE's uint8 output (5, cell_rows, cell_columns)."""
    corners_px = np.indices(image.view_counts).reshape(2, -1).T * image.view_shape
    outputs = runtime.detect_cracks(Windows(image, corners_px, image.view_shape))
    merged = np.block([list(band) for band in np.split(outputs, image.view_counts[0])])
    return merged[:, : image.cell_shape[0], : image.cell_shape[1]]


def _merge_cell_boxes(
    outputs: np.ndarray, confidence: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]
) -> tuple[Box, ...]:
    """One box for each nonzero value of `labels`, (cell_rows, cell_columns), within an image of `shape`."""
    rows, columns = np.nonzero(labels)
    order = np.argsort(labels[rows, columns], kind="stable")
    rows = rows[order]
    columns = columns[order]
    _, starts = np.unique(labels[rows, columns], return_index=True)
    cell_bounds = (_CELL_FRACTIONS[outputs[1:, rows, columns]] + np.array([columns, rows, columns, rows])).T * CELL_PX
    bounds = np.hstack(
        [np.minimum.reduceat(cell_bounds[:, :2], starts), np.maximum.reduceat(cell_bounds[:, 2:], starts)]
    )
    bounds = np.minimum(bounds, shape[::-1] * 2)
    # Many confident cells are better evidence than one very confident cell.
    evidence = np.add.reduceat(confidence[rows, columns] ** 2, starts)
    scores = np.maximum.reduceat(confidence[rows, columns], starts) * evidence / (evidence + 1)
    return tuple(Box(tuple(box), score) for box, score in zip(bounds.tolist(), scores.tolist(), strict=True))


def detect_cracks(runtime: Runtime, image: NetworkImage) -> Detection:
    outputs = _run_detector(runtime, image)
    confidence = outputs[0] / 255
    label_count, labels = cv2.connectedComponents((confidence > MIN_CELL_CONFIDENCE).view(np.uint8))
    has_peak = np.bincount(labels[confidence > MIN_PEAK_CONFIDENCE], minlength=label_count) > 0
    cells = has_peak[labels]
    boxes = _merge_cell_boxes(outputs, confidence, labels * cells, image.shape) if has_peak.any() else ()
    return Detection(cells, boxes)
