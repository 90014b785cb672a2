"""Measurement of the cracks that a reviewer draws or splits. Polylines are as in `crack_geometry.read_polylines`."""

import secrets
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from crackgauge.office.crack_geometry import read_polylines
from crackgauge.office.roads.linear_referencing import LinearReference, interpolate_vertices
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.antimeridian import split_at_antimeridian, wrap_longitude
from crackgauge_core.errors import SetupError
from edge.measure.classification import classify_crack
from edge.measure.polylines import measure_polylines
from edge.store.corrections import MANUAL_IDS, ManualCrack
from edge.store.crack_queries import build_membership_filter
from edge.store.records import Profile, StoredCrack, pack_polylines
from edge.store.road_image import RoadImage, RoadWindow

DRAWN_WIDTH_RANGE_MM = (0.1, 200)
DRAWN_LENGTH_RANGE_MM = (50, 100_000)
DRAWN_POINT_SPACING_MM = 10
MAX_SEGMENT_LENGTH_MM = 10_000
LINE_TOLERANCE_MM = 2
DIRECTION_BASELINE_M = 4.0
WGS84_RADIUS_M = 6_378_137
WGS84_ECCENTRICITY_SQUARED = 0.00669438


def draw_crack(survey_data: SurveyData, points_m: np.ndarray, width_mm: float) -> list[ManualCrack]:
    """Return the segments of a crack through rows of (right_m, survey chainage).

    The width is the reviewer's estimate, so its uncertainty is one pixel of the road image.
    """
    road_image = RoadImage(survey_data.store, survey_data.survey)
    if not (mm_per_px := road_image.mm_per_px):
        raise SetupError(f"survey {survey_data.survey.id} has no road image in this store, so no crack can be added")
    for right_m, chainage_m in points_m.tolist():
        window = RoadWindow(chainage_m - 0.05, chainage_m + 0.05, right_m - 0.05, right_m + 0.05)
        if not road_image.render(window, mm_per_px).any():
            raise SetupError(f"the point at survey chainage {chainage_m:.1f} m is outside the road image")
    line = shapely.linestrings(1000 * points_m)
    for name, value, (min_value, max_value) in (
        ("width", width_mm, DRAWN_WIDTH_RANGE_MM),
        ("length", line.length, DRAWN_LENGTH_RANGE_MM),
    ):
        if not min_value <= value <= max_value:
            raise SetupError(f"the crack's {name} is {value:g} mm; expected {min_value:g} to {max_value:g} mm")
    points_mm = shapely.get_coordinates(shapely.segmentize(line, DRAWN_POINT_SPACING_MM))
    polyline = np.column_stack([points_mm, np.full(len(points_mm), width_mm)])
    edge_groups = np.array_split(np.arange(len(polyline) - 1), int(np.ceil(line.length / MAX_SEGMENT_LENGTH_MM)))
    crack_id, first_row_id = _create_ids(survey_data)
    segments = []
    for segment, edges in enumerate(edge_groups):
        polylines = [polyline[edges[0] : edges[-1] + 2]]
        fields = _describe_shape(survey_data, polylines)
        length_mm = measure_polylines(polylines).length
        record = StoredCrack(
            **fields,
            id=first_row_id + segment,
            crack_id=crack_id,
            segment=segment,
            time_ns=int(survey_data.get_time_ns(fields["chainage_m"])),
            frame=-1,
            confidence=1.0,
            length_mm=length_mm,
            width_mean_mm=width_mm,
            width_max_mm=width_mm,
            width_uncertainty_mm=mm_per_px,
            below_resolution=width_mm < mm_per_px,
            length_px=length_mm / mm_per_px,
            width_mean_px=width_mm / mm_per_px,
            mm_per_px=mm_per_px,
            scale_source="road image",
            fix="none" if fields["lon"] is None else "track",
            position_uncertainty_m=None,
        )
        segments.append(ManualCrack(record, _create_profile(record, polylines)))
    return segments


def split_crack(survey_data: SurveyData, row_id: int, box: RoadWindow) -> list[ManualCrack]:
    """Return the segments of two cracks: the part of the crack inside `box`, and the part outside it."""
    polylines_by_id = read_polylines(survey_data, survey_data.get_segment_ids(row_id))
    parents = _read_records(survey_data, list(polylines_by_id))
    parts = []
    for is_inside in (True, False):
        pairs = [(parent, _clip_polylines(polylines_by_id[parent.id], box, is_inside)) for parent in parents]
        if not (pairs := [(parent, polylines) for parent, polylines in pairs if polylines]):
            raise SetupError("the box must contain a part of the selected crack, but not all of it")
        crack_id, first_row_id = _create_ids(survey_data)
        for segment, (parent, polylines) in enumerate(pairs):
            record = _scale_sizes(parent, polylines_by_id[parent.id], polylines)
            fields = _describe_shape(survey_data, polylines)
            record = replace(record, **fields, id=first_row_id + segment, crack_id=crack_id, segment=segment)
            parts.append(ManualCrack(record, _create_profile(record, polylines), parent.id))
    return parts


