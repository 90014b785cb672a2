import numpy as np
import pytest

from engines.classical.candidates import Candidate
from engines.classical.linking import link_candidates, remove_spurs, select_reachable_candidates

IMAGE_SHAPE = (50, 120)


def create_candidate(left, row, evidence, length_px=30):
    return Candidate(np.array([(column, row) for column in range(left, left + length_px)], np.int32), evidence)


def test_weak_candidates_are_retained_only_if_linked_to_a_strong_one():
    chain = [create_candidate(5, 10, 3), create_candidate(43, 10, 0.4), create_candidate(81, 10, 0.4)]
    isolated = create_candidate(5, 40, 0.4)
    without_contrast = create_candidate(60, 40, 3)
    contrast_map = np.zeros(IMAGE_SHAPE, np.float32)
    for candidate in (*chain, isolated):
        contrast_map[candidate.pixel_indices] = 2.5
    probability = link_candidates([*chain, isolated, without_contrast], 10 * contrast_map, contrast_map)
    assert (probability[10, 5:111] >= 128).all()
    assert not probability[20:].any()


def test_select_reachable_candidates_drops_those_far_from_a_seed():
    candidates = [create_candidate(5, 10, 3), create_candidate(43, 10, 0.4), create_candidate(5, 40, 0.5)]
    assert [candidate.evidence for candidate in select_reachable_candidates(candidates, IMAGE_SHAPE)] == [3, 0.4]


@pytest.mark.parametrize(
    ("weak_columns", "expected_length_px"),
    [pytest.param(slice(70, 80), 70, id="at one end"), pytest.param(slice(35, 45), 80, id="between two cores")],
)
def test_remove_spurs_drops_only_terminal_weak_regions(weak_columns, expected_length_px):
    intensity_map = np.full(IMAGE_SHAPE, 20, np.float32)
    intensity_map[:, weak_columns] = 5
    assert len(remove_spurs(create_candidate(0, 10, 3, length_px=80), intensity_map).points) == expected_length_px
