"""The start-up time of `review` and the run time of `report` and `export`, on synthetic archives.

python -m benchmarks.office_latency [--cracks 1000000] [--formats gpkg,geojson,...] [--routes]

Every command runs on an archive with a tenth of the cracks; the GeoPackage export also runs on the full archive.
Requires `chromium` on the PATH.
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import click
import cv2
import numpy as np
import shapely
from playwright.sync_api import sync_playwright

from benchmarks.timing import COMMAND, read_process_usage, time_command
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.simulation.scene import render_scene
from edge.store.records import (
    CrackImage,
    Gap,
    Profile,
    Progress,
    StoredCrack,
    SurveyMetadata,
    TrackPoint,
    pack_polylines,
)
from edge.store.writer import EditionWriter

CRACKS_PER_SURVEY = 20_000
SURVEY_LENGTH_M = 40_000.0
NS_PER_M = 5e7  # 20 m/s
FRAME_WIDTH_M = 1.8
CROPS_PER_SURVEY = 30
CHROMIUM_ARGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

EncodedCrop = tuple[bytes, bytes]  # A JPEG image and its packed polylines.


def compute_lon_lat(survey_index: int, chainages_m: np.ndarray) -> np.ndarray:
    """Return positions on the survey's curved road, shape (*chainages_m.shape, 2)."""
    step_m = 5
    grid_m = np.arange(-10, SURVEY_LENGTH_M + 20, step_m)
    headings = 0.3 * np.sin(survey_index) + 0.6 * np.sin(grid_m / 2300 + survey_index) + 0.3 * np.sin(grid_m / 610)
    east_m = np.interp(chainages_m, grid_m, step_m * np.cos(headings).cumsum())
    north_m = np.interp(chainages_m, grid_m, step_m * np.sin(headings).cumsum())
    return np.stack([8 + east_m / 71_700, 50 + 0.03 * survey_index + north_m / 111_230], axis=-1)


def get_route_name(survey_index: int) -> str:
    return f"B{survey_index + 10}"


def get_timestamp_ns(survey_index: int, chainage_m: float) -> int:
    """The surveys are one day apart."""
    return (1_780_000_000 + 86_400 * survey_index) * 10**9 + int(chainage_m * NS_PER_M)


def add_cracks(
    writer: EditionWriter, rng: np.random.Generator, survey_index: int, crack_count: int, crops: list[EncodedCrop]
) -> None:
    """Add cracks with a nonuniform density along the road, their profiles, and crops for the widest."""
    grid_m = np.linspace(0, SURVEY_LENGTH_M * crack_count / CRACKS_PER_SURVEY - 4, 400)
    cumulative_density = np.cumsum(cv2.blur(rng.lognormal(0, 1.6, (400, 1)), (1, 3)))
    quantiles = np.sort(rng.uniform(cumulative_density[0], cumulative_density[-1], crack_count))
    starts_m = np.interp(quantiles, cumulative_density, grid_m)
    widths_mm = rng.lognormal(0.9, 0.6, crack_count)
    lengths_m = rng.uniform(0.1, 1.6, crack_count)
    crack_types = rng.choice(CRACK_TYPES, crack_count, p=[0.55, 0.39, 0.03, 0.03])
    ends_m = starts_m + np.where(crack_types == "transverse", 0.1, lengths_m)
    points = compute_lon_lat(survey_index, np.linspace(starts_m, ends_m, 12, axis=1))
    points += rng.normal(0, 2e-7, points.shape)
    wkb_lines = shapely.to_wkb(shapely.linestrings(points))
    fractions = np.linspace(0, 1, 40)
    unit_profile = np.column_stack([np.zeros_like(fractions), 1000 * fractions, 1 + 0.3 * np.sin(9 * fractions)])

    columns = (column.tolist() for column in (starts_m, ends_m, widths_mm, lengths_m, crack_types, points[:, 6]))
    for index, (from_m, to_m, width_mm, length_m, crack_type, (lon, lat)) in enumerate(zip(*columns, strict=True)):
        is_network = crack_type in ("block", "alligator")
        crack = StoredCrack(
            id=index,
            crack_id=f"van-{survey_index:03}-{index}",
            segment=0,
            time_ns=get_timestamp_ns(survey_index, from_m),
            frame=index,
            type=crack_type,
            confidence=0.9,
            chainage_m=(from_m + to_m) / 2,
            from_m=from_m,
            to_m=to_m,
            offset_m=0.2,
            length_mm=1000 * length_m,
            width_mean_mm=width_mm,
            width_max_mm=1.3 * width_mm,
            width_uncertainty_mm=0.04 * width_mm,
            below_resolution=False,
            length_px=2000 * length_m,
            width_mean_px=2 * width_mm,
            mm_per_px=0.5,
            scale_source="lasers",
            area_m2=length_m if is_network else None,
            fragment_mm=80 * width_mm if is_network else None,
            lon=lon,
            lat=lat,
            fix="gps",
            position_uncertainty_m=2.5,
            line=wkb_lines[index],
            outline=None,
        )
        writer.add_records(crack, Profile(index, pack_polylines([unit_profile * (1, length_m, width_mm)])))
    for index in np.argsort(-widths_mm)[:CROPS_PER_SURVEY].tolist():
        writer.add_records(CrackImage(index, *crops[index % len(crops)], 0.5))


