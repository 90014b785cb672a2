"""View data that identifies a page's content: roads, surveys, calibration and selection."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import ValidationError

from calibration.rig import Rig
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads.passes import Road
from crackgauge.office.sections import Columns
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.antimeridian import wrap_longitude
from crackgauge_core.timestamps import to_utc_datetime

UNNAMED_ROUTE = "Unnamed route"

ViewData = dict[str, Any]  # Values for a template; none of them refers to the store.


def iterate_rows(table: Columns) -> Iterator[ViewData]:
    return (dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True))


def get_road_key(road: Road) -> str:
    """Return an identifier for URLs. Unlike the road's index, it is independent of the filters."""
    return "|".join((road.route, road.lane, road.direction, road.survey))


def add_start_position(inventory: Inventory, row: ViewData) -> ViewData:
    lon, lat = inventory.roads[row["road"]].reference.locate_point(row["from_m"])
    return row | {"start_position": None if np.isnan(lat) else {"lat": lat, "lon": float(wrap_longitude(lon))}}


def build_road_labels(inventory: Inventory) -> list[ViewData]:
    return [build_road_label(inventory, road_index) for road_index in range(len(inventory.roads))]


def build_road_label(inventory: Inventory, road_index: int) -> ViewData:
    """`survey_id` is set only if it is required to distinguish a road that has no center line."""
    road = inventory.roads[road_index]
    return {
        "key": get_road_key(road),
        "route": road.route or UNNAMED_ROUTE,
        "lane": road.lane,
        "direction": road.direction,
        "survey_id": road.survey if len(inventory.roads) > 1 else "",
    }


def build_page_metadata(inventory: Inventory) -> ViewData:
    """Return the data for the header, provenance and method sections of the overview."""
    selection = inventory.selection
    standard = inventory.standard
    return {
        "route_names": list(dict.fromkeys(road.route or UNNAMED_ROUTE for road in inventory.roads)),
        "surveys": [_build_survey_view(survey_data) for survey_data in inventory.surveys],
        "standard": {"name": standard.name, "band_m": standard.band_m, "source": standard.source},
        "filter_descriptions": selection.filters,
        "seal_width_mm": selection.seal_width_mm,
        "routes_file_name": selection.routes.name if selection.routes else None,
        "damaged_part_count": len(inventory.cache.store.damaged),
    }


def _build_survey_view(survey_data: SurveyData) -> ViewData:
    results_metadata = survey_data.survey.results.heading
    started_ns = survey_data.progress.started_ns
    return {
        "id": survey_data.survey.id,
        "start_time": None if started_ns is None else to_utc_datetime(started_ns),
        "frame_count": survey_data.progress.frame_count,
        "is_finished": survey_data.progress.finished,
        "frame_width_m": survey_data.progress.width_m,
        "vehicle": survey_data.metadata.vehicle,
        "camera": survey_data.metadata.camera,
        "rig": _build_rig_view(results_metadata.rig),
        "weights": results_metadata.weights,
        "software": results_metadata.software,
        "is_reprocessed": results_metadata.source == "reprocess",
    }


def _build_rig_view(rig_json: str) -> ViewData | None:
    """Return None if this version cannot parse `rig_json`."""
    try:
        rig = Rig.model_validate_json(rig_json)
    except ValidationError:
        return None
    records = [
        {"step": step, "date": record.date, "residual": record.residual, "unit": record.unit}
        for step, record in rig.records.items()
    ]
    return {"id": rig.id, "has_lasers": rig.lasers is not None, "mm_per_px": rig.mm_per_px, "records": records}
