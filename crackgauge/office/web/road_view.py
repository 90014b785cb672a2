"""View data for the road page: its map and strip chart, and windows of a survey's image and cracks."""

import cv2
import numpy as np

from crackgauge.office.crack_geometry import read_polylines
from crackgauge.office.export.table_builders import REVIEW_STATES
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads.passes import Road, RoadPass
from crackgauge.office.survey_data import SurveyData
from crackgauge.office.web.charts import (
    build_stacked_bar_paths,
    compute_bar_length_m,
    create_strip_axes,
    format_simplified_path,
)
from crackgauge.office.web.crack_detail import get_crack_path
from crackgauge.office.web.formatting import format_date
from crackgauge.office.web.map import MapSize, fit_projection
from crackgauge.office.web.map_layers import build_map_view
from crackgauge.office.web.metadata import ViewData, build_road_labels
from crackgauge_core.errors import InputError
from crackgauge_core.timestamps import to_utc_datetime
from edge.store.road_image import RoadImage, RoadWindow

MAP_SIZE = MapSize(width=400, min_height=150, max_height=190, margin=28)
STRIP_CHART_SIZE = (1000, 76)
MAX_SPAN_M = 100
MAX_TILE_LEVEL = 6  # A tile of level n is 2 ** n meters long.
TILE_LENGTH_PX = 1024
TILE_JPEG_QUALITY = 90
PATH_TOLERANCE_FRACTION = 1 / 2000  # Of the span.


def build_road_page(inventory: Inventory, road_index: int) -> ViewData:
    """The strip chart counts each crack at its center, because reading every profile would delay the page."""
    road = inventory.roads[road_index]
    units = inventory.selection.units
    cracks = inventory.cracks
    rows = np.flatnonzero(inventory.counted_mask & (cracks.road_index == road_index))
    from_m, to_m = road.extent[[0, -1], [0, 1]].tolist()
    bar_length_m = compute_bar_length_m(road.extent, units)
    edges_m = np.arange(np.floor(from_m / bar_length_m), np.ceil(to_m / bar_length_m) + 1) * bar_length_m
    lengths_m = np.nan_to_num(cracks.length_mm[rows]) / 1000 * cracks.counted_fraction[rows]
    heights, _ = np.histogram(cracks.chainage_m[rows], edges_m, weights=lengths_m)
    axes, chainage_symbol = create_strip_axes(STRIP_CHART_SIZE, road.extent, heights.max(), units)
    return {
        "index": road_index,
        "labels": build_road_labels(inventory),
        "start_m": min(road_pass.extent[0, 0] for road_pass in road.passes),
        "max_span_m": MAX_SPAN_M,
        "max_tile_level": MAX_TILE_LEVEL,
        "tile_length_px": TILE_LENGTH_PX,
        "map": build_map_view(fit_projection({road_index: road}, MAP_SIZE), units) if road.reference.parts else None,
        "axes": axes,
        "chainage_symbol": chainage_symbol,
        "bar_path": build_stacked_bar_paths(axes, edges_m[:-1], edges_m[1:], heights[:, None])[0],
        "gaps": road.gaps,
    }


def locate_pass(road: Road, chainage_m: float) -> tuple[RoadPass, float]:
    """Return the pass that counts at the road's `chainage_m`, or else the nearest, and its survey chainage there."""

    def compute_distance_m(interval_set: np.ndarray) -> float:
        return np.maximum(interval_set[:, 0] - chainage_m, chainage_m - interval_set[:, 1]).clip(0).min(initial=np.inf)

    road_pass = min(
        road.passes,
        key=lambda item: (compute_distance_m(item.extent), compute_distance_m(road.counted_intervals[item])),
    )
    if not (match := road_pass.match):
        return road_pass, chainage_m
    signed_m = road_pass.direction_sign * chainage_m
    signed_route_m = road_pass.direction_sign * match.route_m
    return road_pass, signed_m + float(np.interp(signed_m, signed_route_m, match.survey_m - signed_route_m))


def build_window(survey_data: SurveyData, road_image: RoadImage, center_m: float, span_m: float) -> ViewData:
    """Return the cracks and gaps within `span_m` of the survey chainage `center_m`, ignoring the filters.

    Paths are in millimeters: x is right of the vehicle's center line, and y is behind `center_m`.
    """
    span_m = min(span_m, MAX_SPAN_M)
    from_m, to_m = center_m - span_m, center_m + span_m
    cracks = survey_data.cracks
    row_ids = cracks.id[(cracks.survey_to_m >= from_m) & (cracks.survey_from_m <= to_m)].tolist()
    first_segment_ids = {row_id: group[0] for group in survey_data.segment_groups for row_id in group}
    crack_views = [
        {
            "path": get_crack_path(survey_data, row_id),
            "group": first_segment_ids.get(row_id, row_id),
            "review": REVIEW_STATES[cracks.verdict[np.searchsorted(cracks.id, row_id)]],
            "d": format_simplified_path(
                [(polyline[:, :2] - (0, 1000 * center_m)) * (1, -1) for polyline in polylines],
                1000 * span_m * PATH_TOLERANCE_FRACTION,
            ),
        }
        for row_id, polylines in read_polylines(survey_data, row_ids).items()
    ]
    started_ns = survey_data.progress.started_ns
    return {
        "survey": survey_data.survey.id,
        "date": format_date(to_utc_datetime(started_ns) if started_ns else None),
        "center_m": center_m,
        "image": road_image.bounds and road_image.bounds._asdict(),
        "cracks": crack_views,
        "undrawn_count": len(row_ids) - len(crack_views),
        "gaps": [vars(gap) for gap in survey_data.gaps if gap.to_m >= from_m and gap.from_m <= to_m],
    }


def render_tile(road_image: RoadImage, level: int, index: int) -> bytes:
    """Return a JPEG of the image's full width, from the survey chainage `index` * 2 ** `level` meters."""
    if not (road_image.bounds and road_image.mm_per_px):
        raise InputError("the store has no road image of this survey")
    length_m = 2**level
    if not road_image.bounds.from_m / length_m - 2 < index < road_image.bounds.to_m / length_m + 1:
        raise InputError(f"tile {index} of level {level} is outside the road image")
    window = RoadWindow(index * length_m, (index + 1) * length_m, road_image.bounds.left_m, road_image.bounds.right_m)
    row_count = min(TILE_LENGTH_PX, np.ceil(1000 * length_m / road_image.mm_per_px))
    pixels = road_image.render(window, 1000 * length_m / row_count)
    return cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, TILE_JPEG_QUALITY))[1].tobytes()
