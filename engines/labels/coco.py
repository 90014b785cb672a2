"""COCO JSON files, each of which labels many images with polygons, run-length encoded (RLE) masks or boxes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from engines.labels.shapes import Shape, check_image_shape

# Compressed RLE stores each signed integer as characters of five value bits and a continuation bit, low bits first.
RLE_CHARACTER_OFFSET = 48
RLE_VALUE_BIT_COUNT = 5
RLE_VALUE_MASK = 0x1F
RLE_SIGN_BIT = 0x10
RLE_CONTINUATION_BIT = 0x20
RLE_ABSOLUTE_RUN_COUNT = 3  # Each later run is stored as its difference from the run two positions before it.


@dataclass(frozen=True)
class CocoImage:
    """The records of one image in a COCO file."""

    label_path: Path
    record: dict[str, Any]
    annotations: list[dict[str, Any]]
    class_names: dict[Any, str]  # by category id

    def find_image_path(self) -> Path | None:
        """Return the existing file that `file_name` refers to in the layouts of COCO, CVAT, FiftyOne or Roboflow."""
        root = self.label_path.parent
        if root.name.lower() == "annotations":
            root = root.parent
        split_name = self.label_path.stem.rpartition("_")[2]  # "train" in instances_train.json
        directories = (root / "images" / split_name, root / split_name, root, root / "images", root / "data")
        stored_path = PureWindowsPath(self.record["file_name"])  # It accepts both separators.
        # An absolute path refers to the annotator's machine, so only its file name applies.
        relative_paths = [stored_path.name] if stored_path.anchor else [stored_path.as_posix(), stored_path.name]
        candidates = (directory / relative_path for relative_path in relative_paths for directory in directories)
        return next(filter(Path.is_file, candidates), None)

    def read_shapes(self, image_shape: tuple[int, int]) -> Iterator[Shape]:
        """Yield the shapes for an image of `image_shape`, which is (height, width)."""
        annotated_height = int(self.record.get("height") or image_shape[0])
        annotated_width = int(self.record.get("width") or image_shape[1])
        check_image_shape((annotated_height, annotated_width), image_shape)
        for annotation in self.annotations:
            category_id = annotation["category_id"]
            if category_id not in self.class_names:
                raise ValueError(f"category_id {category_id!r} is not listed in 'categories'")
            yield from _convert_annotation(annotation, self.class_names[category_id], image_shape)


def decompress_run_lengths(encoded: str) -> list[int]:
    """Decode the `counts` string of a compressed RLE mask."""
    run_lengths: list[int] = []
    value = 0
    bit_count = 0
    for character in encoded:
        code = ord(character) - RLE_CHARACTER_OFFSET
        value |= (code & RLE_VALUE_MASK) << bit_count
        bit_count += RLE_VALUE_BIT_COUNT
        if code & RLE_CONTINUATION_BIT:
            continue
        if code & RLE_SIGN_BIT:
            value -= 1 << bit_count
        if len(run_lengths) >= RLE_ABSOLUTE_RUN_COUNT:
            value += run_lengths[-2]
        run_lengths.append(value)
        value = 0
        bit_count = 0
    return run_lengths


def _decode_rle(rle: dict[str, Any], image_shape: tuple[int, int]) -> np.ndarray:
    """Return the (x, y) of each foreground pixel. Runs alternate, background first, in column-major order."""
    height, width = rle["size"]
    check_image_shape((height, width), image_shape)
    run_lengths = decompress_run_lengths(rle["counts"]) if isinstance(rle["counts"], str) else rle["counts"]
    if sum(run_lengths) != height * width or min(run_lengths) < 0:
        raise ValueError(f"the run lengths of an RLE mask do not add up to its {width}x{height} px")
    flat_mask = np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)
    columns, rows = np.divmod(np.flatnonzero(flat_mask), height)
    return np.column_stack([columns, rows]).astype(np.int32)


def _convert_annotation(annotation: dict[str, Any], class_name: str, image_shape: tuple[int, int]) -> Iterator[Shape]:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        points = _decode_rle(segmentation, image_shape)
        if len(points):
            yield Shape(class_name, "pixels", points)
    elif polygons := list(filter(None, segmentation or ())):
        for coordinates in polygons:
            # Subtracting 0.5 converts from pixel-corner to pixel-center coordinates.
            yield Shape(class_name, "polygon", np.array(coordinates, float).reshape(-1, 2) - 0.5)
    else:
        left, top, width, height = map(float, annotation["bbox"])
        yield Shape(class_name, "box", np.array([[left, top], [left + width, top + height]]))


def read_images(path: Path) -> list[CocoImage]:
    """Return the images that the COCO file at `path` labels, or an empty list if it is another kind of JSON file."""
    content = path.read_bytes()
    try:
        document = json.loads(content)
    except ValueError:
        if b'"file_name"' in content:  # a damaged COCO file
            raise
        return []
    if not isinstance(document, dict) or not {"images", "annotations", "categories"} <= document.keys():
        return []
    class_names = {category["id"]: str(category["name"]).strip() for category in document["categories"]}
    annotations_by_image_id = defaultdict(list)
    for annotation in document["annotations"]:
        annotations_by_image_id[annotation["image_id"]].append(annotation)
    if unknown_ids := annotations_by_image_id.keys() - {record["id"] for record in document["images"]}:
        raise ValueError(f"image_id {unknown_ids.pop()!r} is not listed in 'images'")
    return [
        CocoImage(path, record, annotations_by_image_id[record["id"]], class_names) for record in document["images"]
    ]
