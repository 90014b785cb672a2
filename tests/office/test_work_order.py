import pytest

from tests.support.survey_pairs import EARLIER_PASS, LATER_PASS, create_road

FOOT_M = 0.3048


def select_columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@pytest.fixture
def write_prices(office_cli):
    def write_file(text):
        path = office_cli.directory / "prices.yaml"
        path.write_text(text)
        return "--prices", path

    return write_file


@pytest.fixture
def mixed_survey(office_cli):
    cracks = [
        office_cli.make_crack(10.5, 6.0, 3.0),
        office_cli.make_crack(40, 6.0, 20.0, "longitudinal"),
        office_cli.make_crack(150, 22.0, 2.0),
        office_cli.make_crack(160, 1.0, 2.0),
        *(office_cli.make_crack(210 + index, 5.0, 3.0) for index in range(50)),
    ]
    office_cli.write_survey("s1", cracks, with_crops=False)


@pytest.mark.usefixtures("mixed_survey")
def test_stretches_have_a_treatment_and_no_cost_without_prices(office_cli):
    assert select_columns(office_cli.export_rows("work-order"), "from_m", "to_m", "treatment", "seal_m", "cost") == [
        (40, 60, "fill", 20, None),
        (10, 11, "seal", 3, None),
        (150, 151, "fill", 2, None),
        (210, 259, "too dense to seal", 150, None),
    ]


@pytest.mark.usefixtures("mixed_survey")
def test_budget_skips_the_stretches_that_exceed_it(office_cli, write_prices):
    args = (*write_prices("{currency: EUR, seal_per_m: 4, fill_per_m: 2, per_stretch: 10}"), "--budget", 64)
    rows = office_cli.export_rows("work-order", *args)
    assert select_columns(rows, "rank", "cost", "running_cost") == [(1, 50, 50), (2, 14, 64), (3, None, None)]
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv", "--table", "work-order", *args)
    assert "22.0 ± 1.1 m of crack" in result.stderr
    assert "cost 64.0 ± 2.2 EUR; stretches beyond the budget: 1" in result.stderr


def test_published_sealant_example_in_us_units(office_cli, write_prices):
    """500 ft of a reservoir 0.5 in wide and deep takes 76.2 lb with 15% waste."""
    cracks = [office_cli.make_crack(1 + 3 * index, 6.0, 10 * FOOT_M) for index in range(50)]
    office_cli.write_survey("s1", cracks, 160.0, with_crops=False)
    prices_args = write_prices("{seal_per_ft: 1, fill_per_ft: 1, sealant_per_lb: 2}")
    (row,) = office_cli.export_rows("work-order", "--units", "us", *prices_args)
    assert (row["seal_ft"], row["seal_uncertainty_ft"]) == (500, 25)
    assert (row["sealant_lb"], row["cost"]) == pytest.approx((76.2, 500 + 2 * 76.2), abs=0.1)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("seal_per_m: 4", "both seal and fill"),
        ("sealant_per_kg: 4\nsealant_per_lb: 2", "not both"),
        ("sealant_per_kg: 4,50", "sealant_per_kg: Input should be a valid number"),
        ("waste_pct: 10", "--budget needs a price"),
    ],
)
def test_invalid_prices_are_rejected(office_cli, write_prices, text, expected_message):
    office_cli.write_standard_survey()
    args = ("--out", office_cli.directory / "a.csv", "--table", "work-order", "--budget", 10, *write_prices(text))
    result = office_cli.run_command("export", *args)
    assert result.exit_code == 2
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("day", "lanes", "is_reversed", "expected_surveys"),
    [
        (2, ("1", "1"), False, ["old", "new", "old"]),
        (31, ("1", "2"), False, ["old", "old", "new", "old"]),
        (2, ("", ""), False, ["old", "old", "new", "old"]),
        (2, ("1", "1"), True, ["old", "old", "new", "old"]),
    ],
)
def test_road_surveyed_again_is_ordered_once(office_cli, day, lanes, is_reversed, expected_surveys):
    """The later survey covers the first 200 m, with a gap at the second crack."""
    old_cracks = [office_cli.make_crack(*values) for values in ((150, 8, 2.0), (50, 8, 1.8), (250, 8, 1.0))]
    office_cli.write_survey("old", old_cracks, lane=lanes[0])
    office_cli.write_survey(
        "new",
        [office_cli.make_crack(50, 8, 1.5)],
        200,
        [(140, 160, "too dark")],
        lambda chainage_m: office_cli.locate_east(200 - chainage_m if is_reversed else chainage_m + 3, 2),
        day,
        lane=lanes[1],
    )
    assert [row["survey"] for row in office_cli.export_rows("work-order")] == expected_surveys


def test_previous_year_is_not_ordered(office_cli):
    for survey_pass in (EARLIER_PASS, LATER_PASS):
        survey_pass.write_survey(office_cli.store, create_road(100, 200), 200)
    assert {row["survey"] for row in office_cli.export_rows("work-order")} == {"later"}
