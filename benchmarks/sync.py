"""Throughput and memory of the `sync` and `reprocess` commands: python -m benchmarks.sync [--mb N] [--files N]

The bucket is rclone's S3 server on loopback, so the results exclude network latency and bandwidth.
"""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from benchmarks.timing import time_command
from crackgauge_core.parallel import get_worker_count
from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scenarios import create_linear_crack
from edge.store.corrections import Correction, save_correction
from edge.store.records import Progress, RetainedFrame, SurveyMetadata
from edge.store.writer import EditionWriter

RCLONE_COMMAND = "rclone serve s3 s3 --addr 127.0.0.1:0 --auth-key benchmark,benchmark --config none.conf"


def print_throughput(label: str, amount: float, unit: str, *args: object) -> None:
    usage = time_command(*args)
    print(f"{label:42} {usage} {amount / usage.wall_time_s:8.1f} {unit}/s")


@contextmanager
def run_s3_server(directory: Path) -> Iterator[None]:
    """Serve the bucket `fleet`, and replace this process's AWS environment variables to point to it."""
    (directory / "s3/fleet").mkdir(parents=True)
    log_path = directory / "log"
    with log_path.open("w") as log, subprocess.Popen(RCLONE_COMMAND.split(), cwd=directory, stderr=log) as server:
        try:
            while not (url_match := re.search(r"http://127.0.0.1:\d+", log_path.read_text())):
                assert server.poll() is None, log_path.read_text()
                time.sleep(0.05)
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[name]
            os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark")
            os.environ.update(AWS_ENDPOINT_URL=url_match[0], AWS_EC2_METADATA_DISABLED="true")
            yield
        finally:
            server.kill()


def time_sync(directory: Path, size_mb: int, file_count: int) -> None:
    writer = EditionWriter(directory / "large", SurveyMetadata("large"), "001")
    for index in range(size_mb):
        writer.add_records(RetainedFrame(index, 0, 0.0, image_bytes=os.urandom(10**6)))
        writer.commit(Progress(finished=index == size_mb - 1))
    for index in range(file_count):
        save_correction(directory / "small", Correction(f"survey{index // 50}", "001", index, "accepted"))
    copy_path = directory / "copy"
    with run_s3_server(directory):
        for name, amount, unit in (("large", size_mb, "MB"), ("small", file_count, "files")):
            bucket_url = f"s3://fleet/{name}"
            transfers = {
                "to a directory": (directory / name, copy_path),
                "to S3": (directory / name, bucket_url),
                "from S3": (bucket_url, copy_path),
            }
            for direction, (source, destination) in transfers.items():
                for label in (f"sync {amount} {unit} {direction}", "  repeated, with no changes"):
                    print_throughput(label, amount, unit, "sync", "--store", source, "--to", destination)
                shutil.rmtree(copy_path, ignore_errors=True)


def time_reprocess(directory: Path, frame_count: int) -> None:
    """Replay and then reprocess a drive in which one frame in five has a crack."""
    cracks = [
        create_linear_crack((-0.5, chainage_m), (0.5, chainage_m + 0.1), 5)
        for chainage_m in range(1, int(0.8 * frame_count), 4)
    ]
    drive = SimulatedDrive(speeds=((0, 8), ((frame_count - 1) / 10, 8)), cracks=cracks, shape=(1024, 1280), step_m=0.8)
    recording_path = drive.write_recording(directory / "recording")
    store_args = ("--store", directory / "store")
    run_args = ("--replay", recording_path, "--laser-spacing-mm", drive.laser_spacing_mm, "--keep-frames", "all")
    print_throughput("run --replay", frame_count, "frames", "run", *store_args, *run_args)
    for worker_count in sorted({1, get_worker_count()}):
        reprocess_args = ("reprocess", *store_args, "--force", "--workers", worker_count)
        print_throughput(f"reprocess --workers {worker_count}", frame_count, "frames", *reprocess_args)


@click.command(help=__doc__)
@click.option("--mb", "size_mb", default=500, help="Megabytes of frames to sync.")
@click.option("--files", "file_count", default=1000, help="Small files to sync.")
@click.option("--frames", "frame_count", default=400, help="1280x1024 frames to reprocess; 0 skips reprocessing.")
def main(size_mb: int, file_count: int, frame_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        time_sync(Path(directory), size_mb, file_count)
        if frame_count:
            time_reprocess(Path(directory), frame_count)


if __name__ == "__main__":
    main()
