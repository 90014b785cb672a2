"""Tests of the pages in headless Chromium. The tests start every server themselves, on loopback."""

import math
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import CHROMIUM_FLAGS, TIMEOUT_MS
from tests.support.road_image_factory import create_road_tiles

HTML_INJECTION_TEXT = "<script>document.title='run'</script><img src=x>=1+1"


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.errors = []
        page.requested_urls = []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("request", lambda request: request.url.startswith("data:") or page.requested_urls.append(request.url))
        yield page


@pytest.fixture
def external_server():
    """A second origin, used as a fake tile server and as the host of a cross-origin page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Referer"]))
            self.send_response(200)
            is_tile = self.path.endswith(".png")
            self.send_header("Content-Type", "image/png" if is_tile else "text/html")
            self.end_headers()
            if is_tile:
                Image.new("L", (256, 256), 200).save(self.wfile, "PNG")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def review_server(office_cli, external_server, request):
    """With the parameter "three surveys", the store also has an earlier pass, and an unnamed road 900 km away."""
    if getattr(request, "param", None) == "three surveys":
        office_cli.write_survey("a-earlier", [office_cli.make_crack(10), office_cli.make_crack(50)], 100.0, lane="")
        distant_track = partial(office_cli.locate_east, origin=(18.0, 55.0))
        office_cli.write_survey("b-distant", [office_cli.make_crack(80)], track=distant_track, route="")
    tiles = create_road_tiles(np.full((3000, 100), 140, np.uint8), 0, -1, 20)
    office_cli.write_standard_survey(records=tiles, **dict.fromkeys(("route", "lane", "vehicle"), HTML_INJECTION_TEXT))
    args = ["review", "--store", office_cli.store, "--no-browser", "--tiles", external_server.url + "/{z}/{x}/{y}.png"]
    with subprocess.Popen(
        [sys.executable, "-m", "crackgauge", *args],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background shell jobs ignore SIGINT.
    ) as server:
        try:
            server.url = server.stdout.readline().strip()
            yield server
        finally:
            server.kill()


def test_report_renders_offline_and_prints_to_pdf(office_cli, page, program):
    office_cli.write_standard_survey(
        route=HTML_INJECTION_TEXT, vehicle=HTML_INJECTION_TEXT, weights="neural 1234", rig='{"mm_per_px": 0.5}'
    )
    path = office_cli.directory / "report.html"
    assert office_cli.run_command("report", "--out", path, "--section-m", 100).exit_code == 0
    page.context.set_offline(True)
    page.goto(path.as_uri())
    assert page.locator("h1").inner_text() == HTML_INJECTION_TEXT
    assert page.locator("script, img").count() == 0
    metrics = [text.replace("\xa0", " ") for text in page.locator("main > .metrics dt + dd").all_inner_texts()]
    assert metrics == ["300 m", "5", "8.0%", "12.0 ± 0.6 m"]
    assert [page.locator(f".map .road.condition-{condition}").count() for condition in range(6)] == [2, 0, 1, 0, 0, 1]
    assert page.locator("#sealing tbody tr").count() == 2
    assert "too dark" in page.locator("#gaps").inner_text()
    assert re.search(r"0\.5 mm/px.*neural 1234", page.locator("#surveys").inner_text(), re.S)
    assert page.locator(".card b").all_inner_texts()[:2] == ["30.00\xa0mm", "8.00\xa0mm"]
    assert page.locator(".card .crack-image image").count() == page.locator(".card .profile").count() == 5
    assert page.locator(".strip, #histogram").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 1366
    page.pdf(path=path.with_suffix(".pdf"), format="A4")
    pdf_text = subprocess.check_output([program("pdftotext"), path.with_suffix(".pdf"), "-"], text=True)
    assert "Sealing list" in pdf_text
    assert "Calibration and versions" in pdf_text
    assert any(text.startswith("Work order") for text in pdf_text.split("\f"))
    assert pdf_text.count("\f") <= 5
    assert (page.requested_urls, page.errors) == ([path.as_uri()], [])


def test_keyboard_shortcuts_save_corrections(office_cli, review_server, page):
    page.goto(review_server.url)
    assert page.locator("h1").inner_text() == HTML_INJECTION_TEXT
    page.get_by_role("link", name="Cracks", exact=True).click()
    width = page.locator(".properties .size b")
    expect(width).to_have_text("2.00 mm")
    expect(page.locator("#panel .area")).to_be_visible()
    assert HTML_INJECTION_TEXT in page.locator(".properties").inner_text()
    expect(page.locator(".crack-image .edges")).to_be_visible()
    page.keyboard.press("o")
    expect(page.locator(".crack-image .edges")).to_be_hidden()
    for key, expected_width_mm in (("a", 4), ("2", 8), ("g", 6), ("j", 30), ("ArrowLeft", 6), ("4", 30), ("k", 6)):
        page.keyboard.press(key)
        expect(width).to_have_text(f"{expected_width_mm}.00 mm")
    page.keyboard.press("c")
    expect(page.locator("#rows .verdict")).to_have_text(["accepted", "joint", "accepted", "unreviewed", "unreviewed"])
    page.select_option("[name=review]", "rejected")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#count")).to_have_text("1 to 1 of 1")
    expect(width).to_have_text("4.00 mm")
    assert page.errors == []
    assert all(url.startswith(review_server.url) for url in page.requested_urls)

    review_server.send_signal(signal.SIGINT)
    assert review_server.wait(60) == 0
    page.keyboard.press("a")
    expect(page.locator("#message")).to_contain_text("Not saved")
    assert [(row["review"], row["type"]) for row in office_cli.export_rows("cracks", "--uncounted")[:3]] == [
        ("accepted", "transverse"),
        ("rejected", "transverse"),
        ("accepted", "alligator"),
    ]


def test_tiles_load_only_when_enabled(office_cli, review_server, external_server, page):
    page.goto(review_server.url)
    page.get_by_label("Zoom in").click()
    assert external_server.requests == []
    with page.expect_response(f"{external_server.url}/**"):
        page.check(".tile-toggle")
    lon, lat = office_cli.locate_east(200)
    tiles = page.locator(".tiles image").evaluate_all("images => images.map(image => image.getAttribute('href'))")
    level = int(tiles[0].split("/")[3])
    x = (lon + 180) / 360
    y = (1 - math.log(math.tan(math.pi / 4 + math.radians(lat) / 2)) / math.pi) / 2
    assert f"{external_server.url}/{level}/{int(x * 2**level)}/{int(y * 2**level)}.png" in tiles
    assert {referrer for _, referrer in external_server.requests} == {review_server.url.rsplit("/", 2)[0] + "/"}
    page.uncheck(".tile-toggle")
    assert page.locator(".tiles image").count() == 0


def click_fraction(page, locator, x_fraction):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.click(box["x"] + x_fraction * box["width"], box["y"] + box["height"] / 2)


def click_road(page, right_m, ahead_m):
    """Click the current pane, relative to its center. The span must be the default 6 m."""
    box = page.locator("#current").bounding_box()
    px_per_m = box["height"] / 6
    page.mouse.click(
        box["x"] + box["width"] / 2 + right_m * px_per_m, box["y"] + box["height"] / 2 - ahead_m * px_per_m
    )


def get_chainage_m(page):
    page.wait_for_url(re.compile("span_m="))
    return float(parse_qs(urlsplit(page.url).query)["chainage_m"][0])


def test_one_gesture_is_one_decision_and_undo_reverts_the_last(review_server, page):
    page.goto(f"{review_server.url}cracks")
    verdicts = page.locator("#rows .verdict")
    status = page.locator("#status")
    width = page.locator(".properties .size b")
    page.locator("#rows .type").nth(1).click()
    expect(width).to_have_text("4.00 mm")
    page.keyboard.press("1")
    expect(status).to_have_text("Saved: crack rejected as sealed, at 50.0 m.")
    page.locator("#rows .type").first.click()
    expect(width).to_have_text("2.00 mm")
    accept_button = page.locator("[data-key=a]")
    accept_button.click()
    expect(status).to_have_text("Saved: crack accepted, at 10.0 m.")
    accept_button.dispatch_event("click", {"detail": 2})  # The second click of a slow double click.
    page.keyboard.press("Space")
    page.reload()
    expect(width).to_have_text("4.00 mm")
    expect(verdicts).to_have_text(["accepted", "sealed", *["unreviewed"] * 3])
    page.keyboard.press("u")
    expect(status).to_have_text("Undone: crack accepted, at 10.0 m.")
    expect(verdicts).to_have_text(["unreviewed", "sealed", *["unreviewed"] * 3])
    expect(width).to_have_text("2.00 mm")

    page.set_viewport_size({"width": 768, "height": 1024})
    image_box = page.locator(".crack-image").bounding_box()
    assert image_box["width"] > 400 < image_box["height"] + 150
    assert page.evaluate("document.documentElement.scrollWidth") == 768
    assert page.errors == []


@pytest.mark.parametrize("review_server", ["three surveys"], indirect=True)
def test_overview_maps_each_area_and_every_location_opens(review_server, page):
    page.goto(review_server.url)
    expect(page.locator(".area-map")).to_have_count(2)
    area_map = page.locator(".area-map").first
    initial_view = area_map.locator(".map-view").get_attribute("viewBox")
    area_map.get_by_label("Zoom in").click()
    assert area_map.locator(".map-view").get_attribute("viewBox") != initial_view
    area_map.get_by_role("button", name="Fit").click()
    assert area_map.locator(".map-view").get_attribute("viewBox") == initial_view

    for selector, x_fraction, expected_m in (
        (".casing", 0.75, 300),
        (".strip .axis >> nth=0", 0.25, 100),
        (".rank circle >> nth=0", 0.5, 97.5),
        (".card >> nth=0", 0.5, 350),
        ("#gaps a", 0.5, 200),
    ):
        page.goto(f"{review_server.url}?surveys=s1")
        click_fraction(page, page.locator(selector), x_fraction)
        assert get_chainage_m(page) == pytest.approx(expected_m, abs=5), selector
    expect(page.locator("#current figcaption")).to_contain_text("gap: too dark")

    page.goto(f"{review_server.url}?surveys=s1&section_m=100")
    page.locator("#sealing a").last.click()
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url(re.compile("review="))
    expect(page.locator("#count")).to_contain_text("1 to 1 of 1 in one stretch")

    page.goto(f"{review_server.url}road?surveys=s1&chainage_m=50")
    expect(page.locator("#earlier .crack")).to_have_count(1)
    assert page.errors == []


def test_road_page_synchronizes_cursors_and_adds_splits_and_rejects(office_cli, review_server, page):
    page.goto(f"{review_server.url}road?chainage_m=10")
    expect(page.locator("#current .crack")).to_have_count(1)
    page.locator("#current").hover()
    page.mouse.wheel(0, -page.locator("#current").bounding_box()["height"] / 6 * 40)
    page.wait_for_url(re.compile(r"chainage_m=(49\.[89]|50\.[01])"))
    page.reload()
    expect(page.locator("#current .crack")).to_have_count(1)
    for cursor_selector, track_selector in ((".map .cursor", ".casing"), ("#strip .cursor", "#strip .axis")):
        cursor, track = (page.locator(selector).first.bounding_box() for selector in (cursor_selector, track_selector))
        assert (cursor["x"] + cursor["width"] / 2 - track["x"]) / track["width"] == pytest.approx(50 / 400, abs=0.03)
    tile_url = page.locator("#current image").first.get_attribute("href")
    assert page.request.get(review_server.url + tile_url).headers["content-type"] == "image/jpeg"

    def use_tool(key, points, expected_status):
        page.keyboard.press(key)
        for point in points:
            click_road(page, *point)
        if key == "n":
            page.fill("#width", "7")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text(expected_status)

    click_road(page, 0.5, 0)
    expect(page.locator(".crack.selected")).to_have_count(1)
    use_tool("s", [(0.4, -0.5), (1.5, 0.5)], "Saved: crack split in two")
    use_tool("r", [(-1.5, -0.5), (0.6, 0.5)], "Saved: 1 crack rejected as sealed")
    use_tool("n", [(-0.5, 2), (0.5, 2)], "Saved: crack added")
    expect(page.locator("#current .crack")).to_have_count(3)
    rows = [row for row in office_cli.export_rows() if row["origin"] != "detected"]
    assert sorted((row["origin"], row["chainage_m"], row["length_mm"], row["width_mean_mm"]) for row in rows) == [
        ("added", pytest.approx(52, abs=0.2), pytest.approx(1000, abs=30), 7),
        ("split", 50, pytest.approx(600, abs=30), 4),
    ]
    page.keyboard.press("u")
    expect(page.locator("#current .crack")).to_have_count(2)
    assert page.errors == []


def test_cross_origin_page_cannot_read_or_modify_review(office_cli, review_server, external_server, page):
    page.goto(f"{review_server.url}cracks")
    crack = page.locator("#rows tr").first.get_attribute("data-crack").split("/")
    page.goto(external_server.url)
    succeeded = page.evaluate(
        """async ([baseUrl, crack]) => {
            const body = JSON.stringify({action: "decide", crack, verdict: "accepted"});
            const load = (tag, src) => new Promise((onload, onerror) =>
                document.body.append(Object.assign(document.createElement(tag), {src, onload, onerror})));
            const attempts = await Promise.allSettled([
                fetch(baseUrl),
                fetch(baseUrl + "actions", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
                fetch(baseUrl + "actions", {method: "POST", body, mode: "no-cors"}),
                load("script", baseUrl + "static/cracks.js"),
            ]);
            await load("iframe", baseUrl);
            return attempts.map(attempt => attempt.status === "fulfilled");
        }""",
        [review_server.url, crack],
    )
    assert succeeded == [False] * 4
    assert not page.frames[1].locator(".metrics").count()
    assert not (office_cli.store / "corrections").exists()
