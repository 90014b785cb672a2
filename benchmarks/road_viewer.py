"""The time that the review's road page takes to open at random chainages of one long survey.

python -m benchmarks.road_viewer [--length-km 100]

The survey has one crack in each 2 m, and a road image of a whole lane at 5 mm/px. Every tile is the same JPEG of
faint noise, which keeps the store under 1 GB. Requires `chromium` on the PATH.
"""

import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.office_latency import CHROMIUM_ARGS
from benchmarks.timing import COMMAND, read_process_usage
from edge.store.reader import Store
from edge.store.road_image import CAMERA_ID_COUNT, MAX_TILE_LENGTH_M, encode_tiles
from edge.store.writer import EditionWriter
from tests.support.survey_pairs import EARLIER_PASS, create_road

OPEN_COUNT = 6
TILES_PER_COMMIT = 1000
WAIT_FOR_TILES_SCRIPT = """async () => {
    const images = [...document.querySelectorAll("#current image")];
    const urls = images.map((image) => new URL(image.href.baseVal, location).href);
    while (!urls.every((url) => performance.getEntriesByName(url).length)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() / 1000;
}"""


def write_store(store_path: Path, length_m: int) -> None:
    EARLIER_PASS.write_survey(store_path, create_road(length_m // 2, length_m), length_m)
    edition = Store(store_path).surveys()[0].drive
    writer = EditionWriter(store_path, edition.heading, edition.name)
    gray_image = np.random.default_rng(0).normal(128, 2.5, (800, 740)).astype(np.uint8)
    (tile,) = encode_tiles(gray_image, 0, -1.85, 5)
    for index, from_m in enumerate(np.arange(0, length_m, MAX_TILE_LENGTH_M).tolist()):
        tile_id = round(1000 * from_m) * CAMERA_ID_COUNT
        writer.add_records(replace(tile, id=tile_id, from_m=from_m, to_m=from_m + MAX_TILE_LENGTH_M))
        if index % TILES_PER_COMMIT == 0:
            writer.commit(replace(edition.progress, finished=False))
    writer.commit(edition.progress)


@click.command(help=__doc__)
@click.option("--length-km", default=100)
def main(length_km: int) -> None:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        write_store(Path(directory), 1000 * length_km)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGS).new_page()
        start_time_s = time.perf_counter()
        command = [*COMMAND, "review", "--no-browser", "--store", directory]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                cpu_time_s, _ = read_process_usage(server.pid)
                print(f"{'server start':16} {time.perf_counter() - start_time_s:6.2f} s {cpu_time_s:6.2f} s server CPU")
                for chainage_m in np.random.default_rng(0).uniform(0, 1000 * length_km, OPEN_COUNT):
                    page.goto(f"{url}road?chainage_m={chainage_m}")
                    page.wait_for_selector("#current image", state="attached")
                    latency_s = page.evaluate(WAIT_FOR_TILES_SCRIPT)
                    previous_cpu_time_s = cpu_time_s
                    cpu_time_s, _ = read_process_usage(server.pid)
                    label = f"open at {chainage_m / 1000:.1f} km"
                    print(f"{label:16} {latency_s:6.2f} s {cpu_time_s - previous_cpu_time_s:6.2f} s server CPU")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
