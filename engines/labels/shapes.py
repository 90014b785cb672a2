"""Annotated shapes, and their rasterization to a label image."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

# The pixel values of a uint8 label image.
BACKGROUND = 0
DISTRACTOR = 64  # An object that resembles a crack, such as a joint or a shadow.
UNKNOWN = 128  # Excluded from losses and metrics.
CRACK = 255

PREANNOTATION_MARKER = "+crackgauge"  # `annotate` writes it in a field that annotation tools overwrite when they save.
LINE_THICKNESS = 2  # OpenCV renders this 3 px wide.
MAX_COORDINATE_PX = 1e5

_CRACK_CLASS_PATTERN = re.compile(r"crack|transverse|longitudinal|alligator|block|^D[012]\d$", re.IGNORECASE)
_DISTRACTOR_CLASS_PATTERN = re.compile(
    r"(?<!un)seal|repair|patch|joint|shadow|pothole|manhole|cover|marking|^D[45]\d$|^(no[nt]?|un)[\W_]*crack",
    re.IGNORECASE,
)
# Labelme's reserved classes. They overwrite the shapes that precede them.
_RESERVED_CLASS_VALUES = {"_background_": BACKGROUND, "__ignore__": UNKNOWN}


@dataclass(frozen=True)
class Shape:
    name: str  # the class name
    kind: Literal["box", "polygon", "line", "pixels"]
    points: np.ndarray  # (point_count, 2), as (x, y) in pixels; for a box, two opposite corners

    def __post_init__(self) -> None:
        if not self.points.size or not np.isfinite(self.points).all():
            raise ValueError(f"a shape of class {self.name!r} has missing or non-finite coordinates")


def check_image_shape(annotated_shape: tuple[int, int], image_shape: tuple[int, int]) -> None:
    """Raise ValueError if the (height, width) that a label file states is not that of its image."""
    if annotated_shape != image_shape:
        raise ValueError(
            f"it was annotated on {annotated_shape[1]}x{annotated_shape[0]} px, but the image is "
            f"{image_shape[1]}x{image_shape[0]} px; use the original image"
        )


def infer_crack_classes(class_names: Collection[str]) -> set[str]:
    """Return the classes with crack-like names, or else the only class that is not a known distractor."""
    candidate_names = {
        name
        for name in class_names
        if name not in _RESERVED_CLASS_VALUES and not _DISTRACTOR_CLASS_PATTERN.search(name)
    }
    if crack_classes := set(filter(_CRACK_CLASS_PATTERN.search, candidate_names)):
        return crack_classes
    return candidate_names if len(candidate_names) == 1 else set()


def _render_shape(label_image: np.ndarray, shape: Shape, value: int) -> None:
    points = np.clip(shape.points, -MAX_COORDINATE_PX, MAX_COORDINATE_PX).round().astype(np.int32)
    match shape.kind:
        case "box" if value in (CRACK, UNKNOWN):  # A box does not specify which of its pixels are crack.
            cv2.rectangle(label_image, points[0].tolist(), points[1].tolist(), UNKNOWN, cv2.FILLED)
        case "pixels":
            is_inside = ((points >= 0) & (points < label_image.shape[::-1])).all(axis=1)
            columns, rows = points[is_inside].T
            label_image[rows, columns] = value
        case "line":
            cv2.polylines(label_image, [points], False, value, LINE_THICKNESS)
        case "polygon":
            cv2.fillPoly(label_image, [points], value)


def rasterize_shapes(
    shapes: Iterable[Shape], crack_classes: Collection[str], image_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 label image (height, width) and the crack boxes (box_count, 4) as left, top, right, bottom."""
    label_image = np.zeros(image_shape[:2], np.uint8)
    class_values = {**_RESERVED_CLASS_VALUES, **dict.fromkeys(crack_classes, CRACK)}
    crack_boxes = []
    # Later shapes overwrite earlier ones, so distractors are rendered first, then boxes, then outlines.
    for shape in sorted(shapes, key=lambda shape: (shape.name in class_values, shape.kind != "box")):
        value = class_values.get(shape.name, DISTRACTOR)
        _render_shape(label_image, shape, value)
        if shape.kind == "box" and value == CRACK:
            crack_boxes.append(np.sort(shape.points, axis=0).ravel())
    return label_image, np.reshape(crack_boxes, (-1, 4))
