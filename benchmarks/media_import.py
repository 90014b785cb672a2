"""The accuracy of `crackgauge import`, and its memory on a long video.

python -m benchmarks.media_import accuracy ../shared/data/drive
python -m benchmarks.media_import memory [--minutes 10]
"""

import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import click
import numpy as np
from loguru import logger

from benchmarks.survey_accuracy import print_score
from crackgauge_core.geodesy import WGS84
from crackgauge_core.simulation.scene import LASER_SPACING_MM
from crackgauge_core.simulation.scoring import GroundTruthCrack
from edge.importer.clock import ClockOptions
from edge.importer.job import import_media
from edge.survey.recording import Recording
from engines.factory import open_segmenter
from tests.support.media_factory import RecordingMedia, create_road_strip, write_gpx, write_video
from tests.support.simulated_survey import replay_into_store

FRAME_RATE_HZ = 30
MM_PER_PX = 4
GEOTAG_NOISE_DEG = 1e-5
CLOCK_ERROR_S = 3600 + 37.4


@click.group(help=__doc__)
def main() -> None:
    logger.remove()


@main.command("accuracy")
@click.argument("recording_path", type=click.Path(exists=True, path_type=Path))
def measure_accuracy(recording_path: Path) -> None:
    """Convert a recording with a truth.json to photos and videos, import and replay each, and score the cracks."""
    records = json.loads((recording_path / "truth.json").read_text())["cracks"]
    ground_truth = [GroundTruthCrack(**record) for record in records]
    media = RecordingMedia(recording_path)
    segmenter = open_segmenter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        gpx = [media.write_gpx(directory / "track.gpx")]
        nmea = [recording_path / "track.nmea"]
        cases = {
            "geotagged JPEG": (media.write_photos(directory / "a"), []),
            "geotagged HEIC": (media.write_photos(directory / "b", ".heic"), []),
            "geotagged, whole seconds": (media.write_photos(directory / "c", has_fraction=False), []),
            "MP4, GPX": (media.write_video(directory / "d.mp4"), gpx),
            "MP4 with clock error, GPX": (media.write_video(directory / "e.mp4", CLOCK_ERROR_S), gpx),
            "JPEG with clock error, NMEA": (media.write_photos(directory / "f", ".jpg", CLOCK_ERROR_S, False), nmea),
            "whole seconds, GPX": (media.write_photos(directory / "g", has_geotags=False, has_fraction=False), gpx),
        }
        media.positions = np.random.default_rng(0).normal(media.positions, GEOTAG_NOISE_DEG).tolist()
        cases["geotags with 1 m of noise"] = (media.write_photos(directory / "h"), [])
        for label, (input_path, track_paths) in cases.items():
            output_directory = directory / label / "recording"
            import_media([input_path], output_directory, track_paths, ClockOptions(), print)
            store = replay_into_store(output_directory, directory / label / "store", LASER_SPACING_MM, segmenter)
            print_score(label, ground_truth, store)


@main.command("memory")
@click.option("--minutes", default=10.0)
@click.option("--size-px", default=(320, 180), type=(int, int), help="The width and the height of the video.")
def measure_memory(minutes: float, size_px: tuple[int, int]) -> None:
    """Import a drive at a varying speed, with a wrong camera clock and a 1 Hz track that has 1.5 m of noise."""
    rng = np.random.default_rng(0)
    times_s = np.arange(-60, 60 * minutes + 60, 1 / FRAME_RATE_HZ)
    speeds_m_s = np.interp(times_s, times_s[:: 20 * FRAME_RATE_HZ], rng.uniform(-1, 8, int(3 * minutes) + 6))
    distances_m = np.cumsum(np.maximum(speeds_m_s, 0)) / FRAME_RATE_HZ
    start_time = datetime(2026, 7, 1, 9, 0, 0, 600_000, timezone.utc)
    error_m = 0j
    points = []
    for time_s, distance_m in zip(times_s[::FRAME_RATE_HZ], distances_m[::FRAME_RATE_HZ], strict=True):
        error_m = 0.98 * error_m + 0.2 * 1.5 * complex(*rng.standard_normal(2))
        position_m = distance_m + error_m
        lon, lat, _ = WGS84.fwd(0.1, 52.0, np.angle(position_m, deg=True), abs(position_m))
        points.append((start_time + timedelta(seconds=round(time_s)), lon, lat))

    crop_road = create_road_strip(size_px[::-1])
    is_filmed = (times_s >= 0) & (times_s < 60 * minutes)
    images = (crop_road(1e3 * distance_m / MM_PER_PX) for distance_m in distances_m[is_filmed])
    metadata = {"creation_time": f"{start_time + timedelta(seconds=CLOCK_ERROR_S):%Y-%m-%dT%H:%M:%SZ}"}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        video_path = write_video(directory / "drive.mp4", zip(times_s[is_filmed], images, strict=True), metadata)
        track_path = write_gpx(directory / "track.gpx", points)
        arguments = ["import", video_path, "--track", track_path, "--out", directory / "recording"]
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "crackgauge", *arguments]).pid, 0)
        assert status == 0
        clock_error_s = Recording(directory / "recording").timestamps_ns[0] / 1e9 - start_time.timestamp()
        print(
            f"{is_filmed.sum()} frames, {video_path.stat().st_size / 1e6:.0f} MB: peak memory "
            f"{usage.ru_maxrss / 1024:.0f} MiB, CPU time {usage.ru_utime + usage.ru_stime:.0f} s, "
            f"remaining clock error {clock_error_s:+.2f} s"
        )


if __name__ == "__main__":
    main()
