"""Separation of one camera's gaps from the gaps that all cameras share."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from edge.store.records import Gap, StripGap

MIN_REMAINDER_M = 0.01


def subtract_gaps(strip_gaps: Iterable[StripGap], full_width_gaps: Sequence[Gap]) -> list[StripGap]:
    """Return the intervals of `strip_gaps` outside `full_width_gaps`, which must be sorted by `from_m`."""
    max_ends_m = list(accumulate((gap.to_m for gap in full_width_gaps), max))
    remainders = []
    for strip_gap in strip_gaps:
        from_m = strip_gap.from_m
        index = bisect_right(max_ends_m, from_m)
        while index < len(full_width_gaps) and full_width_gaps[index].from_m < strip_gap.to_m:
            remainders.append(replace(strip_gap, from_m=from_m, to_m=full_width_gaps[index].from_m))
            from_m = max_ends_m[index]
            index += 1
        remainders.append(replace(strip_gap, from_m=from_m))
    return sorted((gap for gap in remainders if gap.to_m - gap.from_m >= MIN_REMAINDER_M), key=lambda gap: gap.from_m)
