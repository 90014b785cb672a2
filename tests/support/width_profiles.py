"""Conversion of measured intensity profiles of real cracks to images that `measure` accepts."""

import csv
from pathlib import Path

import numpy as np

from crackgauge_core.imaging.image_io import write_image

IMAGE_SIDE_PX = 64
PROFILE_OFFSET_PX = 16


def write_profile_images(csv_path: Path, output_directory: Path) -> list[float]:
    """Write each profile as a square image, with a 5 px mask on its minimum. Return the true widths in pixels."""
    rows = list(csv.DictReader(csv_path.read_text().splitlines()))
    for index, row in enumerate(rows):
        profile = np.array(row["grey_levels"].split(), float)
        padded_profile = np.pad(profile, (PROFILE_OFFSET_PX, IMAGE_SIDE_PX), constant_values=np.median(profile))
        image = np.tile(padded_profile[:IMAGE_SIDE_PX].round().astype(np.uint8), (IMAGE_SIDE_PX, 1))
        darkest_column = PROFILE_OFFSET_PX + profile.argmin()
        mask = np.zeros_like(image)
        mask[8:-8, darkest_column - 2 : darkest_column + 3] = 255
        write_image(output_directory / "images" / f"{index:04}.png", image)
        write_image(output_directory / "masks" / f"{index:04}.png", mask)
    return [float(row["width_px"]) for row in rows]
