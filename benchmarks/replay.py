"""The pixel rate of `run --replay` relative to `measure`, and its memory and CPU time over a long drive.

python -m benchmarks.replay lane [--periods 6]
python -m benchmarks.replay speed [--periods 30]
python -m benchmarks.replay endurance [--frames 50000] [--size 320]
"""

import math
import subprocess
import tempfile
import time
from pathlib import Path

import click

from benchmarks.periodic_drive import PeriodicDrive, create_lane_drives, create_single_camera_drive
from benchmarks.timing import COMMAND, ResourceUsage, read_process_usage, time_command
from crackgauge_core.simulation.drive import SimulatedDrive
from edge.store.reader import Store

STARTUP_TRIGGER_COUNT = 3  # Every network and kernel is loaded within this many triggers.
DENSE_PERIOD_DIVISOR = 3  # Alligator cracking is timed over fewer periods.
CHAINAGE_TOLERANCE_M = 0.05
LASER_ARGS = ("--laser-spacing-mm", str(SimulatedDrive.laser_spacing_mm))


def verify_survey(store: Store, periodic: PeriodicDrive, trigger_count: int) -> None:
    """Fail if the survey skipped a frame or rejected the wheel's distance, which would invalidate its timing."""
    (survey,) = store.surveys()
    assert not store.gaps(survey), store.gaps(survey)
    assert not store.strip_gaps(survey), store.strip_gaps(survey)
    expected_chainage_m = (trigger_count - 1) * periodic.drive.step_m
    chainage_m = store.track(survey)[-1].chainage_m
    assert abs(chainage_m - expected_chainage_m) < CHAINAGE_TOLERANCE_M, (chainage_m, expected_chainage_m)


def time_measure_and_run(periodic: PeriodicDrive, image_paths: list[Path], trigger_count: int) -> list[ResourceUsage]:
    """Return the usage of `measure` and of `run --replay` on the same frames."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        periodic.write_recording(directory, image_paths, trigger_count)
        usages = [
            time_command("measure", directory / "frames", "--json", *LASER_ARGS),
            time_command("run", "--replay", directory, "--store", directory / "store", *LASER_ARGS),
        ]
        verify_survey(Store(directory / "store"), periodic, trigger_count)
    return usages


def print_pixel_rates(workloads: dict[str, tuple[PeriodicDrive, int]]) -> None:
    """`workloads` maps a label to a drive and its period count. A short run's time is subtracted as start-up."""
    print("| Frames | `measure`, Mpx/s | `run --replay`, Mpx/s | Ratio | Ratio by CPU time | Peak MB of `run` |")
    print("|---|" + "---:|" * 5)
    for index, (label, (periodic, period_count)) in enumerate(workloads.items()):
        trigger_count = period_count * periodic.period_trigger_count
        with tempfile.TemporaryDirectory() as directory:
            image_paths = periodic.render_period(Path(directory, "images"))
            if index == 0:  # Fill the cache of compiled kernels.
                time_measure_and_run(periodic, image_paths, STARTUP_TRIGGER_COUNT)
            short_measure, short_run = time_measure_and_run(periodic, image_paths, STARTUP_TRIGGER_COUNT)
            long_measure, long_run = time_measure_and_run(periodic, image_paths, STARTUP_TRIGGER_COUNT + trigger_count)
        megapixel_count = period_count * len(image_paths) * math.prod(periodic.drive.shape) / 1e6
        measure_rate = megapixel_count / (long_measure.wall_time_s - short_measure.wall_time_s)
        run_rate = megapixel_count / (long_run.wall_time_s - short_run.wall_time_s)
        cpu_ratio = (long_measure.cpu_time_s - short_measure.cpu_time_s) / (long_run.cpu_time_s - short_run.cpu_time_s)
        print(
            f"| {label} | {measure_rate:.1f} | {run_rate:.1f} | {run_rate / measure_rate:.0%} | {cpu_ratio:.0%}",
            f"| {long_run.peak_memory_mb:.0f} |",
            flush=True,
        )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("lane")
@click.option("--periods", "period_count", default=6, help="Each period has 18 frames.")
def compare_lane_speed(period_count: int) -> None:
    """Time both commands on the 2448x2048 frames of three cameras."""
    sparse_drive, cracked_drive, dense_drive = create_lane_drives()
    print_pixel_rates(
        {
            "One in six cracked": (sparse_drive, period_count),
            "All cracked": (cracked_drive, period_count),
            "Dense alligator": (dense_drive, math.ceil(period_count / DENSE_PERIOD_DIVISOR)),
        }
    )


@main.command("speed")
@click.option("--periods", "period_count", default=30, help="Each period has 20 frames.")
def compare_speed(period_count: int) -> None:
    """Time both commands on the 1280x1024 frames of one camera."""
    print_pixel_rates(
        {
            "One in five cracked": (create_single_camera_drive(1280, continuous_crack=False), period_count),
            "All cracked": (create_single_camera_drive(1280, continuous_crack=True), period_count),
        }
    )


@main.command("endurance")
@click.option("--frames", "frame_count", default=50_000)
@click.option("--size", "width_px", default=320, help="The frame width in pixels.")
def measure_endurance(frame_count: int, width_px: int) -> None:
    """Print CPU time and memory at each tenth of a drive with one continuous crack."""
    with tempfile.TemporaryDirectory() as directory:
        recording_path = Path(directory, "recording")
        store_path = Path(directory, "store")
        periodic = create_single_camera_drive(width_px, continuous_crack=True)
        periodic.write_recording(recording_path, periodic.render_period(Path(directory, "images")), frame_count)
        store_path.mkdir()
        store = Store(store_path)
        command = (*COMMAND, "run", "--replay", recording_path, "--store", store_path, *LASER_ARGS)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        previous_count = 0
        previous_cpu_time_s = 0.0
        while process.poll() is None:
            cpu_time_s, memory_mb = read_process_usage(process.pid)
            processed_count = sum(survey.drive.progress.frame_count for survey in store.surveys())
            if processed_count - previous_count >= frame_count / 10 and memory_mb:
                frame_time_ms = 1e3 * (cpu_time_s - previous_cpu_time_s) / (processed_count - previous_count)
                print(f"{processed_count:7} frames: {frame_time_ms:5.2f} ms CPU each, {memory_mb:4.0f} MB", flush=True)
                previous_count = processed_count
                previous_cpu_time_s = cpu_time_s
            time.sleep(1)
        assert process.returncode == 0
        verify_survey(store, periodic, frame_count)
        (survey,) = store.surveys()
        segments = [crack for crack in store.cracks(survey) if crack.type == "longitudinal"]
        length_km = sum(segment.length_mm or 0 for segment in segments) / 1e6
        crack_count = len({segment.crack_id for segment in segments})
        print(f"{length_km:.2f} km longitudinal, in {len(segments)} segments of {crack_count} crack(s)")


if __name__ == "__main__":
    main()
