import json
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from crackgauge_core.errors import InputError
from engines.labels import labelme
from engines.labels.coco import CocoImage
from engines.labels.dataset import find_labeled_images
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN

POLYGON = {"segmentation": [[20.5, 40.5, 180.5, 40.5, 180.5, 60.5, 20.5, 60.5]]}
# From pycocotools.mask.encode, for rows 40:60 of columns 20:24 and rows 50:53 of columns 24:26.
COMPRESSED_RLE = {"size": [100, 200], "counts": "ho1d0`200000:_O70Vn`0"}


def create_coco_json(*annotations, file_name="a.jpg", width=200):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": width, "height": 100}],
            "annotations": [{"image_id": 7, "category_id": 1, **annotation} for annotation in annotations],
            "categories": [{"id": 0, "name": "road-defects"}, {"id": 1, "name": "crack"}, {"id": 2, "name": "joint"}],
        }
    )


def read_sample(directory):
    (sample,) = find_labeled_images(directory)
    _, label_image, boxes = sample.read_arrays()
    return label_image, boxes


@pytest.mark.parametrize(
    ("image_name", "json_name", "file_name", "subdirectory"),
    [
        ("valid/a.jpg", "valid/_annotations.coco.json", "a.jpg", ""),
        ("images/a.jpg", "annotations/instances_default.json", "a.jpg", ""),
        ("images/default/a.jpg", "annotations/instances_default.json", "a.jpg", "images/default"),
        ("val2017/a.jpg", "annotations/instances_val2017.json", "a.jpg", "val2017"),
        ("data/a.jpg", "labels.json", "a.jpg", ""),
        ("images/east/a.jpg", "result.json", "images\\east\\a.jpg", ""),
        ("images/a.jpg", "result.json", "C:\\survey\\a.jpg", ""),
    ],
)
def test_polygons_are_read_from_each_layout(create_dataset, image_name, json_name, file_name, subdirectory):
    files = {json_name: create_coco_json(POLYGON, file_name=file_name), "unrelated.json": "not JSON"}
    label_image, _ = read_sample(create_dataset(image_name, files) / subdirectory)
    expected = np.zeros((100, 200), np.uint8)
    expected[40:61, 20:181] = CRACK
    assert np.array_equal(label_image, expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_with_a_byte_order_mark_is_read(create_dataset, encoding):
    label_image, _ = read_sample(create_dataset("a.jpg", {"coco.json": create_coco_json(POLYGON).encode(encoding)}))
    assert label_image[50, 100] == CRACK


def test_equal_file_names_in_two_splits_have_separate_labels(create_dataset):
    create_dataset("train/a.jpg", {"annotations/instances_train.json": create_coco_json(POLYGON)})
    directory = create_dataset("val/a.jpg", {"annotations/instances_val.json": create_coco_json()})
    assert [len(sample.shapes) for sample in find_labeled_images(directory)] == [1, 0]


def test_coco_takes_precedence_over_a_preannotation(create_dataset):
    files = {"a.json": labelme.serialize_shapes([], "a.jpg", (100, 200)), "coco.json": create_coco_json(POLYGON)}
    label_image, _ = read_sample(create_dataset("a.jpg", files))
    assert label_image[50, 100] == CRACK


def test_compressed_rle_matches_pycocotools(create_dataset):
    files = {"coco.json": create_coco_json({"segmentation": COMPRESSED_RLE, "iscrowd": 1})}
    label_image, _ = read_sample(create_dataset("a.jpg", files))
    expected = np.zeros((100, 200), np.uint8)
    expected[40:60, 20:24] = CRACK
    expected[50:53, 24:26] = CRACK
    assert np.array_equal(label_image, expected)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_uncompressed_rle_round_trips(mask):
    run_lengths = [len(list(run)) for _, run in groupby([False, *mask.ravel("F")])]
    run_lengths[0] -= 1
    annotation = {"category_id": 1, "segmentation": {"size": mask.shape, "counts": run_lengths}}
    decoded_mask = np.zeros_like(mask)
    for shape in CocoImage(None, {}, [annotation], {1: "crack"}).read_shapes(mask.shape):
        decoded_mask[shape.points[:, 1], shape.points[:, 0]] = True
    assert np.array_equal(decoded_mask, mask)


def test_annotation_without_a_segmentation_is_a_box(create_dataset):
    content = create_coco_json({"segmentation": [], "bbox": [5, 10, 30, 20]}, {**POLYGON, "category_id": 2})
    label_image, boxes = read_sample(create_dataset("a.jpg", {"coco.json": content}))
    assert boxes.tolist() == [[5, 10, 35, 30]]
    assert label_image[20, 20] == UNKNOWN
    assert label_image[50, 100] == DISTRACTOR


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (create_coco_json(POLYGON)[:-30], r"coco\.json is not a valid"),
        (create_coco_json(POLYGON, width=400), r"a\.jpg, it was annotated on 400x100"),
        (create_coco_json({**POLYGON, "category_id": 9}), "category_id 9"),
        (create_coco_json({**POLYGON, "image_id": "7"}), "image_id '7'"),
        (create_coco_json({"segmentation": {"size": [100, 200], "counts": [5, 10**12]}}), "run lengths"),
        (create_coco_json({}), "'bbox' is missing"),
    ],
)
def test_invalid_file_raises_an_error_with_the_reason(create_dataset, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        find_labeled_images(create_dataset("a.jpg", {"coco.json": content}))
