import json
import mimetypes
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from crackgauge.office.compare import comparison
from crackgauge.office.selection import Selection
from crackgauge.office.web.review import ReviewSession
from crackgauge.office.web.server import create_app
from edge.store.reader import Store
from tests.support.survey_pairs import EARLIER_PASS, LATER_PASS, create_road

TILE_URL = "http://127.0.0.1:9/{z}/{x}/{y}.png"
TIMEOUT_S = 120
REJECTION_FIELDS = {"verdict": "rejected", "reason": "joint"}


def create_client(office_cli, **review_options):
    office_cli.write_standard_survey()
    return create_app(
        ReviewSession(Store(office_cli.store), Selection(), **review_options), "secret", TILE_URL
    ).test_client()


@pytest.fixture
def client(office_cli):
    return create_client(office_cli)


def get_crack_urls(client, query=""):
    page = client.get(f"/secret/cracks?{query}").text
    return [f"/secret/crack/{path}" for path in re.findall(r'data-crack="(.+?)"', page)]


def post_decision(client, crack_url, fields=REJECTION_FIELDS, **options):
    return client.post(
        "/secret/actions", json={"action": "decide", "crack": crack_url.split("/")[3:], **fields}, **options
    )


def get_crack_ids(client, query=""):
    return [int(url.rsplit("/")[-1]) for url in get_crack_urls(client, query)]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:8000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_cross_origin_request_is_rejected_despite_valid_url(office_cli, client, headers):
    url = get_crack_urls(client)[0]
    assert client.get(url, headers=headers).status_code == 403
    assert post_decision(client, url, headers=headers).status_code == 403
    assert not (office_cli.store / "corrections").exists()


def test_request_without_secret_is_rejected(client):
    for path in ("/", "/cracks", "/secre/", "/secret2/static/pages.css", "/é/", "//"):
        response = client.get(path)
        assert response.status_code == 403
        assert "secret" not in response.text


def test_invalid_request_returns_error_and_saves_nothing(office_cli, client):
    url = get_crack_urls(client)[0]
    assert client.post("/secret/actions", data={"action": "undo"}).status_code == 415
    assert post_decision(client, f"{url}99").status_code == 404
    for body in ({}, {"verdict": "rejected"}, {"verdict": "accepted", "type": ["x"]}, {"verdict": "maybe"}):
        assert post_decision(client, url, body).status_code == 400
    box = {"action": "reject", "survey": "s1", "reason": "joint"}
    for body in ([], {"action": "undo"}, box | {"points": [[0, 0]]}, box | {"points": [[0, 0], [9, float("nan")]]}):
        assert client.post("/secret/actions", json=body).status_code == 400
    response = client.get("/secret/window?since=<script>")
    assert (response.status_code, response.mimetype, response.text) == (
        400,
        "text/plain",
        "invalid value for since: '<script>'",
    )
    assert not (office_cli.store / "corrections").exists()


def test_static_media_types_do_not_depend_on_system_mapping(client, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_: ("text/plain", None))
    for name, media_type in (("cracks.js", "text/javascript"), ("pages.css", "text/css")):
        with client.get(f"/secret/static/{name}") as response:
            assert (response.status_code, response.mimetype) == (200, media_type)


def test_crack_list_applies_filters_and_sort_order(client):
    assert get_crack_ids(client) == [1, 2, 3, 4, 5]
    assert get_crack_ids(client, "order=widest first&types=transverse") == [5, 2, 1]
    assert get_crack_ids(client, "severity=heavy&max_width_mm=10") == [3, 4]
    assert get_crack_ids(client, "road=A1|1||s1&from_m=100&to_m=105") == [3]
    assert get_crack_ids(client, "since=2030-01-01") == []
    assert "No surveyed road" in client.get("/secret/?since=2030-01-01").text


def test_corrections_do_not_shift_next_page(office_cli):
    client = create_client(office_cli, page_size=2)
    next_page_query = re.search(
        r'id="next-page" href="cracks\?(.+?)"', client.get("/secret/cracks?review=unreviewed").text
    )[1]
    for url in get_crack_urls(client):
        assert post_decision(client, url).status_code == 200
    assert get_crack_ids(client, next_page_query.replace("&amp;", "&")) == [3, 4]
    assert get_crack_ids(client, f"end=4&crack={url.removeprefix('/secret/crack/')}") == [2, 3]
    assert get_crack_ids(client, "end=4") == [3, 4]
    assert get_crack_ids(client, "review=rejected") == [1, 2]


def test_accepting_retains_corrected_type(office_cli, client):
    url = get_crack_urls(client)[0]
    post_decision(client, url, {"verdict": "accepted", "type": "longitudinal"})
    post_decision(client, url, {"verdict": "accepted"})
    assert office_cli.export_rows()[0]["type"] == "longitudinal"


@pytest.mark.parametrize("page", ["", "cracks", "change"])
def test_invalid_filter_is_reported_beside_the_form(client, page):
    response = client.get(f"/secret/{page}?min_width_mm=9&max_width_mm=2")
    assert response.status_code == 400
    assert re.search(r'value="9".*value="2".*9 mm is over the maximum width of 2 mm</p>\s*</form>', response.text, re.S)
    assert "&lt;script&gt;" in client.get(f"/secret/{page}?since=<script>").text


