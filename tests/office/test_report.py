"""The report's content. test_browser.py covers its rendering and printing."""

import re
from functools import partial

import numpy as np
import pytest
import shapely

from crackgauge.office.inventory import Inventory
from crackgauge.office.selection import Selection
from crackgauge.office.survey_cache import SurveyCache
from crackgauge.office.web.map import fit_projection
from crackgauge.office.web.overview import MAP_SIZE
from crackgauge.office.web.review import ReviewSession
from edge.store.reader import Store
from edge.store.records import StripGap
from tests.support.survey_pairs import EARLIER_PASS, LATER_PASS, SPLIT_DATE, create_road


def extract_text(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]+>|&nbsp;", " ", html, flags=re.S).split())


def read_report(office_cli, *args):
    path = office_cli.directory / "report.html"
    result = office_cli.run_command("report", "--out", path, *args)
    assert result.exit_code == 0, result.output
    return path.read_text("utf-8")


def test_distant_roads_have_a_map_each_and_the_title_names_both(office_cli):
    office_cli.write_standard_survey()
    office_cli.write_survey("s2", track=partial(office_cli.locate_east, origin=(18.0, 55.0)), route="")
    html = read_report(office_cli)
    assert "<h1>Unnamed route, A1</h1>" in html
    assert [float(text) < 1 for text in re.findall(r'data-meters-per-unit="(.+?)"', html)] == [True, True]


def test_strip_of_a_failed_camera_is_listed_as_a_gap(office_cli):
    office_cli.write_survey("s1", records=[StripGap(20.0, 120.0, "camera lost", "right", 0.3, 1.0)])
    text = extract_text(read_report(office_cli))
    assert "20.0 to 120.0 100 camera lost, in the strip of camera right" in text
    assert "Every metre was measured" not in text


def test_line_of_a_long_road_stays_under_its_markers(office_cli):
    def locate_on_curve(chainage_m):
        return office_cli.locate_east(chainage_m, 0.4 * np.sin(chainage_m / 9))

    office_cli.write_survey("s1", length_m=20_000.0, track=locate_on_curve)
    (road,) = Inventory(SurveyCache(Store(office_cli.store), Selection()), Selection()).roads
    projection = fit_projection({0: road}, MAP_SIZE)
    line = shapely.linestrings(
        [[*map(float, pair.split(","))] for pair in projection.build_path(0, 0, 2e4)[1:].split()]
    )
    for chainage_m in np.random.default_rng(0).uniform(0, 2e4, 30):
        marker = projection.locate_marker(0, chainage_m)
        assert line.distance(shapely.Point(marker.x, marker.y)) * projection.meters_per_unit < 0.07


def test_segmented_crack_is_counted_once_and_rendered_with_all_segments(office_cli):
    make_crack = partial(office_cli.make_crack, type="longitudinal", crack_id="long")
    office_cli.write_survey("s1", [make_crack(10, 4.0, 10.0), make_crack(20, 5.0, 5.0, segment=1)])
    html = read_report(office_cli)
    assert "<dt>Cracks</dt><dd>1</dd>" in html
    assert "Longitudinal, 15.00 m long" in extract_text(html)
    assert "Close-up: 0.07 m of 15.00 m" in extract_text(html)
    assert 'viewBox="0 0 15600.0 600.0"' in html

    session = ReviewSession(Store(office_cli.store), Selection())
    ((survey_id, edition, row_id),) = re.findall(
        r'data-crack="(.+)/(.+)/(\d+)"', "".join(session.stream_crack_list({}))
    )
    panel_text = extract_text(session.render_crack(survey_id, edition, int(row_id)))
    assert "95th percentile width 7.50 mm Length 15.00 m" in panel_text
    assert "Widest" not in panel_text


def test_missing_positions_and_images_are_stated(office_cli):
    office_cli.write_survey("s1", [office_cli.make_crack(90)], track=lambda chainage_m: None, with_crops=False)
    html = read_report(office_cli)
    assert "There is no map" in html
    assert "The image is not in this store" in html


def test_report_states_that_the_filters_exclude_every_crack(office_cli):
    office_cli.write_standard_survey()
    assert "Crack widths No crack fits these filters." in extract_text(read_report(office_cli, "--min-width-mm", 99))


def test_indices_and_work_order_equal_the_export(office_cli):
    office_cli.write_standard_survey()
    prices_path = office_cli.directory / "prices.yaml"
    prices_path.write_text("currency: EUR\nseal_per_m: 100\nfill_per_m: 100\n")
    options = ("--prices", prices_path, "--budget", 800)
    text = extract_text(read_report(office_cli, *options))
    cost = sum(row["cost"] or 0 for row in office_cli.export_rows("work-order", *options))
    assert re.search(rf"Cost {cost:.0f} ± \d+ EUR, of a budget of 800 Beyond the budget", text)
    for row in office_cli.export_rows("indices"):
        pci = row["pci_cracking"]
        index_pattern = "No index" if pci is None else rf"[^.]+? {pci:.1f} {row['pci_rating']} "
        assert re.search(rf"{row['from_m']:.0f} to {row['to_m']:.0f} {index_pattern}", text)
    assert "no conformance claimed" in text


def test_us_units_apply_to_every_quantity(office_cli):
    office_cli.write_standard_survey()
    text = extract_text(read_report(office_cli, "--units", "us", "--min-width-mm", 1.27))
    assert "Only at least 0.05 in wide" in text
    assert re.search(r"Road measured 984 ft .* To seal 39\.4 ± 2\.0 ft", text)
    assert not re.search(r"\b(mm|m|km|kg)\b", text)


@pytest.mark.parametrize("units", ["metric", "us"])
def test_split_date_adds_the_change_page(office_cli, units):
    cracks = create_road(150, 200)
    for survey_pass in (EARLIER_PASS, LATER_PASS):
        survey_pass.write_survey(office_cli.store, cracks, 200)
    text = extract_text(read_report(office_cli, "--split-date", SPLIT_DATE, "--units", units))
    result = office_cli.run_command("compare", "--split-date", SPLIT_DATE, "--out", office_cli.directory / "a.csv")
    assert "1 drive" in text
    assert re.search(r"Cracks that changed most .* (longer|wider) .* ± .* new ", text)
    assert "Change 1 May 2026, against 1 May 2025" in text
    for name in ("new", "grown", "gone"):
        count = re.search(rf"(\d+) {name}", result.stdout)[1]
        assert f"{name.capitalize()} cracks {count} " in text
