"""The accuracy and CPU time of frame registration, on the consecutive real frames of NHA12D.

python -m benchmarks.visual_odometry ../shared/data/cracks/nha12d/train/images
"""

import time
from itertools import pairwise
from pathlib import Path

import click
import cv2
from threadpoolctl import threadpool_limits

from calibration.rig import Rig
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.survey.odometry.features import extract_features
from edge.survey.odometry.registration import register_features
from tests.support.feature_matching import NHA12D_SEQUENCES, estimate_reference_step_px

REPETITION_COUNT = 20


@click.command(help=__doc__)
@click.argument("image_directory", type=click.Path(exists=True, path_type=Path))
def main(image_directory: Path) -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    rig = Rig()
    for names in (pair for sequence in NHA12D_SEQUENCES for pair in pairwise(sequence)):
        previous_image, current_image = (
            cv2.imread(str(image_directory / f"{name}.jpg"), cv2.IMREAD_GRAYSCALE) for name in names
        )
        previous_features = extract_features(GrayPyramid(previous_image), rig)
        start_s = time.process_time()
        for _ in range(REPETITION_COUNT):
            motion = register_features(previous_features, extract_features(GrayPyramid(current_image), rig))
        cpu_time_ms = 1e3 * (time.process_time() - start_s) / REPETITION_COUNT
        step_text = f"{motion.step_px.imag:.1f} px" if motion else "none"
        reference_px = estimate_reference_step_px(previous_image, current_image)
        print(f"{' to '.join(names)}: step {step_text}, SIFT {reference_px:.1f} px, {cpu_time_ms:.1f} ms")


if __name__ == "__main__":
    main()
