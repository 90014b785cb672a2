"""The frame rate of `measure` against an earlier version and against YOLO11n-seg's network alone, as Markdown tables.

python -m benchmarks.speed [--reference CHECKOUT] [--baseline yolo.onnx]... [--roads DIRECTORY] [--real DIRECTORY]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.periodic_drive import write_jpeg
from benchmarks.timing import time_command
from crackgauge_core.imaging.color import to_gray
from crackgauge_core.imaging.image_io import list_images, read_image
from crackgauge_core.parallel import get_worker_count
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.simulation.cracks import composite_crack, generate_crack_path, render_coverage
from crackgauge_core.simulation.scene import LASER_SPACING_MM, render_scene
from engines.openvino_loader import import_openvino

SHAPE = (1024, 1280)
CRACKED_IMAGE_COUNT = 10  # The images repeat; nothing is cached between frames.
CRACK_FREE_IMAGE_COUNT = 8
PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
REPEAT_COUNT = 3
BASELINE_WARMUP_S = 0.3
BASELINE_DURATION_S = 2
LASER_ARGS = ("--laser-spacing-mm", LASER_SPACING_MM)
EXISTING_PATH = click.Path(exists=True, resolve_path=True, path_type=Path)


@dataclass(frozen=True)
class Workload:
    """The time of a run on `image_paths` alone is subtracted as start-up from that of a run with `frame_count` more."""

    image_paths: list[Path]
    frame_count: int

    def link_images(self, directory: Path) -> None:
        for name, count in (("short", len(self.image_paths)), ("long", len(self.image_paths) + self.frame_count)):
            (directory / name).mkdir(parents=True)
            for index in range(count):
                os.link(self.image_paths[index % len(self.image_paths)], directory / name / f"{index:06}.jpg")


def measure_baseline_rate(onnx_path: Path) -> float:
    """Return the baseline's frames per second with one stream or with one stream per core, whichever is higher."""
    openvino = import_openvino()
    input_tensor = np.random.default_rng(0).random((1, 3, *SHAPE), np.float32)
    rates = []
    for stream_count in (1, get_worker_count()):
        compiled_model = openvino.Core().compile_model(onnx_path, "CPU", {"NUM_STREAMS": stream_count})
        queue = openvino.AsyncInferQueue(compiled_model, stream_count)
        for duration_s in (BASELINE_WARMUP_S, BASELINE_DURATION_S):
            start_time_s = time.monotonic()
            frame_count = 0
            while time.monotonic() - start_time_s < duration_s:
                queue.start_async(input_tensor, share_inputs=True)
                frame_count += 1
            queue.wait_all()
        rates.append(frame_count / (time.monotonic() - start_time_s))
    return max(rates)


def measure_frame_rate(workload: Workload, directory: Path, source_directory: Path) -> float:
    short_usage, long_usage = (
        time_command("measure", directory / name, "--json", *LASER_ARGS, source_directory=source_directory)
        for name in ("short", "long")
    )
    return workload.frame_count / (long_usage.wall_time_s - short_usage.wall_time_s)


def measure_host_time_ms(directory: Path, source_directory: Path) -> float:
    script_path = PROJECT_DIRECTORY / "benchmarks/host_time.py"
    command = [
        sys.executable,
        script_path,
        directory / "short",
        str(LASER_SPACING_MM),
    ]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source_directory)}))


def render_alligator_frame(seed: int) -> np.ndarray:
    """Render a grid of cracks with cells of about 90 px over the entire frame."""
    rng = np.random.default_rng(seed)
    endpoints = [((x, -9), (x + 40, 1033)) for x in range(0, 1280, 90)]
    endpoints += [((-9, y), (1289, y + 40)) for y in range(0, 1024, 90)]
    cracks = [generate_crack_path(rng, start, end, rng.uniform(3, 7), roughness=0.3) for start, end in endpoints]
    coverage = np.maximum.reduce([render_coverage(crack, SHAPE) for crack in cracks])
    return Camera().capture_image(rng, composite_crack(rng, render_asphalt(rng, SHAPE), coverage))


def write_scenes(directory: Path, seeds: range, has_crack: bool, backgrounds: list[np.ndarray]) -> list[Path]:
    paths = []
    for seed in seeds:
        background = backgrounds[seed % len(backgrounds)] if backgrounds else None
        scene = render_scene(seed, has_crack=has_crack, background=background)
        paths.append(write_jpeg(directory / f"{seed}.jpg", scene.image))
    return paths


def format_comparison(value: float, other_value: float, speedup: float) -> str:
    return f"{value:.1f}" if np.isnan(other_value) else f"{value:.1f} against {other_value:.1f}: {speedup:.1f}x"


