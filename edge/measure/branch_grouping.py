"""Grouping of the chains of a centerline graph into cracks.

A crack is one line with its short branches. A long branch in another direction is a separate crack, unless the
component has closed cells: then all of it is one crack.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from crackgauge_core.imaging.polyline import compute_arc_lengths
from edge.measure.graph import Graph

LONG_BRANCH_MIN_PX = 80  # A long branch exceeds both this and LONG_BRANCH_MIN_FRACTION of the line that it leaves.
LONG_BRANCH_MIN_FRACTION = 0.25
PARALLEL_MIN_COSINE = math.cos(math.radians(40))
CONTINUATION_MAX_COSINE = -0.35  # between the outward directions of two chains that continue each other
MIN_CELL_PERIMETER_PX = 150  # A shorter cycle is a crack that passes both sides of a stone.
MAX_STUB_PX = 10  # A crossing thins to two junctions, with a chain up to this long between them.
DIRECTION_POINT_COUNT = 40


class DisjointSets:
    """Union-find over integers. SciPy has one, but importing it would add a third to the start-up time."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find_root(self, item: int) -> int:
        while item in self._parents:
            parent = self._parents[item]
            self._parents[item] = self._parents.get(parent, parent)
            item = parent
        return item

    def merge_sets(self, first: int, second: int) -> bool:
        """Merge the sets of the two items under the root of `first`. Return False if they were one set already."""
        first_root = self.find_root(first)
        second_root = self.find_root(second)
        if first_root != second_root:
            self._parents[second_root] = first_root
        return first_root != second_root

    def group_items(self, items: Iterable[int]) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for item in items:
            groups[self.find_root(item)].append(item)
        return groups


@dataclass(frozen=True)
class _Arm:
    """One end of a chain, relative to the junction at that end."""

    chain_index: int
    direction: np.ndarray  # unit (x, y), away from the junction


def _normalize_vector(vector: np.ndarray) -> np.ndarray:
    return vector / (math.hypot(*vector) + 1e-9)


def _collect_junctions(positions: np.ndarray, chains: dict[int, np.ndarray], stubs: set[int]) -> list[list[_Arm]]:
    """The arms at each junction or tip. Junctions that a stub connects count as one."""
    junctions = DisjointSets()
    for index in stubs:
        junctions.merge_sets(int(chains[index][0]), int(chains[index][-1]))
    arms = defaultdict(list)
    for index, chain in chains.items():
        for path in (chain, chain[::-1]):
            direction = _normalize_vector(
                positions[path[min(DIRECTION_POINT_COUNT, len(path) - 1)]] - positions[path[0]]
            )
            arms[junctions.find_root(int(path[0]))].append(_Arm(index, direction))
    return list(arms.values())


def _merge_continuations(junctions: list[list[_Arm]], stubs: set[int]) -> DisjointSets:
    """Merge chains into lines: at each junction, the straightest pairs of arms continue each other."""
    lines = DisjointSets()
    for arms in junctions:
        unpaired = {arm.chain_index for arm in arms} - stubs
        pairs = ((float(a.direction @ b.direction), a.chain_index, b.chain_index) for a, b in combinations(arms, 2))
        for cosine, first, second in sorted(pairs):
            if first != second and {first, second} <= unpaired and cosine < CONTINUATION_MAX_COSINE:
                lines.merge_sets(first, second)
                unpaired -= {first, second}
    return lines


def _compute_axis(end_points: np.ndarray) -> np.ndarray:
    """The unit direction between the two of `end_points`, (count, 2), that are farthest apart."""
    first = end_points[np.argmax(np.hypot(*(end_points - end_points[0]).T))]
    return _normalize_vector(end_points[np.argmax(np.hypot(*(end_points - first).T))] - first)


def _split_tree(positions: np.ndarray, chains: dict[int, np.ndarray], lengths_px: list[float]) -> list[list[int]]:
    """Split a component with no cells. From the longest line down, each absorbs its short or parallel neighbors."""
    stubs = {index for index in chains if lengths_px[index] < MAX_STUB_PX}
    junctions = _collect_junctions(positions, chains, stubs)
    cracks = _merge_continuations(junctions, stubs)
    lines = cracks.group_items(chains)
    line_lengths_px = {line: sum(lengths_px[index] for index in indices) for line, indices in lines.items()}
    axes = {
        line: _compute_axis(positions[[chains[index][end] for index in indices for end in (0, -1)]])
        for line, indices in lines.items()
    }
    adjacent_lines: dict[int, set[int]] = defaultdict(set)
    for arms in junctions:
        meeting_lines = {cracks.find_root(arm.chain_index) for arm in arms}
        for line in meeting_lines:
            adjacent_lines[line] |= meeting_lines

    unassigned = set(lines)
    for main_line in sorted(lines, key=lambda line: -line_lengths_px[line]):
        frontier = [main_line] if main_line in unassigned else []
        unassigned.discard(main_line)
        max_branch_px = max(LONG_BRANCH_MIN_PX, LONG_BRANCH_MIN_FRACTION * line_lengths_px[main_line])
        while frontier:
            for line in adjacent_lines[frontier.pop()] & unassigned:
                if line_lengths_px[line] <= max_branch_px or abs(axes[line] @ axes[main_line]) > PARALLEL_MIN_COSINE:
                    cracks.merge_sets(main_line, line)
                    unassigned.remove(line)
                    frontier.append(line)
    return list(cracks.group_items(chains).values())


def find_components(chains: list[np.ndarray], lengths_px: list[float]) -> list[tuple[list[int], bool]]:
    """The chain indices of each connected component, and whether it has closed cells."""
    end_points = [(int(chain[0]), int(chain[-1])) for chain in chains]
    components = DisjointSets()
    cell_sides = []
    # Merged shortest first, the chain that closes a cycle is the cycle's longest.
    for index in sorted(range(len(chains)), key=lengths_px.__getitem__):
        if not components.merge_sets(*end_points[index]) and lengths_px[index] > MIN_CELL_PERIMETER_PX / 4:
            cell_sides.append(index)
    members = defaultdict(list)
    for index, (start, _) in enumerate(end_points):
        members[components.find_root(start)].append(index)
    side_lengths_px = defaultdict(list)
    for index in cell_sides:
        side_lengths_px[components.find_root(end_points[index][0])].append(lengths_px[index])
    return [
        (indices, len(side_lengths_px[root]) > 1 or sum(side_lengths_px[root]) > MIN_CELL_PERIMETER_PX / 2)
        for root, indices in members.items()
    ]


def split_component(
    positions: np.ndarray, chains: list[np.ndarray], lengths_px: list[float], indices: list[int], has_cells: bool
) -> list[list[int]]:
    """The chain indices of each crack in one result of `find_components`. `positions` is (point_count, 2)."""
    if has_cells or len(indices) == 1:
        return [indices]
    return _split_tree(positions, {index: chains[index] for index in indices}, lengths_px)


def group_chains(graph: Graph) -> list[list[np.ndarray]]:
    """The chains of each crack in `graph`, whose points are in pixels."""
    positions = graph.points[:, :2]
    chains = graph.trace_chains()
    lengths_px = [float(compute_arc_lengths(positions[chain])[-1]) for chain in chains]
    return [
        [chains[index] for index in indices]
        for component, has_cells in find_components(chains, lengths_px)
        for indices in split_component(positions, chains, lengths_px, component, has_cells)
    ]
