"""Metres to seal and by severity from local widths, and ratings only with evidence."""

import json

import numpy as np
import pytest

from crackgauge.office.estimates import format_estimate
from crackgauge.office.survey_data import UNFINISHED_LENGTH_M
from edge.survey.segments import MAX_CLUSTER_EXTENT_MM

UNSCALED_SIZES = dict.fromkeys(["length_mm", "width_mean_mm", "width_max_mm", "width_uncertainty_mm", "mm_per_px"])


@pytest.fixture
def routes_args(office_cli):
    return office_cli.write_routes(({"name": "M7"}, [office_cli.locate_east(0, 3), office_cli.locate_east(100, 3)]))


def test_tapered_crack_is_divided_by_its_local_width(office_cli):
    crack = office_cli.make_crack(10, 5.0, 8.0, "longitudinal", end_widths_mm=(1, 9), width_uncertainty_mm=0.01)
    office_cli.write_survey("s1", [crack], 100.0)
    (section,) = office_cli.export_rows("sections")
    assert [section[name] for name in ("seal_m", "light_m", "heavy_m")] == pytest.approx([6, 4, 4], abs=0.01)
    (stretch,) = office_cli.export_rows("sealing")
    assert (stretch["from_m"], stretch["to_m"], stretch["width_mean_mm"]) == (12, 18, pytest.approx(6, abs=0.01))


def test_local_widths_follow_a_pass_against_the_chainage(office_cli, routes_args):
    crack = office_cli.make_crack(10, 5.0, 8.0, "longitudinal", end_widths_mm=(1, 9), width_uncertainty_mm=0.01)
    office_cli.write_survey("s1", [crack], 100.0, track=lambda chainage_m: office_cli.locate_east(100 - chainage_m))
    (stretch,) = office_cli.export_rows("sealing", *routes_args)
    assert (stretch["from_m"], stretch["to_m"]) == (82, 88)


def test_crack_at_the_sealing_limit_has_consistent_length_across_passes(office_cli):
    for survey_id, width_mm in {"a": 2.98, "b": 3.02}.items():
        office_cli.write_survey(survey_id, [office_cli.make_crack(10, width_mm, 3.0, width_uncertainty_mm=1.5)], 100.0)
    first_section, second_section = office_cli.export_rows("sections")
    assert first_section["seal_m"] == pytest.approx(second_section["seal_m"], rel=0.05)
    assert first_section["seal_m"] + first_section["seal_uncertainty_m"] >= 3
    assert second_section["seal_m"] - second_section["seal_uncertainty_m"] <= 0


def test_unsettled_severity_is_stated_for_the_crack_and_the_section(office_cli):
    cracks = [office_cli.make_crack(10, 4.5, 2.0, width_uncertainty_mm=1.0), office_cli.make_crack(20, 2.0, 1.0)]
    office_cli.write_survey("s1", cracks, 100.0)
    grades = [(row["severity"], row["severity_range"]) for row in office_cli.export_rows()]
    assert grades == [(None, "light to heavy"), ("light", None)]
    (section,) = office_cli.export_rows("sections")
    assert (section["unsettled_m"], section["ungraded_m"]) == (2, 0)
    assert section["light_m"] - section["light_uncertainty_m"] <= 1 < section["light_m"] < 3


@pytest.mark.parametrize(
    ("value", "uncertainty", "expected"),
    [(1234.5, 87, "1,230 ± 90"), (123.45, 14.6, "123 ± 15"), (6.43, 0.62, "6.4 ± 0.6"), (0, 0, "0")],
)
def test_estimate_is_rounded_to_its_uncertainty(value, uncertainty, expected):
    assert format_estimate(value, uncertainty) == expected


