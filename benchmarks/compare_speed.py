"""The time and memory of `compare` on two synthetic surveys, with one crack a meter.

python -m benchmarks.compare_speed [--cracks 100000]
python -m benchmarks.compare_speed --cracks 2000 --road-image
"""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.timing import time_command
from tests.support.survey_pairs import (
    EARLIER_PASS,
    LATER_PASS,
    SPLIT_DATE,
    SurveyPass,
    TrueCrack,
    create_road,
    format_scores,
    score_changes,
)

EXTRA_CRACK_FRACTION = 0.09  # New and gone cracks exist on one side only.


def write_survey(
    root: Path, survey_pass: SurveyPass, cracks: list[TrueCrack], length_m: int, has_road_image: bool
) -> None:
    tiles = []
    if has_road_image:
        survey_pass = replace(survey_pass, wander_m=0, odometer_scale=1)
        visible_cracks = filter(None, (crack.select_year(survey_pass.is_later) for crack in cracks))
        tiles = survey_pass.render_tiles(visible_cracks, length_m)
    survey_pass.write_survey(root, cracks, length_m, tiles)


@click.command(help=__doc__)
@click.option("--cracks", "max_crack_count", default=100_000, help="For each side. A quarter of it is run too.")
@click.option("--road-image", "has_road_image", is_flag=True, help="Render road images, at 160 kB of memory a meter.")
def main(max_crack_count: int, has_road_image: bool) -> None:
    for crack_count in (max_crack_count // 4, max_crack_count):
        cracks = create_road(round((1 + EXTRA_CRACK_FRACTION) * crack_count), length_m=crack_count)
        with tempfile.TemporaryDirectory() as directory:
            for survey_pass in (EARLIER_PASS, LATER_PASS):
                write_survey(Path(directory), survey_pass, cracks, crack_count, has_road_image)
            output_path = Path(directory, "changes.csv")
            usage = time_command("compare", "--store", directory, "--split-date", SPLIT_DATE, "--out", output_path)
            with output_path.open(encoding="utf-8-sig") as file:
                scores = score_changes(cracks, list(csv.DictReader(file)))
        print(f"{crack_count:7} cracks {usage}  {format_scores(scores)}")


if __name__ == "__main__":
    main()
