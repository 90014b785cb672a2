import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from engines.detection import detect_cracks
from engines.runtime import CELL_PX, TILE_PX, VIEW_MAX_PX, VIEW_MULTIPLE_PX, NetworkImage
from engines.tiling import segment_cells


class ThresholdRuntime:
    """A runtime for which every gray level under 128 is crack."""

    def __init__(self, max_window_px=TILE_PX):
        self.max_window_px = max_window_px
        self.window_shapes = []

    def detect_cracks(self, views):
        assert max(views.shape) <= VIEW_MAX_PX
        assert not np.remainder(views.shape, VIEW_MULTIPLE_PX).any()
        pixels = np.stack(views.slice_pixels())
        is_dark = (pixels < 128).reshape(len(views), views.shape[0] // CELL_PX, CELL_PX, -1, CELL_PX).any(axis=(2, 4))
        box = [np.full(is_dark.shape, side) for side in (0, 0, 1, 1)]
        return 255 * np.stack([is_dark, *box], axis=1).astype(np.uint8)

    def segment_windows(self, windows):
        assert TILE_PX <= min(windows.shape) <= max(windows.shape) <= self.max_window_px
        assert not np.remainder(windows.shape, CELL_PX).any()
        self.window_shapes += [windows.shape] * len(windows)
        pixels = np.stack(windows.slice_pixels())
        assert pixels.shape[1:] == windows.shape
        return 255 * (pixels < 128).astype(np.uint8)


@given(st.integers(1, 900), st.integers(1, 900), st.integers(0, 99), st.sampled_from([TILE_PX, 320, 672]))
def test_every_pixel_keeps_its_position(row_count, column_count, seed, max_window_px):
    gray_image = np.random.default_rng(seed).integers(0, 256, (row_count, column_count), np.uint8)
    image = NetworkImage(gray_image)
    probability = segment_cells(ThresholdRuntime(max_window_px), image, np.ones(image.cell_shape, bool))
    assert np.array_equal(probability >= 128, gray_image < 128)


def test_only_a_dense_region_runs_as_a_block_and_tiles_follow_a_crack_out_of_it():
    gray_image = np.full((1024, 1280), 200, np.uint8)
    gray_image[200:203] = 0
    cells = np.zeros((64, 80), bool)
    cells[:32, :40] = True
    runtime = ThresholdRuntime(672)
    assert np.array_equal(segment_cells(runtime, NetworkImage(gray_image), cells) >= 128, gray_image == 0)
    assert runtime.window_shapes == [(528, 656)] + [(TILE_PX, TILE_PX)] * 5


def test_tiles_follow_a_crack_beyond_the_detected_cells_and_skip_other_road():
    gray_image = np.full((1024, 1280), 200, np.uint8)
    gray_image[400:403] = 0
    cells = np.zeros((64, 80), bool)
    cells[25, 0] = True
    runtime = ThresholdRuntime(672)
    assert np.array_equal(segment_cells(runtime, NetworkImage(gray_image), cells) >= 128, gray_image == 0)
    assert len(runtime.window_shapes) <= 10


def test_dense_cracking_needs_no_more_tiles_than_a_regular_grid():
    runtime = ThresholdRuntime()
    image = NetworkImage(np.full((1024, 1280), 200, np.uint8))
    segment_cells(runtime, image, np.random.default_rng(0).random((64, 80)) < 0.3)
    assert len(runtime.window_shapes) <= 8 * 9


def test_a_box_spans_the_views_of_a_large_image():
    gray_image = np.full((2501, 4001), 200, np.uint8)
    gray_image[1600:1616, 160:3840] = 0
    (box,) = detect_cracks(ThresholdRuntime(), NetworkImage(gray_image)).boxes
    assert box.bounds == (160, 1600, 3840, 1616)
    assert box.confidence > 0.99
