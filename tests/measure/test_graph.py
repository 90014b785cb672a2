from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.measure.branch_grouping import DisjointSets
from edge.measure.bridging import bridge_gaps
from edge.measure.chain_sampling import END_DISTANCE, NORMAL_X, NORMAL_Y, sample_chains
from edge.measure.graph import Graph
from edge.measure.pruning import prune_branches


def create_graph(*segments):
    """Each segment is (start, end) or (start, end, probability), with a point at every pixel and a thickness of 3."""
    point_indices = {}
    edges = []
    points = []
    for start, end, *probability in segments:
        positions = np.linspace(start, end, np.abs(np.subtract(end, start)).max() + 1)
        for position in map(tuple, positions):
            if point_indices.setdefault(position, len(points)) == len(points):
                points.append((*position, 3, *(probability or [1])))
        edges += pairwise(point_indices[tuple(position)] for position in positions)
    return Graph.from_edges(np.array(points, float), np.array(edges))


def list_chain_ends(graph):
    ends = (graph.points[chain[[0, -1]], :2].astype(int).tolist() for chain in graph.trace_chains())
    return sorted(tuple(sorted(map(tuple, pair))) for pair in ends)


@given(st.sets(st.frozensets(st.integers(0, 11), min_size=2, max_size=2), min_size=1, max_size=20))
def test_chains_contain_every_edge_once(edges):
    graph = Graph.from_edges(np.zeros((12, 4)), np.array([list(edge) for edge in edges]))
    chains = graph.trace_chains()
    assert Counter(frozenset(pair) for chain in chains for pair in pairwise(chain.tolist())) == Counter(edges)
    assert all((graph.degrees[chain[1:-1]] == 2).all() for chain in chains)


@pytest.mark.parametrize(
    ("segments", "expected_ends"),
    [
        pytest.param([((0, 0), (100, 0)), ((50, 0), (50, 5))], [((0, 0), (100, 0))], id="spur"),
        pytest.param([((0, 0), (100, 0)), ((50, 0), (50, 40), 0.5)], [((0, 0), (100, 0))], id="faint branch"),
        pytest.param([((0, 0), (60, 0)), ((60, 0), (100, 0), 0.2)], [((0, 0), (61, 0))], id="faint tip"),
        pytest.param(
            [((0, 0), (40, 0)), ((60, 0), (100, 0)), ((40, 0), (60, 0), 0.2)], [((0, 0), (100, 0))], id="faint interior"
        ),
        pytest.param([((0, 0), (100, 0), 0.2)], [], id="faint line"),
    ],
)
def test_prune_branches_removes_spurs_and_low_evidence_paths(segments, expected_ends):
    graph = create_graph(*segments)
    prune_branches(graph, neutral_probability=0.4, min_branch_evidence_px=10)
    assert list_chain_ends(graph) == expected_ends


@pytest.mark.parametrize(
    ("segments", "expected_chain_count"),
    [
        pytest.param([((0, 0), (50, 0)), ((80, 0), (130, 0))], 1, id="short gap"),
        pytest.param([((0, 0), (50, 0)), ((130, 0), (180, 0))], 2, id="long gap between short lines"),
        pytest.param([((0, 0), (200, 0)), ((280, 0), (480, 0))], 1, id="long gap between long lines"),
        pytest.param([((0, 0), (100, 0)), ((0, 25), (100, 25))], 2, id="parallel lines"),
        pytest.param([((0, 0), (100, 0)), ((50, 12), (50, 100))], 3, id="tip toward a side"),
    ],
)
def test_bridge_gaps_depends_on_gap_length_and_direction(segments, expected_chain_count):
    graph = create_graph(*segments)
    bridge_gaps(graph)
    assert len(graph.trace_chains()) == expected_chain_count


def test_samples_are_evenly_spaced_and_reach_the_end_of_the_mask_but_not_beyond_the_image():
    graph = create_graph(((0, 20), (100, 20)))
    mask = np.zeros((40, 200), np.uint8)
    mask[19:22, :103] = 255
    samples, offsets = sample_chains(graph, graph.trace_chains(), mask)
    assert offsets.tolist() == [0, len(samples)]
    assert samples[[0, -1], 0] == pytest.approx([-0.5, 102.5], abs=0.6)
    assert np.diff(samples[:, 0]) == pytest.approx(2, abs=0.05)
    assert samples[:, [NORMAL_X, NORMAL_Y]] == pytest.approx(np.tile([0, 1], (len(samples), 1)))
    assert samples[[0, 1, -1], END_DISTANCE].tolist() == [0, 2, 0]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_disjoint_sets_agree_with_explicit_merging(pairs):
    disjoint_sets = DisjointSets()
    expected_sets = {item: frozenset([item]) for item in range(10)}
    for first, second in pairs:
        assert disjoint_sets.merge_sets(first, second) == (second not in expected_sets[first])
        union = expected_sets[first] | expected_sets[second]
        expected_sets |= dict.fromkeys(union, union)
    assert set(map(frozenset, disjoint_sets.group_items(range(10)).values())) == set(expected_sets.values())
