"""The intermediate images that `measure --stages` writes."""

from pathlib import Path

import cv2
import numpy as np

from crackgauge_core.imaging.image_io import write_image
from engines.classical.intensity import normalize_to_uint8

STAGE_NAMES = ("screening", "enhanced", "intensity", "contrast", "linked")
CRACK_COLOR_BGR = (0, 0, 255)

Region = tuple[slice, slice]  # rows, columns


class DebugImages:
    """One canvas per stage, with pyramid level 0 on the left and the other levels stacked on the right."""

    def __init__(self, gray_image: np.ndarray, output_directory: Path) -> None:
        self._gray_image = gray_image
        self._output_directory = output_directory
        height, width = gray_image.shape
        self._canvases = {name: np.zeros((height, width + width // 2), np.uint8) for name in STAGE_NAMES}

    def add_tile(self, stage_name: str, tile: np.ndarray, pyramid_level: int, region: Region) -> None:
        """Copy one stage's output for `region`, given in the pixels of `pyramid_level`, to that stage's canvas."""
        canvas = self._canvases[stage_name]
        if pyramid_level > 0:
            height, width = self._gray_image.shape
            top = height - (height >> (pyramid_level - 1))
            canvas = canvas[top:, width:]
        canvas[region] = tile if tile.dtype == np.uint8 else normalize_to_uint8(tile)

    def write_images(self, probability: np.ndarray) -> None:
        """Write each canvas, then the input image with the nonzero pixels of `probability` in red."""
        overlay = cv2.cvtColor(self._gray_image, cv2.COLOR_GRAY2BGR)
        overlay[probability > 0] = CRACK_COLOR_BGR
        images = {**self._canvases, "cracks": overlay}
        for stage_number, (name, image) in enumerate(images.items(), 1):
            write_image(self._output_directory / f"{stage_number}-{name}.png", image)
