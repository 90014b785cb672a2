"""Set operations on chainage intervals.

An interval set is an array of shape (interval_count, 2) with sorted, disjoint rows of (from_m, to_m).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE_M = 1e-6  # Shorter intervals are dropped, and closer ones are merged.
EMPTY = np.empty((0, 2))


class SplitIntervals(NamedTuple):
    """The subintervals that `split_at_edges` produces. Each array has shape (subinterval_count,)."""

    source_index: np.ndarray  # The input interval that contains the subinterval.
    bin_index: np.ndarray  # The number of edges at or before the subinterval's start.
    from_m: np.ndarray
    to_m: np.ndarray


def merge_intervals(*interval_arrays: ArrayLike) -> np.ndarray:
    """Return the union as an interval set. Input rows may be unsorted, overlapping or reversed."""
    rows = np.concatenate([EMPTY, *(np.reshape(array, (-1, 2)) for array in interval_arrays)])
    rows = np.sort(rows, axis=1)
    rows = rows[rows[:, 1] - rows[:, 0] > TOLERANCE_M]
    if not len(rows):
        return EMPTY
    rows = rows[np.argsort(rows[:, 0])]
    max_to_m = np.maximum.accumulate(rows[:, 1])
    is_break = rows[1:, 0] > max_to_m[:-1] + TOLERANCE_M
    return np.column_stack([rows[np.r_[True, is_break], 0], max_to_m[np.r_[is_break, True]]])


def contains_points(intervals: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Return whether an interval set contains each chainage."""
    return np.searchsorted(intervals.ravel(), points_m) % 2 == 1


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `range(start, stop)` for each pair. Return the index of each element's pair, and the elements."""
    counts = stops - starts
    pair_index = np.repeat(np.arange(len(starts)), counts)
    return pair_index, np.arange(len(pair_index)) + np.repeat(stops - np.cumsum(counts), counts)


def split_at_edges(from_m: np.ndarray, to_m: np.ndarray, edges_m: np.ndarray) -> SplitIntervals:
    """Split each interval at the ascending `edges_m`. The intervals may overlap each other."""
    first_bin = np.searchsorted(edges_m, from_m, "right")
    last_bin = np.searchsorted(edges_m, to_m, "left")
    source_index, bin_index = expand_ranges(first_bin, np.maximum(first_bin, last_bin) + 1)
    bin_bounds_m = np.r_[-np.inf, edges_m, np.inf]
    return SplitIntervals(
        source_index,
        bin_index,
        np.maximum(from_m[source_index], bin_bounds_m[bin_index]),
        np.minimum(to_m[source_index], bin_bounds_m[bin_index + 1]),
    )


def subtract_from_each(from_m: np.ndarray, to_m: np.ndarray, excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove the interval set `excluded` from each interval.

    Return each remainder's input index, shape (remainder_count,), and bounds, shape (remainder_count, 2).
    """
    split = split_at_edges(from_m, to_m, excluded.ravel())
    is_outside = split.bin_index % 2 == 0
    keep_mask = is_outside & (split.to_m - split.from_m > TOLERANCE_M)
    return split.source_index[keep_mask], np.column_stack([split.from_m[keep_mask], split.to_m[keep_mask]])


def subtract_intervals(intervals: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Return the difference of two interval sets."""
    return subtract_from_each(intervals[:, 0], intervals[:, 1], excluded)[1]


def intersect_intervals(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection of two interval sets."""
    return subtract_intervals(first, subtract_intervals(first, second))


def sum_lengths_by_bin(intervals: np.ndarray, edges_m: np.ndarray) -> np.ndarray:
    """Return the length of an interval set between each pair of consecutive `edges_m`, which must enclose it."""
    split = split_at_edges(intervals[:, 0], intervals[:, 1], edges_m[1:-1])
    return np.bincount(split.bin_index, split.to_m - split.from_m, len(edges_m) - 1).astype(float)


def sum_lengths(intervals: np.ndarray) -> float:
    """Return the total length of an interval set in metres."""
    return float((intervals[:, 1] - intervals[:, 0]).sum())
