"""The inference interface of the three networks, and the inputs that every runtime supports."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engines.resizing import pad_image

CELL_PX = 16  # The side of one CFSSE output cell.
VIEW_MULTIPLE_PX = 32  # Each side of a view, which is a window for CFSSE, is a multiple of this.
VIEW_MAX_PX = 2048  # The maximum side of a view.
TILE_PX = 160  # The side of a tile, which is a window of the size that CBU-Net is trained on.
WIDTH_CONTEXT_SAMPLE_COUNT = 20  # The width network has no output for half this many samples at each end of a span.
MAX_WIDTH_SAMPLE_COUNT = 276  # The maximum length of a span, including the context samples.


class NetworkImage:
    """A uint8 gray image, padded to a grid of equal views and to at least one tile.

    A GPU runtime uploads each instance once, so its pixels must not change.
    """

    def __init__(self, gray_image: np.ndarray) -> None:
        self.shape = gray_image.shape  # without the padding
        self.cell_shape = tuple(math.ceil(side / CELL_PX) for side in self.shape)
        self.view_counts = tuple(math.ceil(side / VIEW_MAX_PX) for side in self.shape)
        self.view_shape = tuple(
            math.ceil(side / (view_count * VIEW_MULTIPLE_PX)) * VIEW_MULTIPLE_PX
            for side, view_count in zip(self.shape, self.view_counts, strict=True)
        )
        self.pixels = pad_image(gray_image, *np.maximum(np.multiply(self.view_counts, self.view_shape), TILE_PX))


@dataclass(frozen=True)
class Windows:
    """One or more rectangles of the same `shape` within `image.pixels`."""

    image: NetworkImage
    corners_px: np.ndarray  # (count, 2): the row and column of each window's first pixel
    shape: tuple[int, ...]  # rows, columns

    def __len__(self) -> int:
        return len(self.corners_px)

    def __getitem__(self, indices: slice) -> "Windows":
        return Windows(self.image, self.corners_px[indices], self.shape)

    def slice_pixels(self) -> list[np.ndarray]:
        row_count, column_count = self.shape
        return [self.image.pixels[y : y + row_count, x : x + column_count] for y, x in self.corners_px.tolist()]


class Runtime(Protocol):
    """Runs a model's networks. Methods are thread-safe, do not modify their input, and return new arrays.

    Each output of CFSSE and CBU-Net is a byte: 255 times the sigmoid of the graph's output.
    """

    @property
    def name(self) -> str:
        """The inference library and precision, for display."""

    @property
    def weights_id(self) -> str:
        """The `Model.id` of the loaded model."""

    @property
    def max_window_px(self) -> int:
        """The maximum side of a window for `segment_windows`."""

    def detect_cracks(self, views: Windows) -> np.ndarray:
        """Run CFSSE on each view at half size. Returns uint8 (count, 5, rows / CELL_PX, columns / CELL_PX)."""

    def segment_windows(self, windows: Windows) -> np.ndarray:
        """Run CBU-Net. Each side is a multiple of CELL_PX, at least TILE_PX. Returns uint8 (count, rows, columns)."""

    def estimate_widths(self, features: np.ndarray) -> np.ndarray:
        """Run the width network in float32.

        Args:
            features: float32 (span_count, sample_count, feature_count), where span_count >= 1 and
                WIDTH_CONTEXT_SAMPLE_COUNT < sample_count <= MAX_WIDTH_SAMPLE_COUNT.

        Returns:
            float32 (span_count, sample_count - WIDTH_CONTEXT_SAMPLE_COUNT, output_count).
        """
