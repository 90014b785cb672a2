"""Pascal VOC XML files, as LabelImg writes them. An `image_shape` is (height, width)."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from engines.labels.shapes import PREANNOTATION_MARKER, Shape, check_image_shape

_BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")


def read_shapes(path: Path, image_shape: tuple[int, int]) -> Iterator[Shape]:
    """Yield the file's boxes."""
    root = ElementTree.fromstring(path.read_bytes().lstrip())
    if root.tag != "annotation":
        raise ValueError(f"it is not Pascal VOC: its root element is <{root.tag}>, not <annotation>")
    height, width = (round(float(root.findtext(f"size/{tag}") or 0)) for tag in ("height", "width"))
    if height and width:
        check_image_shape((height, width), image_shape)
    for element in root.iterfind("object"):
        coordinates = [float(element.findtext(f"bndbox/{tag}") or "nan") for tag in _BOX_TAGS]
        yield Shape(element.findtext("name", "").strip(), "box", np.reshape(coordinates, (2, 2)))


def _append_element(parent: ElementTree.Element, tag: str, **child_values: object) -> ElementTree.Element:
    """Append an element that has one child with text for each keyword argument."""
    element = ElementTree.SubElement(parent, tag)
    for child_tag, value in child_values.items():
        ElementTree.SubElement(element, child_tag).text = str(value)
    return element


def serialize_shapes(boxes: list[Shape], image_name: str, image_shape: tuple[int, int]) -> str:
    """Return the content of a pre-annotation file with `boxes`."""
    root = ElementTree.Element("annotation")
    _append_element(root, "source", database=f"Unknown{PREANNOTATION_MARKER}")
    ElementTree.SubElement(root, "filename").text = image_name
    _append_element(root, "size", width=image_shape[1], height=image_shape[0], depth=3)
    for box in boxes:
        element = _append_element(root, "object", name=box.name, pose="Unspecified", truncated=0, difficult=0)
        coordinates = dict(zip(_BOX_TAGS, map(round, box.points.ravel()), strict=True))
        _append_element(element, "bndbox", **coordinates)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")
