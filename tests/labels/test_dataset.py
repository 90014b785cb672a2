import base64
import json

import cv2
import numpy as np
import pytest

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.image_io import write_image
from engines.labels import labelme, voc
from engines.labels.dataset import LabeledImage, find_crack_free_images, find_labeled_images, split_dataset
from engines.labels.shapes import BACKGROUND, CRACK, DISTRACTOR, UNKNOWN, Shape, infer_crack_classes

VOC_XML = """<annotation verified="yes"><filename>other.jpg</filename><path>C:\\x\\other.jpg</path>
<size><width>200</width><height>100</height><depth>3</depth></size>
<object><name>D10</name><bndbox><xmin>20</xmin><ymin>40.0</ymin><xmax>180</xmax><ymax>60</ymax></bndbox></object>
<object><name>Repair</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>
</annotation>"""
BASE64_MASK = base64.b64encode(cv2.imencode(".png", np.ones((21, 161), np.uint8))[1]).decode()


def create_labelme_json(*shapes, **extra_fields):
    records = [{"label": name, "shape_type": kind, "points": points, **extra_fields} for name, kind, points in shapes]
    return json.dumps({"shapes": records, "imageHeight": 100, "imageWidth": 200}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("image_name", "file_contents"),
    [
        ("a.jpg", {"a.xml": VOC_XML}),
        ("JPEGImages/a.jpg", {"Annotations/a.xml": "\ufeff" + VOC_XML}),
        ("a.jpg", {"a.txt": "1 0.5 0.5 0.8 0.2\r\n0 0.1 0.1 0.1 0.1\r\n", "classes.txt": "dog\ncrack\n"}),
        ("a.jpg", {"a.txt": "0 0.5 0.5 0.8 0.2 0.93"}),
        ("images/val/a.jpg", {"labels/val/a.txt": "1 0.5 0.5 0.8 0.2\n", "data.yaml": "names: {0: hole, 1: crack}"}),
        ("a.jpg", {"a.json": create_labelme_json(("裂缝", "rectangle", [[180, 60], [20, 40]]))}),
    ],
)
def test_boxes_are_read_from_each_format(create_dataset, image_name, file_contents):
    (sample,) = find_labeled_images(create_dataset(image_name, file_contents))
    _, label_image, boxes = sample.read_arrays()
    assert np.allclose(boxes, [[20, 40, 180, 60]])
    assert label_image[50, 100] == UNKNOWN
    assert label_image[5, 5] == BACKGROUND


@pytest.mark.parametrize(
    "file_contents",
    [
        {"a.json": create_labelme_json(("crack", "polygon", [[20, 40], [180, 40], [180, 60], [20, 60]]))},
        {"a.json": create_labelme_json(("crack", "linestrip", [[20, 50], [100, 50], [180, 50]]))},
        {"a.json": create_labelme_json(("crack", "mask", [[20, 40], [180, 60]]), mask=BASE64_MASK)},
        {"a.txt": "0 0.1 0.4 0.9 0.4 0.9 0.6 0.1 0.6"},
    ],
)
def test_outlines_are_read_from_each_format(create_dataset, file_contents):
    (sample,) = find_labeled_images(create_dataset("a.jpg", file_contents))
    _, label_image, _ = sample.read_arrays()
    assert (label_image[50, 22:178] == CRACK).all()
    assert not label_image[:38].any()
    assert not label_image[63:].any()


def test_exported_label_image_keeps_unknown_and_distractor_pixels(create_dataset, tmp_path):
    label_image = np.zeros((100, 200), np.uint8)
    label_image[:5] = CRACK
    label_image[10:15] = DISTRACTOR
    label_image[20:] = UNKNOWN
    write_image(tmp_path / "masks" / "a.png", label_image)
    (sample,) = find_labeled_images(create_dataset("images/a.jpg", {}))
    assert np.array_equal(sample.read_arrays()[1], label_image)


@pytest.mark.parametrize(
    ("file_contents", "expected_message"),
    [
        ({}, "no image with a mask"),
        ({"a.json": "{"}, r"a\.json is not a valid"),
        ({"a.xml": VOC_XML.replace("200", "400")}, "annotated on 400x100"),
        ({"a.json": "[]"}, "not Labelme JSON"),
        ({"a.json": create_labelme_json(("crack", "polygon", []))}, "missing or non-finite coordinates"),
        ({"a.txt": "0 0,5 0,5 0,1 0,1"}, "line 1"),
        ({"a.txt": "0 .1 .1 .2 .2 .3 .3 .4"}, "line 1"),
        ({"a.txt": "0 .5 .5 .1 .1", "data.yaml": "nc: 1"}, r"data\.yaml is not"),
        ({"a.txt": "0 100 50 160 20"}, "line 1"),
        ({"a.txt": "0 .5 .5 .1 .1\n1 .5 .5 .1 .1"}, "--crack-class"),
    ],
)
def test_invalid_labels_raise_an_error_with_the_reason(create_dataset, file_contents, expected_message):
    with pytest.raises(InputError, match=expected_message):
        find_labeled_images(create_dataset("a.jpg", file_contents))


