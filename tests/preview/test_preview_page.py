"""The real daemon, the preview process and Chromium at phone size. Every server is the test's own, on loopback."""

import socket
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from crackgauge_core.simulation.drive import RoadCrack, SimulatedDrive
from edge.daemon import preview_channel
from edge.preview.camera_view import CRACK_COLOR_BGR, SPOT_COLOR_BGR
from tests.support.browser import CHROMIUM_FLAGS, TIMEOUT_MS
from tests.support.daemon_harness import DaemonHarness
from tests.support.preview_process import PHONE_CONTEXT, run_preview

TOKEN = "0123456789abcdef"
_CHAINAGES_MM = np.arange(0, 400_000, 10.0)
_CRACK = np.column_stack([150 + 20 * np.sin(_CHAINAGES_MM / 200), _CHAINAGES_MM, np.full_like(_CHAINAGES_MM, 14)])
DRIVE = SimulatedDrive(
    speeds=((0, 1), (400, 1)),
    shape=(256, 192),
    mm_per_px=4,
    laser_spacing_mm=160,
    step_m=0.8,
    fix_hz=1,
    cracks=[RoadCrack("longitudinal", (_CRACK,))],
)
HAS_COLOR_SCRIPT = """([selector, [blue, green, red]]) => {
  const image = document.querySelector(selector);
  if (!image?.naturalWidth || !image.complete) return false;
  const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
  const isNear = (index) => Math.hypot(data[index] - red, data[index + 1] - green, data[index + 2] - blue) < 90;
  return data.filter((_, index) => index % 4 === 0 && isNear(index)).length > 50;
}"""


@pytest.fixture
def page(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_context(**PHONE_CONTEXT).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error))
        yield page


def wait_for_color(page, selector, color_bgr):
    for _ in range(TIMEOUT_MS // 200):
        if page.evaluate(HAS_COLOR_SCRIPT, [selector, color_bgr]):
            return
        page.wait_for_timeout(200)
    pytest.fail(f"{selector} has no pixels of the color {color_bgr}")


def test_page_follows_the_daemon(page, tmp_path):
    store_path = tmp_path / "store"
    state = page.locator("#state")
    with run_preview(tmp_path, store_path, preview={"token": TOKEN}) as (process, url):
        assert TOKEN not in url
        page.goto(url.replace("TOKEN", TOKEN))
        expect(state).to_contain_text("Not running")

        with DaemonHarness(store_path, DRIVE) as daemon:
            expect(state).to_have_text("Surveying")
            expect(page.locator("#speed strong")).to_have_text("4")
            expect(page.locator("#speed span")).to_contain_text("set by")
            expect(page.locator("#fix strong")).to_have_text("RTK")
            expect(page.locator("#disk strong")).to_contain_text("GB")
            assert page.locator("#speed strong").bounding_box()["height"] > 100

            page.get_by_role("link", name="Cameras").tap()
            wait_for_color(page, ".live img", SPOT_COLOR_BGR)
            expect(page.locator(".checks li")).to_contain_text(["focus", "exposure", "three spots give"])
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE_CONTEXT["viewport"]["width"]
            page.locator(".regions button").nth(4).tap()
            expect(page.locator(".live img")).to_have_js_property("naturalWidth", DRIVE.shape[1] // 3)
            page.locator(".measured").scroll_into_view_if_needed()
            wait_for_color(page, ".measured img", CRACK_COLOR_BGR)

            daemon.playback.disconnected_devices.add("camera 0")
            expect(state).to_contain_text("Missing roadCamera lost")
        expect(state).to_contain_text("Not running")
        process.kill()
        expect(state).to_contain_text("No connection")
    assert not page.errors


def test_stalled_client_does_not_delay_the_survey(tmp_path, monkeypatch):
    monkeypatch.setattr(preview_channel, "SOCKET_TIMEOUT_S", None)  # The daemon has no timeout for this client.
    drive = replace(DRIVE, speeds=((0, 2), (8, 2)), cracks=[])
    store_path = tmp_path / "store"
    with DaemonHarness(store_path, drive) as daemon, socket.socket(socket.AF_UNIX) as stalled_client:
        daemon.wait_for_health(missing=None)
        stalled_client.connect(preview_channel.get_socket_address(store_path))
        store, survey = daemon.wait_for_survey()
    assert survey.drive.progress.frame_count == len(drive.frame_times)
    assert not store.gaps(survey)
