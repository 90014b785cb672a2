from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.survey.clusters import CrackCluster, TrackedPolyline, compute_edge_lengths
from edge.survey.segments import SEGMENT_LENGTH_MM, exceeds_max_extent, pop_final_segments
from tests.support.crack_factory import create_grid, create_observation, create_polyline


def create_cluster(polylines_mm):
    polylines = [TrackedPolyline.from_observation(points_mm, 1) for points_mm in polylines_mm]
    return CrackCluster(polylines, {1: create_observation()})


def compute_length_mm(polylines):
    return sum(compute_edge_lengths(polyline.road_points_mm).sum() for polyline in polylines)


def summarize_segment(segment):
    length_mm = round(compute_length_mm(segment.polylines))
    return segment.crack_number, segment.segment_index, segment.pattern.type, length_mm


# The expected (crack number, segment index, type, length in millimeters) is the output of commit 70d0f93.
REGRESSION_CASES = {
    "below min length": ([create_polyline((0, 0), (0, 10))], []),
    "transverse": ([create_polyline((0, 0), (900, 0))], [(1, 0, "transverse", 900)]),
    "long": (
        [create_polyline((0, 0), (0, 24_000))],
        [(1, 0, "longitudinal", 10000), (1, 1, "longitudinal", 10000), (1, 2, "longitudinal", 4000)],
    ),
    "two frames": (
        [create_polyline((0, 0), (0, 500)), create_polyline((0, 500), (0, 900))],
        [(1, 0, "longitudinal", 900)],
    ),
    "crossing": (
        [create_polyline((0, 0), (0, 2000)), create_polyline((-900, 1000), (900, 1000))],
        [(1, 0, "transverse", 1800), (2, 0, "longitudinal", 2000)],
    ),
    "network just over one segment": (create_grid(3, 52, 200), [(1, 0, "block", 73400)]),
    "long network": (create_grid(3, 60, 200), [(1, 0, "block", 70000), (1, 1, "block", 14600)]),
}


@pytest.mark.parametrize(("polylines_mm", "expected"), REGRESSION_CASES.values(), ids=REGRESSION_CASES)
def test_segments_match_released_output(polylines_mm, expected):
    segments = pop_final_segments(create_cluster(polylines_mm), count(1).__next__)
    assert [summarize_segment(segment) for segment in segments] == expected


@settings(max_examples=25, deadline=None)
@given(st.floats(100, 45_000), st.floats(0, 50_000))
def test_incremental_splitting_preserves_length_and_numbering(length_mm, camera_chainage_mm):
    cluster = create_cluster([create_polyline((0, 0), (0, length_mm), spacing=50)])
    allocate_crack_number = count(7).__next__
    segments = pop_final_segments(cluster, allocate_crack_number, camera_chainage_mm)
    if cluster.polylines:
        segments += pop_final_segments(cluster, allocate_crack_number)
    lengths_mm = [compute_length_mm(segment.polylines) for segment in segments]
    assert sum(lengths_mm) == pytest.approx(length_mm)
    assert max(lengths_mm) <= SEGMENT_LENGTH_MM + 1e-6
    assert [segment.segment_index for segment in segments] == list(range(len(segments)))
    assert {segment.crack_number for segment in segments} == {7}
    assert cluster == CrackCluster()


def test_segment_near_camera_stays_in_cluster():
    cluster = create_cluster([create_polyline((0, 0), (0, 15_000))])
    assert not exceeds_max_extent(cluster, 13_000)
    assert exceeds_max_extent(cluster, 15_000)
    (segment,) = pop_final_segments(cluster, count(1).__next__, 15_000)
    (remainder,) = cluster.polylines
    assert remainder.chainages_mm[0] == segment.polylines[0].chainages_mm[-1]
    assert np.unique(remainder.crack_numbers).tolist() == [1]
    assert cluster.stored_segment_counts == {1: 1}
