"""Datasets of labeled images, and their split into training and validation sets."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from loguru import logger

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.image_io import (
    binarize_mask,
    find_images,
    list_gray_values,
    read_image,
    read_image_shape,
    read_label_image,
)
from engines.labels import label_files
from engines.labels.shapes import BACKGROUND, CRACK, DISTRACTOR, UNKNOWN, Shape, infer_crack_classes, rasterize_shapes

VALIDATION_MODULUS = 12  # One source image in this many is used for validation.
# A name prefix that more than this fraction of the images share denotes a sequence (road-1, road-2), not crops.
MAX_CROP_GROUP_FRACTION = 0.25

_RANK_PREFIX_PATTERN = re.compile(r"^\d+ ")  # added by `annotate`
_ROBOFLOW_SUFFIX_PATTERN = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))*\.rf\.[0-9a-z]+", re.IGNORECASE)
_CROP_SUFFIX_PATTERN = re.compile(r"(-\d{1,2}|_\d{1,4}_\d{1,4})$")  # NAME-2 or NAME_640_360


@dataclass(frozen=True)
class LabeledImage:
    """An image with a mask file or shapes. With neither, the image has no cracks."""

    image_path: Path
    mask_path: Path | None = None
    shapes: tuple[Shape, ...] = ()
    crack_classes: Collection[str] = ()  # the class names in `shapes` that denote cracks
    mask_value_map: Mapping[int, int] = field(default_factory=dict)  # multi-class mask value to label value

    def read_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the image, its uint8 label image (height, width), and the box-only cracks (box_count, 4)."""
        image = read_image(self.image_path)
        if self.mask_path is None:
            return image, *rasterize_shapes(self.shapes, self.crack_classes, image.shape)
        label_image = read_label_image(self.mask_path, image.shape)
        if self.mask_value_map:
            lookup_table = np.array([self.mask_value_map.get(value, BACKGROUND) for value in range(256)], np.uint8)
            label_image = lookup_table[label_image]
        elif not _has_label_values(label_image):
            label_image = binarize_mask(label_image, self.mask_path)
        return image, label_image, np.empty((0, 4))

    def is_empty(self) -> bool:
        """Return whether the image has no shape and no nonzero mask pixel."""
        if self.mask_path is None:
            return not self.shapes
        return not read_label_image(self.mask_path, read_image_shape(self.image_path)).any()


def _has_label_values(mask: np.ndarray) -> bool:
    """Return whether `mask` is a label image as `export` writes it. A binary mask is not, so that it is validated."""
    extra_values = set(list_gray_values(mask)) - {BACKGROUND, CRACK}
    return bool(extra_values) and extra_values <= {DISTRACTOR, UNKNOWN}


def _list_image_paths(directory: Path, excluded_directories: Collection[str]) -> list[Path]:
    excluded_names = {name.lower() for name in excluded_directories}
    return [
        path
        for path in find_images([directory])
        if excluded_names.isdisjoint(name.lower() for name in path.relative_to(directory).parts[:-1])
    ]


def _match_labels(directory: Path, image_paths: list[Path]) -> list[LabeledImage]:
    """Return the images that have labels. Precedence: an image's own label file, COCO, then a pre-annotation."""
    coco_images = label_files.index_coco_images(directory, image_paths)
    samples = []
    preannotation_count = 0
    for image_path in image_paths:
        label_path = label_files.find_label_file(image_path)
        is_preannotation = label_path is not None and label_files.is_preannotation(label_path)
        coco_image = coco_images.get(image_path.resolve())
        if coco_image and (label_path is None or is_preannotation):
            samples.append(LabeledImage(image_path, shapes=label_files.read_coco_shapes(coco_image, image_path)))
        elif label_path and label_path.suffix in label_files.SHAPE_READERS:
            samples.append(LabeledImage(image_path, shapes=label_files.read_shape_file(label_path, image_path)))
            preannotation_count += is_preannotation
        elif label_path:
            samples.append(LabeledImage(image_path, label_path))
    if samples and len(samples) < len(image_paths):
        logger.warning("{}: skipped {} images that have no label file", directory, len(image_paths) - len(samples))
    if preannotation_count:
        logger.warning(
            "{}: {} pre-annotations were never saved by an annotation tool, and are used as ground truth",
            directory,
            preannotation_count,
        )
    return samples


