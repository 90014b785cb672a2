import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from crackgauge.office.compare import comparison as comparison_module
from crackgauge.office.compare.crack_points import sample_profiles
from crackgauge.office.crack_editor import CrackEditor
from crackgauge.office.selection import Selection
from crackgauge.office.survey_cache import SurveyCache
from edge.store.corrections import Correction, save_correction
from edge.store.reader import Store
from edge.store.records import pack_polylines
from edge.store.road_image import RoadWindow
from tests.support.survey_pairs import EARLIER_PASS, LATER_PASS, SPLIT_DATE, create_road, score_changes

LENGTH_M = 200
ROAD = create_road(200, LENGTH_M)
STABLE_ROAD = [replace(crack, change="unchanged") for crack in ROAD]


def write_passes(root, cracks=ROAD, length_m=LENGTH_M, earlier=EARLIER_PASS, later=LATER_PASS):
    earlier.write_survey(root, cracks, length_m)
    later.write_survey(root, cracks, length_m)


@pytest.fixture
def run_comparison(cli, tmp_path):
    """A function that compares the store in `tmp_path`, and returns the rows and the JSON summary."""

    def run_compare(*args, split_date=SPLIT_DATE):
        output_path = tmp_path / "changes.geojson"
        result = cli("compare", "--store", tmp_path, "--split-date", split_date, "--out", output_path, "--json", *args)
        assert result.exit_code == 0, result.stderr
        features = json.loads(output_path.read_text())["features"]
        assert all(feature["geometry"] for feature in features)
        return [feature["properties"] for feature in features], json.loads(result.stdout)

    return run_compare


def count_changes(rows):
    return Counter(row["change"] for row in rows)


def test_sampling_preserves_length_and_separates_polylines():
    corner = np.array([[0, 0, 2], [300, 0, 2], [300, 400, 4]])
    point = np.array([[5, 5, 1], [5, 5, 1]])
    profiles = [pack_polylines([corner, point, corner[:2] + 1000]), pack_polylines([corner[1:]])]
    points = sample_profiles(profiles, rows=np.array([0, 1]), from_m=np.array([10.0, 20.0]))
    assert np.bincount(points.rows, points.lengths_m) == pytest.approx([1.0, 0.4])
    assert points.xy_m[points.rows == 1].mean(axis=0) == pytest.approx([0.3, 20.2])
    assert points.widths_mm[points.rows == 1].mean() == pytest.approx(3)


@pytest.mark.parametrize("sign", [1, -1])
def test_two_years_with_gnss_offset_and_wander(run_comparison, tmp_path, monkeypatch, sign):
    monkeypatch.setattr(comparison_module, "CHUNK_LENGTH_M", 400)
    cracks = create_road(1000, 1000)
    write_passes(tmp_path, cracks, 1000, later=replace(LATER_PASS, sign=sign))
    rows, summary = run_comparison()
    scores = score_changes(cracks, rows)
    assert scores["matched"] >= 95
    assert min(scores[name] for name in ("new", "longer", "wider", "gone")) >= 90
    assert scores["falsely_changed"] <= 3
    assert len({row["crack_id"] for row in rows}) == len(rows)
    assert Counter(summary["changes"]) == count_changes(rows)
    assert summary["compared_m"] == pytest.approx(1000, rel=0.01)


def test_road_that_one_survey_did_not_observe_is_not_compared(run_comparison, tmp_path):
    earlier = replace(EARLIER_PASS, gaps_m=((40, 60),), view_width_m=1.6, width_noise_mm=0)
    earlier.write_survey(tmp_path, STABLE_ROAD, LENGTH_M)
    later = replace(LATER_PASS, gaps_m=((200, 215),), width_noise_mm=0)
    later.write_survey(tmp_path, [crack for crack in STABLE_ROAD if crack.points_m.imag.min() < 153], 150)
    rows, _ = run_comparison()
    assert count_changes(rows).keys() == {"unchanged", "not_compared"}
    assert {row["survey"] for row in rows if row["change"] == "not_compared"} == {"earlier", "later"}
    assert count_changes(rows)["unchanged"] > 50


def test_adjacent_lane_is_not_compared(run_comparison, tmp_path):
    EARLIER_PASS.write_survey(tmp_path, ROAD, LENGTH_M)
    LATER_PASS.write_survey(tmp_path, create_road(200, LENGTH_M, seed=1), LENGTH_M)
    rows, summary = run_comparison()
    assert count_changes(rows).keys() == {"not_compared"}
    assert (summary["compared_m"], summary["matched_pct"]) == (0, None)