@pytest.mark.parametrize(
    "file_contents",
    [
        {"labels/a.txt": "\n"},
        {"images/a.json": create_labelme_json()},
        {"images/a.xml": "<annotation/>"},
        {"masks/a.png": cv2.imencode(".png", np.zeros((100, 200), np.uint8))[1].tobytes()},
        {"coco.json": '{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [], "categories": []}'},
    ],
)
def test_dataset_with_only_empty_labels_is_rejected(create_dataset, file_contents):
    with pytest.raises(InputError, match=r"are empty.*--sound"):
        find_labeled_images(create_dataset("images/a.jpg", file_contents))


def test_empty_label_among_others_marks_a_crack_free_image(create_dataset):
    create_dataset("a.jpg", {"a.txt": ""})
    samples = find_labeled_images(create_dataset("b.jpg", {"b.txt": "0 .5 .5 .1 .1"}))
    assert [len(sample.shapes) for sample in samples] == [0, 1]


@pytest.mark.parametrize(
    ("class_names", "expected_classes"),
    [
        ({"Crack", "sealed crack", "non-crack", "D20", "D40"}, {"Crack", "D20"}),
        ({"unsealed crack", "uncracked", "longitudinal marking"}, {"unsealed crack"}),
        ({"fissure", "shadow"}, {"fissure"}),
        ({"pothole", "repair"}, set()),
    ],
)
def test_infer_crack_classes_excludes_distractors(class_names, expected_classes):
    assert infer_crack_classes(class_names) == expected_classes


@pytest.mark.parametrize(
    "name_template",
    [
        "p{source}x_{copy}41_1.jpg",
        "p{source}x_jpg.rf.{source:016x}{copy:016x}.jpg",
        "p{source}x_{copy}41_1_JPG.rf.{copy:032x}.jpg",
        "p{source}x_png_jpg.rf.{copy:032x}_jpg.rf.{copy:032x}.jpg",
        "{copy}{source} p{source}x-{copy}_jpg.rf.{copy:032x}.jpg",
    ],
)
def test_split_keeps_copies_of_a_source_image_in_one_set(tmp_path, name_template):
    source_by_path = {
        tmp_path / name_template.format(source=source, copy=copy): source for source in range(60) for copy in range(3)
    }
    training_set, validation_set = split_dataset([LabeledImage(path) for path in source_by_path])
    assert 0 < len(validation_set) < len(training_set)
    training_sources = {source_by_path[sample.image_path] for sample in training_set}
    assert training_sources.isdisjoint(source_by_path[sample.image_path] for sample in validation_set)


def test_split_treats_a_numbered_sequence_as_separate_sources(tmp_path):
    training_set, validation_set = split_dataset([LabeledImage(tmp_path / f"road-{index}.jpg") for index in range(120)])
    assert 0 < len(validation_set) < len(training_set) / 4


def test_excluded_directories_are_skipped_in_any_letter_case(create_dataset):
    create_dataset("train/a.jpg", {})
    samples = find_crack_free_images(create_dataset("Test/b.jpg", {}), ("test",))
    assert [sample.image_path.name for sample in samples] == ["a.jpg"]


def test_inverted_mask_is_rejected(create_dataset, tmp_path):
    write_image(tmp_path / "Masks" / "a.png", 255 - 255 * np.eye(100, 200, dtype=np.uint8))
    (sample,) = find_labeled_images(create_dataset("Images/a.jpg", {}))
    with pytest.raises(InputError, match="white cracks on"):
        sample.read_arrays()


def test_reserved_labelme_classes_overwrite_earlier_shapes(create_dataset):
    squares = [("裂缝", 10, 90), ("_background_", 20, 80), ("__ignore__", 40, 60)]
    shapes = [(name, "polygon", [[low, low], [high, low], [high, high], [low, high]]) for name, low, high in squares]
    (sample,) = find_labeled_images(create_dataset("a.jpg", {"a.json": create_labelme_json(*shapes)}))
    assert sample.read_arrays()[1][50, [15, 30, 50]].tolist() == [CRACK, BACKGROUND, UNKNOWN]


@pytest.mark.parametrize(("saved_files", "expected_kind"), [({}, "polygon"), ({"a.xml": VOC_XML}, "box")])
def test_saved_file_takes_precedence_over_a_preannotation(create_dataset, saved_files, expected_kind):
    polygon = Shape("crack", "polygon", np.array([[0, 0], [9, 0], [9, 9]]))
    preannotations = {
        "a.json": labelme.serialize_shapes([polygon], "a.jpg", (100, 200)),
        "a.xml": voc.serialize_shapes([], "a.jpg", (100, 200)),
    }
    (sample,) = find_labeled_images(create_dataset("a.jpg", preannotations | saved_files))
    assert sample.shapes[0].kind == expected_kind
