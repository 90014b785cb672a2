"""A spatial index of crack points. A road is narrow, so an ordering by chainage is faster than a k-d tree."""

from typing import NamedTuple

import numpy as np

from crackgauge.office.compare.crack_points import CrackPoints, are_parallel
from crackgauge_core.jit import compile_kernel


class PointIndex(NamedTuple):
    """Each array has shape (point_count,), in ascending chainage."""

    right_offsets_m: np.ndarray
    chainages_m: np.ndarray
    orientations: np.ndarray
    point_indices: np.ndarray  # into the indexed `CrackPoints`


def build_point_index(points: CrackPoints) -> PointIndex:
    order = np.argsort(points.xy_m[:, 1])
    return PointIndex(points.xy_m[order, 0], points.xy_m[order, 1], points.orientations[order], order)


@compile_kernel
def find_counterparts(
    xy_m: np.ndarray, orientations: np.ndarray, targets: PointIndex, max_distance_m: float
) -> np.ndarray:
    """Return the index of each point's nearest target, or -1 if that is beyond `max_distance_m` or not parallel."""
    right_offsets_m, chainages_m, target_orientations, point_indices = targets
    counterpart_indices = np.full(len(xy_m), -1)
    for source in range(len(xy_m)):
        right_m = xy_m[source, 0]
        chainage_m = xy_m[source, 1]
        nearest = -1
        min_squared_distance_m2 = max_distance_m**2
        target = np.searchsorted(chainages_m, chainage_m - max_distance_m)
        while target < len(chainages_m) and chainages_m[target] < chainage_m + max_distance_m:
            squared_distance_m2 = (right_offsets_m[target] - right_m) ** 2 + (chainages_m[target] - chainage_m) ** 2
            if squared_distance_m2 < min_squared_distance_m2:
                nearest = target
                min_squared_distance_m2 = squared_distance_m2
            target += 1
        if nearest >= 0 and are_parallel(orientations[source], target_orientations[nearest]):
            counterpart_indices[source] = point_indices[nearest]
    return counterpart_indices
