"""Searches for the shift that moves a small part of the earlier survey onto the later one.

Shifts and radii are (right, chainage) in meters.
"""

import cv2
import numpy as np

from crackgauge.office.compare.crack_points import POINT_SPACING_M, are_parallel
from crackgauge.office.compare.point_index import PointIndex
from crackgauge.office.compare.survey_view import SurveyView
from crackgauge_core.jit import compile_kernel

VOTE_WEIGHT_ALONG_CRACK = 8  # the sum of the smoothing filter's central row
IMAGE_REDUCTION_FACTOR = 2  # Finer texture decorrelates over a year, or with the rotation between two passes.
TEMPLATE_SIZE_PX = 64
TEXTURE_WINDOW_PX = 11
MIN_IMAGE_CORRELATION = 0.2
MAX_SECOND_PEAK_RATIO = 0.7
PEAK_RADIUS_PX = 5


@compile_kernel
def _project_smoothed_votes(votes: np.ndarray, score_per_vote: float) -> tuple[np.ndarray, np.ndarray]:
    """Filter with (1, 2, 1) along each axis. Return the maximum of each column and of each row, without the border."""
    column_maxima = np.zeros(votes.shape[1] - 2, np.int32)
    row_maxima = np.zeros(votes.shape[0] - 2, np.int32)
    sums = np.zeros(votes.shape[1], np.int32)
    for y in range(len(row_maxima)):
        for x in range(len(sums)):
            sums[x] = votes[y, x] + 2 * votes[y + 1, x] + votes[y + 2, x]
        row_maximum = np.int32(0)
        for x in range(len(column_maxima)):
            smoothed = np.int32(sums[x] + 2 * sums[x + 1] + sums[x + 2])
            column_maxima[x] = max(column_maxima[x], smoothed)
            row_maximum = max(row_maximum, smoothed)
        row_maxima[y] = row_maximum
    return score_per_vote * column_maxima, score_per_vote * row_maxima


@compile_kernel
def score_shifts(
    probe_xy_m: np.ndarray,
    probe_orientations: np.ndarray,
    targets: PointIndex,
    center_m: np.ndarray,
    radii_m: np.ndarray,
    cell_size_m: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Score the shifts from `center_m - radii_m` in steps of `cell_size_m`, by a Hough transform of point pairs.

    A score is about the fraction of the probe that the shift moves to within a cell of a parallel target.
    Return the maximum score of each lateral shift, and of each longitudinal one.
    """
    right_offsets_m, chainages_m, target_orientations, _ = targets
    column_count = int(2 * radii_m[0] / cell_size_m + 1)
    row_count = int(2 * radii_m[1] / cell_size_m + 1)
    votes = np.zeros((row_count + 2, column_count + 2), np.int16)  # with a border of one cell
    for source in range(len(probe_xy_m)):
        left_m = probe_xy_m[source, 0] + center_m[0] - radii_m[0] - cell_size_m / 2
        from_m = probe_xy_m[source, 1] + center_m[1] - radii_m[1] - cell_size_m / 2
        to_m = from_m + row_count * cell_size_m
        for target in range(np.searchsorted(chainages_m, from_m), np.searchsorted(chainages_m, to_m)):
            x = (right_offsets_m[target] - left_m) / cell_size_m
            if 0 <= x < column_count and are_parallel(probe_orientations[source], target_orientations[target]):
                votes[int((chainages_m[target] - from_m) / cell_size_m) + 1, int(x) + 1] += 1
    return _project_smoothed_votes(votes, POINT_SPACING_M / (VOTE_WEIGHT_ALONG_CRACK * cell_size_m * len(probe_xy_m)))


class ImageSearch:
    """Scores shifts by the normalized cross-correlation of the road images' texture."""

    def __init__(self, before: SurveyView, after: SurveyView) -> None:
        self._before = before
        self._after = after
        self.is_available = bool(before.image_mm_per_px and after.image_mm_per_px)

    def find_shift(self, chainage_m: float, center_m: np.ndarray, radii_m: np.ndarray) -> np.ndarray | None:
        """Return the shift at the earlier survey's `chainage_m`, or None without images or a distinct match."""
        if self._before.image_mm_per_px is None or self._after.image_mm_per_px is None:
            return None
        mm_per_px = IMAGE_REDUCTION_FACTOR * max(self._before.image_mm_per_px, self._after.image_mm_per_px)
        pixel_size_m = mm_per_px / 1e3
        template_size_px = np.full(2, TEMPLATE_SIZE_PX)
        origin_m = np.array([0, chainage_m]) - pixel_size_m * template_size_px / 2
        template = _extract_texture(self._before.render_window(origin_m, template_size_px, mm_per_px))
        if not template.any():
            return None
        radii_px = np.ceil(radii_m / pixel_size_m)
        first_shift_m = center_m - pixel_size_m * radii_px
        window = self._after.render_window(origin_m + first_shift_m, template_size_px + 2 * radii_px, mm_per_px)
        # The noise term keeps the correlation defined and small where there is no image.
        texture = _extract_texture(window) + np.resize(np.array([1, -1, 0], np.float32), window.shape)
        scores = cv2.matchTemplate(texture, template, cv2.TM_CCOEFF_NORMED)
        _, peak, _, peak_xy = cv2.minMaxLoc(scores)
        cv2.circle(scores, peak_xy, PEAK_RADIUS_PX, 0.0, cv2.FILLED)
        if peak < MIN_IMAGE_CORRELATION or scores.max() > MAX_SECOND_PEAK_RATIO * peak:
            return None
        return first_shift_m + pixel_size_m * np.array(peak_xy)


def _extract_texture(pixels: np.ndarray) -> np.ndarray:
    return cv2.subtract(pixels, cv2.blur(pixels, (TEXTURE_WINDOW_PX, TEXTURE_WINDOW_PX)), dtype=cv2.CV_32F)
