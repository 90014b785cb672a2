"""The accuracy of `compare` through the whole pipeline, on two rendered years and on real frames, shifted and relit.

python -m benchmarks.compare_accuracy [--length-m 60] [--seed 0] [--real ../shared/data/cracks/nha12d/test/images]
"""

import csv
import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import cv2
import numpy as np
import shapely

from benchmarks.timing import COMMAND
from crackgauge_core.imaging.color import linear_to_srgb, srgb_to_linear
from crackgauge_core.simulation.drive import RoadCrack, SimulatedDrive
from tests.support.survey_pairs import SPLIT_DATE, TrueCrack, create_road, format_scores, score_changes

SPEED_M_S = 10
GNSS_OFFSET_DEG = np.array([3.4e-5, 1.35e-5])  # 3 m, along the road
PROBABILITIES = {"unchanged": 0.5, "new": 0.15, "longer": 0.15, "wider": 0.15, "gone": 0.05}
MIN_CRACK_SEPARATION_M = 0.15  # Closer cracks can be joined into one, which has no single true change.
REAL_MM_PER_PX = 2.5  # nha12d states no scale; this makes its lanes about 3.6 m wide.
REAL_CROP_SIZE_PX = (1780, 980)


@dataclass(frozen=True)
class _Year(SimulatedDrive):
    """The later year is darker, lit from one side and noisier. Real frames are also shifted, rotated and scaled."""

    is_later: bool = False
    real_paths: Sequence[Path] = ()

    def render_frame(self, frame_index: int, camera_index: int = 0) -> np.ndarray:
        if self.real_paths:
            transform = cv2.getRotationMatrix2D((960, 540), 0.7 * self.is_later, 1 + 0.01 * self.is_later)
            transform[:, 2] -= (130.4, 80.6) if self.is_later else (10, 20)
            image = cv2.imread(str(self.real_paths[frame_index]), cv2.IMREAD_GRAYSCALE)
            image = cv2.warpAffine(image, transform, REAL_CROP_SIZE_PX, flags=cv2.INTER_CUBIC)
        else:
            image = super().render_frame(frame_index, camera_index)
        if not self.is_later:
            return image
        noise = np.random.default_rng(frame_index).normal(0, 0.002, image.shape)
        return linear_to_srgb(srgb_to_linear(image) * np.linspace(0.45, 0.85, image.shape[1]) + noise)


def compare_years(earlier: _Year, later: _Year, scale_args: Sequence[str], directory: Path) -> tuple[list[dict], dict]:
    """Replay both years, unless `directory` already holds them. Return the rows and the summary of `compare`."""
    earlier = replace(earlier, start_time=earlier.start_time.replace(year=2025))
    later = replace(later, is_later=True, origin=tuple(later.origin + GNSS_OFFSET_DEG))
    store_path = directory / "store"
    for name, year in (("earlier", earlier), ("later", later)):
        if not (directory / name).exists():
            year.write_recording(directory / name)
        subprocess.run(
            [*COMMAND, "run", "--replay", directory / name, "--store", store_path, *scale_args],
            check=True,
            capture_output=True,
        )
    imagery_bytes = sum(path.stat().st_size for path in store_path.glob("surveys/*/*-imagery-*.sqlite"))
    print(f"Road image: {imagery_bytes / (2 * SPEED_M_S * earlier.duration_s) / 1e3:.0f} MB/km")
    output_path = directory / "changes.csv"
    summary = subprocess.check_output(
        [*COMMAND, "compare", "--store", store_path, "--split-date", SPLIT_DATE, "--out", output_path, "--json"]
    )
    with output_path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file)), json.loads(summary)


