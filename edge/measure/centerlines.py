"""From a segmentation result to the centerlines of each crack."""

from dataclasses import dataclass

import numpy as np

from crackgauge_core.jit import compile_kernel
from edge.measure.branch_grouping import find_components, split_component
from edge.measure.bridging import bridge_gaps
from edge.measure.chain_sampling import sample_chains
from edge.measure.graph import THICKNESS, compute_distance
from edge.measure.pruning import compute_edge_probability, prune_branches
from edge.measure.skeleton_graph import build_skeleton_graph
from engines.segmentation import LineFilter

# A thicker component needs proportionally more support, up to this ratio: a stain is as long as a short, wide crack.
REFERENCE_THICKNESS_PX = 12
MAX_SUPPORT_RATIO = 3


@dataclass(frozen=True)
class Centerlines:
    """The centerlines of one crack."""

    samples: np.ndarray  # (count, 6), with the columns of `edge.measure.chain_sampling`
    offsets: np.ndarray  # (chain_count + 1,): chain i is samples[offsets[i] : offsets[i + 1]]
    confidence: float  # the mean crack probability, not counting bridges


@compile_kernel
def _integrate_chain(points: np.ndarray, chain: np.ndarray, support_probability: float) -> tuple[float, ...]:
    """Return the chain's length, its length without bridges, its probability integral and its support, in pixels."""
    length_px = 0.0
    detected_length_px = 0.0
    probability_integral_px = 0.0
    support_px = 0.0
    for index in range(1, len(chain)):
        edge_length_px = compute_distance(points, chain[index - 1], chain[index])
        probability = compute_edge_probability(points, chain[index - 1], chain[index])
        length_px += edge_length_px
        detected_length_px += edge_length_px * (probability > 0)
        probability_integral_px += edge_length_px * probability
        support_px += edge_length_px * max(probability - support_probability, 0.0)
    return length_px, detected_length_px, probability_integral_px, support_px


def extract_centerlines(mask: np.ndarray, probability: np.ndarray, line_filter: LineFilter) -> list[Centerlines]:
    """Thin `mask`, bridge its gaps, and return the cracks that `line_filter` accepts. Both images are uint8."""
    graph = build_skeleton_graph(mask, probability, line_filter.min_length_px / 2)
    prune_branches(graph, line_filter.neutral_probability / 2, line_filter.min_branch_evidence_px / 2)
    bridge_gaps(graph)
    prune_branches(graph, line_filter.neutral_probability, line_filter.min_branch_evidence_px)
    chains = graph.trace_chains()
    support_probability = float(line_filter.support_probability)
    integrals = np.array([_integrate_chain(graph.points, chain, support_probability) for chain in chains]).reshape(
        -1, 4
    )
    lengths_px = integrals[:, 0].tolist()
    cracks = []
    for component, has_cells in find_components(chains, lengths_px):
        _, detected_length_px, _, support_px = integrals[component].sum(axis=0)
        if detected_length_px < line_filter.min_length_px or support_px < line_filter.min_support_px:
            continue
        thickness_px = graph.points[np.concatenate([chains[index] for index in component]), THICKNESS].mean()
        if support_px < line_filter.min_support_px * min(thickness_px / REFERENCE_THICKNESS_PX, MAX_SUPPORT_RATIO):
            continue
        for indices in split_component(graph.points[:, :2], chains, lengths_px, component, has_cells):
            _, detected_length_px, probability_integral_px, _ = integrals[indices].sum(axis=0)
            confidence = float(probability_integral_px / max(detected_length_px, 1e-9))
            samples, offsets = sample_chains(graph, [chains[index] for index in indices], mask)
            cracks.append(Centerlines(samples, offsets, confidence))
    return cracks
