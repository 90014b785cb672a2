import numpy as np
import pytest

from edge.store.records import LaneMarking, StripGap

LANE_OPTIONS = {"view_width_m": 3.75, "lane_width_m": 3.75}


def get_column(rows, name):
    return [row[name] for row in rows]


def test_cracks_are_divided_among_zones_and_classes(office_cli):
    cracks = [
        office_cli.make_crack(10, 2.0, 3.75),
        office_cli.make_crack(20, 6.0, 5.0, "longitudinal", offset_m=0.9),
        office_cli.make_crack(30, 4.0, 0.2, "longitudinal", offset_m=-1.6),
        office_cli.make_crack(40, 3.0, 0.5, "alligator", area_m2=1.0, fragment_mm=150.0),
    ]
    office_cli.write_survey("s1", cracks, 100.0, **LANE_OPTIONS)
    rows = office_cli.export_rows("zones")
    assert get_column(rows, "zone") == [1, 2, 3, 4, 5]
    assert get_column(rows, "transverse_m") == pytest.approx([0.5, 1, 0.75, 1, 0.5], abs=0.002)
    assert get_column(rows, "longitudinal_m") == [0, 0, 0, 5, 0]
    assert get_column(rows, "longitudinal_width_mm") == [None, None, None, 6, None]
    assert get_column(rows, "other_m") == [0.2, 0, 0, 0, 0]
    assert get_column(rows, "pattern_m") == [0, 0, 0.5, 0, 0]


def test_zone_totals_equal_section_totals(office_cli):
    rng = np.random.default_rng(0)
    cracks = [
        office_cli.make_crack(rng.uniform(0, 490), 4.0, rng.uniform(0.1, 6), crack_type, rng.uniform(-2, 2))
        for crack_type in rng.choice(["transverse", "longitudinal", "block"], 100).tolist()
    ]
    office_cli.write_survey("s1", cracks, 500.0, with_crops=False, **LANE_OPTIONS)
    zone_lengths_m = np.reshape(get_column(office_cli.export_rows("zones"), "crack_m"), (-1, 5))
    assert zone_lengths_m.sum(axis=1) == pytest.approx(
        get_column(office_cli.export_rows("sections"), "crack_m"), abs=0.003
    )


def test_zones_follow_the_markings_instead_of_the_vehicle(office_cli):
    markings = [
        LaneMarking(float(chainage_m), 0.6 + side * 1.8, 0.12, 1.0) for chainage_m in range(100) for side in (-1, 1)
    ]
    crack = office_cli.make_crack(20, 4.0, 5.0, "longitudinal")
    office_cli.write_survey("s1", [crack], 100.0, records=markings, **LANE_OPTIONS)
    rows = office_cli.export_rows("zones")
    assert get_column(rows, "crack_m") == [0, 5, 0, 0, None]
    assert get_column(rows, "zone_seen_pct") == [100, 100, 100, 90, 0]
    assert rows[0]["markings_pct"] == 100


def test_strip_of_a_failed_camera_is_a_gap_and_its_zones_are_null(office_cli):
    gap = StripGap(0.0, 100.0, "camera lost", "right", 0.975, 1.875)
    office_cli.write_survey("s1", [], 100.0, view_width_m=2.85, lane_width_m=3.75, records=[gap])
    assert get_column(office_cli.export_rows("zones"), "zone_seen_pct") == [100, 100, 100, 60, 0]
    (row,) = office_cli.export_rows("gaps")
    assert (row["length_m"], row["camera"], row["left_m"], row["survey"]) == (100, "right", 0.975, "s1")
    (row,) = office_cli.export_rows("indices")
    assert (row["hpms_cracking_pct"], row["null_reason"]) == (None, "under 90% of a wheel path seen")
