"""The continuous road image: its encoding as tiles, and the rendering of any window of it.

In every image of this module, the direction of travel is up.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from loguru import logger

from edge.store.reader import Store, Survey
from edge.store.records import RoadTile

NO_DATA = 0
JPEG_QUALITY = 75
MAX_TILE_LENGTH_M = 4.0  # A window's tiles are found by their IDs, which encode only where they start.
CAMERA_ID_COUNT = 16
FEATHER_WIDTH_M = 0.03  # Adjacent cameras are blended over this distance from each one's border.
BOUNDS_SAMPLE_TILE_COUNT = 32  # from each part
CACHE_BLOCK_LENGTH_M = 20
MAX_CACHED_BLOCK_COUNT = 8
MAX_DECODED_TILE_COUNT = 32


class RoadWindow(NamedTuple):
    """A rectangle in survey chainage, and in meters right of the vehicle's center line."""

    from_m: float
    to_m: float
    left_m: float
    right_m: float


def encode_tiles(
    gray_image: np.ndarray, from_m: float, left_m: float, mm_per_px: float, camera_index: int = 0
) -> Iterator[RoadTile]:
    """Encode a uint8 image whose bottom left corner is at (`from_m`, `left_m`)."""
    pixel_size_m = mm_per_px / 1e3
    max_row_count = max(1, int(MAX_TILE_LENGTH_M / pixel_size_m))
    right_m = left_m + gray_image.shape[1] * pixel_size_m
    for start_row in range(0, len(gray_image), max_row_count):
        pixels = np.ascontiguousarray(gray_image[::-1][start_row : start_row + max_row_count][::-1])
        tile_from_m = from_m + start_row * pixel_size_m
        tile_to_m = tile_from_m + len(pixels) * pixel_size_m
        jpeg = simplejpeg.encode_jpeg(pixels[..., None], JPEG_QUALITY, "GRAY", "Gray")
        tile_id = _compute_first_id(tile_from_m) + camera_index
        yield RoadTile(tile_id, camera_index, tile_from_m, tile_to_m, left_m, right_m, mm_per_px, jpeg)


def _compute_first_id(from_m: float) -> int:
    return round(1e3 * from_m) * CAMERA_ID_COUNT


class RoadImage:
    """The road image of one survey. Any thread may use it."""

    def __init__(self, store: Store, survey: Survey) -> None:
        self._store = store
        self._survey = survey

    @cached_property
    def _sample_tiles(self) -> np.ndarray:
        """Rows of (from_m, to_m, left_m, right_m, mm_per_px) for the first and the last tiles of each part."""
        columns = (*RoadWindow._fields, "mm_per_px")
        rows = [
            row
            for order in ("ASC", "DESC")
            for batch in self._store.batches(
                self._survey, RoadTile, columns, f"1 ORDER BY id {order} LIMIT {BOUNDS_SAMPLE_TILE_COUNT}"
            )
            for row in batch
        ]
        return np.reshape(rows, (-1, len(columns)))

    @property
    def bounds(self) -> RoadWindow | None:
        """The extent of the tiles in this store, or None if there are none."""
        if not len(self._sample_tiles):
            return None
        from_m, _, left_m, _, _ = self._sample_tiles.min(axis=0).tolist()
        _, to_m, _, right_m, _ = self._sample_tiles.max(axis=0).tolist()
        return RoadWindow(from_m, to_m, left_m, right_m)

    @property
    def mm_per_px(self) -> float | None:
        """The finest stored pixel size, or None if there are no tiles."""
        return float(self._sample_tiles[:, -1].min()) if len(self._sample_tiles) else None

    def render(self, window: RoadWindow, mm_per_px: float) -> np.ndarray:
        """Return `window` as a uint8 image. A pixel is `NO_DATA` if and only if no tile covers it."""
        pixel_size_m = mm_per_px / 1e3
        row_count = max(1, round((window.to_m - window.from_m) / pixel_size_m))
        column_count = max(1, round((window.right_m - window.left_m) / pixel_size_m))
        weighted_sums = np.zeros((row_count, column_count), np.float32)
        weight_sums = np.zeros_like(weighted_sums)
        for tile in self._read_tiles(window):
            # The tile's edges, in output pixels.
            corner = np.array([tile.left_m - window.left_m, window.to_m - tile.to_m]) / pixel_size_m
            size = np.array([tile.right_m - tile.left_m, tile.to_m - tile.from_m]) / pixel_size_m
            start, end = np.ceil(np.round([corner, corner + size], 6) - 0.5).clip(0, (column_count, row_count))
            if (end <= start).any() or (pixels := _decode_tile(tile, round(size[0]), round(size[1]))) is None:
                continue
            region = np.s_[int(start[1]) : int(end[1]), int(start[0]) : int(end[0])]
            x = np.arange(start[0], end[0]) + 0.5 - corner[0]
            weights = np.clip(np.minimum(x, size[0] - x) * pixel_size_m / FEATHER_WIDTH_M, 0.01, 1).astype(np.float32)
            weighted_sums[region] += weights * _resample_tile(pixels, corner - start, size, end - start)
            weight_sums[region] += weights
        is_covered = weight_sums > 0
        intensities = np.divide(weighted_sums, weight_sums, out=weighted_sums, where=is_covered)
        return np.maximum(intensities.round().astype(np.uint8), is_covered)

    def _read_tiles(self, window: RoadWindow) -> Iterable[RoadTile]:
        ids = range(_compute_first_id(window.from_m - MAX_TILE_LENGTH_M), _compute_first_id(window.to_m + 1e-3))
        return self._store.read_id_range(self._survey, RoadTile, ids, "to_m > ?", (window.from_m,))


