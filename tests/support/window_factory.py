"""Inputs for a `Runtime`."""

import numpy as np

from engines.runtime import TILE_PX, NetworkImage, Windows


def create_view(gray_image):
    image = NetworkImage(gray_image)
    return Windows(image, np.zeros((1, 2), int), image.view_shape)


def create_tiles(gray_image, tile_count=1, seed=0):
    """Return `tile_count` tiles at random positions."""
    image = NetworkImage(gray_image)
    corners_px = np.random.default_rng(seed).integers(np.array(image.pixels.shape) - TILE_PX + 1, size=(tile_count, 2))
    return Windows(image, corners_px, (TILE_PX, TILE_PX))


def stack_windows(windows):
    """Return the input of the ONNX graph, (count, 1, rows, columns)."""
    return np.stack(windows.slice_pixels())[:, None]
