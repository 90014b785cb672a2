"""The spread of metres to seal over repeated passes of real lane frames, through `run --replay` and `export`.

python -m benchmarks.repeatability ../shared/data

Each pass shifts, brightens and adds noise to the same frames. The lower sealing limit is the median crack width, where
the total is most sensitive. The exit status is 1 if the spread exceeds 3%.
"""

import csv
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.timing import COMMAND
from crackgauge.office.estimates import format_estimate

FRAME_DIRECTORY = "cracks/nha12d/train/images"
MM_PER_PX = 2.0
FRAME_SPACING_M = 2.5  # The frames show different road, so they must not overlap.
MAX_SHIFT_PX = 20
MAX_BRIGHTNESS_CHANGE = 0.15
NOISE_SIGMA = 2.0  # In 8-bit levels.
JPEG_QUALITY = 95
MAX_SEAL_WIDTH_MM = 100  # High enough that only the lower limit matters.
MAX_SPREAD_PCT = 3


def write_pass(directory: Path, images: list[np.ndarray], pass_index: int, gain: float) -> None:
    """Write a recording whose frames are crops with a random shift of up to `MAX_SHIFT_PX` on each axis."""
    rng = np.random.default_rng(pass_index)
    start_time = datetime(2026, 5, 1, 9, tzinfo=timezone.utc) + timedelta(hours=pass_index)
    directory.mkdir()
    lines = ["file,time_utc,distance_m"]
    for frame_index, image in enumerate(images):
        top, left = rng.integers(0, 2 * MAX_SHIFT_PX + 1, 2)
        height, width = np.subtract(image.shape[:2], 2 * MAX_SHIFT_PX)
        crop = image[top : top + height, left : left + width]
        frame = (crop * gain + rng.normal(0, NOISE_SIGMA, crop.shape)).round().clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(directory / f"{frame_index}.jpg"), frame, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        frame_time = start_time + timedelta(seconds=frame_index / 4)
        lines.append(f"{frame_index}.jpg,{frame_time.isoformat()},{frame_index * FRAME_SPACING_M}")
    (directory / "frames.csv").write_text("\n".join(lines))


def run_command(*args: object) -> None:
    result = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)


def export_rows(store_directory: Path, *args: object) -> list[dict[str, str]]:
    path = store_directory.with_suffix(".csv")
    run_command("export", "--store", store_directory, "--out", path, *args)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def get_column(rows: list[dict[str, str]], name: str) -> np.ndarray:
    return np.array([row[name] or 0 for row in rows], float)


def compute_spread_pct(values: np.ndarray) -> float:
    """Return the sample standard deviation as a percentage of the mean."""
    return float(100 * values.std(ddof=1) / values.mean())


def print_spread(label: str, values_m: np.ndarray) -> None:
    print(f"{label:26} {' '.join(f'{value:6.2f}' for value in values_m)} m; spread {compute_spread_pct(values_m):.1f}%")


def print_results(store_directory: Path) -> float:
    """Print each pass's totals, and return the spread of the metres to seal."""
    cracks = export_rows(store_directory)
    widths_mm = get_column(cracks, "width_mean_mm")
    lengths_m = get_column(cracks, "length_mm") / 1000
    order = np.argsort(widths_mm)
    limit_mm = widths_mm[order][np.searchsorted(lengths_m[order].cumsum(), lengths_m.sum() / 2)]
    print(f"Sealing limit, the length-weighted median width: {limit_mm:.2f} mm")

    seal_args = ("--seal-width-mm", limit_mm, MAX_SEAL_WIDTH_MM)
    sections = export_rows(store_directory, "--table", "sections", "--section-m", 1000, *seal_args)
    survey_ids = np.array([row["survey"] for row in cracks])
    unsplit_seal_m = [lengths_m[(survey_ids == row["survey"]) & (widths_mm >= limit_mm)].sum() for row in sections]
    print_spread("To seal, by whole cracks", np.array(unsplit_seal_m))
    for label, name in (("Crack length", "crack"), ("To seal", "seal")):
        values_m = get_column(sections, f"{name}_m")
        uncertainties_m = get_column(sections, f"{name}_uncertainty_m")
        print_spread(label, values_m)
        covered_count = (np.abs(values_m - values_m.mean()) <= uncertainties_m).sum()
        estimate = format_estimate(values_m.mean(), uncertainties_m.mean())
        print(f"{'':26} stated as {estimate} m, which covers the mean in {covered_count} of {len(sections)} passes")
    return compute_spread_pct(get_column(sections, "seal_m"))


@click.command(help=__doc__)
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--frames", "frame_count", default=6, show_default=True, help="Up to 10 asphalt frames.")
@click.option("--passes", "pass_count", default=5, show_default=True)
@click.option("--store", "store_directory", type=click.Path(path_type=Path), help="Keep the results in this new store.")
def main(data_directory: Path, frame_count: int, pass_count: int, store_directory: Path | None) -> None:
    image_paths = sorted((data_directory / FRAME_DIRECTORY).glob("APVD_*.jpg"))[:frame_count]
    images = [cv2.imread(str(path)) for path in image_paths]
    gains = np.linspace(1 - MAX_BRIGHTNESS_CHANGE, 1 + MAX_BRIGHTNESS_CHANGE, pass_count)
    with tempfile.TemporaryDirectory() as directory:
        store_directory = store_directory or Path(directory, "store")
        for pass_index, gain in enumerate(gains):
            recording_directory = Path(directory, f"pass-{pass_index}")
            write_pass(recording_directory, images, pass_index, gain)
            run_command("run", "--replay", recording_directory, "--store", store_directory, "--mm-per-px", MM_PER_PX)
        sys.exit(int(print_results(store_directory) > MAX_SPREAD_PCT))


if __name__ == "__main__":
    main()
