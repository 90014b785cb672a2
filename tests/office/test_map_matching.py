import numpy as np
import pyproj
import pytest

from crackgauge.office.roads.linear_referencing import LinearReference
from crackgauge.office.roads.map_matching import RouteNetwork
from crackgauge.office.roads.routes import Route

LOCAL_PLANE = pyproj.Proj(proj="aeqd", lon_0=8, lat_0=50, ellps="WGS84")
EASTWARD = [(0, 0), (200, 0)]


def make_reference(points_m):
    """Convert (east_m, north_m) points to a linear reference whose chainage starts at 0."""
    east_m, north_m = np.array(points_m, float).T
    chainage_m = np.r_[0, np.hypot(np.diff(east_m), np.diff(north_m)).cumsum()]
    return LinearReference([np.column_stack([chainage_m, *LOCAL_PLANE(east_m, north_m, inverse=True)])])


def match_track(center_lines, track_points_m, preferred_route_name=""):
    network = RouteNetwork([Route(name, make_reference(points_m)) for name, points_m in center_lines.items()])
    return network.match_track(make_reference(track_points_m), preferred_route_name)


def make_parallel_line(north_m):
    return [(-100, north_m), (300, north_m)]


MATCH_CASES = {  # Expected: (route name, first and last survey chainage, first and last route chainage).
    "same direction": ({"A": make_parallel_line(3)}, EASTWARD, "", [("A", 0, 200, 100, 300)]),
    "opposite direction": ({"A": make_parallel_line(3)}, EASTWARD[::-1], "", [("A", 0, 200, 300, 100)]),
    "beyond maximum distance": ({"A": make_parallel_line(26)}, EASTWARD, "", []),
    "perpendicular route": ({"A": [(100, -100), (100, 100)]}, EASTWARD, "", []),
    "nearest route": (
        {"A": make_parallel_line(6), "B": make_parallel_line(-2)},
        EASTWARD,
        "",
        [("B", 0, 200, 100, 300)],
    ),
    "preferred route": (
        {"A": make_parallel_line(6), "B": make_parallel_line(-2)},
        EASTWARD,
        "A",
        [("A", 0, 200, 100, 300)],
    ),
    "hysteresis": (
        {"A": make_parallel_line(5), "B": make_parallel_line(-5)},
        [(0, 1), (200, -1)],
        "",
        [("A", 0, 200, 100, 300)],
    ),
    "consecutive routes": (
        {"A": [(-1, 3), (101, 3)], "B": [(101, 3), (201, 3)]},
        EASTWARD,
        "",
        [("A", 0, 100, 1, 101), ("B", 102, 200, 1, 99)],
    ),
    "short overlap with a long route": ({"A": [(181, 3), (900, 3)]}, EASTWARD, "", []),
    "short route driven completely": ({"A": [(91, 3), (111, 3)]}, EASTWARD, "", [("A", 92, 110, 1, 19)]),
}


@pytest.mark.parametrize(
    ("center_lines", "track_points_m", "preferred_route_name", "expected"), MATCH_CASES.values(), ids=MATCH_CASES
)
def test_match_track_returns_expected_intervals(center_lines, track_points_m, preferred_route_name, expected):
    matches = match_track(center_lines, track_points_m, preferred_route_name)
    actual = [
        (match.route.name, *match.survey_m[[0, -1]].round(), *match.route_m[[0, -1]].round()) for match in matches
    ]
    assert actual == expected


@pytest.mark.parametrize("seed", range(5))
def test_route_chainage_is_strictly_monotonic_with_gnss_noise(seed):
    rng = np.random.default_rng(seed)
    chainage_m = np.arange(0, 200, 2.0)
    lon, lat = LOCAL_PLANE(rng.normal(chainage_m, 1.5), rng.normal(0, 1.5, len(chainage_m)), inverse=True)
    track = LinearReference([np.column_stack([chainage_m, lon, lat])])
    (match,) = RouteNetwork([Route("A", make_reference(make_parallel_line(3)))]).match_track(track)
    assert (np.diff(match.route_m) > 0).all()
    assert match.route_m == pytest.approx(match.survey_m + 100, abs=6)
