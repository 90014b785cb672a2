"""Finds the label file of each image, and reads the shapes in any supported format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

from loguru import logger

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.image_io import read_image_shape
from engines.labels import coco, labelme, voc, yolo
from engines.labels.shapes import PREANNOTATION_MARKER, Shape

IMAGE_DIRECTORY_NAMES = {"images", "jpegimages", "imgs", "img", "photos"}
SHAPE_DIRECTORY_NAMES = ("labels", "Labels", "annotations", "Annotations")
MASK_DIRECTORY_NAMES = ("masks", "Masks", "SegmentationClass", *SHAPE_DIRECTORY_NAMES)
SHAPE_READERS = {".json": labelme.read_shapes, ".xml": voc.read_shapes, ".txt": yolo.read_shapes}
MASK_SUFFIXES = (".png", ".PNG", ".bmp", ".tif", ".jpg")
MAX_LABEL_BYTES = 256 << 20  # Labelme embeds the image.
MARKER_SEARCH_BYTES = 100


@contextmanager
def _guard_label_parsing(path: Path) -> Iterator[None]:
    """Check the size of the file at `path`, and convert any parsing error in the block to an InputError."""
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise ValueError(f"it exceeds the limit of {MAX_LABEL_BYTES >> 20} MB")
        yield
    except KeyError as error:
        raise InputError(f"{path} is not a valid label file: the key {error} is missing") from None
    except (ValueError, OverflowError, TypeError, AttributeError, IndexError, RecursionError, ParseError) as error:
        raise InputError(f"{path} is not a valid label file: {error}") from None


def is_preannotation(label_path: Path) -> bool:
    """Return whether `annotate` wrote the file and no annotation tool has saved it since."""
    with label_path.open("rb") as file:
        return PREANNOTATION_MARKER.encode() in file.read(MARKER_SEARCH_BYTES)


def _iterate_candidate_paths(image_path: Path) -> Iterator[Path]:
    """Yield possible label paths by priority: next to the image, then in siblings of its `images` directory."""
    for suffix in SHAPE_READERS:
        yield image_path.with_suffix(suffix)
    image_path = image_path.absolute()
    for image_directory in image_path.parents[:2]:
        if image_directory.name.lower() not in IMAGE_DIRECTORY_NAMES:
            continue
        relative_path = image_path.relative_to(image_directory)
        for directory_names, suffixes in (
            (MASK_DIRECTORY_NAMES, MASK_SUFFIXES),
            (SHAPE_DIRECTORY_NAMES, SHAPE_READERS),
        ):
            for directory_name in directory_names:
                for suffix in suffixes:
                    yield image_directory.with_name(directory_name) / relative_path.with_suffix(suffix)


def find_label_file(image_path: Path) -> Path | None:
    """Return the image's own mask or shape file. Any other file takes precedence over a pre-annotation."""
    return min(filter(Path.is_file, _iterate_candidate_paths(image_path)), key=is_preannotation, default=None)


def read_shape_file(label_path: Path, image_path: Path) -> tuple[Shape, ...]:
    """Read a file with one of the suffixes in SHAPE_READERS."""
    with _guard_label_parsing(label_path):
        return tuple(SHAPE_READERS[label_path.suffix](label_path, read_image_shape(image_path)))


def index_coco_images(directory: Path, image_paths: list[Path]) -> dict[Path, coco.CocoImage]:
    """Map resolved image paths to their COCO records.

    The COCO files are searched for under `directory`, and in `annotations` directories up to two levels above it.
    """
    directory = directory.resolve()
    json_paths = sorted(directory.rglob("*.json"))
    for ancestor in directory.parents[:2]:
        json_paths += sorted(ancestor.glob("annotations/*.json"))
    image_stems = {path.stem for path in image_paths}  # JSON files with these names are Labelme's.
    coco_images: dict[Path, coco.CocoImage] = {}
    for json_path in json_paths:
        if json_path.stem in image_stems or json_path.name.startswith(".") or not json_path.is_file():
            continue
        with _guard_label_parsing(json_path):
            located_images = [(image.find_image_path(), image) for image in coco.read_images(json_path)]
        for image_path, image in located_images:
            # If several files list an image, one that annotates it takes precedence.
            if image_path and (image.annotations or image_path.resolve() not in coco_images):
                coco_images[image_path.resolve()] = image
        if missing_names := [image.record["file_name"] for image_path, image in located_images if not image_path]:
            logger.warning("{}: {} images were not found, such as {}", json_path, len(missing_names), missing_names[0])
    return coco_images


def read_coco_shapes(coco_image: coco.CocoImage, image_path: Path) -> tuple[Shape, ...]:
    with _guard_label_parsing(coco_image.label_path):
        try:
            return tuple(coco_image.read_shapes(read_image_shape(image_path)))
        except ValueError as error:
            raise ValueError(f"for {image_path.name}, {error}") from None
