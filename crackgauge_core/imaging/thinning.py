"""Thinning of masks to lines one pixel wide, in time proportional to the mask's area and not the image's."""

import cv2
import numpy as np

from crackgauge_core.jit import compile_kernel

_INTERIOR_CODE = 255  # A neighborhood code has one bit for each neighbor, counterclockwise from the east.


def _count_crossings(x: list[int]) -> int:
    """The number of connected groups among the eight neighbors `x`."""
    return sum(not x[i] and (x[i + 1] or x[(i + 2) % 8]) for i in (0, 2, 4, 6))


def _is_removable(x: list[int]) -> bool:
    """Guo and Hall (1989), algorithm A1. Its second subiteration is the first, rotated by 180 degrees."""
    pair_count = min(sum(x[i] or x[i - 1] for i in (1, 3, 5, 7)), sum(x[i] or x[(i + 1) % 8] for i in (1, 3, 5, 7)))
    return _count_crossings(x) == 1 and pair_count in (2, 3) and not ((x[1] or x[2] or not x[7]) and x[0])


_NEIGHBORHOODS = [[code >> bit & 1 for bit in range(8)] for code in range(256)]
_IS_REMOVABLE = np.array([[_is_removable(x[shift:] + x[:shift]) for x in _NEIGHBORHOODS] for shift in (0, 4)])
_IS_CUT_PIXEL = np.array([_count_crossings(x) > 1 for x in _NEIGHBORHOODS])  # never removable in a later pass


@compile_kernel
def _remove_pixels(image: np.ndarray, offsets: np.ndarray, pixels: np.ndarray, depths: np.ndarray) -> None:
    """Thin the flat 0/1 `image` in place. `depths` receives the number of passes that each of `pixels` was interior."""
    active_indices = np.arange(len(pixels))
    removed_pixels = np.empty(len(pixels), np.int64)
    active_count = len(pixels)
    pass_index = 0
    last_change = 0
    while pass_index - last_change <= 1:
        retained_count = 0
        removed_count = 0
        for index in active_indices[:active_count]:
            code = 0
            for bit in range(8):
                code |= image[pixels[index] + offsets[bit]] << bit
            if code == _INTERIOR_CODE:
                depths[index] = pass_index + 1
            if _IS_REMOVABLE[pass_index % 2, code]:
                removed_pixels[removed_count] = pixels[index]
                removed_count += 1
            elif not _IS_CUT_PIXEL[code]:
                active_indices[retained_count] = index
                retained_count += 1
        for pixel in removed_pixels[:removed_count]:
            image[pixel] = 0
        active_count = retained_count
        pass_index += 1
        if removed_count:
            last_change = pass_index


def thin_mask(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin `mask`. Return the remaining pixels as (count, 2) x and y in row order, and the mask's thickness at each."""
    padded_mask = cv2.copyMakeBorder((mask != 0).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    stride = padded_mask.shape[1]
    offsets = np.array([1, 1 - stride, -stride, -1 - stride, -1, stride - 1, stride, stride + 1])
    image = padded_mask.ravel()
    pixels = np.flatnonzero(image.view(bool))
    depths = np.zeros(len(pixels), np.int32)
    _remove_pixels(image, offsets, pixels, depths)
    is_retained = image[pixels].view(bool)
    rows, columns = np.divmod(pixels[is_retained], stride)
    return np.column_stack([columns - 1, rows - 1]), depths[is_retained] + 1.5


def skeletonize_mask(mask: np.ndarray) -> np.ndarray:
    """The thinned `mask` as a uint8 image of zeros and ones."""
    points, _ = thin_mask(mask)
    skeleton_image = np.zeros(mask.shape, np.uint8)
    skeleton_image[points[:, 1], points[:, 0]] = 1
    return skeleton_image
