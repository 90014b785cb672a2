"""View data for the overview map: roads, conditions, gaps, cracks and labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from crackgauge.office.sections import CONDITIONS
from crackgauge.office.web.formatting import UnitFormatter
from crackgauge.office.web.map import MapProjection, Marker
from crackgauge.office.web.metadata import UNNAMED_ROUTE, ViewData, get_road_key

# Bottom to top, so that the worse condition is visible where lanes overlap.
CONDITION_DRAW_ORDER = ("not surveyed", "good", "no scale", "partly surveyed", "fair", "poor")
MAX_GAP_COUNT = 2000
MAX_RANK_LABEL_COUNT = 10
MAX_LABELED_ROAD_COUNT = 24
MIN_CHAINAGE_LABEL_DISTANCE = 70  # SVG units, like the following.
MIN_TICK_SPACING = 110
MIN_SCALE_BAR_LENGTH = 60
MIN_RANK_LABEL_DISTANCE = 21


def build_map_view(
    projection: MapProjection,
    units: str,
    condition_runs: Iterable[ViewData] = (),
    gaps: Iterable[ViewData] = (),
    crack_locations: Iterable[tuple[int, float]] = (),
    sealing_rows: Sequence[ViewData] = (),
) -> ViewData:
    """Each row has `road` (an index), `from_m` and `to_m`. A crack location is (road index, chainage in m).

    Rows and cracks on roads outside `projection` are ignored.
    """

    def add_paths(rows: Iterable[ViewData]) -> Iterator[ViewData]:
        for row in rows:
            if row["road"] in projection.roads:
                yield row | {"path": projection.build_path(row["road"], row["from_m"], row["to_m"])}

    formatter = UnitFormatter(units)
    ordered_runs = sorted(condition_runs, key=lambda run: CONDITION_DRAW_ORDER.index(CONDITIONS[run["condition"]]))
    markers = (projection.locate_marker(*location) for location in crack_locations if location[0] in projection.roads)
    tick_step_m = formatter.round_up_distance(MIN_TICK_SPACING * projection.meters_per_unit)
    return {
        "width": projection.width,
        "height": projection.height,
        "origin": projection.origin,
        "world_size": projection.world_size,
        "meters_per_unit": projection.meters_per_unit,
        "scale_bar_m": formatter.round_up_distance(MIN_SCALE_BAR_LENGTH * projection.meters_per_unit, "length_m"),
        "roads": [_build_road_view(projection, road_index) for road_index in projection.roads],
        "condition_runs": list(add_paths(ordered_runs)),
        "gaps": list(islice(add_paths(gap for gap in gaps if gap["survey_id"]), MAX_GAP_COUNT)),
        "crack_markers": [marker for marker in markers if marker],
        "chainage_labels": _build_chainage_labels(projection, tick_step_m),
        "rank_labels": _build_rank_labels(projection, sealing_rows),
    }


def _build_road_view(projection: MapProjection, road_index: int) -> ViewData:
    """`parts` has lists of [chainage, x, y], for scripts."""
    road = projection.roads[road_index]
    return {
        "route": road.route or UNNAMED_ROUTE,
        "key": get_road_key(road),
        "path": "".join(projection.build_path(road_index, from_m, to_m) for from_m, to_m in road.extent),
        "parts": [
            part.round(projection.decimals + 1).tolist() for part in projection.projected_references[road_index].parts
        ],
    }


def _overlaps_label(marker: Marker, labels: list[ViewData], min_distance: float) -> bool:
    return any(
        math.hypot(marker.x - label["marker"].x, marker.y - label["marker"].y) < min_distance for label in labels
    )


def _build_chainage_labels(projection: MapProjection, step_m: float) -> list[ViewData]:
    """With several roads, the first label of each also has its route name."""
    labels: list[ViewData] = []
    if len(projection.roads) > MAX_LABELED_ROAD_COUNT:
        return labels
    for road_index, road in projection.roads.items():
        route_name = road.route if len(projection.roads) > 1 else ""
        for marker, chainage_m in projection.generate_chainage_ticks(road_index, step_m):
            if not _overlaps_label(marker, labels, MIN_CHAINAGE_LABEL_DISTANCE):
                labels.append({"marker": marker, "chainage_m": chainage_m, "route": route_name})
                route_name = ""
    return labels


def _build_rank_labels(projection: MapProjection, sealing_rows: Sequence[ViewData]) -> list[ViewData]:
    labels: list[ViewData] = []
    for row in sealing_rows[:MAX_RANK_LABEL_COUNT]:
        if row["road"] not in projection.roads:
            continue
        marker = projection.locate_marker(row["road"], (row["from_m"] + row["to_m"]) / 2)
        if marker and not _overlaps_label(marker, labels, MIN_RANK_LABEL_DISTANCE):
            labels.append(row | {"marker": marker})
    return labels