class BufferedRoadImage(RoadImage):
    """Reads tiles in blocks, which is faster for many small windows in order. It can miss tiles added later."""

    def _read_tiles(self, window: RoadWindow) -> Iterable[RoadTile]:
        first_index = int((window.from_m - MAX_TILE_LENGTH_M) // CACHE_BLOCK_LENGTH_M)
        return [
            tile
            for block_index in range(first_index, int(window.to_m // CACHE_BLOCK_LENGTH_M) + 1)
            for tile in _read_tile_block(self, block_index)
            if tile.to_m > window.from_m and tile.from_m < window.to_m
        ]


@lru_cache(MAX_CACHED_BLOCK_COUNT)
def _read_tile_block(image: RoadImage, block_index: int) -> list[RoadTile]:
    """Return the tiles that start in one block. All images share this cache, which bounds its size."""
    ids = range(*(_compute_first_id(index * CACHE_BLOCK_LENGTH_M) for index in (block_index, block_index + 1)))
    return list(image._store.read_id_range(image._survey, RoadTile, ids))


@lru_cache(MAX_DECODED_TILE_COUNT)
def _decode_tile(tile: RoadTile, max_width_px: int, max_height_px: int) -> np.ndarray | None:
    """Return the pixels, which the caller must not modify, or None if the JPEG is damaged."""
    try:
        pixels = simplejpeg.decode_jpeg(tile.jpeg, "GRAY")[..., 0]
    except ValueError as error:
        logger.warning(f"the road image at chainage {tile.from_m:.1f} m is damaged ({error}); skipping that tile")
        return None
    reduced_size = np.clip((max_width_px, max_height_px), 1, pixels.shape[::-1])
    return cv2.resize(pixels, reduced_size.tolist(), interpolation=cv2.INTER_AREA)


def _resample_tile(pixels: np.ndarray, corner: np.ndarray, size: np.ndarray, output_size: np.ndarray) -> np.ndarray:
    """Scale `pixels` to `size`, with its outer top left corner at `corner`. All arguments are (x, y)."""
    scale = size / pixels.shape[::-1]
    transform = np.column_stack([np.diag(scale), corner + scale / 2 - 0.5])
    return cv2.warpAffine(pixels, transform, output_size.astype(int).tolist(), borderMode=cv2.BORDER_REPLICATE)