def write_survey(store_path: Path, survey_index: int, crack_count: int, crops: list[EncodedCrop]) -> None:
    rng = np.random.default_rng(survey_index)
    length_m = SURVEY_LENGTH_M * crack_count / CRACKS_PER_SURVEY
    metadata = SurveyMetadata(f"van-{survey_index:03}", "van", "camera", get_route_name(survey_index), "1", 3.5)
    writer = EditionWriter(store_path, metadata, "001")
    add_cracks(writer, rng, survey_index, crack_count, crops)
    chainages_m = np.arange(0, length_m + 1, 2.0)
    positions = compute_lon_lat(survey_index, chainages_m).tolist()
    for chainage_m, (lon, lat) in zip(chainages_m.tolist(), positions, strict=True):
        writer.add_records(TrackPoint(chainage_m, get_timestamp_ns(survey_index, chainage_m), lon, lat, FRAME_WIDTH_M))
    for from_m in np.linspace(0.1, 0.9, 8) * length_m:
        writer.add_records(Gap(from_m, from_m + rng.lognormal(1, 2), "too fast"))
    started_ns = get_timestamp_ns(survey_index, 0)
    ended_ns = get_timestamp_ns(survey_index, length_m)
    writer.commit(Progress(crack_count, crack_count, started_ns, ended_ns, 0, length_m, FRAME_WIDTH_M, finished=True))


def write_archive(store_path: Path, crack_count: int) -> None:
    """Write the surveys, and their road centerlines to routes.geojson."""
    crops = []
    for scene in (render_scene(seed, shape=(480, 720), laser_count=0) for seed in range(4)):
        polyline = np.column_stack([scene.crack.centerline_px, scene.crack.width_px])
        crops.append((cv2.imencode(".jpg", scene.image)[1].tobytes(), pack_polylines([polyline])))
    features = []
    for survey_index, written_count in enumerate(range(0, crack_count, CRACKS_PER_SURVEY)):
        write_survey(store_path, survey_index, min(CRACKS_PER_SURVEY, crack_count - written_count), crops)
        coordinates = compute_lon_lat(survey_index, np.arange(0, SURVEY_LENGTH_M + 1, 20)).tolist()
        geometry = {"type": "LineString", "coordinates": coordinates}
        features.append(
            {"type": "Feature", "properties": {"route": get_route_name(survey_index)}, "geometry": geometry}
        )
    (store_path / "routes.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def print_command_usage(label: str, *args: object) -> None:
    print(f"{label:34} {time_command(*args)}")


def print_review_latency(label: str, *args: object) -> None:
    """Time `review` from process start to the first rendered page, in a browser that is already running."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGS).new_page()
        command = [*COMMAND, "review", "--no-browser", *map(str, args)]
        start_time_s = time.perf_counter()
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        try:
            url = server.stdout.readline().strip()
            page.goto(url)
            page.evaluate("new Promise(requestAnimationFrame)")
            overview_latency_s = time.perf_counter() - start_time_s
            cpu_time_s, _ = read_process_usage(server.pid)
            page.goto(f"{url}cracks")
            page.wait_for_selector("#panel .properties")
            crack_latency_s = time.perf_counter() - start_time_s - overview_latency_s
        finally:
            server.terminate()
            server.wait()
    print(f"{label:34} {overview_latency_s:6.2f} s {cpu_time_s:6.2f} s CPU; first crack {crack_latency_s:.2f} s later")


@click.command(help=__doc__)
@click.option("--cracks", "max_crack_count", default=1_000_000)
@click.option("--formats", default="gpkg,geojson,csv,parquet,xlsx", help="Formats to time on the smaller archive.")
@click.option("--routes", "use_routes", is_flag=True, help="Map-match the surveys to road centerlines.")
def main(max_crack_count: int, formats: str, use_routes: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        for crack_count, suffixes in ((max_crack_count // 10, formats.split(",")), (max_crack_count, ["gpkg"])):
            store_path = Path(directory, str(crack_count))
            write_archive(store_path, crack_count)
            args = ["--store", store_path]
            if use_routes:
                args += ["--routes", store_path / "routes.geojson"]
            size_label = f"{crack_count:,} cracks"
            if crack_count < max_crack_count:
                print_review_latency(f"review, {size_label}", *args)
                print_command_usage(f"report, {size_label}", "report", *args, "--out", store_path / "report.html")
            for suffix in suffixes:
                output_path = store_path / f"out.{suffix}"
                print_command_usage(f"export .{suffix}, {size_label}", "export", *args, "--out", output_path)


if __name__ == "__main__":
    main()