def _select_crack_classes(directory: Path, class_names: set[str], requested_classes: Collection[str]) -> set[str]:
    if not class_names:
        return set()
    if missing_classes := set(requested_classes) - class_names:
        logger.warning("{} has no class {}", directory, ", ".join(sorted(missing_classes)))
    crack_classes = class_names & set(requested_classes) if requested_classes else infer_crack_classes(class_names)
    if not crack_classes:
        raise InputError(
            f"{directory} has the classes {', '.join(sorted(class_names))}; select the cracks with --crack-class"
        )
    other_classes = ", ".join(sorted(class_names - crack_classes)) or "none"
    logger.info("{}: crack classes: {}; other classes: {}", directory, ", ".join(sorted(crack_classes)), other_classes)
    return crack_classes


def find_labeled_images(
    directory: Path,
    crack_classes: Collection[str] = (),
    mask_value_map: Mapping[int, int] | None = None,
    excluded_directories: Collection[str] = (),
) -> list[LabeledImage]:
    """Return the labeled images under `directory`.

    Args:
        crack_classes: The class names that denote cracks. By default they are inferred from the names.
        mask_value_map: For multi-class masks, the label value of each mask value.
        excluded_directories: Names of subdirectories to skip, case-insensitive.
    """
    image_paths = _list_image_paths(directory, (*label_files.MASK_DIRECTORY_NAMES, *excluded_directories))
    samples = _match_labels(directory, image_paths)
    if not samples:
        raise InputError(
            f"{directory} has no image with a mask or with COCO, Labelme, VOC or YOLO labels; "
            "pass crack-free images with --sound"
        )
    if not mask_value_map and all(sample.is_empty() for sample in samples):
        raise InputError(
            f"{directory}: the labels of all {len(samples)} images are empty. Export them again in a format that "
            "keeps polygons, such as COCO; or, if the images have no cracks, pass the directory with --sound"
        )
    class_names = {shape.name for sample in samples for shape in sample.shapes}
    crack_classes = _select_crack_classes(directory, class_names, crack_classes)
    return [replace(sample, crack_classes=crack_classes, mask_value_map=mask_value_map or {}) for sample in samples]


def find_crack_free_images(directory: Path, excluded_directories: Collection[str] = ()) -> list[LabeledImage]:
    """Return every image under `directory`, labeled as crack-free."""
    image_paths = _list_image_paths(directory, excluded_directories)
    if not image_paths:
        raise InputError(f"{directory} contains no image; --sound requires a directory of crack-free images")
    return [LabeledImage(image_path) for image_path in image_paths]


def _infer_source_names(samples: list[LabeledImage]) -> list[str]:
    """Return, for each sample, the name of the source image that it was cropped or augmented from."""
    stems = [
        _ROBOFLOW_SUFFIX_PATTERN.sub("", _RANK_PREFIX_PATTERN.sub("", sample.image_path.stem)) for sample in samples
    ]
    prefixes = [_CROP_SUFFIX_PATTERN.sub("", stem) for stem in stems]
    prefix_counts = Counter(prefixes)
    return [
        prefix if prefix_counts[prefix] <= MAX_CROP_GROUP_FRACTION * len(samples) else stem
        for stem, prefix in zip(stems, prefixes, strict=True)
    ]


def split_dataset(samples: list[LabeledImage]) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the training set and the validation set. All samples from one source image are in the same set.

    A hash of the source's name selects its set. If either set would be empty, the last source is the validation set.
    """
    source_names = _infer_source_names(samples)
    unique_names = sorted(set(source_names))
    validation_names = {
        name for name in unique_names if zlib.crc32(name.encode(errors="replace")) % VALIDATION_MODULUS == 0
    }
    if len(validation_names) in (0, len(unique_names)):
        validation_names = {unique_names[-1]} if len(unique_names) > 1 else set()
    training_set: list[LabeledImage] = []
    validation_set: list[LabeledImage] = []
    for sample, source_name in zip(samples, source_names, strict=True):
        (validation_set if source_name in validation_names else training_set).append(sample)
    return training_set, validation_set
