import numpy as np
import pytest


def get_column(rows, name):
    return [row[name] for row in rows]


def test_section_values_equal_manual_calculation(office_cli):
    office_cli.write_standard_survey()
    rows = office_cli.export_rows("sections")
    assert get_column(rows, "from_m") == [0, 100, 200, 300]
    assert get_column(rows, "crack_m") == [8.5, 17, None, 1]  # The 10 m crack is split between sections 0 and 1.
    assert get_column(rows, "longitudinal_heavy_m") == [5, 5, None, 0]
    assert get_column(rows, "light_m") == [3.5, 0, None, 0]
    assert get_column(rows, "damaged_area_m2") == [1.7, 46, None, 0.2]
    assert get_column(rows, "cracking_pct") == [0.85, 23, None, 0.1]  # Of the observed 100 m by 2 m.
    assert get_column(rows, "lane_seen_pct") == [80, 80, None, 80]
    assert get_column(rows, "coverage_pct") == [100, 100, 0, 100]
    assert get_column(rows, "condition") == ["good", "poor", "not surveyed", "good"]


@pytest.mark.parametrize("section_m", [10, 37.5, 160.9344, 1000])
def test_section_totals_equal_crack_totals(office_cli, section_m):
    rng = np.random.default_rng(int(section_m))
    crack_types = ["transverse", "longitudinal", "block", "alligator"]
    cracks = [
        office_cli.make_crack(
            rng.uniform(-0.2, 1230), rng.uniform(1, 9), rng.uniform(0.2, 10), crack_type, area_m2=1.0, fragment_mm=250.0
        )
        for crack_type in rng.choice(crack_types, 200).tolist()
    ]
    office_cli.write_survey("s1", cracks, 1234.0, [(300.0, 420.0, "blurred")], with_crops=False)
    cracks = office_cli.export_rows()
    sections = office_cli.export_rows("sections", "--section-m", section_m)

    def approximate_section_total(name):
        return pytest.approx(sum(row[name] or 0 for row in sections), abs=0.02)

    assert len(cracks) == 200 == approximate_section_total("cracks")
    assert sum(get_column(cracks, "damaged_area_m2")) == approximate_section_total("damaged_area_m2")
    assert approximate_section_total("measured_m") == 1234 - 120
    for crack_type in crack_types:
        type_length_m = sum(row["length_mm"] for row in cracks if row["type"] == crack_type) / 1000
        assert type_length_m == approximate_section_total(f"{crack_type}_m")
        severity_names = [f"{crack_type}_{severity}_m" for severity in ("light", "medium", "heavy")]
        assert sum(row[name] or 0 for row in sections for name in severity_names) == pytest.approx(
            type_length_m, abs=0.03
        )
    assert sum(
        get_column(office_cli.export_rows("sealing", "--section-m", section_m), "seal_m")
    ) == approximate_section_total("seal_m")


def test_low_coverage_section_is_rated_partly_surveyed_by_its_observed_area(office_cli):
    office_cli.write_survey("s1", [office_cli.make_crack(5, length_m=2.0)], 100.0, [(20.0, 100.0, "too fast")])
    (row,) = office_cli.export_rows("sections")
    assert (row["condition"], row["coverage_pct"], row["seen_m2"], row["cracking_pct"]) == (
        "partly surveyed",
        20,
        40,
        1,
    )


def test_unscaled_section_has_no_rate(office_cli):
    sizes = dict.fromkeys(["length_mm", "width_mean_mm", "width_max_mm", "width_uncertainty_mm", "mm_per_px"])
    office_cli.write_survey("s1", [office_cli.make_crack(5, **sizes)], 100.0, view_width_m=None)
    (row,) = office_cli.export_rows("sections")
    (crack,) = office_cli.export_rows()
    assert (row["condition"], row["cracks"], row["crack_m"], row["cracking_pct"]) == ("no scale", 1, None, None)
    assert (crack["severity"], crack["width_mean_mm"], crack["width_mean_px"]) == (None, None, 8)
    assert office_cli.run_command("report", "--out", office_cli.directory / "a.html").exit_code == 0
    assert "have no scale" in (office_cli.directory / "a.html").read_text("utf-8")


def test_sealing_list_ranks_by_sealable_length_and_excludes_alligator_cracking(office_cli):
    office_cli.write_standard_survey()
    names = ("rank", "from_m", "to_m", "seal_m", "running_m", "width_mean_mm")
    ranked_rows = [tuple(row[name] for name in names) for row in office_cli.export_rows("sealing")]
    assert ranked_rows == [(1, 50, 100, 7, 7, 6.857), (2, 100, 105, 5, 12, 8)]
    assert get_column(office_cli.export_rows("sealing", "--seal-width-mm", 1, 3), "seal_m") == [1.5]


def test_gap_has_reason_and_geometry(office_cli):
    office_cli.write_standard_survey()
    (gap,) = office_cli.export_features("gaps")
    assert [gap["properties"][name] for name in ("survey", "length_m", "reason")] == ["s1", 100, "too dark"]
    assert gap["geometry"]["coordinates"][-1] == pytest.approx(office_cli.locate_east(300), abs=1e-7)


def test_custom_standard_regrades_and_avoids_column_name_collisions(office_cli):
    office_cli.write_standard_survey()
    standard_path = office_cli.directory / "custom.yaml"
    standard_path.write_text(
        "{name: Custom, severities: [block, Very bad], band_m: 0.5,"
        " linear_by_width: [{up_to_mm: 3, severity: block}, {severity: Very bad}]}"
    )
    assert get_column(office_cli.export_rows("cracks", "--standard", standard_path), "severity")[:4] == [
        "block",
        "Very bad",
        "Very bad",
        None,
    ]
    row = office_cli.export_rows("sections", "--standard", standard_path)[1]
    assert (row["severity_2_m"], row["ungraded_m"], row["block_m"]) == (5, 12, 0)


def test_section_geometry_is_split_at_the_antimeridian(office_cli):
    office_cli.write_survey(
        "s1", [], 100.0, track=lambda chainage_m: office_cli.locate_east(chainage_m, origin=(179.9995, -17.0))
    )
    (section,) = office_cli.export_features("sections")
    assert sorted(round(line[0][0]) for line in section["geometry"]["coordinates"]) == [
        -180,
        180,
    ]
    assert all(np.ptp(np.array(line)[:, 0]) < 0.001 for line in section["geometry"]["coordinates"])


def test_section_in_a_long_gnss_outage_has_no_geometry(office_cli):
    office_cli.write_survey(
        "s1",
        [office_cli.make_crack(150)],
        track=lambda chainage_m: None if 95 < chainage_m < 205 else office_cli.locate_east(chainage_m),
    )
    outage_section = office_cli.export_features("sections")[1]
    assert (
        outage_section["geometry"],
        outage_section["properties"]["lon"],
        outage_section["properties"]["cracks"],
    ) == (None, None, 1)


def test_short_final_section_is_merged_into_the_previous_one(office_cli):
    office_cli.write_survey("s1", [office_cli.make_crack(20.2)], 20.5)
    assert get_column(office_cli.export_rows("sections", "--section-m", 10), "to_m") == [10, 20.5]
