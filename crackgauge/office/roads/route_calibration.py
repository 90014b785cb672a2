"""Assignment of a chainage to every vertex of a route, from its measures or else from its length."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from crackgauge.office.roads.line_chains import (
    MAX_JOIN_DISTANCE_M,
    TOUCH_DISTANCE_M,
    compute_distances_m,
    to_cartesian_m,
)
from crackgauge.office.roads.linear_referencing import LinearReference

MAX_LENGTH_MISMATCH = 0.02  # Between a line's geodesic length and the difference of two start measures.
MEASURE_ROUNDING_M = 2.0  # Measures are often rounded to 0.001 mile.


@dataclass(frozen=True)
class MeasuredLines:
    """Consecutive lines of (lon, lat, M value in metres or NaN) rows, in ascending chainage."""

    lines: list[np.ndarray]
    from_m: float
    to_m: float | None  # None if only the start is given.
    has_m_values: bool = False

    @property
    def length_m(self) -> float:
        return sum(compute_distances_m(line)[-1] for line in self.lines)

    @property
    def end_m(self) -> float:
        return self.from_m + self.length_m if self.to_m is None else self.to_m

    @property
    def endpoints_m(self) -> np.ndarray:
        """The first and last vertex in Cartesian coordinates, shape (2, 3)."""
        return to_cartesian_m(np.stack([self.lines[0][0], self.lines[-1][-1]]))

    def reverse_lines(self) -> "MeasuredLines":
        return replace(self, lines=[line[::-1] for line in reversed(self.lines)])


def calibrate_route(route_name: str, blocks: list[MeasuredLines]) -> LinearReference:
    """Raise `ValueError` if two blocks cover the same chainage."""
    blocks = sorted(blocks, key=lambda block: block.from_m)
    end_chainages_m = [_resolve_end(route_name, block, next_block.from_m) for block, next_block in pairwise(blocks)]
    parts = []
    for index, end_m in enumerate([*end_chainages_m, blocks[-1].end_m]):
        parts += _assign_chainage(_orient_block(blocks, index), end_m)
    return LinearReference(_merge_continuous_parts(parts))


def _resolve_end(route_name: str, block: MeasuredLines, next_from_m: float) -> float:
    """Return `next_from_m` if `block` ends there within tolerance. A larger difference is a break in the measures."""
    end_m = block.end_m
    tolerance_m = MEASURE_ROUNDING_M if block.to_m is not None else MAX_LENGTH_MISMATCH * (end_m - block.from_m)
    if next_from_m < end_m - tolerance_m or next_from_m == block.from_m:
        raise ValueError(
            f"two lines of route {route_name} both cover chainage {next_from_m:g} m; "
            "set distinct measures on each line, or a distinct name on each carriageway"
        )
    return next_from_m if next_from_m < end_m + tolerance_m else end_m


def _orient_block(blocks: list[MeasuredLines], index: int) -> MeasuredLines:
    """Reverse the block if that brings its ends closer to the blocks before and after it."""
    block = blocks[index]
    if block.has_m_values:
        return block
    reversal_gain_m = 0.0
    for end_index, neighbor_index in enumerate((index - 1, index + 1)):
        if not 0 <= neighbor_index < len(blocks):
            continue
        neighbor = blocks[neighbor_index]
        distances_m = np.linalg.norm(block.endpoints_m[:, None] - neighbor.endpoints_m, axis=2).min(axis=1)
        break_m = neighbor.from_m - block.end_m if end_index else block.from_m - neighbor.end_m
        if distances_m.min() <= max(break_m, 0) + MAX_JOIN_DISTANCE_M:
            reversal_gain_m += distances_m[end_index] - distances_m[1 - end_index]
    return block.reverse_lines() if reversal_gain_m > TOUCH_DISTANCE_M else block


def _assign_chainage(block: MeasuredLines, end_m: float) -> list[np.ndarray]:
    """Return rows of (chainage_m, lon, lat) for each line, scaled to run from `block.from_m` to `end_m`."""
    offsets_m = []
    total_m = 0.0
    for line in block.lines:
        offsets_m.append(line[:, 2] - block.from_m if block.has_m_values else total_m + compute_distances_m(line))
        total_m = offsets_m[-1][-1]
    return [
        np.column_stack([np.interp(offset_m, (0, total_m), (block.from_m, end_m)), line[:, :2]])
        for offset_m, line in zip(offsets_m, block.lines, strict=True)
    ]


def _merge_continuous_parts(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Concatenate the parts that meet in both chainage and position, and unwrap the longitudes."""
    groups = [[parts[0]]]
    for previous_part, part in pairwise(parts):
        joint_m = to_cartesian_m(np.stack([previous_part[-1, 1:], part[0, 1:]]))
        if previous_part[-1, 0] == part[0, 0] and np.linalg.norm(joint_m[1] - joint_m[0]) <= TOUCH_DISTANCE_M:
            groups[-1].append(part[1:])
        else:
            groups.append([part])
    merged_parts = [np.concatenate(group) for group in groups]
    for part in merged_parts:
        part[:, 1] = np.unwrap(part[:, 1], period=360)
    return merged_parts