def _create_ids(survey_data: SurveyData) -> tuple[str, int]:
    """Return a `crack_id` and its first segment's row id. They are random, so that reviewers need no coordination."""
    first_row_id = secrets.choice(MANUAL_IDS[: len(MANUAL_IDS) // 2])
    return f"{survey_data.survey.id}-m{first_row_id:x}", first_row_id


def _create_profile(record: StoredCrack, polylines: list[np.ndarray]) -> Profile:
    return Profile(record.id, pack_polylines([polyline - (0, 1000 * record.from_m, 0) for polyline in polylines]))


def _read_records(survey_data: SurveyData, row_ids: list[int]) -> list[StoredCrack]:
    records = list(survey_data.store.records(survey_data.survey, StoredCrack, *build_membership_filter("id", row_ids)))
    records += [survey_data.manual_cracks[row_id].record for row_id in row_ids if row_id in MANUAL_IDS]
    return sorted(records, key=lambda record: record.segment)


def _clip_polylines(polylines: list[np.ndarray], box: RoadWindow, is_inside: bool) -> list[np.ndarray]:
    """Return the runs of edges whose midpoints are inside `box`, or of those that are outside it."""
    runs = []
    for polyline in polylines:
        midpoints_m = (polyline[:-1, :2] + polyline[1:, :2]) / 2000
        is_in_box = ((midpoints_m >= (box.left_m, box.from_m)) & (midpoints_m <= (box.right_m, box.to_m))).all(axis=1)
        boundaries = np.flatnonzero(np.diff(is_in_box == is_inside, prepend=False, append=False))
        runs += [polyline[start : stop + 1] for start, stop in boundaries.reshape(-1, 2)]
    return runs


def _scale_sizes(
    parent: StoredCrack, parent_polylines: list[np.ndarray], part_polylines: list[np.ndarray]
) -> StoredCrack:
    """Scale the parent's sizes instead of measuring again, so that the parts' lengths sum to the parent's."""
    parent_size = measure_polylines(parent_polylines)
    part_size = measure_polylines(part_polylines)
    factors: dict[str, Any] = {
        **dict.fromkeys(("length_mm", "length_px"), part_size.length / parent_size.length),
        **dict.fromkeys(("width_mean_mm", "width_mean_px"), part_size.width_mean / parent_size.width_mean),
    }
    sizes = {name: factor * getattr(parent, name) for name, factor in factors.items()}
    return replace(parent, **sizes, width_max_mm=max(part_size.width_max, sizes["width_mean_mm"]))


def _describe_shape(survey_data: SurveyData, polylines: list[np.ndarray]) -> dict[str, Any]:
    """Return the fields of `StoredCrack` that depend only on the position and shape."""
    points_mm = np.concatenate(polylines)[:, :2]
    bounds_mm = np.array([points_mm.min(axis=0), points_mm.max(axis=0)])
    center_mm = bounds_mm.mean(axis=0)
    pattern = classify_crack([polyline - (*center_mm, 0) for polyline in polylines], in_mm=True)
    fields = {
        "type": pattern.type,
        "chainage_m": float(center_mm[1] / 1000),
        "from_m": float(bounds_mm[0, 1] / 1000),
        "to_m": float(bounds_mm[1, 1] / 1000),
        "offset_m": float(center_mm[0] / 1000),
        "area_m2": pattern.area and float(pattern.area / 1e6),
        "fragment_mm": pattern.fragment_size and float(pattern.fragment_size),
    }
    shapes = {
        "line": shapely.MultiLineString([polyline[:, :2] for polyline in polylines]).simplify(LINE_TOLERANCE_MM),
        "outline": None if pattern.outline is None else shapely.Polygon(pattern.outline + center_mm),
    }
    return fields | _georeference_shapes(survey_data.track, center_mm, shapes)


def _georeference_shapes(track: LinearReference, center_mm: np.ndarray, shapes: dict[str, Any]) -> dict[str, Any]:
    """Return `lon`, `lat` and each of `shapes` as WKB in WGS 84. All are None where the track has no position."""
    vertices = next((part for part in track.parts if part[0, 0] <= center_mm[1] / 1000 <= part[-1, 0]), None)
    if vertices is None:
        return dict.fromkeys(("lon", "lat", *shapes))

    def project_points(points_mm: np.ndarray) -> np.ndarray:
        right_m, chainage_m = points_mm.T / 1000
        position_behind, position, position_ahead = (
            interpolate_vertices(vertices, chainage_m + step * DIRECTION_BASELINE_M / 2)[:, 1:] for step in (-1, 0, 1)
        )
        meters_per_degree = _compute_meters_per_degree(position[0, 1])
        east_m, north_m = ((position_ahead - position_behind) * meters_per_degree).T
        heading = np.arctan2(east_m, north_m)
        return position + right_m[:, None] * np.column_stack([np.cos(heading), -np.sin(heading)]) / meters_per_degree

    lon, lat = project_points(center_mm[None])[0]
    return {"lon": float(wrap_longitude(lon)), "lat": float(lat)} | {
        name: shape and split_at_antimeridian(shapely.transform(shape, project_points)).wkb
        for name, shape in shapes.items()
    }


def _compute_meters_per_degree(lat: float) -> np.ndarray:
    """Return (east, north), from the ellipsoid's radii of curvature."""
    factor = 1 - WGS84_ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    ratios = np.array([np.cos(np.radians(lat)), (1 - WGS84_ECCENTRICITY_SQUARED) / factor])
    return np.radians(WGS84_RADIUS_M / np.sqrt(factor) * ratios)
