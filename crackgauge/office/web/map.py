"""Projects roads to SVG coordinates in Web Mercator, so that they align with street map tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from crackgauge.office.roads.linear_referencing import LinearReference
from crackgauge.office.roads.passes import Road
from crackgauge.office.web.charts import format_svg_path

EQUATOR_LENGTH_M = 40_075_017
MAX_LATITUDE_DEG = 89
MIN_MAP_WIDTH_M = 4
SIMPLIFY_TOLERANCE_M = 0.05  # In meters, so that a road stays under its cracks at any zoom.
MIN_AREA_MARGIN_M = 250
# The following lengths are in SVG units.
TANGENT_HALF_LENGTH = 10


class MapSize(NamedTuple):
    width: int
    min_height: int
    max_height: int
    margin: int  # Above and below; twice this on each side.


def _project_mercator(lon_lat: np.ndarray, center_lon: float) -> np.ndarray:
    """Project (point_count, 2) degrees to the unit square, y down. Longitudes are unwrapped around `center_lon`."""
    lon = center_lon + (lon_lat[:, 0] - center_lon + 180) % 360 - 180
    northing = np.arcsinh(np.tan(np.radians(lon_lat[:, 1].clip(-MAX_LATITUDE_DEG, MAX_LATITUDE_DEG))))
    return np.column_stack([(lon + 180) / 360, 0.5 - northing / (2 * np.pi)])


@dataclass(frozen=True)
class Marker:
    """A point on a road, with the road's upward unit normal, in SVG coordinates."""

    x: float
    y: float
    normal_x: float
    normal_y: float


@dataclass(frozen=True)
class MapProjection:
    """The viewport that contains `roads`."""

    roads: dict[int, Road]  # By index in the inventory.
    center_lon: float
    origin: np.ndarray  # The top left corner, in the Mercator unit square.
    world_size: float  # The side of the Mercator unit square, in SVG units.
    meters_per_unit: float
    width: int
    height: int

    def _project_points(self, lon_lat: np.ndarray) -> np.ndarray:
        return (_project_mercator(lon_lat, self.center_lon) - self.origin) * self.world_size

    def _project_part(self, vertices: np.ndarray) -> np.ndarray:
        """Convert rows of (chainage, lon, lat) to simplified rows of (chainage, x, y)."""
        # The chainage is stored as z, which simplification preserves.
        line = shapely.linestrings(np.column_stack([self._project_points(vertices[:, 1:]), vertices[:, 0]]))
        simplified_line = shapely.simplify(line, SIMPLIFY_TOLERANCE_M / self.meters_per_unit, preserve_topology=False)
        return shapely.get_coordinates(simplified_line, include_z=True)[:, [2, 0, 1]]

    @cached_property
    def projected_references(self) -> dict[int, LinearReference]:
        """Each road with rows of (chainage, x, y)."""
        return {
            road_index: LinearReference([self._project_part(part) for part in road.reference.parts])
            for road_index, road in self.roads.items()
        }

    @property
    def decimals(self) -> int:
        """Enough for SVG coordinates to resolve a centimeter."""
        return max(1, math.ceil(math.log10(100 * self.meters_per_unit)))

    def build_path(self, road_index: int, from_m: float, to_m: float) -> str:
        """Return SVG path data for a chainage interval."""
        lines = self.projected_references[road_index].extract_lines(from_m, to_m)
        return "".join(format_svg_path(line, self.decimals) for line in lines)

    def locate_marker(self, road_index: int, chainage_m: float) -> Marker | None:
        """Return None if the road has no position at `chainage_m`."""
        reference = self.roads[road_index].reference
        radius_m = TANGENT_HALF_LENGTH * self.meters_per_unit
        lines = reference.extract_lines(chainage_m - radius_m, chainage_m + radius_m)
        lon_lat = reference.locate_point(chainage_m)
        if not lines or np.isnan(lon_lat).any():
            return None
        (x, y), start_point, end_point = self._project_points(np.array([lon_lat, lines[0][0], lines[-1][-1]]))
        tangent_x, tangent_y = end_point - start_point
        angle = math.atan2(tangent_y, tangent_x)
        sign = 1 if math.cos(angle) >= 0 else -1
        return Marker(round(x, self.decimals), round(y, self.decimals), sign * math.sin(angle), -sign * math.cos(angle))

    def generate_chainage_ticks(self, road_index: int, step_m: float) -> Iterator[tuple[Marker, float]]:
        """Yield (marker, chainage in m) at each multiple of `step_m`."""
        extent = self.roads[road_index].extent
        for step_index in range(math.ceil(extent[0, 0] / step_m), math.floor(extent[-1, 1] / step_m) + 1):
            if marker := self.locate_marker(road_index, step_index * step_m):
                yield marker, step_index * step_m


def group_into_areas(roads: list[Road]) -> list[dict[int, Road]]:
    """Group the roads that have a position, so that no road is further from its group than about its own size."""
    road_indices = [index for index, road in enumerate(roads) if road.reference.parts]
    if not road_indices:
        return []
    center_lon = roads[road_indices[0]].reference.parts[0][0, 1]
    boxes = []
    for road_index in road_indices:
        points = _project_mercator(np.concatenate(roads[road_index].reference.parts)[:, 1:], center_lon)
        margin = max(np.ptp(points, axis=0).max() / 2, MIN_AREA_MARGIN_M / EQUATOR_LENGTH_M)
        boxes.append(shapely.box(*(points.min(axis=0) - margin), *(points.max(axis=0) + margin)))
    area_tree = shapely.STRtree(shapely.get_parts(shapely.union_all(boxes)))
    areas: dict[int, dict[int, Road]] = {}
    for box_index, area_index in area_tree.query(shapely.centroid(boxes), "intersects").T.tolist():
        areas.setdefault(area_index, {})[road_indices[box_index]] = roads[road_indices[box_index]]
    return list(areas.values())


def fit_projection(roads: dict[int, Road], size: MapSize) -> MapProjection:
    """Return the projection that centers `roads`, which have a position, in the map."""
    lon_lat = np.concatenate([part[:, 1:] for road in roads.values() for part in road.reference.parts])
    lon_rad = np.radians(lon_lat[:, 0])
    center_lon = math.degrees(math.atan2(np.sin(lon_rad).mean(), np.cos(lon_rad).mean()))  # The circular mean.
    parallel_length_m = EQUATOR_LENGTH_M * math.cos(math.radians(lon_lat[:, 1].mean()))

    points = _project_mercator(lon_lat, center_lon)
    bounds_size = np.ptp(points, axis=0)
    bounds_center = (points.min(axis=0) + points.max(axis=0)) / 2
    available_size = np.array([size.width - 4 * size.margin, size.max_height - 2 * size.margin])
    world_size = 1 / max(*(bounds_size / available_size), MIN_MAP_WIDTH_M / parallel_length_m / size.width)
    height = max(size.min_height, round(bounds_size[1] * world_size) + 2 * size.margin)
    origin = bounds_center - np.array([size.width, height]) / 2 / world_size
    return MapProjection(roads, center_lon, origin, world_size, parallel_length_m / world_size, size.width, height)