def test_overhang_of_the_next_crack_does_not_extend_a_sealing_stretch(office_cli):
    cracks = [office_cli.make_crack(130.9, to_m=131.1), office_cli.make_crack(139.989, 4.0, 2.0, "longitudinal")]
    office_cli.write_survey("s1", cracks)
    rows = office_cli.export_rows("sealing", "--section-m", 10)
    assert [(row["from_m"], row["to_m"], row["seal_m"]) for row in rows] == [(140, 142, 2), (130, 131, 1)]


def test_segmented_crack_counts_once_in_status_and_export(office_cli):
    segments = [
        office_cli.make_crack(from_m, 4.0, length_m, "longitudinal", crack_id="s1-1", segment=segment)
        for segment, (from_m, length_m) in enumerate([(10, 10.0), (20, 5.0)])
    ]
    office_cli.write_survey("s1", segments, 100.0)
    (survey,) = json.loads(office_cli.run_command("status", "--json").stdout)["surveys"]
    (section,) = office_cli.export_rows("sections")
    assert survey["cracks"] == section["cracks"] == 1
    assert [row["crack_length_mm"] for row in office_cli.export_rows()] == [15000, 15000]


@pytest.mark.parametrize("length_m", [12.0, 204.0])
def test_end_of_an_unfinished_survey_is_not_rated(office_cli, length_m):
    office_cli.write_survey("s1", [], length_m, finished=False)
    *_, last_section = sections = office_cli.export_rows("sections", "--section-m", 1000)
    assert len(sections) == 1
    assert last_section["condition"] == "partly surveyed"
    assert last_section["coverage_pct"] < 100
    assert [gap["reason"] for gap in office_cli.export_rows("gaps")] == ["survey not finished"]


def test_unfinished_length_covers_the_longest_crack_in_a_checkpoint():
    max_frame_length_m = 5
    assert MAX_CLUSTER_EXTENT_MM / 1000 + max_frame_length_m <= UNFINISHED_LENGTH_M


def test_earlier_pass_counts_at_the_end_of_an_unfinished_one(office_cli, routes_args):
    office_cli.write_survey("early", [office_cli.make_crack(90)], 100.0)
    office_cli.write_survey("late", [office_cli.make_crack(90)], 100.0, day=2, finished=False)
    (section,) = office_cli.export_rows("sections", *routes_args)
    assert (section["condition"], section["crack_m"]) == ("good", 1)


@pytest.mark.parametrize("late_view_width_m", [None, 2.0], ids=["failed at the start", "failed during the pass"])
def test_later_pass_with_a_failed_laser_does_not_supersede_a_usable_one(office_cli, routes_args, late_view_width_m):
    office_cli.write_survey("early", [office_cli.make_crack(50)], 100.0, [(45.0, 45.5, "too fast")])
    late_cracks = [office_cli.make_crack(chainage_m, **UNSCALED_SIZES) for chainage_m in (45.2, 50)]
    office_cli.write_survey("late", late_cracks, 100.0, day=2, view_width_m=late_view_width_m)
    (stretch,) = office_cli.export_rows("sealing", *routes_args)
    assert (stretch["seal_m"], stretch["condition"]) == (1, "good")
    assert [gap["reason"] for gap in office_cli.export_rows("gaps", *routes_args)] == ["too fast"]


@pytest.mark.parametrize(
    ("view_width_m", "area_m2", "expected"),
    [(0.5, 1.0, "partly surveyed"), (0.5, 40.0, "partly surveyed"), (2.0, 80.0, "poor"), (3.0, 1.0, "good")],
)
def test_narrow_view_is_rated_only_if_the_observed_damage_determines_the_rating(
    office_cli, view_width_m, area_m2, expected
):
    network = office_cli.make_crack(50, type="block", area_m2=area_m2, fragment_mm=600.0)
    office_cli.write_survey("s1", [network], 100.0, view_width_m=view_width_m, lane_width_m=3.5)
    (section,) = office_cli.export_rows("sections")
    assert section["condition"] == expected
    assert section["lane_seen_pct"] == np.round(100 * view_width_m / 3.5, 1)
