"""Conversion from chainage along a road to WGS 84 coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from crackgauge_core.antimeridian import split_at_antimeridian

_POINT_QUERY_LENGTH_M = 1e-3


def interpolate_vertices(vertices: np.ndarray, chainage_m: np.ndarray) -> np.ndarray:
    """Interpolate rows of (chainage_m, lon, lat) at `chainage_m`, clamped to the ends. Return rows of the same form."""
    lon = np.interp(chainage_m, vertices[:, 0], vertices[:, 1])
    lat = np.interp(chainage_m, vertices[:, 0], vertices[:, 2])
    return np.column_stack([chainage_m, lon, lat])


@dataclass(frozen=True)
class LinearReference:
    """A measured polyline, with breaks where the position is unknown.

    Each part has shape (vertex_count, 3): rows of (chainage_m, lon, lat) in ascending chainage. Longitudes are
    unwrapped, so they can exceed 180 degrees.
    """

    parts: list[np.ndarray]

    @cached_property
    def extent(self) -> np.ndarray:
        """Each part's (from_m, to_m), shape (part_count, 2)."""
        return np.array([part[[0, -1], 0] for part in self.parts]).reshape(-1, 2)

    def extract_lines(self, from_m: float, to_m: float) -> list[np.ndarray]:
        """Return one polyline of (lon, lat) rows for each part that overlaps the interval."""
        lines = []
        first_part_index = np.searchsorted(self.extent[:, 1], from_m, "right")
        for part in self.parts[first_part_index:]:
            if part[0, 0] >= to_m:
                break
            start_m = max(from_m, part[0, 0])
            end_m = min(to_m, part[-1, 0])
            start_index = np.searchsorted(part[:, 0], start_m, "right")
            stop_index = np.searchsorted(part[:, 0], end_m)
            endpoints = interpolate_vertices(part[start_index - 1 : stop_index + 1], np.array([start_m, end_m]))
            lines.append(np.concatenate([endpoints[:1], part[start_index:stop_index], endpoints[1:]])[:, 1:])
        return lines

    def locate_point(self, chainage_m: float) -> np.ndarray:
        """Return (lon, lat) at `chainage_m`, or NaN where the position is unknown."""
        lines = self.extract_lines(chainage_m, chainage_m + _POINT_QUERY_LENGTH_M)
        return lines[0][0] if lines else np.full(2, np.nan)

    def encode_wkb(self, from_m: float, to_m: float) -> bytes | None:
        """Return the interval as WKB, split at the antimeridian, or None if its position is unknown."""
        geometries = [split_at_antimeridian(shapely.linestrings(points)) for points in self.extract_lines(from_m, to_m)]
        lines = shapely.get_parts(geometries).tolist() if geometries else []
        if not lines:
            return None
        return shapely.to_wkb(lines[0] if len(lines) == 1 else shapely.multilinestrings(lines))
