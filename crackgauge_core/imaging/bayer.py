"""Detection and demosaicing of a color camera's raw Bayer frame that was saved as a grayscale image.

A cell is 2x2 pixels. Its four sites are numbered row by row, so that sites 0 and 3, and 1 and 2, are diagonal pairs.
"""

import cv2
import numpy as np

MIN_SIDE_PX = 32
SAMPLE_STRIDE_CELLS = 7
MIN_SITE_RATIO = 1.1  # Sites with a smaller ratio of intensities have the same color.
MIN_SITE_DIFFERENCE = 4  # gray values
MIN_CHECKER_AMPLITUDE = 8  # gray values
MIN_CHECKER_TO_NOISE_RATIO = 4
_PATCH_KERNEL = np.ones((3, 3), np.uint8)  # in cells; no line or edge produces a checker pattern this large
_CONVERSION_CODES = (cv2.COLOR_BayerRGGB2BGR, cv2.COLOR_BayerGRBG2BGR, cv2.COLOR_BayerGBRG2BGR, cv2.COLOR_BayerBGGR2BGR)


def demosaic_if_raw(gray_image: np.ndarray, search_patches: bool) -> np.ndarray:
    """Return a white-balanced BGR image if the uint8 `gray_image` is a mosaic, and otherwise `gray_image`.

    Without white balance, the whole image has the pattern. With it, only colored patches such as laser spots do;
    `search_patches` enables the slower search for those.
    """
    row_count, column_count = (size - size % 2 for size in gray_image.shape)
    if min(row_count, column_count) < MIN_SIDE_PX:
        return gray_image
    sites = [gray_image[row:row_count:2, column:column_count:2] for row in (0, 1) for column in (0, 1)]
    medians = np.array([np.median(site[::SAMPLE_STRIDE_CELLS, ::SAMPLE_STRIDE_CELLS]) for site in sites])
    intensities = medians
    if not _are_intensities_different(medians.min(), medians.max()):
        if not search_patches or not (patch_mask := _detect_checker_patches(sites)).any():
            return gray_image
        intensities = np.array([site[patch_mask].mean() for site in sites])
    diagonal_sites = _identify_red_and_blue_sites(intensities)
    if diagonal_sites is None or not medians.all():
        return gray_image

    gains = medians.max() / medians  # At least 1, so that saturated pixels remain saturated.
    balanced_image = gray_image.copy()
    for site_index, gain in enumerate(gains):
        site = balanced_image[site_index // 2 :: 2, site_index % 2 :: 2]
        site[:] = cv2.convertScaleAbs(site, alpha=gain)
    # The mosaic does not identify the red site. Select the one with the higher variance, as from a red laser.
    red_site = max(diagonal_sites, key=lambda index: balanced_image[index // 2 :: 2, index % 2 :: 2].std())
    return cv2.cvtColor(balanced_image, _CONVERSION_CODES[red_site])


def _are_intensities_different(first_intensity: float, second_intensity: float) -> bool:
    low, high = sorted((first_intensity, second_intensity))
    return high > max(MIN_SITE_RATIO * low, low + MIN_SITE_DIFFERENCE)


def _detect_checker_patches(sites: list[np.ndarray]) -> np.ndarray:
    """Return a boolean mask of the cells around which one diagonal is consistently brighter than the other."""
    amplitudes = (sites[0].astype(np.int16) + sites[3] - sites[1] - sites[2]) // 2
    noise_amplitude = np.median(np.abs(amplitudes[::SAMPLE_STRIDE_CELLS, ::SAMPLE_STRIDE_CELLS]))
    threshold = max(MIN_CHECKER_AMPLITUDE, MIN_CHECKER_TO_NOISE_RATIO * float(noise_amplitude))
    patch_mask = np.zeros(amplitudes.shape, bool)
    for sign_mask in (amplitudes > threshold, amplitudes < -threshold):
        patch_mask |= cv2.erode(sign_mask.view(np.uint8), _PATCH_KERNEL, borderValue=(0,)) > 0
    return patch_mask


def _identify_red_and_blue_sites(intensities: np.ndarray) -> tuple[int, int] | None:
    """Return the diagonal that is not green, or None if neither diagonal has two equal sites."""
    diagonals = [(0, 3), (1, 2)]
    equal_diagonals = [pair for pair in diagonals if not _are_intensities_different(*intensities[list(pair)])]
    if not equal_diagonals:
        return None
    diagonals.remove(max(equal_diagonals, key=lambda pair: intensities[list(pair)].sum()))
    return diagonals[0]
