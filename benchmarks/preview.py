"""The preview's latency, and its effect on the survey's frame rate.

python -m benchmarks.preview latency ../shared/data/drive [--screenshots DIRECTORY]
python -m benchmarks.preview cost ../shared/data/drive
"""

import os
import shutil
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from loguru import logger
from playwright.sync_api import sync_playwright

from calibration.rig import resolve_rig
from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.parallel import get_worker_count
from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scene import LASER_SPACING_MM
from edge.config import Config
from edge.daemon.limits import DaemonLimits
from edge.daemon.live import run_live
from edge.playback import Playback, create_playback_devices, create_simulated_timeline
from edge.survey.recording import Recording
from engines.factory import open_segmenter
from engines.segmentation import SegmentationResult
from tests.support.browser import CHROMIUM_FLAGS, TIMEOUT_MS
from tests.support.preview_process import PHONE_CONTEXT, run_preview

STEP_M = 0.4
BIT_COUNT = 16
BARCODE_HEIGHT_PX = 16
# Returns the time since the exposure of the image on screen, which is in its barcode, in milliseconds.
READ_AGE_SCRIPT = f"""async () => {{
  const image = document.querySelector(".live img");
  while (!image.complete) await new Promise((resolve) => setTimeout(resolve, 2));
  const context = new OffscreenCanvas(image.naturalWidth, 4).getContext("2d");
  context.drawImage(image, 0, 0);
  let exposureMs = 0;
  for (let bit = 0; bit < {BIT_COUNT}; bit++) {{
    const [value] = context.getImageData((bit + 0.5) * image.naturalWidth / {BIT_COUNT}, 2, 1, 1).data;
    if (value > 128) exposureMs += 2 ** bit;
  }}
  return (Date.now() - exposureMs) % 2 ** {BIT_COUNT};
}}"""

recording_argument = click.argument("recording_path", type=click.Path(exists=True, path_type=Path))


class CountingSegmenter:
    def __init__(self) -> None:
        self._segmenter = open_segmenter()
        self.name = self._segmenter.name
        self.frame_count = 0

    def segment_image(self, gray_image: np.ndarray, mm_per_px: float | None = None) -> SegmentationResult:
        self.frame_count += 1
        return self._segmenter.segment_image(gray_image, mm_per_px)


def add_time_barcode(image: np.ndarray) -> np.ndarray:
    bits = round(time.time() * 1e3) >> np.arange(BIT_COUNT) & 1
    image = image.copy()
    image[:BARCODE_HEIGHT_PX] = (30 + 200 * bits).repeat(image.shape[1] // BIT_COUNT)[:, None]
    return image


@contextmanager
def run_vehicle(recording_path: Path, frame_rate_hz: float) -> Iterator[tuple[int, str, CountingSegmenter]]:
    """Run the daemon on the recording's images in a loop. Yield the preview's process ID and URL."""
    images = [read_image(recording_path / name) for name in Recording(recording_path).image_names]
    speed_m_s = STEP_M * frame_rate_hz
    timeline = replace(
        create_simulated_timeline(SimulatedDrive(speeds=((0, speed_m_s), (200, speed_m_s)), step_m=STEP_M)),
        frame_loaders=[lambda frame_index: add_time_barcode(images[frame_index % len(images)])],
    )
    segmenter = CountingSegmenter()
    stop_event = threading.Event()
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(1) as executor:
        store_path = Path(directory, "store")
        config = Config(store={"path": store_path, "keep_frames": "none"}, camera={"driver": "simulated"})
        rig = resolve_rig(None, LASER_SPACING_MM, None)
        devices = create_playback_devices(Playback(timeline))
        with run_preview(Path(directory), store_path) as (process, url):
            limits = DaemonLimits(drain_timeout_s=0)
            future = executor.submit(run_live, config, rig, devices, lambda: segmenter, stop_event, None, limits)
            try:
                while not segmenter.frame_count and not future.done():
                    time.sleep(0.1)
                yield process.pid, url, segmenter
            finally:
                stop_event.set()
                future.result()


@click.group(help=__doc__)
def main() -> None:
    logger.remove()


@main.command("latency")
@recording_argument
@click.option("--frame-rate-hz", default=10.0)
@click.option("--screenshots", "screenshot_directory", type=click.Path(path_type=Path))
def measure_latency(recording_path: Path, frame_rate_hz: float, screenshot_directory: Path | None) -> None:
    """Sample the age of the image on screen, from a barcode that the camera draws into each frame."""
    with sync_playwright() as playwright, run_vehicle(recording_path, frame_rate_hz) as (_, url, _):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_context(**PHONE_CONTEXT).new_page()
        page.goto(f"{url}#cameras")
        page.set_default_timeout(TIMEOUT_MS)
        page.locator(".live img").wait_for()
        ages_s = []
        for _ in range(150):
            page.wait_for_timeout(73)
            ages_s.append(page.evaluate(READ_AGE_SCRIPT) / 1e3)
        if screenshot_directory:
            page.screenshot(path=screenshot_directory / "cameras.png", full_page=True)
            page.get_by_role("link", name="Driver").tap()
            page.screenshot(path=screenshot_directory / "driver.png")
    print(f"age of the image on screen: median {np.median(ages_s):.2f} s, maximum {max(ages_s):.2f} s")


def read_cpu_time_s(stat_path: str) -> float:
    user_ticks, system_ticks = Path(stat_path).read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def poll_url_until(url: str, is_finished: Callable[[], bool]) -> None:
    while not is_finished():
        urllib.request.urlopen(url).read()


@main.command("cost")
@recording_argument
@click.option("--frame-rate-hz", default=40.0, help="Must be more than the survey can process.")
@click.option("--phase-s", default=8.0)
def measure_cost(recording_path: Path, frame_rate_hz: float, phase_s: float) -> None:
    """Alternate phases without and with the requests of an open camera tab. The phone's own work is excluded."""
    frame_counts = {False: 0, True: 0}
    cpu_time_s = 0.0
    phases = (False, True, True, False) * 2
    with run_vehicle(recording_path, frame_rate_hz) as (process_id, url, segmenter):
        thread_id = next(thread.native_id for thread in threading.enumerate() if thread.name == "preview")
        stat_paths = (f"/proc/{process_id}/stat", f"/proc/self/task/{thread_id}/stat")
        for path in ("state", "live", "measured"):  # Warms up.
            urllib.request.urlopen(url + path).read()
        for is_open in phases:
            start_count = segmenter.frame_count
            cpu_time_s -= sum(map(read_cpu_time_s, stat_paths))
            phase_ended = threading.Event()
            with ThreadPoolExecutor() as executor:
                for path in ("state", "live", "measured") if is_open else ():
                    executor.submit(poll_url_until, url + path, phase_ended.is_set)
                time.sleep(phase_s)
                frame_counts[is_open] += segmenter.frame_count - start_count
                cpu_time_s += sum(map(read_cpu_time_s, stat_paths))
                phase_ended.set()
    duration_s = phase_s * len(phases) / 2
    core_count = get_worker_count()
    print(f"CPU time of the preview and its thread: {cpu_time_s / duration_s / core_count:.1%} of {core_count} cores")
    print(f"survey: {frame_counts[False] / duration_s:.1f} frames/s, {frame_counts[True] / duration_s:.1f} with a page")


if __name__ == "__main__":
    main()
