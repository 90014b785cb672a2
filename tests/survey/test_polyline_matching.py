import numpy as np
import pytest

from edge.survey.polyline_matching import PolylineMatcher
from tests.support.crack_factory import create_polyline

TOLERANCE_MM = 5.0
TRACKED_POINTS_MM = create_polyline((0, 0), (0, 100), spacing=1)[:, :2]  # The index equals the ahead coordinate.


def match_polyline(vertices, max_ahead_mm=np.inf, cluster_ids=None):
    """Return (start anchor, end anchor, last ahead coordinate) for each new part of one polyline."""
    cluster_ids = np.ones(len(TRACKED_POINTS_MM), int) if cluster_ids is None else cluster_ids
    matcher = PolylineMatcher(TRACKED_POINTS_MM, cluster_ids, TOLERANCE_MM, max_ahead_mm)
    (parts,) = matcher.find_new_polylines([create_polyline(*vertices, spacing=1)])
    return [(part.start_anchor, part.end_anchor, round(part.frame_points_mm[-1, 1])) for part in parts]


@pytest.mark.parametrize(
    ("vertices", "expected"),
    [
        pytest.param([(3, 0), (3, 100)], [], id="within tolerance"),
        pytest.param([(0, 0), (9, 50), (0, 100)], [], id="small deviation"),
        pytest.param([(0, 50), (0, 200)], [(100, None, 200)], id="continuation"),
        pytest.param([(0, 200), (0, 50)], [(None, 100, 100)], id="reversed continuation"),
        pytest.param([(0, 115), (0, 200)], [(100, None, 200)], id="short collinear gap"),
        pytest.param([(0, 125), (0, 200)], [(None, None, 200)], id="long collinear gap"),
        pytest.param([(0, 115), (80, 115)], [(None, None, 115)], id="short perpendicular gap"),
        pytest.param([(-50, 40), (50, 40)], [(None, 40, 40), (40, None, 40)], id="crossing"),
    ],
)
def test_new_parts_and_their_anchors(vertices, expected):
    assert match_polyline(vertices) == expected


def test_points_past_max_ahead_are_deferred():
    assert match_polyline([(0, 50), (0, 200)], max_ahead_mm=150.5) == [(100, None, 150)]


def test_matched_polyline_links_two_clusters():
    cluster_ids = np.where(TRACKED_POINTS_MM[:, 1] < 50, 1, 2)
    assert match_polyline([(0, 0), (0, 100)], cluster_ids=cluster_ids) == [(49, 50, 50)]
