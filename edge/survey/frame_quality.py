"""Exposure and blur checks that decide whether a frame counts as surveyed. They sample a 4 x 4 grid of patches."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_gray, to_srgb
from edge.survey.frames import REASON_BLINDED, REASON_BLURRED, REASON_TOO_DARK

PATCH_SIZE_PX = 48
DARK_INTENSITY = 20  # sRGB; under 1% of the maximum linear intensity
MAX_DARK_FRACTION = 0.5
SATURATED_INTENSITY = 250
MAX_SATURATED_FRACTION = 0.5  # A road marking may saturate part of a usable frame.

# The detail ratio is fine contrast over coarse contrast. Sharp asphalt in the training images has a ratio above 0.3
# and a fine contrast of about 3% or more. A blur of 4 px reduces the ratio below 0.15. Sensor noise raises the ratio
# of a blurred frame but not its contrast, so a frame with low contrast must reach a higher ratio.
MIN_DETAIL_RATIO = 0.16
MIN_DETAIL_RATIO_AT_LOW_CONTRAST = 0.45
LOW_CONTRAST = 0.012
MIN_CONTRAST = 0.002


def detect_quality_defect(image: np.ndarray, tone: str) -> str | None:
    """Return the gap reason for an 8-bit gray or BGR image, or None if usable."""
    patch_size_px = min(PATCH_SIZE_PX, *image.shape[:2])
    patches = to_srgb(to_gray(_sample_patches(image, patch_size_px)), tone)
    if np.count_nonzero(patches < DARK_INTENSITY) > MAX_DARK_FRACTION * patches.size:
        return REASON_TOO_DARK
    if np.count_nonzero(patches >= SATURATED_INTENSITY) > MAX_SATURATED_FRACTION * patches.size:
        return REASON_BLINDED
    if patch_size_px == PATCH_SIZE_PX and _is_blurred(patches):
        return REASON_BLURRED
    return None


def _sample_patches(image: np.ndarray, size_px: int) -> np.ndarray:
    """Return 16 square patches, stacked vertically."""
    tops, lefts = ([(length - size_px) * eighth // 8 for eighth in (1, 3, 5, 7)] for length in image.shape[:2])
    return np.concatenate([image[top : top + size_px, left : left + size_px] for top in tops for left in lefts])


def _is_blurred(patches: np.ndarray) -> bool:
    """Check each image axis separately, because motion blur affects only one."""
    denoised = cv2.GaussianBlur(patches.astype(np.float32), (5, 5), 1.0)
    denoised = denoised.reshape(-1, PATCH_SIZE_PX, PATCH_SIZE_PX)[:, 2:-2, 2:-2]  # Exclude the filter's border.
    mean_intensity = float(denoised.mean())
    for oriented_patches in (denoised, denoised.transpose(0, 2, 1)):
        profiles = oriented_patches[:, :, ::4]
        # A second difference over 2 px, and a first difference over 12 px.
        fine_contrast = float(np.abs(profiles[:, 4:] + profiles[:, :-4] - 2 * profiles[:, 2:-2]).mean())
        coarse_contrast = float(np.abs(profiles[:, 12:] - profiles[:, :-12]).mean())
        has_low_contrast = fine_contrast < LOW_CONTRAST * mean_intensity
        min_ratio = MIN_DETAIL_RATIO_AT_LOW_CONTRAST if has_low_contrast else MIN_DETAIL_RATIO
        if fine_contrast < max(min_ratio * coarse_contrast, MIN_CONTRAST * mean_intensity):
            return True
    return False
