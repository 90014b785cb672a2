"""One survey's cracks, road image and field of view, in the direction of travel of the survey that it is compared with.

A survey that was driven the other way has `sign` -1, and both of its coordinates are negated.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from crackgauge.office.compare.crack_points import CrackPoints, concatenate_points, sample_profiles
from crackgauge.office.crack_table import REJECTED
from crackgauge.office.roads import intervals
from crackgauge.office.survey_data import SurveyData
from edge.imagery.lighting import ROAD_INTENSITY
from edge.store.road_image import NO_DATA, BufferedRoadImage, RoadWindow

PROFILE_CHUNK_SIZE = 500
BORDER_MARGIN_M = 0.02  # Cracks are measured poorly at the border of the view.
BORDER_MARGIN_FRACTION = 0.03  # of the view's half width, which varies with the camera's height


class SurveyView:
    def __init__(self, survey_data: SurveyData, sign: int = 1) -> None:
        self.survey_data = survey_data
        self.sign = sign
        self._image = BufferedRoadImage(survey_data.store, survey_data.survey)

    @cached_property
    def image_mm_per_px(self) -> float | None:
        """None if the store has no road image of the survey."""
        return self._image.mm_per_px

    @cached_property
    def measured_intervals(self) -> np.ndarray:
        """The interval set that was measured with a scale."""
        survey_data = self.survey_data
        gaps = intervals.merge_intervals(
            [(gap.from_m, gap.to_m) for gap in survey_data.gaps], survey_data.unscaled_intervals
        )
        measured = intervals.subtract_intervals(intervals.merge_intervals(survey_data.extent or []), gaps)
        return intervals.merge_intervals(self.sign * measured)

    @cached_property
    def _strip_gaps(self) -> np.ndarray:
        """Rows of (from_m, to_m, left_m, right_m) in the survey's own direction."""
        gaps = self.survey_data.store.strip_gaps(self.survey_data.survey)
        return np.reshape([(gap.from_m, gap.to_m, gap.left_m, gap.right_m) for gap in gaps], (-1, 4))

    def read_points(self, from_m: float, to_m: float, include_rejected: bool) -> CrackPoints:
        """Return the points of each crack that has a scale and overlaps the interval."""
        cracks = self.survey_data.cracks
        from_m, to_m = sorted((self.sign * from_m, self.sign * to_m))
        is_selected = (cracks.survey_to_m >= from_m) & (cracks.survey_from_m <= to_m) & ~np.isnan(cracks.length_mm)
        is_selected &= include_rejected | (cracks.verdict != REJECTED)
        tables = []
        for batch in self.survey_data.read_profile_batches(cracks.id[is_selected].tolist()):
            for start in range(0, len(batch), PROFILE_CHUNK_SIZE):
                row_ids, packed_profiles = zip(*batch[start : start + PROFILE_CHUNK_SIZE], strict=True)
                rows = np.searchsorted(cracks.id, row_ids)
                tables.append(sample_profiles(packed_profiles, rows, cracks.survey_from_m[rows]))
        points = concatenate_points(tables)
        return replace(points, xy_m=self.sign * points.xy_m)

    def contains_points(self, xy_m: np.ndarray, margins_m: np.ndarray) -> np.ndarray:
        """Return whether each point is at least its (lateral, longitudinal) margin inside the measured road."""
        lateral_margins_m, longitudinal_margins_m = margins_m.T + BORDER_MARGIN_M
        edges_m = self.measured_intervals.ravel()
        bin_indices = np.searchsorted(edges_m, xy_m[:, 1] - longitudinal_margins_m)
        is_inside = (bin_indices % 2 == 1) & (
            bin_indices == np.searchsorted(edges_m, xy_m[:, 1] + longitudinal_margins_m)
        )

        right_m, chainage_m = self.sign * xy_m.T
        half_widths_m = np.interp(chainage_m, *self.survey_data.view_widths) / 2
        for from_m, to_m, strip_left_m, strip_right_m in self._select_strip_gaps(chainage_m):
            is_in_length = (chainage_m + longitudinal_margins_m > from_m) & (chainage_m - longitudinal_margins_m < to_m)
            is_in_width = (right_m + lateral_margins_m > strip_left_m) & (right_m - lateral_margins_m < strip_right_m)
            is_inside &= ~(is_in_length & is_in_width)
            # The view's width excludes the strip, so the view extends further than half of it on each side.
            half_widths_m[is_in_length] += (strip_right_m - strip_left_m) / 2
        return is_inside & (np.abs(right_m) + lateral_margins_m < (1 - BORDER_MARGIN_FRACTION) * half_widths_m)

    def _select_strip_gaps(self, chainage_m: np.ndarray) -> np.ndarray:
        from_m, to_m, _, _ = self._strip_gaps.T
        return self._strip_gaps[(to_m > chainage_m.min(initial=np.inf)) & (from_m < chainage_m.max(initial=-np.inf))]

    def render_window(self, origin_m: np.ndarray, size_px: np.ndarray, mm_per_px: float) -> np.ndarray:
        """Return an image whose pixel [0, 0] has its outer corner at `origin_m`, with rows in ascending chainage.

        Both arguments are (right, chainage). Road without an image is a uniform gray.
        """
        corners_m = self.sign * np.array([origin_m, origin_m + size_px * mm_per_px / 1e3])
        (left_m, from_m), (right_m, to_m) = np.sort(corners_m, axis=0).tolist()
        pixels = self._image.render(RoadWindow(from_m, to_m, left_m, right_m), mm_per_px)[:: -self.sign, :: self.sign]
        return np.where(pixels == NO_DATA, np.uint8(ROAD_INTENSITY), pixels)
