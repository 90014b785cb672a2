"""Added, split and rejected cracks, from the editor to the exports and the training labels."""

import json

import cv2
import numpy as np
import pytest

from crackgauge.office.crack_editor import CrackEditor
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.errors import SetupError
from edge.store.reader import Store
from edge.store.road_image import RoadWindow
from tests.support.road_image_factory import create_road_tiles

DRAWN_POINTS_M = np.array([(-0.5, 30.0), (0.7, 30.0)])


def load_survey(office_cli):
    store = Store(office_cli.store)
    return SurveyData(store, store.surveys()[0])


@pytest.fixture
def survey_data(office_cli):
    """Two transverse cracks, a 15 m crack in two segments, and an undetected dark line at 30 m."""
    make_crack = office_cli.make_crack
    cracks = [
        make_crack(10, 4.0, 1.6, end_widths_mm=(2.0, 6.0)),
        make_crack(12, 4.0, 0.4, offset_m=0.6),
        make_crack(14, 4.0, 10.0, "longitudinal", crack_id="long"),
        make_crack(24, 4.0, 5.0, "longitudinal", crack_id="long", segment=1),
    ]
    gray_image = np.full((8000, 400), 140, np.uint8)
    gray_image[1998:2002, 100:340] = 20
    office_cli.write_survey("s1", cracks, 100.0, records=create_road_tiles(gray_image, 0, -1, 5))
    return load_survey(office_cli)


def export_masks(office_cli):
    assert office_cli.run_command("export", "--labels", office_cli.directory / "labels").exit_code == 0
    return sorted(office_cli.directory.glob("labels/masks/*.png"))


def test_added_crack_is_in_exports_and_labels_until_undone(office_cli, survey_data):
    editor = CrackEditor()
    initial_rows = office_cli.export_rows()
    editor.add_crack(survey_data, DRAWN_POINTS_M, 20.0)
    feature = office_cli.export_features()[-1]
    row = feature["properties"]
    assert (row["origin"], row["review"], row["type"]) == ("added", "accepted", "transverse")
    assert (row["length_mm"], row["width_mean_mm"], row["width_uncertainty_mm"]) == (1200, 20, 5)
    expected_coordinates = [office_cli.locate_east(30, -right_m) for right_m in (-0.5, 0.7)]
    assert np.allclose(feature["geometry"]["coordinates"], expected_coordinates, rtol=0, atol=1e-7)
    assert office_cli.export_rows("sections")[0]["crack_m"] == pytest.approx(18.2)
    assert sum(row["crack_m"] or 0 for row in office_cli.export_rows("zones")) == pytest.approx(18.2, abs=0.01)
    assert sum(row["seal_m"] for row in office_cli.export_rows("work-order")) == pytest.approx(17.8, abs=0.2)
    for suffix in ("gpkg", "shp", "kml", "csv", "xlsx", "parquet"):
        assert (
            "4 in 5 segments" in office_cli.run_command("export", "--out", office_cli.directory / f"a.{suffix}").stderr
        )

    (mask_path,) = export_masks(office_cli)
    mask = cv2.imread(str(mask_path), cv2.IMREAD_UNCHANGED)
    image = cv2.imread(str(office_cli.directory / "labels/images" / f"{mask_path.stem}.jpg"), cv2.IMREAD_GRAYSCALE)
    assert np.median(image[mask == 255]) < 40 < 120 < image[mask == 0].min()

    editor.undo_action()
    assert (office_cli.export_rows(), export_masks(office_cli)) == (initial_rows, [])


def test_split_parts_have_local_widths_and_separate_labels(office_cli, survey_data):
    editor = CrackEditor()
    editor.decide_crack(survey_data, 1, "accepted", None, None)
    (parent_mask_path,) = export_masks(office_cli)
    action = editor.split_crack(survey_data, 1, RoadWindow(9, 11, -1, 0))
    editor.decide_crack(survey_data, action.row_id, "rejected", "joint", None)
    rows = [row for row in office_cli.export_rows("cracks", "--uncounted") if row["origin"] == "split"]
    assert sorted((row["width_mean_mm"], row["length_mm"], row["review"]) for row in rows) == [
        (3, 800, "rejected"),
        (5, 800, "accepted"),
    ]
    mask_paths = export_masks(office_cli)
    assert parent_mask_path not in mask_paths
    assert sorted(cv2.imread(str(path)).max() for path in mask_paths) == [128, 255]
    editor.undo_action()
    editor.undo_action()
    assert export_masks(office_cli) == [parent_mask_path]