def test_window_converts_agency_chainage_against_the_direction_of_travel(office_cli):
    office_cli.write_standard_survey()
    _, routes_path = office_cli.write_routes(
        ({"route": "A1"}, [office_cli.locate_east(500), office_cli.locate_east(0)])
    )
    client = create_app(
        ReviewSession(Store(office_cli.store), Selection(routes=routes_path)), "s", TILE_URL
    ).test_client()
    window = client.get("/s/window?chainage_m=450&span_m=5").json
    assert (window["sign"], window["center_m"]) == (-1, pytest.approx(50, abs=0.1))
    assert [crack["path"].split("/")[-1] for crack in window["cracks"]] == ["2"]
    assert client.get("/s/survey/s1/earlier?chainage_m=50&span_m=5").json is None


def test_earlier_window_is_registered_on_cracks_despite_gnss_offset(tmp_path):
    cracks = create_road(300, 300)
    for survey_pass in (EARLIER_PASS, LATER_PASS):
        survey_pass.write_survey(tmp_path, cracks, 300)
    client = create_app(ReviewSession(Store(tmp_path), Selection()), "s", TILE_URL).test_client()
    earlier_m, later_m = (survey_pass.to_survey(np.complex128(170j)) for survey_pass in (EARLIER_PASS, LATER_PASS))
    window = client.get(f"/s/survey/later/earlier?chainage_m={later_m.imag}&span_m=5").json
    assert (window["survey"], window["is_registered"]) == ("earlier", True)
    assert complex(window["right_shift_m"] + later_m.real, window["center_m"]) == pytest.approx(earlier_m, abs=0.05)
    assert "New cracks" in client.get("/s/change").text


def test_change_page_is_cached_until_an_action_and_does_not_block_it(tmp_path, monkeypatch):
    cracks = create_road(60, 60, probabilities={"unchanged": 1})
    for survey_pass in (EARLIER_PASS, LATER_PASS):
        survey_pass.write_survey(tmp_path, cracks, 60)
    app = create_app(ReviewSession(Store(tmp_path), Selection()), "secret", TILE_URL)
    compare_surveys = comparison.compare_surveys
    has_compared, may_return = threading.Event(), threading.Event()

    def compare_and_wait(*args):
        result = compare_surveys(*args)
        has_compared.set()
        assert may_return.wait(TIMEOUT_S)
        return result

    def read_gone_count():
        return re.search(r"Gone cracks</dt><dd>(\d+)", app.test_client().get("/secret/change").text)[1]

    monkeypatch.setattr(comparison, "compare_surveys", compare_and_wait)
    with ThreadPoolExecutor() as executor:
        first_count = executor.submit(read_gone_count)
        assert has_compared.wait(TIMEOUT_S)
        assert post_decision(app.test_client(), "/secret/crack/later/001/30").status_code == 200
        may_return.set()
        assert first_count.result() == "0"
    assert read_gone_count() == "1"
    has_compared.clear()
    assert read_gone_count() == "1"
    assert not has_compared.is_set()


def test_filters_are_in_us_units(office_cli):
    office_cli.write_standard_survey()
    selection = Selection(units="us", max_width_mm=25.4)
    client = create_app(ReviewSession(Store(office_cli.store), selection), "secret", TILE_URL).test_client()
    assert get_crack_ids(client, "min_width_in=0.2") == [3, 4]
    page = client.get("/secret/?section_ft=528&min_width_in=0.2").text
    assert "by 0.1 mi section" in page
    assert re.search(r'name="max_width_in"[^>]* value="1"', page)
    assert "cracks?min_width_in=0.2" in page
    assert "of 2 in is over the maximum width of 1 in" in client.get("/secret/cracks?min_width_in=2").text


def test_status_counts_cracks_after_review(office_cli):
    segments = [
        office_cli.make_crack(10 * index, 4, 10, "longitudinal", crack_id="long", segment=index) for index in range(3)
    ]
    office_cli.write_survey("s1", [*segments, office_cli.make_crack(50), office_cli.make_crack(60)])
    assert ", 3 cracks, " in office_cli.run_command("status").stdout
    client = create_app(ReviewSession(Store(office_cli.store), Selection()), "secret", TILE_URL).test_client()
    post_decision(client, get_crack_urls(client)[-1])
    assert ", 3 cracks (2 after review), " in office_cli.run_command("status").stdout
    (summary,) = json.loads(office_cli.run_command("status", "--json").stdout)["surveys"]
    assert (summary["cracks"], summary["cracks_after_review"]) == (3, 2)


def test_invalid_tile_url_is_rejected(office_cli):
    office_cli.write_standard_survey()
    result = office_cli.run_command("review", "--no-browser", "--tiles", "https://tiles.example; script-src *")
    assert result.exit_code == 2
    assert "{z}/{x}/{y}" in result.stderr
