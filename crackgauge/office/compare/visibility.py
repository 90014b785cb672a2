"""A check on the road images that a crack which one survey did not detect is absent from it."""

import cv2
import numpy as np

from crackgauge.office.compare.survey_view import SurveyView

MIN_POINT_COUNT = 3  # Fewer points do not form a line.
CHUNK_POINT_COUNT = 20
MAX_CHUNK_COUNT = 6
SEARCH_RADIUS_PX = 6
RIDGE_WINDOW_PX = 7  # A wider dark band, such as sealant, gives no response.
MIN_SIGNIFICANCE = 4.0  # in standard deviations of the response of the surrounding texture
MIN_CONTRAST_RATIO = 0.5
MIN_TEXTURED_CONTRAST_RATIO = 0.8  # for a line that is not significant, such as one groove among many

_OFFSETS_PX = np.indices((2 * SEARCH_RADIUS_PX + 1,) * 2).reshape(2, -1).T - SEARCH_RADIUS_PX


def estimate_visible_fraction(
    source: SurveyView, source_xy_m: np.ndarray, other: SurveyView, other_xy_m: np.ndarray
) -> float:
    """Return the fraction of a crack, detected in `source`, that the image of `other` shows about as clearly.

    Both arrays hold the same consecutive points, in each survey's coordinates. Without both images, return 0.
    """
    if source.image_mm_per_px is None or other.image_mm_per_px is None or len(source_xy_m) < MIN_POINT_COUNT:
        return 0.0
    mm_per_px = max(source.image_mm_per_px, other.image_mm_per_px)
    chunks = np.array_split(np.arange(len(source_xy_m)), max(1, round(len(source_xy_m) / CHUNK_POINT_COUNT)))
    chunks = chunks[:: -(-len(chunks) // MAX_CHUNK_COUNT)]
    visible_count = 0
    for indices in chunks:
        contrast, noise = _measure_contrast(other, other_xy_m[indices], mm_per_px)
        source_contrast, _ = _measure_contrast(source, source_xy_m[indices], mm_per_px)
        min_ratio = MIN_CONTRAST_RATIO if contrast > MIN_SIGNIFICANCE * noise else MIN_TEXTURED_CONTRAST_RATIO
        visible_count += contrast > min_ratio * source_contrast
    return visible_count / len(chunks)


def _measure_contrast(view: SurveyView, xy_m: np.ndarray, mm_per_px: float) -> tuple[float, float]:
    """Return the mean darkness of a thin line through the points at its best offset, and that mean's noise."""
    pixel_size_m = mm_per_px / 1e3
    margin_px = SEARCH_RADIUS_PX + RIDGE_WINDOW_PX
    origin_m = xy_m.min(axis=0) - margin_px * pixel_size_m
    points_px = ((xy_m - origin_m) / pixel_size_m).astype(int)
    pixels = view.render_window(origin_m, points_px.max(axis=0) + margin_px, mm_per_px)
    darkness = cv2.morphologyEx(pixels, cv2.MORPH_BLACKHAT, np.ones((RIDGE_WINDOW_PX, RIDGE_WINDOW_PX), np.uint8))
    darkness = cv2.dilate(darkness, np.ones((2, 2), np.uint8))  # tolerates the rounding of `points_px`
    x, y = (points_px + _OFFSETS_PX[:, None]).T
    responses = darkness[y, x].mean(axis=0)
    lower_quartile, median = np.sort(responses)[[len(responses) // 4, len(responses) // 2]]
    # The lower half of the responses is free of the line. Its quartile is 0.674 standard deviations below the median.
    return float(responses.max() - median), float(median - lower_quartile) / 0.674
