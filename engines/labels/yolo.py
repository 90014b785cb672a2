"""YOLO text files: one box or polygon per line, in coordinates normalized by the image size."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import yaml

from crackgauge_core.errors import InputError
from engines.labels.shapes import Shape

CLASS_FILE_NAMES = ("classes.txt", "obj.names", "data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
CLASS_FILE_SEARCH_DEPTH = 3  # the label file's directory and two ancestors
BOX_VALUE_COUNT = 4
MAX_OVERSHOOT = 0.5  # Normalized coordinates may be outside 0 to 1 by this much.


@lru_cache(maxsize=16)
def _parse_class_names(content: bytes, suffix: str) -> dict[int, str]:
    is_yaml = suffix in (".yaml", ".yml")
    names = yaml.safe_load(content)["names"] if is_yaml else content.decode("utf-8-sig").splitlines()
    indexed_names = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(class_index): str(name).strip() for class_index, name in indexed_names}


def _find_class_names(label_directory: Path) -> dict[int, str]:
    """Return the class names by index from the nearest class file, or an empty mapping if there is none."""
    for directory in (label_directory, *label_directory.parents)[:CLASS_FILE_SEARCH_DEPTH]:
        for path in filter(Path.is_file, (directory / name for name in CLASS_FILE_NAMES)):
            try:
                return _parse_class_names(path.read_bytes(), path.suffix)
            except (KeyError, TypeError, ValueError, yaml.YAMLError) as error:
                raise InputError(f"{path} is not a list of class names in UTF-8: {error}") from None
    return {}


def _parse_line(line: str) -> tuple[int, np.ndarray]:
    """Return the class index and the normalized value pairs, shape (pair_count, 2), or raise ValueError."""
    class_index, *values = map(float, line.split())
    if len(values) == BOX_VALUE_COUNT + 1:  # A predicted box ends with its confidence.
        values.pop()
    is_in_range = all(-MAX_OVERSHOOT <= value <= 1 + MAX_OVERSHOOT for value in values)
    if not class_index.is_integer() or len(values) < BOX_VALUE_COUNT or not is_in_range:
        raise ValueError(line)
    return int(class_index), np.reshape(values, (-1, 2))


def read_shapes(path: Path, image_shape: tuple[int, int]) -> Iterator[Shape]:
    """Yield the file's shapes for an image of `image_shape`, which is (height, width)."""
    class_names = _find_class_names(path.absolute().parent)
    for line_number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        try:
            class_index, normalized_pairs = _parse_line(line)
        except ValueError:
            raise ValueError(
                f"line {line_number} is not a class index followed by a box or polygon with coordinates from 0 to 1"
            ) from None
        class_name = class_names.get(class_index, str(class_index))
        pairs_px = normalized_pairs * image_shape[::-1]
        if pairs_px.size == BOX_VALUE_COUNT:
            center, size = pairs_px
            yield Shape(class_name, "box", np.array([center - size / 2, center + size / 2]))
        else:
            yield Shape(class_name, "polygon", pairs_px - 0.5)  # from pixel-corner to pixel-center coordinates
