"""Accuracy metrics of a segmenter on labeled images, through the same pipeline as `measure`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from calibration.rig import Rig
from crackgauge_core.parallel import map_in_order
from edge.measure.extraction import render_reported_mask
from edge.measure.pipeline import measure_frame
from engines.labels.dataset import LabeledImage
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN
from engines.segmentation import Segmenter
from engines.training.metrics import LINE_TOLERANCE_PX, BoxScore, MaskScore, count_skeleton_matches, extract_boxes

METRIC_TITLES = {  # The keys appear in JSON output.
    "photos": "images",
    "precision": "box precision",
    "recall": "box recall",
    "map50": "mAP50",
    "map50_95": "mAP50:95",
    "accuracy": "pixel accuracy",
    "mpa": "mPA",
    "miou": "mIoU",
    "f1": "F1",
    "line_precision": "line precision",
    "line_recall": "line recall",
    "line_f1": "line F1",
    "false_alarms": "false alarm rate on crack-free images",
    "lookalikes_reported": "lookalike length reported",
}


class _EvaluatedSample(NamedTuple):
    predicted_mask: np.ndarray  # Shape (rows, columns), as is `label_mask`.
    predicted_boxes: tuple
    label_mask: np.ndarray
    label_boxes: np.ndarray  # Shape (box_count, 4): cracks that are labeled only by a box.


def _predict_sample(segmenter: Segmenter, sample: LabeledImage) -> _EvaluatedSample:
    image, label_mask, label_boxes = sample.read_arrays()
    measurement = measure_frame(image, Rig(), segmenter)
    predicted_mask = render_reported_mask(measurement.segmentation, measurement.cracks, measurement.shape)
    return _EvaluatedSample(predicted_mask, measurement.segmentation.boxes, label_mask, label_boxes)


def evaluate_segmenter(
    samples: Sequence[LabeledImage], segmenter: Segmenter, line_tolerance_px: int = LINE_TOLERANCE_PX
) -> dict[str, float]:
    """Return the metrics of `METRIC_TITLES` that the labels support."""
    mask_score = MaskScore(line_tolerance_px)
    box_score = BoxScore()
    false_positive_flags = []
    distractor_lengths_px = np.zeros(2, int)  # (reported, total)
    evaluated_samples = map_in_order(partial(_predict_sample, segmenter), samples)
    for sample in tqdm(evaluated_samples, total=len(samples), leave=False, disable=None):
        is_crack = sample.label_mask == CRACK
        is_unknown = sample.label_mask == UNKNOWN
        is_distractor = sample.label_mask == DISTRACTOR
        box_score.add_image(sample.predicted_boxes, np.concatenate([sample.label_boxes, extract_boxes(is_crack)]))
        if not len(sample.label_boxes):
            mask_score.add_image(sample.predicted_mask, is_crack, ~is_unknown)
        if not (is_crack | is_unknown).any():
            false_positive_flags.append(sample.predicted_mask.any())
        if is_distractor.any():
            distractor_lengths_px += count_skeleton_matches(is_distractor, sample.predicted_mask > 0)

    metrics: dict[str, float] = {"photos": len(samples)}
    if box_score.true_count:
        metrics |= box_score.compute_metrics()
    if mask_score.confusion[1].any():
        metrics |= mask_score.compute_metrics()
    if false_positive_flags:
        metrics["false_alarms"] = float(np.mean(false_positive_flags))
    reported_length_px, total_length_px = distractor_lengths_px
    if total_length_px:
        metrics["lookalikes_reported"] = float(reported_length_px / total_length_px)
    return metrics


def print_metrics(metrics_by_column: Mapping[str, Mapping[str, float]]) -> None:
    """Print a table with one column per key of `metrics_by_column` and one row per available metric."""
    table = Table("", box=None)
    for header in metrics_by_column:
        table.add_column(Text(header), justify="right", overflow="fold")
    for key, title in METRIC_TITLES.items():
        values = [metrics.get(key) for metrics in metrics_by_column.values()]
        if any(value is not None for value in values):
            format_spec = "d" if key == "photos" else ".3f"
            table.add_row(title, *("-" if value is None else format(value, format_spec) for value in values))
    Console().print(table)
