"""Labelme JSON files. An `image_shape` is (height, width)."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crackgauge_core.imaging.image_io import decode_image
from engines.labels.shapes import PREANNOTATION_MARKER, Shape, check_image_shape

CIRCLE_VERTEX_COUNT = 32


def _convert_circle_to_polygon(center: np.ndarray, boundary_point: np.ndarray) -> np.ndarray:
    """Return the vertices of a polygon that approximates the circle, shape (CIRCLE_VERTEX_COUNT, 2)."""
    radius_px = np.hypot(*(boundary_point - center))
    angles_rad = 2 * np.pi * np.arange(CIRCLE_VERTEX_COUNT) / CIRCLE_VERTEX_COUNT
    return center + radius_px * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])


def read_shapes(path: Path, image_shape: tuple[int, int]) -> Iterator[Shape]:
    """Yield the file's shapes. Point annotations and empty masks are skipped."""
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or "shapes" not in document:
        raise ValueError("it is not Labelme JSON, which has a 'shapes' key")
    annotated_height = int(document.get("imageHeight") or image_shape[0])
    annotated_width = int(document.get("imageWidth") or image_shape[1])
    check_image_shape((annotated_height, annotated_width), image_shape)
    for record in document["shapes"]:
        class_name = str(record["label"]).strip()
        points = np.array(record["points"], float).reshape(-1, 2)
        match record.get("shape_type") or "polygon":
            case "polygon" | "oriented_rectangle":
                yield Shape(class_name, "polygon", points)
            case "line" | "linestrip":
                yield Shape(class_name, "line", points)
            case "rectangle":
                yield Shape(class_name, "box", np.array([points.min(axis=0), points.max(axis=0)]))
            case "circle":
                yield Shape(class_name, "polygon", _convert_circle_to_polygon(points[0], points[1]))
            case "mask":
                mask = decode_image(base64.b64decode(record["mask"]))
                if mask.any():
                    rows, columns = np.nonzero(mask)[:2]
                    top_left = points.min(axis=0).astype(int)
                    yield Shape(class_name, "pixels", np.column_stack([columns, rows]) + top_left)


def serialize_shapes(polygons: list[Shape], image_name: str, image_shape: tuple[int, int]) -> str:
    """Return the content of a pre-annotation file with `polygons`."""
    records = [
        {"label": shape.name, "points": shape.points.tolist(), "group_id": None, "shape_type": "polygon", "flags": {}}
        for shape in polygons
    ]
    document: dict[str, object] = {
        "version": f"5.5.0{PREANNOTATION_MARKER}",
        "flags": {},
        "shapes": records,
        "imagePath": image_name,
        "imageData": None,
        "imageHeight": image_shape[0],
        "imageWidth": image_shape[1],
    }
    return json.dumps(document, indent=1)