@pytest.mark.parametrize("seed", range(3))
def test_repeated_splits_conserve_length_and_add_one_crack_each(office_cli, survey_data, seed):
    editor = CrackEditor()
    row_id = 3
    for to_m in np.sort(np.random.default_rng(seed).choice(range(15, 29), 3, replace=False))[::-1]:
        row_id = editor.split_crack(survey_data, row_id, RoadWindow(0, to_m + 0.5, -1, 1)).row_id
    (section,) = office_cli.export_rows("sections")
    assert (section["cracks"], section["crack_m"]) == (6, pytest.approx(17.0))


def test_latest_of_two_concurrent_splits_applies(office_cli, survey_data):
    other_survey_data = load_survey(office_cli)
    assert len(other_survey_data.cracks) == 4
    CrackEditor().split_crack(survey_data, 1, RoadWindow(9, 11, -1, 0))
    CrackEditor().split_crack(other_survey_data, 1, RoadWindow(9, 11, -1, 0.4))
    assert sorted(row["length_mm"] for row in office_cli.export_rows() if row["origin"] == "split") == [400, 1200]


def test_stretch_is_rejected_in_one_file_and_undo_restores_earlier_decisions(office_cli, survey_data):
    editor = CrackEditor()
    editor.decide_crack(survey_data, 1, "accepted", None, "block")
    initial_rows = office_cli.export_rows()
    assert editor.reject_stretch(survey_data, RoadWindow(5, 20, -1, 1), "sealed").description.startswith("2 cracks")
    assert [row["crack_id"] for row in office_cli.export_rows()] == ["long", "long"]
    assert len(export_masks(office_cli)) == 2
    paths = sorted(office_cli.store.glob("corrections/s1/*"))
    assert [json.loads(path.read_text())["version"] for path in paths] == [1, 2]
    editor.undo_action()
    assert office_cli.export_rows() == initial_rows


def test_manual_cracks_survive_reprocessing_without_duplicates(office_cli, survey_data):
    editor = CrackEditor()
    editor.add_crack(survey_data, DRAWN_POINTS_M, 20.0)
    editor.add_crack(survey_data, np.array([(-0.2, 35), (0.2, 35)]), 5.0)
    editor.split_crack(survey_data, 1, RoadWindow(9, 11, -1, 0))
    make_crack = office_cli.make_crack
    cracks = [make_crack(35, 4.0, 1.9), make_crack(30, 4.0, 1.0, offset_m=0.1), make_crack(10, 4.0, 1.6)]
    office_cli.write_survey("s1", cracks, 100.0, source="reprocess")
    assert sorted((row["chainage_m"], row["origin"]) for row in office_cli.export_rows()) == [
        (10, "split"),
        (10, "split"),
        (30, "added"),
        (35, "detected"),
    ]


def test_invalid_action_saves_nothing(office_cli, survey_data):
    editor = CrackEditor()
    for action, arguments, message in (
        (editor.add_crack, (DRAWN_POINTS_M, 0.0), "width is 0 mm"),
        (editor.add_crack, (DRAWN_POINTS_M[[0, 0]], 5.0), "length is 0 mm"),
        (editor.add_crack, (DRAWN_POINTS_M * 2, 5.0), "outside the road image"),
        (editor.split_crack, (1, RoadWindow(0, 99, -2, 2)), "not all of it"),
        (editor.reject_stretch, (RoadWindow(5, 11, 0, 1), "joint"), "entirely inside"),
        (editor.decide_crack, (1, "removed", None, None), "not a decision"),
    ):
        with pytest.raises(SetupError, match=message):
            action(survey_data, *arguments)
    assert not (office_cli.store / "corrections").exists()
