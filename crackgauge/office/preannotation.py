"""Model-generated annotations for manual correction, ranked by descending uncertainty."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from calibration.rig import Rig
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.parallel import map_in_order
from edge.measure.extraction import render_reported_mask
from edge.measure.pipeline import Measurement, measure_frame
from engines.labels import labelme, voc
from engines.labels.shapes import Shape
from engines.segmentation import Segmenter
from engines.training.metrics import extract_boxes

MIN_PROBABILITY_UINT8 = 25  # Pixels at or below about 0.1 do not contribute to the uncertainty.
SMOOTHING_PIXEL_COUNT = 500  # Prevents a few uncertain pixels in a crack-free image from ranking first.
POLYGON_TOLERANCE_PX = 0.9
MIN_POLYGON_VERTEX_COUNT = 3


@dataclass(frozen=True)
class Preannotation:
    image_path: Path
    image_shape: tuple[int, int]  # (rows, columns)
    uncertainty: float  # 0 to 1.
    polygons: list[Shape]
    boxes: list[Shape]


def preannotate_images(image_paths: Sequence[Path], segmenter: Segmenter, output_directory: Path) -> list[InputError]:
    """Copy each image, prefixed with its rank, and write its Labelme and VOC files. Return the per-image errors."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise SetupError(f"{output_directory} is not empty and may hold corrected labels; choose another directory")
    pending_results = map_in_order(partial(_preannotate_image, segmenter), image_paths)
    results = list(tqdm(pending_results, total=len(image_paths), leave=False, disable=None))
    preannotations = [result for result in results if isinstance(result, Preannotation)]
    preannotations.sort(key=lambda preannotation: -preannotation.uncertainty)
    output_directory.mkdir(parents=True, exist_ok=True)
    digit_count = len(str(len(preannotations)))
    for rank, preannotation in enumerate(preannotations, 1):
        _write_preannotation(preannotation, output_directory / f"{rank:0{digit_count}} {preannotation.image_path.name}")
    return [result for result in results if isinstance(result, InputError)]


def _preannotate_image(segmenter: Segmenter, image_path: Path) -> Preannotation | InputError:
    try:
        measurement = measure_frame(read_image(image_path), Rig(), segmenter)
    except InputError as error:
        return error
    mask = render_reported_mask(measurement.segmentation, measurement.cracks, measurement.shape)
    boxes = [Shape("crack", "box", box.reshape(2, 2)) for box in extract_boxes(mask)]
    return Preannotation(image_path, measurement.shape, _compute_uncertainty(measurement), _trace_polygons(mask), boxes)


def _write_preannotation(preannotation: Preannotation, output_path: Path) -> None:
    shutil.copyfile(preannotation.image_path, output_path)
    labelme_text = labelme.serialize_shapes(preannotation.polygons, output_path.name, preannotation.image_shape)
    voc_text = voc.serialize_shapes(preannotation.boxes, output_path.name, preannotation.image_shape)
    output_path.with_suffix(".json").write_text(labelme_text, "utf-8")
    output_path.with_suffix(".xml").write_text(voc_text, "utf-8")


def _compute_uncertainty(measurement: Measurement) -> float:
    """Return the smoothed mean of 4p(1 - p) over the candidate crack pixels."""
    probability_map = measurement.segmentation.probability
    if probability_map is None:
        return 0.0
    probabilities = probability_map[probability_map > MIN_PROBABILITY_UINT8] / 255
    return float((4 * probabilities * (1 - probabilities)).sum() / (len(probabilities) + SMOOTHING_PIXEL_COUNT))


def _trace_polygons(mask: np.ndarray) -> list[Shape]:
    """Convert `mask` to polygons. Labelme has no holes, so each hole is first opened upward, in place."""
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [contour for index, contour in enumerate(contours) if hierarchy[0, index, 3] >= 0]  # Index 3: the parent.
    for hole in holes:
        top_x, top_y = hole[hole[:, 0, 1].argmin(), 0]
        column_above = mask[top_y::-1, top_x]
        first_background_index = np.argmin(np.append(column_above, 0))
        column_above[:first_background_index] = 0
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(contour, POLYGON_TOLERANCE_PX, closed=True)[:, 0] for contour in contours)
    return [Shape("crack", "polygon", polygon) for polygon in polygons if len(polygon) >= MIN_POLYGON_VERTEX_COUNT]
