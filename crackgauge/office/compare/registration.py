"""The road on which two surveys are compared. Where a side has several surveys of a road, only the latest counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgauge.office.compare.links import Link
from crackgauge.office.compare.matching import LinkMatch
from crackgauge.office.roads import intervals


@dataclass(frozen=True, eq=False)
class Registration:
    """Interval sets of one link's registered road. All but the first are in the chainage of `link.after`."""

    link: Link
    before_intervals: np.ndarray  # The compared road, in the chainage of `link.before`.
    after_intervals: np.ndarray  # The compared road.
    superseded_before_intervals: np.ndarray  # `link.after` is already compared with a survey later than `link.before`.
    superseded_after_intervals: np.ndarray  # `link.before` is already compared with a survey later than `link.after`.


def create_registration(link: Link, match: LinkMatch, previous: Sequence[Registration]) -> Registration:
    """`previous` holds the registrations of the links that `find_links` yielded before `link`."""
    knots_m = match.alignment.knots_m
    before_knots_m = link.sign * knots_m
    after_knots_m = knots_m + match.alignment.shifts_m[:, 1]
    is_registered = (
        match.is_registered
        & intervals.contains_points(match.before.view.measured_intervals, knots_m)
        & intervals.contains_points(match.after.view.measured_intervals, after_knots_m)
    )
    same_after = [item for item in previous if item.link.after is link.after and item.link.before is not link.before]
    same_before = [item for item in previous if item.link.before is link.before and item.link.after is not link.after]
    is_before_superseded = intervals.contains_points(
        intervals.merge_intervals(*(item.after_intervals for item in same_after)), after_knots_m
    )
    is_after_superseded = intervals.contains_points(
        intervals.merge_intervals(*(item.before_intervals for item in same_before)), before_knots_m
    )
    is_compared = is_registered & ~is_after_superseded
    return Registration(
        link,
        before_intervals=_convert_to_intervals(before_knots_m, is_compared),
        after_intervals=_convert_to_intervals(after_knots_m, is_compared),
        superseded_before_intervals=_convert_to_intervals(after_knots_m, is_registered & is_before_superseded),
        superseded_after_intervals=_convert_to_intervals(after_knots_m, is_registered & is_after_superseded),
    )


def _convert_to_intervals(knots_m: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the interval set between consecutive knots that are both in `mask`."""
    return intervals.merge_intervals(np.column_stack([knots_m[:-1], knots_m[1:]])[mask[:-1] & mask[1:]])
