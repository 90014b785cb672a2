"""Count, type, position, length and width errors of replayed drives with ground truth.

python -m benchmarks.survey_accuracy [--seeds 3] [--shared ../shared/data/drive]
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
from loguru import logger

from crackgauge_core.simulation.scenarios import create_test_drives
from crackgauge_core.simulation.scene import LASER_SPACING_MM
from crackgauge_core.simulation.scoring import GroundTruthCrack, score_survey
from edge.store.reader import Store
from engines.factory import open_segmenter
from tests.support.simulated_survey import replay_drive, replay_into_store


def print_score(label: str, ground_truth: Sequence[GroundTruthCrack], store: Store) -> None:
    (survey,) = store.surveys()
    score = score_survey(ground_truth, list(store.cracks(survey)))
    print(
        f"{label:28} {'ok  ' if score.passed else 'FAIL'}",
        f"extra {score.extra_count:+} misclassified {score.misclassified_count}",
        f"position {score.position_error_m:.3f} m, length {score.length_error:.1%}, width {score.width_error:.1%}",
        *(f"gap {gap.from_m:.3f}-{gap.to_m:.3f}" for gap in store.gaps(survey)),
    )


@click.command(help=__doc__)
@click.option("--seeds", "seed_count", default=1, help="Number of random variants of each drive.")
@click.option(
    "--shared", "recording_path", type=click.Path(exists=True, path_type=Path), help="A recording with a truth.json."
)
def main(seed_count: int, recording_path: Path | None) -> None:
    logger.remove()
    segmenter = open_segmenter()
    with tempfile.TemporaryDirectory() as directory:
        if recording_path:
            records = json.loads((recording_path / "truth.json").read_text())["cracks"]
            store = replay_into_store(recording_path, Path(directory, "shared"), LASER_SPACING_MM, segmenter)
            print_score(recording_path.name, [GroundTruthCrack(**record) for record in records], store)
        for seed in range(seed_count):
            for name, drive in create_test_drives(seed).items():
                for with_odometry in (True, False):
                    label = f"{name}, {'wheel' if with_odometry else 'GNSS'}, {seed}"
                    store = replay_drive(drive, Path(directory, label), segmenter, with_odometry)
                    print_score(label, list(drive.compute_ground_truth()), store)


if __name__ == "__main__":
    main()
