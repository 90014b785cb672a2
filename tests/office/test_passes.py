import numpy as np
import pytest


@pytest.fixture
def make_center_line(office_cli):
    """Return a factory of eastward center lines, by default 3 m north of the survey track."""
    return lambda from_m, to_m, north_m=3: [
        office_cli.locate_east(chainage_m, north_m) for chainage_m in np.linspace(from_m, to_m, 7)
    ]


def select_columns(rows, *names):
    return [tuple(round(row[name], 1) if isinstance(row[name], float) else row[name] for name in names) for row in rows]


def test_chainage_and_sections_follow_the_center_line(office_cli, make_center_line):
    office_cli.write_survey("s1", [office_cli.make_crack(10), office_cli.make_crack(120)], 200.0)
    routes_args = office_cli.write_routes(({"Route": "M7", "start_m": 5000}, make_center_line(-150, 350)))
    assert select_columns(office_cli.export_rows("cracks", *routes_args), "route", "chainage_m") == [
        ("M7", 5160),
        ("M7", 5270),
    ]
    assert select_columns(office_cli.export_rows("sections", *routes_args), "from_m", "coverage_pct", "condition") == [
        (5000, 0, "not surveyed"),
        (5100, 50, "partly surveyed"),
        (5200, 100, "good"),
        (5300, 50, "partly surveyed"),
        (5400, 0, "not surveyed"),
    ]
    assert select_columns(office_cli.export_rows("gaps", *routes_args), "to_m", "reason") == [
        (5150, "not driven"),
        (5500, "not driven"),
    ]


def test_repeated_interval_is_counted_from_its_latest_usable_pass(office_cli, make_center_line):
    early_cracks = [
        office_cli.make_crack(50, 3.0),
        office_cli.make_crack(150, 3.0),
        office_cli.make_crack(196, 3.0, 8.0, "longitudinal"),
    ]
    office_cli.write_survey("z-early", early_cracks, gaps=[(100.0, 120.0, "blinded")])
    late_cracks = [office_cli.make_crack(70, 6.0), office_cli.make_crack(220, 6.0, 4.0, "longitudinal")]
    office_cli.write_survey(
        "a-late",
        late_cracks,
        320.0,
        [(120.0, 220.0, "too dark")],
        lambda chainage_m: office_cli.locate_east(chainage_m - 20),
        day=2,
    )
    routes_args = office_cli.write_routes(({"name": "M7"}, make_center_line(-20, 300)))
    assert select_columns(office_cli.export_rows("cracks", *routes_args), "crack_id", "counted_share") == [
        ("z-early-2", 1),
        ("z-early-3", 0.5),
        ("a-late-1", 1),
        ("a-late-2", 1),
    ]
    sections = office_cli.export_rows("sections", *routes_args)
    assert sum(row["crack_m"] for row in sections) == pytest.approx(1 + 4 + 1 + 4, abs=0.01)
    assert sum(row["measured_m"] for row in sections) == pytest.approx(300, abs=0.01)
    assert select_columns(office_cli.export_rows("gaps", *routes_args), "from_m", "to_m", "reason") == [
        (120, 140, "too dark")
    ]
    assert len(office_cli.export_rows("cracks", *routes_args, "--uncounted")) == len(office_cli.export_rows()) == 5
    assert len(office_cli.export_rows("cracks", *routes_args, "--until", "2026-05-01")) == 3


def test_each_lane_and_direction_is_a_separate_road(office_cli, make_center_line):
    office_cli.write_survey("s1", [office_cli.make_crack(50)])
    office_cli.write_survey("s2", [office_cli.make_crack(50)], lane="2", day=2)
    office_cli.write_survey(
        "s3",
        [office_cli.make_crack(240, length_m=10.0, type="longitudinal")],
        track=lambda chainage_m: office_cli.locate_east(300 - chainage_m, 6),
        day=3,
    )
    rows = office_cli.export_rows("cracks", *office_cli.write_routes(({"name": "M7"}, make_center_line(0, 300))))
    assert select_columns(rows, "lane", "direction", "from_m", "to_m") == [
        ("1", "increasing", 50, 50),
        ("2", "increasing", 50, 50),
        ("1", "decreasing", 50, 60),
    ]


