import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.office.indices.constants import DEFAULT_CONSTANTS_PATH
from crackgauge.office.indices.pci import DeductCurves, compute_pci, compute_unit_pci

FOOT_M = 0.3048
MILE_M = 1609.344
CURVES = DeductCurves()
INDEX_NAMES = ("hpms_cracking_pct", "pci_cracking", "jtg_dr_pct", "jtg_pci")


def interpolate_deduct(distress, severity_code, density_pct):
    return CURVES.interpolate_deducts(distress, severity_code, np.array([density_pct]))[0]


def write_lane_survey(office_cli, cracks, length_m, width_m, survey_id="s1", **options):
    office_cli.write_survey(survey_id, cracks, length_m, view_width_m=width_m, lane_width_m=width_m, **options)


def write_hpms_example(office_cli, length_m=528 * FOOT_M, **options):
    """Write 200 ft of cracking in the left wheel path and 125 ft in the right, and cracks that do not count."""
    cracks = [
        office_cli.make_crack(10, 4.0, 200 * FOOT_M, "longitudinal", offset_m=-0.9),
        office_cli.make_crack(20, 4.0, 10.0, "longitudinal", offset_m=-0.6),
        office_cli.make_crack(30, 4.0, 125 * FOOT_M, "longitudinal", offset_m=0.9),
        office_cli.make_crack(100, 4.0, 50.0, "longitudinal"),
        office_cli.make_crack(120, 4.0, 3.5),
    ]
    write_lane_survey(office_cli, cracks, length_m, 12 * FOOT_M, **options)


@pytest.mark.parametrize(
    ("deducts", "expected"), [([7.9, 23.4, 7.5, 25.1, 17.9, 11.2, 6.9, 5.3], 49), ([48, 23, 18, 6, 3.85], 40)]
)
def test_published_pci_examples_from_their_deducts(deducts, expected):
    assert compute_pci(np.array([deducts]), CURVES)[0] == pytest.approx(expected, abs=1.5)


def test_pci_example_of_the_standard_from_its_quantities():
    quantities = [
        *(("alligator", "L", 13), ("alligator", "H", 14), ("edge", "L", 130)),
        *(("joint_reflection", "M", 143), ("patching", "H", 22), ("pothole", "L", 1)),
    ]
    deducts = [interpolate_deduct(distress, code, 100 * quantity / 2500) for distress, code, quantity in quantities]
    assert compute_pci(np.array([[*deducts, 6.9, 5.3]]), CURVES)[0] == pytest.approx(49, abs=1.5)


def test_curves_match_the_example_of_tm_5_623():
    assert interpolate_deduct("alligator", "M", 0.64) == pytest.approx(17, abs=1.5)
    assert interpolate_deduct("alligator", "M", 10) == pytest.approx(47, abs=1.5)
    assert 100 - CURVES.correct_totals(np.array([45]), 2)[0] == pytest.approx(67, abs=1.5)


@given(st.lists(st.floats(0, 100), min_size=3, max_size=3))
def test_merging_severities_never_lowers_the_pci(densities_pct):
    deducts = [
        interpolate_deduct("alligator", code, density) for code, density in zip("LMH", densities_pct, strict=True)
    ]
    (pci,) = compute_unit_pci({"alligator": np.array(densities_pct)[:, None]}, CURVES)
    assert 0 <= compute_pci(np.array([deducts]), CURVES)[0] <= pci <= 100


def test_pci_uses_us_densities_and_averages_sample_units(office_cli):
    # Two units of 225 m². The first has 4 ft of medium crack per 100 ft², whose deduct is 20.
    crack = office_cli.make_crack(10, 12.0, 4 * 225 / 30.48, "longitudinal")
    write_lane_survey(office_cli, [crack], 120.0, 3.75)
    (row,) = office_cli.export_rows("indices", "--section-m", 120)
    assert (row["pci_cracking"], row["pci_rating"]) == (90, "good")
    assert "open cracking only" in row["basis"]


def test_hpms_example(office_cli):
    write_hpms_example(office_cli)
    (row,) = office_cli.export_rows("indices", "--units", "us")
    assert (row["to_mi"], row["hpms_cracking_pct"], row["hpms_rating"]) == (0.1, 17, "fair")


def test_jtg_example_and_edited_constants(office_cli):
    cracks = [
        office_cli.make_crack(10, 2.0, 40.0, "longitudinal"),
        *(office_cli.make_crack(from_m, 6.0, 2.5) for from_m in (60, 62, 64, 66)),
        office_cli.make_crack(80, 3.5, 3.0, "alligator", area_m2=12.0, fragment_mm=250.0),
    ]
    write_lane_survey(office_cli, cracks, 100.0, 3.75)
    (row,) = office_cli.export_rows("indices", "--type", "block", "--standard", "ltpp")
    assert (row["jtg_dr_pct"], row["jtg_pci"], row["jtg_rating"]) == (4.373, 72.5, "average")
    path = office_cli.directory / "constants.yaml"
    path.write_text(DEFAULT_CONSTANTS_PATH.read_text().replace("a0: 15.0", "a0: 30"))
    assert office_cli.export_rows("indices", "--index-constants", path)[0]["jtg_pci"] == 44.9


@pytest.mark.parametrize(
    ("options", "expected_reason"),
    [
        ({"view_width_m": 0.5}, "under 75% of the lane seen"),
        ({"view_width_m": None}, "no scale"),
        ({"view_width_m": 3.5, "gaps": [(20.0, 60.0, "too dark")]}, "under 90% of the length measured"),
        ({"view_width_m": 3.5, "finished": False}, "survey not finished"),
    ],
)
def test_indices_are_null_without_evidence(office_cli, options, expected_reason):
    office_cli.write_survey("s1", [], 100.0, lane_width_m=3.5, **options)
    (row,) = office_cli.export_rows("indices")
    assert [row[name] for name in (*INDEX_NAMES, "pci_rating", "null_reason")] == [None] * 5 + [expected_reason]


def test_crack_free_road_has_perfect_indices(office_cli):
    write_lane_survey(office_cli, [], 100.0, 3.5)
    (row,) = office_cli.export_rows("indices")
    assert [row[name] for name in INDEX_NAMES] == [0, 100, 0, 100]


def test_hpms_file_has_one_line_for_each_tenth_of_a_mile_with_a_value(office_cli):
    write_hpms_example(office_cli, 0.25 * MILE_M)
    points = [office_cli.locate_east(0, 3), office_cli.locate_east(0.3 * MILE_M, 3)]
    routes_args = office_cli.write_routes(({"route_id": "SR9", "beg_mp": 12.0, "end_mp": 12.3}, points))
    args = ("--hpms", office_cli.directory / "hpms.txt", "--state-code", 54, *routes_args)
    result = office_cli.run_command("export", *args)
    assert (office_cli.directory / "hpms.txt").read_text().splitlines() == [
        "BeginDate|StateID|RouteID|BeginPoint|EndPoint|DataItem|ValueNumeric|ValueText|ValueDate|Comments",
        "01/01/2026|54|SR9|12.000|12.100|CRACKING_PERCENT|17||05/2026|Open cracking only",
        "01/01/2026|54|SR9|12.100|12.200|CRACKING_PERCENT|0||05/2026|Open cracking only",
    ]
    assert "under 90% of the length measured: 1" in result.stderr
    write_hpms_example(office_cli, survey_id="s2", lane="2")
    assert "set --lane" in office_cli.run_command("export", *args).stderr
    assert office_cli.run_command("export", *args, "--lane", "2").exit_code == 0
