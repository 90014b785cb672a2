"""Short offsets on the WGS 84 ellipsoid.

An `east_north` array has shape (2,) or (N, 2). Headings are in degrees clockwise from true north.
"""

import math
from typing import Any

import numpy as np
from pyproj import Geod

WGS84 = Geod(ellps="WGS84")


def heading_to_unit_vector(heading_deg: float) -> np.ndarray:
    """Return the (east, north) unit vector of `heading_deg`."""
    heading_rad = math.radians(heading_deg)
    return np.array([math.sin(heading_rad), math.cos(heading_rad)])


def vector_to_heading_deg(east_north: np.ndarray) -> float:
    """Return the heading of one (east, north) vector, from 0 to 360 degrees."""
    return math.degrees(math.atan2(east_north[0], east_north[1])) % 360


def wrap_angle_deg(angle_deg: float) -> float:
    """Return the equivalent of `angle_deg` in [-180, 180)."""
    return (angle_deg + 180) % 360 - 180


def vehicle_to_east_north(right_ahead: np.ndarray, forward_east_north: np.ndarray) -> np.ndarray:
    """Rotate (right, ahead) offsets to (east, north), given unit vectors of the direction of travel.

    Both arguments have shape (2,) or (N, 2).
    """
    ahead_left = right_ahead[..., ::-1] * (1, -1)
    east_north = _to_complex(ahead_left) * _to_complex(forward_east_north)
    return np.stack([east_north.real, east_north.imag], axis=-1)


def compute_distance_m(from_lon: float, from_lat: float, to_lon: float, to_lat: float) -> float:
    """Return the geodesic distance between two positions, in meters."""
    return float(WGS84.inv(from_lon, from_lat, to_lon, to_lat)[2])


def compute_offset(from_lon: float, from_lat: float, to_lon: float, to_lat: float) -> np.ndarray:
    """Return the (east, north) offset from one position to another, in meters."""
    heading_deg, _, distance_m = WGS84.inv(from_lon, from_lat, to_lon, to_lat)
    return distance_m * heading_to_unit_vector(heading_deg)


def apply_offset(lon: Any, lat: Any, east_north_m: np.ndarray) -> tuple[Any, Any]:
    """Return the (lon, lat) at an offset from a position.

    Takes two floats and an offset of shape (2,), or two arrays of shape (N,) and offsets of shape (N, 2).
    """
    offset_m = _to_complex(east_north_m)
    heading_deg = np.degrees(np.arctan2(offset_m.real, offset_m.imag))
    return WGS84.fwd(lon, lat, heading_deg, abs(offset_m))[:2]


def _to_complex(points: np.ndarray) -> Any:
    """Convert (x, y) points to x + 1j * y, for which a rotation is a multiplication."""
    x, y = points.T
    return x + 1j * y
