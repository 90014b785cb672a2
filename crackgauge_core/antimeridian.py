"""Geometry that crosses the antimeridian. Separate from `geodesy`, so that exports need not import pyproj."""

import numpy as np
import shapely
from shapely.affinity import translate

MAX_LONGITUDE_DEG = 180
MAX_LATITUDE_DEG = 90


def wrap_longitude(lon: np.ndarray) -> np.ndarray:
    """Map unwrapped longitudes to the range -180 to 180 degrees."""
    return np.where(np.abs(lon) > MAX_LONGITUDE_DEG, (lon + 180) % 360 - 180, lon)


def split_at_antimeridian(geometry: shapely.Geometry) -> shapely.Geometry:
    """Split a (lon, lat) line or polygon whose longitudes continue past ±180°, as RFC 7946 section 3.1.9 requires."""
    min_lon, _, max_lon, _ = geometry.bounds
    if max(abs(min_lon), abs(max_lon)) <= MAX_LONGITUDE_DEG:
        return geometry
    geometry = shapely.make_valid(geometry)
    valid_bounds = (-MAX_LONGITUDE_DEG, -MAX_LATITUDE_DEG, MAX_LONGITUDE_DEG, MAX_LATITUDE_DEG)
    clipped_geometries = [
        shapely.clip_by_rect(translate(geometry, shift_deg), *valid_bounds) for shift_deg in (-360, 0, 360)
    ]
    parts = shapely.get_parts(clipped_geometries)
    parts = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(geometry)]
    return shapely.multipolygons(parts) if geometry.area else shapely.multilinestrings(parts)
