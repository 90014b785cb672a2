"""Detection of mud or another unfocused object that hides part of a frame. It shows no texture where the road does."""

import cv2
import numpy as np

from crackgauge_core.imaging.color import to_srgb
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.survey.odometry.features import compute_band_pass, select_downscale_factor

GRID_SIZE = (16, 16)  # in cells
MAX_OBSCURED_FRACTION = 0.1  # of the cells
ROAD_QUANTILE = 0.8  # of the cells' contrast; taken as the contrast of the visible road

# An obscured cell is below all three limits. Contrast is the texture's amplitude over the intensity.
MAX_CONTRAST_RATIO = 0.25  # to the road's contrast, which a shadow does not reduce
MAX_AMPLITUDE_RATIO = 0.004  # to the road's intensity; whole lanes in the training images have over 0.005
MAX_INTENSITY_RATIO = 1.3  # to the road's intensity; a marking is smooth, but brighter
MIN_INTENSITY = 40  # sRGB; bounds the contrast of sensor noise in a black cell


def is_view_obscured(pyramid: GrayPyramid, tone: str) -> bool:
    """Return whether more than MAX_OBSCURED_FRACTION of the frame is hidden."""
    small_image = to_srgb(pyramid.get_level(select_downscale_factor(pyramid)), tone)
    amplitudes = cv2.resize(np.abs(compute_band_pass(small_image)), GRID_SIZE, interpolation=cv2.INTER_AREA)
    intensities = cv2.resize(small_image, GRID_SIZE, interpolation=cv2.INTER_AREA)
    contrasts = amplitudes / np.maximum(intensities, MIN_INTENSITY)
    is_smooth = contrasts < MAX_CONTRAST_RATIO * np.quantile(contrasts, ROAD_QUANTILE)
    road_intensity = np.median(intensities[~is_smooth])
    is_obscured = (
        is_smooth
        & (amplitudes < MAX_AMPLITUDE_RATIO * road_intensity)
        & (intensities < MAX_INTENSITY_RATIO * road_intensity)
    )
    return bool(is_obscured.mean() > MAX_OBSCURED_FRACTION)
