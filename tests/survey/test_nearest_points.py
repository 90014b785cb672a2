import numpy as np
import pytest

from edge.survey.nearest_points import find_nearest_points


@pytest.mark.parametrize("reference_count", [1, 7, 8, 9, 64, 1000])
@pytest.mark.parametrize("is_polyline", [False, True])
def test_find_nearest_points_matches_exhaustive_search(reference_count, is_polyline):
    rng = np.random.default_rng(reference_count)
    steps = rng.integers(-20, 21, (reference_count, 2))  # Integer coordinates produce ties.
    reference_points = steps.cumsum(axis=0) if is_polyline else steps
    query_points = rng.integers(reference_points.min() - 30, reference_points.max() + 30, (200, 2))
    all_distances = np.sqrt(((query_points[:, None] - reference_points) ** 2).sum(axis=2))
    indices, distances = find_nearest_points(query_points, reference_points)
    np.testing.assert_array_equal(all_distances[np.arange(len(indices)), indices], all_distances.min(axis=1))
    np.testing.assert_allclose(distances, all_distances.min(axis=1))


def test_distances_to_empty_reference_set_are_infinite():
    _, distances = find_nearest_points(np.zeros((2, 2)), np.zeros((0, 2)))
    assert distances.tolist() == [np.inf, np.inf]
