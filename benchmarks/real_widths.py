"""Width on real cracks, against labels and against itself: python -m benchmarks.real_widths ../shared/data"""

import tempfile
from pathlib import Path

import click
import cv2
import numpy as np

import crackgauge
from crackgauge.office.image_results import ImageResult
from crackgauge_core.imaging.image_io import read_image, write_image
from engines.labels.dataset import LabeledImage, find_labeled_images, split_dataset
from engines.labels.shapes import CRACK

MIN_LABEL_WIDTH_PX = 8
ACCEPTED_RATIO_RANGE = (0.6, 1.2)  # of the measured width to the label's; labels are wider than their cracks
DOWNSCALED_WIDTH_RANGE_PX = (2, 4)
DOWNSCALE_FACTOR_RANGE = (2, 8)


def compute_mean_width(result: ImageResult) -> tuple[float, float]:
    """The length-weighted width of an image's cracks and its uncertainty, in pixels; NaN if it has none."""
    if not result.cracks:
        return np.nan, np.nan
    values = [(crack.width_mean_px, crack.width_uncertainty_px) for crack in result.cracks]
    width_px, uncertainty_px = np.average(values, axis=0, weights=[crack.length_px for crack in result.cracks])
    return width_px, uncertainty_px


def compute_label_width(image: LabeledImage) -> float:
    """The label's area over the length of its centerlines."""
    (result,) = crackgauge.measure(image.image_path, use_masks=image.mask_path.parent)
    return (image.read_arrays()[1] == CRACK).sum() / max(sum(crack.length_px for crack in result.cracks), 1)


def print_label_agreement(images: list[LabeledImage], results: list[ImageResult]) -> None:
    label_widths_px = np.array([compute_label_width(image) for image in images])
    widths_px = np.array([compute_mean_width(result)[0] for result in results])
    ratios = (widths_px / label_widths_px)[label_widths_px >= MIN_LABEL_WIDTH_PX]
    is_accepted = (ratios >= ACCEPTED_RATIO_RANGE[0]) & (ratios <= ACCEPTED_RATIO_RANGE[1])
    print(
        f"deepcrack: {is_accepted.sum()} of {len(ratios)} ({is_accepted.mean():.0%}) are within "
        f"{ACCEPTED_RATIO_RANGE} of the label's width; median ratio {np.nanmedian(ratios):.2f}"
    )


def print_downscaling_consistency(name: str, results: list[ImageResult]) -> None:
    """Downscale each image until its cracks are 2 to 4 px wide, and compare their width with that at full size."""
    rng = np.random.default_rng(0)
    expected_px = []
    with tempfile.TemporaryDirectory() as directory:
        for result in results:
            target_px = rng.uniform(*DOWNSCALED_WIDTH_RANGE_PX)
            factor = compute_mean_width(result)[0] / target_px
            if DOWNSCALE_FACTOR_RANGE[0] <= factor <= DOWNSCALE_FACTOR_RANGE[1]:
                image = read_image(Path(result.image))
                image = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
                write_image(Path(directory, f"{len(expected_px):04}.png"), image)
                expected_px.append(target_px)
        widths_px, uncertainties_px = np.array(list(map(compute_mean_width, crackgauge.measure(directory)))).T
    is_detected = ~np.isnan(widths_px)
    ratios = (widths_px / expected_px)[is_detected]
    is_covered = (np.abs(widths_px - expected_px) <= uncertainties_px)[is_detected]
    print(
        f"{name}, downscaled: {is_detected.sum()} of {len(expected_px)} detected; median ratio to the full-size width "
        f"{np.median(ratios):.2f}, median error {np.median(np.abs(ratios - 1)):.0%}, "
        f"within the uncertainty {is_covered.mean():.0%}"
    )


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--validation", is_flag=True, help="Score the images held out of training, as for choosing thresholds.")
def main(data_directory: Path, validation: bool) -> None:
    for name in ("deepcrack", "crack500"):
        images = find_labeled_images(data_directory / "cracks" / name / ("train" if validation else "test"))
        images = split_dataset(images)[1] if validation else images
        results = crackgauge.measure([image.image_path for image in images])
        if name == "deepcrack":
            print_label_agreement(images, results)
        hairline_count = sum(result.cracks[0].width_mean_px < 1 for result in results if result.cracks)
        print(f"{name}: the longest crack is under 1 px wide in {hairline_count} of {len(results)} images")
        print_downscaling_consistency(name, results)


if __name__ == "__main__":
    main()
