"""Detection of longitudinal road markings in one evenly lit patch."""

import cv2
import numpy as np

from edge.imagery.lighting import ROAD_INTENSITY
from edge.imagery.patch import RoadPatch
from edge.store.records import LaneMarking

BAND_LENGTH_MM = 200  # Rows are averaged over this length, which bridges worn paint.
SMOOTHING_WIDTH_MM = 15
MIN_LENGTH_MM = 400
MIN_WIDTH_MM = 60
MAX_WIDTH_MM = 350
MIN_CONTRAST_RATIO = 1.15  # of the paint to the road on each side, in sRGB
FLANK_START_MM = 15  # The road beside a marking is sampled between these distances from its edge.
FLANK_END_MM = 60


def detect_markings(patch: RoadPatch) -> list[LaneMarking]:
    """Return each bright longitudinal stripe that has road on both sides. A stripe cut by the border is ignored."""
    row_count, column_count = patch.pixels.shape
    band_count = max(1, row_count * patch.mm_per_px // BAND_LENGTH_MM)
    band_length_mm = row_count * patch.mm_per_px / band_count
    profiles = cv2.resize(patch.pixels, (column_count, band_count), interpolation=cv2.INTER_AREA)
    profiles = cv2.blur(profiles, (SMOOTHING_WIDTH_MM // patch.mm_per_px | 1, 1))
    kernel = np.ones((1, MAX_WIDTH_MM // patch.mm_per_px | 1), np.uint8)
    backgrounds = cv2.morphologyEx(profiles, cv2.MORPH_OPEN, kernel)
    bright_masks = profiles > np.maximum(MIN_CONTRAST_RATIO * backgrounds, ROAD_INTENSITY)
    if not bright_masks.any():
        return []
    paint_mask = np.array([_find_stripes(*band, patch.mm_per_px) for band in zip(profiles, bright_masks, strict=True)])
    _, _, statistics, centroids = cv2.connectedComponentsWithStats(paint_mask.astype(np.uint8))
    markings = []
    for (*_, height, area), (x, y) in zip(statistics[1:].tolist(), centroids[1:].tolist(), strict=True):
        if height * band_length_mm >= MIN_LENGTH_MM:
            markings.append(
                LaneMarking(
                    chainage_m=(patch.start_row * patch.mm_per_px + (y + 0.5) * band_length_mm) / 1e3,
                    right_m=(patch.start_column + x + 0.5) * patch.mm_per_px / 1e3,
                    width_m=area / height * patch.mm_per_px / 1e3,
                    length_m=height * band_length_mm / 1e3,
                )
            )
    return markings


def _find_stripes(profile: np.ndarray, is_bright: np.ndarray, mm_per_px: int) -> np.ndarray:
    """Return the runs of `is_bright` that have a marking's width and sharp edges in one transverse `profile`."""
    stripe_mask = np.zeros(len(profile), bool)
    runs = np.flatnonzero(np.diff(is_bright, prepend=False, append=False)).reshape(-1, 2)
    widths_mm = (runs[:, 1] - runs[:, 0]) * mm_per_px
    flank_start_px = FLANK_START_MM // mm_per_px
    flank_end_px = FLANK_END_MM // mm_per_px + 1
    for start, end in runs[(widths_mm >= MIN_WIDTH_MM) & (widths_mm <= MAX_WIDTH_MM)].tolist():
        left_flank = profile[max(0, start - flank_end_px) : max(0, start - flank_start_px)]
        right_flank = profile[end + flank_start_px : end + flank_end_px]
        if len(left_flank) and len(right_flank):
            road_intensity = max(left_flank.mean(), right_flank.mean())
            stripe_mask[start:end] = profile[start:end].mean() > MIN_CONTRAST_RATIO * road_intensity
    return stripe_mask
