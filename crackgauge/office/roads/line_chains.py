"""Ordering and orientation of the lines of one route, whichever way each was drawn.

A line has shape (vertex_count, 2 or more), with longitude and latitude first. Endpoint `2 * i` is the first vertex of
line `i`, and endpoint `2 * i + 1` is its last.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from crackgauge_core.geodesy import WGS84

MAX_JOIN_DISTANCE_M = 30.0  # Bridges a junction or a roundabout that interrupts a street.
TOUCH_DISTANCE_M = 1.0  # Closer endpoints differ only by digitizing error.
MIN_BRIDGE_COSINE = -0.5  # A sharper turn between separate endpoints leads onto the opposite carriageway.
EARTH_RADIUS_M = 6_371_000


def compute_distances_m(line: np.ndarray) -> np.ndarray:
    """Return each vertex's geodesic distance along `line` from its first vertex."""
    return np.r_[0, np.cumsum(WGS84.line_lengths(line[:, 0], line[:, 1]))]


def to_cartesian_m(vertices: np.ndarray) -> np.ndarray:
    """Convert rows of (lon, lat, ...) to points on a sphere, where proximity ignores the antimeridian."""
    lon, lat = np.radians(vertices[:, :2]).T
    return EARTH_RADIUS_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def chain_lines(lines: list[np.ndarray]) -> list[np.ndarray]:
    """Return `lines` ordered and reversed so that connected ones run end to start.

    A chain runs the way that most of its lines were drawn. Separate chains keep the order of the file.
    """
    if len(lines) == 1:
        return lines
    links = _link_endpoints(lines)
    chains = []
    for first_endpoint in (endpoint for endpoint in range(2 * len(lines)) if endpoint not in links):
        entry_endpoints = [first_endpoint]
        while entry_endpoints[-1] ^ 1 in links:
            entry_endpoints.append(links[entry_endpoints[-1] ^ 1])
        # Each chain is traversed from both ends. On a tie, its first line in the file decides.
        forward_count = sum(endpoint % 2 == 0 for endpoint in entry_endpoints)
        if 2 * forward_count + (min(entry_endpoints) % 2 == 0) > len(entry_endpoints):
            chains.append(entry_endpoints)
    ordered_endpoints = (endpoint for chain in sorted(chains, key=min) for endpoint in chain)
    return [lines[endpoint // 2][:: -1 if endpoint % 2 else 1] for endpoint in ordered_endpoints]


def _link_endpoints(lines: list[np.ndarray]) -> dict[int, int]:
    """Link each endpoint to at most one other, without cycles: nearest first, then straightest, then in file order."""
    points_m = to_cartesian_m(np.concatenate([line[[0, -1]] for line in lines]))
    outward_vectors = points_m - to_cartesian_m(np.concatenate([line[[1, -2]] for line in lines]))
    outward_vectors /= np.maximum(np.linalg.norm(outward_vectors, axis=1, keepdims=True), 1e-9)
    first, second = KDTree(points_m).query_pairs(MAX_JOIN_DISTANCE_M, output_type="ndarray").T
    distances_m = np.maximum(np.linalg.norm(points_m[first] - points_m[second], axis=1), TOUCH_DISTANCE_M)
    cosines = -(outward_vectors[first] * outward_vectors[second]).sum(axis=1)
    is_joinable = (distances_m == TOUCH_DISTANCE_M) | (cosines >= MIN_BRIDGE_COSINE)
    is_branch = (np.bincount(np.r_[first, second], np.tile(distances_m == TOUCH_DISTANCE_M, 2)) > 1)[first]

    links: dict[int, int] = {}
    chains = DisjointSet(range(len(lines)))
    # Straightness matters only at a branch. Elsewhere the file order decides, so that a ring opens at its first line.
    for pair in np.lexsort((second - first, np.where(is_branch, -cosines, 0), distances_m)):
        endpoint, other_endpoint = int(first[pair]), int(second[pair])
        is_free = endpoint not in links and other_endpoint not in links
        if is_joinable[pair] and is_free and chains.merge(endpoint // 2, other_endpoint // 2):
            links[endpoint] = other_endpoint
            links[other_endpoint] = endpoint
    return links