def print_workload_row(
    title: str, workload: Workload, directory: Path, reference_directory: Path | None, baseline_paths: tuple[Path, ...]
) -> None:
    """The contenders alternate, because the speed of a shared machine varies over time."""
    workload.link_images(directory)
    samples = [
        (
            measure_frame_rate(workload, directory, PROJECT_DIRECTORY),
            measure_frame_rate(workload, directory, reference_directory) if reference_directory else np.nan,
            *map(measure_baseline_rate, baseline_paths),
        )
        for _ in range(REPEAT_COUNT)
    ]
    frame_rate, reference_rate, *baseline_rates = np.median(samples, axis=0)
    host_ms = measure_host_time_ms(directory, PROJECT_DIRECTORY)
    reference_host_ms = measure_host_time_ms(directory, reference_directory) if reference_directory else np.nan
    cells = [
        title,
        format_comparison(frame_rate, reference_rate, frame_rate / reference_rate),
        format_comparison(host_ms, reference_host_ms, reference_host_ms / host_ms),
        *(f"{rate:.1f}: {frame_rate / rate:.1f}x" for rate in baseline_rates),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_startup_times(image_path: Path) -> None:
    large_image = cv2.resize(read_image(image_path), (8160, 6144), interpolation=cv2.INTER_CUBIC)
    large_path = write_jpeg(image_path.with_name("large.jpg"), large_image)
    print("\n| Cold start, best of three | Seconds | Peak MB |\n|---|---:|---:|")
    for title, args in {
        "`--help`": ["--help"],
        "`measure`, one frame": ["measure", image_path, *LASER_ARGS],
        "`measure`, one 50 Mpx image": ["measure", large_path, *LASER_ARGS],
    }.items():
        usage = min((time_command(*args) for _ in range(REPEAT_COUNT)), key=lambda usage: usage.wall_time_s)
        print(f"| {title} | {usage.wall_time_s:.2f} | {usage.peak_memory_mb:.0f} |", flush=True)


@click.command(help=__doc__)
@click.option("--reference", "reference_directory", type=EXISTING_PATH, help="A checkout of an earlier version.")
@click.option("--baseline", "baseline_paths", type=EXISTING_PATH, multiple=True, help="From benchmarks/make-baseline.")
@click.option("--roads", "roads_directory", type=EXISTING_PATH, help="Road images to use instead of synthetic asphalt.")
@click.option("--real", "real_directory", type=EXISTING_PATH, help="Real JPEG survey frames, for one more row.")
@click.option("--frames", "frame_count", default=200)
def main(
    reference_directory: Path | None,
    baseline_paths: tuple[Path, ...],
    roads_directory: Path | None,
    real_directory: Path | None,
    frame_count: int,
) -> None:
    road_images = [to_gray(read_image(path)) for path in list_images([roads_directory])] if roads_directory else []
    backgrounds = [image for image in road_images if min(image.shape) >= SHAPE[0]]
    if roads_directory and not backgrounds:
        raise click.BadParameter(f"no image has at least {SHAPE[0]} px per side", param_hint="--roads")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        cracked_paths = write_scenes(directory, range(7000, 7000 + CRACKED_IMAGE_COUNT), True, backgrounds)
        crack_free_paths = write_scenes(directory, range(8000, 8000 + CRACK_FREE_IMAGE_COUNT), False, backgrounds)
        mixed_paths = [
            crack_free_paths[index % CRACK_FREE_IMAGE_COUNT] if index % 5 else cracked_paths[index // 5]
            for index in range(5 * CRACKED_IMAGE_COUNT)
        ]
        alligator_paths = [write_jpeg(directory / f"{seed}.jpg", render_alligator_frame(seed)) for seed in range(2)]
        workloads = {
            "One in five cracked": Workload(mixed_paths, frame_count),
            "All cracked": Workload(cracked_paths, frame_count // 2),
            "Dense alligator": Workload(alligator_paths, frame_count // 20),
        }
        if real_directory:
            real_paths = [Path(shutil.copy(path, directory)) for path in list_images([real_directory])[::4]]
            workloads["Real frames"] = Workload(real_paths, 2 * len(real_paths))
        headers = ["Frames", "Frames/s", "Host ms", *(f"{path.stem}, frames/s" for path in baseline_paths)]
        print(f"| {' | '.join(headers)} |\n|---|{'---:|' * (len(headers) - 1)}")
        for index, (title, workload) in enumerate(workloads.items()):
            print_workload_row(title, workload, directory / f"run{index}", reference_directory, baseline_paths)
        print_startup_times(cracked_paths[0])


if __name__ == "__main__":
    main()