def create_separate_cracks(length_m: float, seed: int) -> list[TrueCrack]:
    cracks = []
    occupied = shapely.Polygon()
    for crack in create_road(round(4 * length_m), length_m, seed, 0.8, PROBABILITIES):
        line = shapely.linestrings(crack.points_m.real, crack.points_m.imag)
        if np.abs(crack.points_m.real).max() < 0.85 and not occupied.dwithin(line, MIN_CRACK_SEPARATION_M):
            cracks.append(crack)
            occupied = occupied.union(line)
    return cracks


def select_year(cracks: list[TrueCrack], is_later: bool) -> list[RoadCrack]:
    return [
        RoadCrack(
            "transverse",
            (
                np.column_stack(
                    [1e3 * crack.points_m.real, 1e3 * crack.points_m.imag, np.full(len(crack.points_m), crack.width_mm)]
                ),
            ),
        )
        for crack in filter(None, (crack.select_year(is_later) for crack in cracks))
    ]


def score_rendered_years(length_m: float, seed: int, directory: Path) -> None:
    cracks = create_separate_cracks(length_m, seed)
    earlier = _Year(
        speeds=((0, SPEED_M_S), (length_m / SPEED_M_S, SPEED_M_S)),
        cracks=select_year(cracks, False),
        shape=(640, 2000),
        mm_per_px=1.2,
        laser_spacing_mm=300,
        step_m=0.62,
        wander_m=0.3,
        gnss_noise_m=0.3,
        seed=seed,
    )
    later = replace(earlier, cracks=select_year(cracks, True), step_m=0.59, wander_m=-0.3, wander_period_m=53)
    rows, summary = compare_years(earlier, later, ["--laser-spacing-mm", "300"], directory)

    # Name each row after the true crack that is nearest to the center of its bounding box.
    centers_m = np.array([(crack.points_m[0] + crack.points_m[-1]) / 2 for crack in cracks])
    for row in rows:
        is_later = row["time_utc"] >= SPLIT_DATE
        chainage_m = float(row["chainage_m"])
        right_m = float(row["offset_m"]) + (later if is_later else earlier).get_lane_offset_m(chainage_m)
        true_id = cracks[np.abs(centers_m - complex(right_m, chainage_m)).argmin()].index
        row["survey"] = "later" if is_later else "earlier"
        row["crack_id"] = f"{row['survey']}-{true_id}"
        row["before_crack_id"] = row["before_crack_id"] and f"earlier-{true_id}"  # Any counterpart counts as a match.
    print(f"Rendered, {len(cracks)} cracks: {format_scores(score_changes(cracks, rows))}\n  {summary}")


def score_real_frames(image_directory: Path, directory: Path) -> None:
    paths = sorted(image_directory.glob("*.jpg"), key=lambda path: path.stem[::-1])  # separates consecutive frames
    step_m = REAL_CROP_SIZE_PX[1] * REAL_MM_PER_PX / 1e3 + 0.5  # The frames are unrelated, so they must not touch.
    duration_s = (len(paths) - 0.5) * step_m / SPEED_M_S
    year = _Year(speeds=((0, SPEED_M_S), (duration_s, SPEED_M_S)), step_m=step_m, real_paths=paths)
    _, summary = compare_years(year, year, ["--mm-per-px", str(REAL_MM_PER_PX)], directory)
    print(f"{len(paths)} real frames: {summary['changed_length_pct']:.1f}% of the length changed\n  {summary}")


@click.command(help=__doc__)
@click.option("--length-m", default=60.0, help="Of the rendered road; 0 skips it.")
@click.option("--seed", default=0)
@click.option("--real", "image_directory", type=Path, help="A directory of whole-lane frames, 1920 by 1080 pixels.")
@click.option("--keep", "output_directory", type=Path, help="Keep the recordings and stores here, and reuse them.")
def main(length_m: float, seed: int, image_directory: Path | None, output_directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = output_directory or Path(temporary_directory)
        if image_directory:
            score_real_frames(image_directory, directory / "real")
        if length_m:
            score_rendered_years(length_m, seed, directory / "rendered")


if __name__ == "__main__":
    main()
