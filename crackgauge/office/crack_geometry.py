"""Cracks in a survey's own coordinates, and on its road image."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgauge.office.survey_data import SurveyData
from edge.store.records import CrackImage, pack_polylines, unpack_polylines
from edge.store.road_image import NO_DATA, RoadImage, RoadWindow

CROP_MARGIN_M = 0.3
MAX_CROP_SIZE_PX = 4096
CROP_JPEG_QUALITY = 92


def read_polylines(survey_data: SurveyData, row_ids: Sequence[int]) -> dict[int, list[np.ndarray]]:
    """Return rows of (right, survey chainage, width) in millimeters, by row id. Unscaled cracks are omitted."""
    cracks = survey_data.cracks
    polylines_by_id = {}
    for batch in survey_data.read_profile_batches(row_ids):
        for row_id, packed_polylines in batch:
            row = np.searchsorted(cracks.id, row_id)
            origin_mm = (0, 1000 * cracks.survey_from_m[row], 0)
            polylines = [polyline + origin_mm for polyline in unpack_polylines(packed_polylines) if len(polyline) > 1]
            if polylines and not np.isnan(cracks.length_mm[row]):
                polylines_by_id[row_id] = polylines
    return polylines_by_id


def crop_road_image(survey_data: SurveyData, row_ids: Sequence[int]) -> CrackImage | None:
    """Return the road image around all of `row_ids`, or None if the store has none there."""
    road_image = RoadImage(survey_data.store, survey_data.survey)
    polylines = [line for lines in read_polylines(survey_data, row_ids).values() for line in lines]
    if not polylines or not road_image.mm_per_px:
        return None
    points_m = np.concatenate(polylines)[:, :2] / 1000
    left_m, from_m = points_m.min(axis=0) - CROP_MARGIN_M
    right_m, to_m = points_m.max(axis=0) + CROP_MARGIN_M
    mm_per_px = max(road_image.mm_per_px, 1000 * max(to_m - from_m, right_m - left_m) / MAX_CROP_SIZE_PX)
    pixels = road_image.render(RoadWindow(from_m, to_m, left_m, right_m), mm_per_px)
    if (pixels == NO_DATA).all():
        return None
    origin_mm = (1000 * left_m, 1000 * to_m, 0)
    polylines_px = [(polyline - origin_mm) * (1, -1, 1) / mm_per_px - (0.5, 0.5, 0) for polyline in polylines]
    jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, CROP_JPEG_QUALITY))[1].tobytes()
    return CrackImage(row_ids[0], jpeg, pack_polylines(polylines_px), mm_per_px)