@pytest.mark.parametrize(("lanes", "expected_change"), [(("1", "1"), "gone"), (("", ""), None), (("1", "2"), None)])
def test_resurfaced_road_is_compared_only_by_its_lane_label(run_comparison, tmp_path, lanes, expected_change):
    replace(EARLIER_PASS, lane=lanes[0]).write_survey(tmp_path, STABLE_ROAD, LENGTH_M)
    replace(LATER_PASS, lane=lanes[1]).write_survey(tmp_path, [], LENGTH_M)
    changes = count_changes(run_comparison()[0])
    assert changes.most_common(1)[0][0] == (expected_change or "not_compared")
    assert changes.keys() <= {expected_change, "not_compared"}


def test_another_camera_needs_the_full_width_uncertainty(run_comparison, tmp_path):
    write_passes(tmp_path, later=replace(LATER_PASS, vehicle="other van"))
    rows, _ = run_comparison()
    assert score_changes(ROAD, rows)["wider"] == 0
    assert min(row["width_change_uncertainty_mm"] or np.inf for row in rows) == pytest.approx(1.4 * 2**0.5, abs=0.01)


def test_noisy_widths_raise_the_uncertainty(run_comparison, tmp_path):
    write_passes(tmp_path, STABLE_ROAD, later=replace(LATER_PASS, width_noise_mm=0.6))
    assert score_changes(STABLE_ROAD, run_comparison()[0])["falsely_changed"] <= 3


@pytest.mark.parametrize("repeated_pass", [EARLIER_PASS, LATER_PASS], ids=["earlier", "later"])
def test_older_survey_of_the_same_side_adds_no_change(run_comparison, tmp_path, repeated_pass):
    write_passes(tmp_path)
    _, expected = run_comparison()
    older = replace(repeated_pass, survey_id="older", start_time=repeated_pass.start_time - timedelta(60))
    older.write_survey(tmp_path, ROAD, LENGTH_M)
    rows, summary = run_comparison()
    assert summary["changes"] == pytest.approx(expected["changes"], abs=2)
    assert summary["compared_m"] == pytest.approx(expected["compared_m"], abs=1)
    assert sum("older" in (row["survey"], row["before_survey"]) for row in rows) <= 2


def test_older_survey_fills_a_gap_of_the_latest(run_comparison, tmp_path):
    write_passes(tmp_path, earlier=replace(EARLIER_PASS, gaps_m=((50, 150),)))
    older = replace(EARLIER_PASS, survey_id="older", start_time=EARLIER_PASS.start_time - timedelta(60))
    older.write_survey(tmp_path, ROAD, LENGTH_M)
    rows, summary = run_comparison()
    assert summary["compared_m"] == pytest.approx(LENGTH_M, abs=2)
    assert summary["changes"]["gone"] == pytest.approx(sum(crack.change == "gone" for crack in ROAD), abs=1)
    assert sum(row["before_survey"] == "older" for row in rows if row["survey"] == "later") > 70


def test_filters_select_rows_and_do_not_affect_matching(run_comparison, tmp_path):
    write_passes(tmp_path)
    all_rows, _ = run_comparison()
    assert run_comparison("--min-width-mm", 6)[0] == [row for row in all_rows if row["width_mean_mm"] >= 6]


def test_rejected_crack_is_matched_in_the_earlier_survey_and_gone_in_the_later(run_comparison, tmp_path):
    write_passes(tmp_path, STABLE_ROAD)
    save_correction(tmp_path, Correction("earlier", "001", 11, "rejected", "joint"))
    save_correction(tmp_path, Correction("later", "001", 21, "rejected", "sealed"))
    change_by_id = {row["crack_id"]: row["change"] for row in run_comparison()[0]}
    assert (change_by_id["later-10"], change_by_id["earlier-20"]) == ("unchanged", "gone")
    assert "later-20" not in change_by_id


def test_section_totals_equal_the_true_lengths(run_comparison, tmp_path):
    write_passes(tmp_path, earlier=replace(EARLIER_PASS, gaps_m=((-1, 31),)))
    sections, _ = run_comparison("--table", "sections", "--section-m", 10)
    assert [section["before_m"] for section in sections[:3]] == [None] * 3
    assert sum(section["compared_m"] for section in sections) == pytest.approx(170, abs=1.5)

    def sum_true_lengths_m(is_later, changes):
        cracks = [crack.select_year(is_later) for crack in ROAD if crack.change in changes]
        return sum(0.005 * (crack.points_m.imag > 31).sum() for crack in cracks if crack)

    totals = {
        name: sum(section[name] for section in sections[3:]) for name in ("before_m", "after_m", "new_m", "gone_m")
    }
    persistent_changes = ("unchanged", "longer", "wider")
    assert totals["before_m"] == pytest.approx(sum_true_lengths_m(False, (*persistent_changes, "gone")), rel=0.04)
    assert totals["after_m"] == pytest.approx(sum_true_lengths_m(True, (*persistent_changes, "new")), rel=0.04)
    assert totals["new_m"] == pytest.approx(sum_true_lengths_m(True, ("new",)), rel=0.15)
    assert totals["gone_m"] == pytest.approx(sum_true_lengths_m(False, ("gone",)), rel=0.15)