def test_two_noisy_laps_in_one_survey_are_counted_once(office_cli):
    radius_m = 60
    rng = np.random.default_rng(1)
    lap_m = 2 * np.pi * radius_m

    def locate_on_circle(chainage_m, noise_m=0.0):
        angle = chainage_m / radius_m
        east_m, north_m = radius_m * np.array([np.sin(angle), 1 - np.cos(angle)]) + rng.normal(0, noise_m, 2)
        return office_cli.locate_east(east_m, north_m)

    office_cli.write_survey(
        "s1",
        [office_cli.make_crack(100), office_cli.make_crack(100 + lap_m)],
        2 * lap_m,
        track=lambda chainage_m: locate_on_circle(chainage_m, 0.4),
    )
    routes_args = office_cli.write_routes(
        ({"name": "ring"}, [locate_on_circle(chainage_m) for chainage_m in np.linspace(0, lap_m, 90)])
    )
    (row,) = office_cli.export_rows("cracks", *routes_args)
    assert (row["crack_id"], row["chainage_m"]) == ("s1-2", pytest.approx(100, abs=1.5))
    assert sum(row["measured_m"] for row in office_cli.export_rows("sections", *routes_args)) == pytest.approx(
        lap_m, abs=2
    )


def test_passes_cover_route_changes_and_unmatched_intervals(office_cli, make_center_line):
    office_cli.write_survey("s1", [office_cli.make_crack(chainage_m) for chainage_m in (50, 150, 152, 250)])
    crossing = [office_cli.locate_east(150, -200), office_cli.locate_east(150, 200)]
    lines = {
        "A": make_center_line(0, 101),
        "B": make_center_line(101, 200),
        "cross": crossing,
        "frontage": make_center_line(0, 200, -18),
    }
    routes_args = office_cli.write_routes(*(({"ref": name}, points) for name, points in lines.items()))
    assert select_columns(office_cli.export_rows("cracks", *routes_args), "route", "chainage_m") == [
        ("A", 50),
        ("B", 49),
        ("B", 51),
        ("A1", 250),
    ]
    sections = office_cli.export_rows("sections", *routes_args)
    assert select_columns(sections, "route", "survey", "measured_m") == [
        ("A", None, 101),
        ("B", None, 99),
        ("A1", "s1", 100),
    ]
    assert len(office_cli.export_rows("cracks", *routes_args, "--route", "B")) == 2


def test_gnss_outage_is_interpolated_from_odometry(office_cli, make_center_line):
    office_cli.write_survey(
        "s1",
        [office_cli.make_crack(150)],
        track=lambda chainage_m: None if 80 < chainage_m < 220 else office_cli.locate_east(chainage_m),
    )
    routes_args = office_cli.write_routes(({"name": "M7"}, make_center_line(-100, 300)))
    assert select_columns(office_cli.export_rows("cracks", *routes_args), "route", "chainage_m") == [("M7", 250)]


def test_short_survey_across_the_antimeridian_is_matched(office_cli):
    def locate_near_antimeridian(chainage_m, north_m=0.0):
        return office_cli.locate_east(chainage_m, north_m, (179.99997, -17.0))

    office_cli.write_survey("s1", [office_cli.make_crack(3)], 5.0, track=locate_near_antimeridian)
    routes_args = office_cli.write_routes(
        ({"name": "M7"}, [locate_near_antimeridian(-500, 2), locate_near_antimeridian(500, 2)])
    )
    assert select_columns(office_cli.export_rows("cracks", *routes_args), "route", "chainage_m") == [("M7", 503)]
