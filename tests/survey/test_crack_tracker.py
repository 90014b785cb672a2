import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.store.records import FramePose
from edge.survey.clusters import compute_edge_lengths, find_true_runs
from edge.survey.crack_tracker import CrackDetection, CrackTracker, FrameDetections
from edge.survey.views import Footprint
from tests.support.crack_factory import create_observation, create_polyline

FOOTPRINT = Footprint(near_mm=-250, far_mm=250, width_mm=600)
ZIGZAG = [(40 * (index % 2), 100 * index) for index in range(16)]


def track_cracks(cracks, frame_spacing_mm=300, odometry_factor=1.0, lost_frames=()):
    """Track `cracks`, each a list of polylines given as road vertices, over 2 m. Return the clusters."""
    tracker = CrackTracker()
    clusters = []
    for frame_index, center_mm in enumerate(np.arange(0, 2000, frame_spacing_mm)):
        if frame_index in lost_frames:
            continue
        pose = FramePose(frame_index, 0, odometry_factor * center_mm / 1e3)
        visible_cracks = filter(None, (clip_to_frame(crack, center_mm) for crack in cracks))
        detections = [CrackDetection(polylines, create_observation(pose)) for polylines in visible_cracks]
        tracker.add_trigger(pose, [FrameDetections(detections, FOOTPRINT, 0.0, 500 - frame_spacing_mm)])
        clusters += tracker.pop_finished_clusters()
    return clusters + tracker.pop_all_clusters()


def clip_to_frame(crack, center_mm):
    polylines = [create_polyline(*vertices, spacing=2) - (0, center_mm, 0) for vertices in crack]
    return [
        polyline[start:stop]
        for polyline in polylines
        for start, stop in find_true_runs(np.abs(polyline[:, 1]) <= FOOTPRINT.far_mm)
        if stop - start > 1
    ]


def compute_length_mm(cluster):
    return sum(compute_edge_lengths(polyline.road_points_mm).sum() for polyline in cluster.polylines)


# The expected (polyline count, length in millimeters) of each cluster is the output of commit 70d0f93.
REGRESSION_CASES = {
    "longitudinal": ([[[(0, 0), (0, 1500)]]], {}, [(6, 1500.0)]),
    "transverse in the overlap": ([[[(-200, 150), (200, 160)]]], {}, [(1, 400.125)]),
    "parallel": ([[[(0, 0), (0, 900)]], [[(40, 0), (40, 900)]]], {}, [(4, 900.0), (4, 900.0)]),
    "diverging": ([[[(0, 0), (0, 400)], [(0, 400), (-150, 1000)], [(0, 400), (150, 1000)]]], {}, [(8, 1636.932)]),
    "converging": ([[[(-150, 0), (0, 900)], [(150, 0), (0, 900)], [(0, 900), (0, 1300)]]], {}, [(10, 2224.829)]),
    "closed loop": ([[[(0, 0), (-150, 500), (0, 1000)], [(0, 0), (150, 500), (0, 1000)]]], {}, [(8, 2088.061)]),
    "odometry error": ([[ZIGZAG]], {"odometry_factor": 1.06}, [(6, 1698.331)]),
    "short gap between frames": ([[[(0, 0), (0, 1500)]]], {"frame_spacing_mm": 515}, [(4, 1500.0)]),
    "lost frame": ([[[(0, 0), (0, 1500)]]], {"lost_frames": (2,)}, [(2, 542.0), (3, 850.0)]),
}


@pytest.mark.parametrize(("cracks", "options", "expected"), REGRESSION_CASES.values(), ids=REGRESSION_CASES)
def test_clusters_match_released_output(cracks, options, expected):
    clusters = track_cracks(cracks, **options)
    assert [(len(cluster.polylines), round(compute_length_mm(cluster), 3)) for cluster in clusters] == expected


@settings(max_examples=25, deadline=None)
@given(st.integers(100, 450), st.integers(-250, 250), st.integers(300, 1500))
def test_straight_crack_is_counted_once_at_any_overlap(frame_spacing_mm, end_right_mm, end_chainage_mm):
    (cluster,) = track_cracks([[[(0, 0), (end_right_mm, end_chainage_mm)]]], frame_spacing_mm)
    assert compute_length_mm(cluster) == pytest.approx(np.hypot(end_right_mm, end_chainage_mm), abs=20)


@pytest.mark.parametrize("fragment_length_mm", [20, 40, 60])
def test_transverse_crack_that_grazes_the_frame_edge_is_counted_once(fragment_length_mm):
    """The first frame ends at 250 mm, and contains only a fragment of the transverse crack."""
    vertices = [(-250, 262), (-200, 262), (-180, 240), (fragment_length_mm - 180, 240), (-100, 262), (0, 262)]
    transverse = [vertices, [(0, 262), (250, 262)]]
    longitudinal = [
        [(right_mm, start_mm), (right_mm, end_mm)]
        for right_mm in (-250, 0, 250)
        for start_mm, end_mm in ((0, 262), (262, 600))
    ]
    (cluster,) = track_cracks([transverse + longitudinal], frame_spacing_mm=400)
    assert compute_length_mm(cluster) == pytest.approx(3 * 600 + 515, abs=30)


def test_polylines_from_consecutive_frames_share_exact_points():
    (cluster,) = track_cracks([[ZIGZAG]], odometry_factor=1.06)
    for index, polyline in enumerate(cluster.polylines[1:]):
        assert polyline.road_points_mm[0, :2].tolist() in cluster.polylines[index].road_points_mm[:, :2].tolist()
        assert set(polyline.observation_ids) <= cluster.observations.keys()
