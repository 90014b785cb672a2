"""A graph of centerline points, and its decomposition into chains.

A chain is a path between two points whose degree is not 2 (tips and junctions), or a cycle with no such point.
"""

from dataclasses import dataclass

import numpy as np

from crackgauge_core.imaging.polyline import split_at_offsets
from crackgauge_core.jit import compile_kernel

X, Y, THICKNESS, PROBABILITY = range(4)  # columns of `Graph.points`
PATH_DEGREE = 2
EXTRA_EDGE_CAPACITY = 3  # capacity for edges that are added later


@compile_kernel
def add_edge(neighbors: np.ndarray, degrees: np.ndarray, first: int, second: int) -> None:
    neighbors[first, degrees[first]] = second
    degrees[first] += 1
    neighbors[second, degrees[second]] = first
    degrees[second] += 1


@compile_kernel
def remove_edge(neighbors: np.ndarray, degrees: np.ndarray, first: int, second: int) -> None:
    for point, neighbor in ((first, second), (second, first)):
        for slot in range(degrees[point]):
            if neighbors[point, slot] == neighbor:
                degrees[point] -= 1
                neighbors[point, slot] = neighbors[point, degrees[point]]
                break


@compile_kernel
def compute_distance(points: np.ndarray, first: int, second: int) -> float:
    return ((points[first, X] - points[second, X]) ** 2 + (points[first, Y] - points[second, Y]) ** 2) ** 0.5


@compile_kernel
def trace_path(neighbors: np.ndarray, degrees: np.ndarray, start: int, second: int, path: np.ndarray) -> int:
    """Write into `path` the points from `start` through `second` to the end of their chain, or until `path` is full.

    Returns the number of points written.
    """
    path[0] = start
    path[1] = second
    count = 2
    while count < len(path) and degrees[path[count - 1]] == PATH_DEGREE and path[count - 1] != start:
        point = path[count - 1]
        path[count] = neighbors[point, 1 if neighbors[point, 0] == path[count - 2] else 0]
        count += 1
    return count


@compile_kernel
def _add_edges(neighbors: np.ndarray, degrees: np.ndarray, edges: np.ndarray) -> None:
    for index in range(len(edges)):
        add_edge(neighbors, degrees, edges[index, 0], edges[index, 1])


@compile_kernel
def _trace_chains(neighbors: np.ndarray, degrees: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> int:
    """Write every chain once into `indices`, and its end offset into `offsets[1:]`. Return the number of chains."""
    is_visited = np.zeros(len(degrees), np.bool_)
    chain_count = 0
    for is_cycle in (False, True):
        for start in range(len(degrees)):
            if is_visited[start] or (degrees[start] == PATH_DEGREE) != is_cycle:
                continue
            is_visited[start] = True
            for second in neighbors[start, : degrees[start]]:
                if not is_visited[second]:
                    path = indices[offsets[chain_count] :]
                    point_count = trace_path(neighbors, degrees, start, second, path)
                    for point in path[1 : point_count - 1]:
                        is_visited[point] = True
                    offsets[chain_count + 1] = offsets[chain_count] + point_count
                    chain_count += 1
    return chain_count


@dataclass(frozen=True)
class Graph:
    points: np.ndarray  # float64 (count, columns)
    neighbors: np.ndarray  # int64 (count, capacity); row i is valid up to degrees[i]
    degrees: np.ndarray  # int64 (count,)

    @classmethod
    def from_edges(cls, points: np.ndarray, edges: np.ndarray) -> "Graph":
        """`edges` is (edge_count, 2) indices into `points`."""
        capacity = int(np.bincount(edges.ravel()).max(initial=0)) + EXTRA_EDGE_CAPACITY
        graph = cls(points, np.empty((len(points), capacity), np.int64), np.zeros(len(points), np.int64))
        _add_edges(graph.neighbors, graph.degrees, np.ascontiguousarray(edges, np.int64))
        return graph

    def trace_chains(self) -> list[np.ndarray]:
        """The point indices of every chain. Points with no edge are in none."""
        degree_sum = int(self.degrees.sum())
        indices = np.empty(degree_sum + 1, np.int64)
        offsets = np.zeros(degree_sum + 1, np.int64)
        chain_count = _trace_chains(self.neighbors, self.degrees, indices, offsets)
        return split_at_offsets(indices, offsets[: chain_count + 1])