def test_single_survey_is_rejected_with_the_cause(office_cli):
    office_cli.write_survey("s1")
    result = office_cli.run_command("compare", "--split-date", "2026-05-01", "--out", office_cli.directory / "a.csv")
    assert result.exit_code == 1
    assert "a comparison needs two surveys" in result.stderr


def test_two_passes_of_one_day_give_repeatability(run_comparison, cli, tmp_path):
    write_passes(
        tmp_path, STABLE_ROAD, later=replace(LATER_PASS, start_time=EARLIER_PASS.start_time + timedelta(hours=2))
    )
    result = cli("compare", "--store", tmp_path, "--split-date", "2025-05-01", "--out", tmp_path / "changes.csv")
    assert result.exit_code == 1
    assert "not after the last, 2025-05-01T02:00:00" in result.stderr
    _, summary = run_comparison("--section-m", 20, split_date="2025-05-01T01:00")
    assert summary["matched_pct"] >= 98
    assert summary["width_bias_mm"] == pytest.approx(0, abs=0.04)
    assert summary["width_sd_mm"] == pytest.approx(0.12 * 2**0.5, rel=0.3)
    assert 0 < summary["section_length_sd_pct"] < 2


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "shp", "kml", "xlsx", "parquet"])
def test_every_format_is_written_in_us_units(cli, tmp_path, suffix):
    write_passes(tmp_path, ROAD[:20], 30)
    output_path = tmp_path / f"changes.{suffix}"
    result = cli("compare", "--store", tmp_path, "--split-date", SPLIT_DATE, "--out", output_path, "--units", "us")
    assert result.exit_code == 0
    assert " ft\n" in result.stdout
    assert output_path.stat().st_size


def test_images_register_the_road_and_reveal_missed_detections(run_comparison, tmp_path):
    """No crack is detected in both years."""
    new_crack, missed_before, gone_crack, missed_after = create_road(4, 30, probabilities={"unchanged": 1})
    earlier = replace(EARLIER_PASS, wander_m=0)
    later = replace(LATER_PASS, wander_m=0, odometer_scale=1)
    earlier.write_survey(
        tmp_path, [gone_crack, missed_after], 30, earlier.render_tiles([missed_before, gone_crack, missed_after], 30)
    )
    later.write_survey(
        tmp_path, [new_crack, missed_before], 30, later.render_tiles([new_crack, missed_before, missed_after], 30)
    )
    rows, _ = run_comparison()
    assert [row["change"] for row in rows] == ["new", "unchanged", "gone", "unchanged"]
    assert rows[1]["change_reason"] == "detected once, images alike"


def test_added_and_split_cracks_are_compared(run_comparison, tmp_path):
    """The reviewer adds a missed crack and a new one to the later survey, and splits a third."""
    missed, new, *others = create_road(30, 30, probabilities={"unchanged": 1})[10:]
    earlier = replace(EARLIER_PASS, wander_m=0)
    later = replace(LATER_PASS, wander_m=0, odometer_scale=1)
    earlier.write_survey(tmp_path, [missed, *others], 30, earlier.render_tiles([missed, *others], 30))
    later.write_survey(tmp_path, others, 30, later.render_tiles([missed, new, *others], 30))
    survey_data = SurveyCache(Store(tmp_path), Selection()).surveys[1]
    editor = CrackEditor()
    for crack in (missed, new):
        points_m = later.to_survey(crack.points_m[::4])
        editor.add_crack(survey_data, np.column_stack([points_m.real, points_m.imag]), crack.width_mm)
    cracks = survey_data.cracks
    row = np.argmax((cracks.survey_to_m - cracks.survey_from_m)[: len(others)])
    editor.split_crack(survey_data, int(cracks.id[row]), RoadWindow(0, cracks.survey_chainage_m[row], -2, 2))

    rows, _ = run_comparison()
    assert len(rows) == len(others) + 3
    assert Counter(
        (row["origin"], row["change"], row["before_crack_id"]) for row in rows if row["origin"] != "detected"
    ) == {
        ("added", "unchanged", f"earlier-{missed.index}"): 1,
        ("added", "new", None): 1,
        ("split", "unchanged", f"earlier-{others[row].index}"): 2,
    }
