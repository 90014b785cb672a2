"""Cracks as evenly spaced sample points, which makes their lengths independent of a camera's resolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numba.extending import register_jitable

from crackgauge.office.crack_chunks import POINT_SIZE_BYTES
from crackgauge.office.roads.intervals import expand_ranges
from crackgauge_core.jit import compile_kernel

POINT_SPACING_M = 0.02
DIRECTION_BASELINE_M = 0.1
MAX_ANGLE_DIFFERENCE_RAD = np.radians(40)
MIN_PARALLEL_COSINE = np.cos(2 * MAX_ANGLE_DIFFERENCE_RAD)


@dataclass(frozen=True, eq=False)
class CrackPoints:
    """One row for each point. The points of a polyline are consecutive."""

    xy_m: np.ndarray  # (right, chainage), shape (point_count, 2)
    orientations: np.ndarray  # exp(2j * angle), which is the same for both senses of a line
    lengths_m: np.ndarray  # of crack that the point represents
    widths_mm: np.ndarray
    rows: np.ndarray  # in `SurveyData.cracks`

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: np.ndarray | slice) -> "CrackPoints":
        return CrackPoints(*(getattr(self, field.name)[indices] for field in fields(self)))


NO_POINTS = CrackPoints(np.empty((0, 2)), np.empty(0, np.complex64), np.empty(0), np.empty(0), np.empty(0, int))


@register_jitable
def are_parallel(first_orientations: np.ndarray, second_orientations: np.ndarray) -> np.ndarray:
    return (first_orientations * second_orientations.conjugate()).real > MIN_PARALLEL_COSINE


def concatenate_points(tables: Sequence[CrackPoints]) -> CrackPoints:
    return CrackPoints(
        *(
            np.concatenate([getattr(table, field.name) for table in (NO_POINTS, *tables)])
            for field in fields(CrackPoints)
        )
    )


def sample_profiles(packed_profiles: Sequence[bytes], rows: np.ndarray, from_m: np.ndarray) -> CrackPoints:
    """Sample one or more `Profile.packed_polylines`. `rows` and `from_m` have one item for each profile."""
    vertices_mm = np.frombuffer(b"".join(packed_profiles), "<f4").reshape(-1, 3)
    terminator_indices = np.flatnonzero(np.isnan(vertices_mm[:, 0]))
    profile_ends = np.cumsum([len(packed) // POINT_SIZE_BYTES for packed in packed_profiles])
    profile_indices = np.searchsorted(profile_ends, terminator_indices, "right")

    arc_m = _compute_arc_lengths_m(vertices_mm)
    starts_m = arc_m[np.r_[0, terminator_indices[:-1] + 1]]
    lengths_m = np.maximum(arc_m[terminator_indices - 1] - starts_m, 0)
    point_counts = np.ceil(lengths_m / POINT_SPACING_M).astype(int)
    polyline_indices, point_indices = expand_ranges(np.zeros_like(point_counts), point_counts)
    spacings_m = (lengths_m / np.maximum(point_counts, 1))[polyline_indices]
    start_m = starts_m[polyline_indices]
    sample_m = start_m + (point_indices + 0.5) * spacings_m

    chord_ends_m = np.minimum(sample_m + DIRECTION_BASELINE_M / 2, start_m + lengths_m[polyline_indices])
    chord_starts_m = np.maximum(sample_m - DIRECTION_BASELINE_M / 2, start_m)
    centers_mm, ends_mm, starts_mm = (
        _interpolate_vertices(vertices_mm, arc_m, values_m) for values_m in (sample_m, chord_ends_m, chord_starts_m)
    )
    chords_mm = (ends_mm[0] - starts_mm[0] + 1j * (ends_mm[1] - starts_mm[1])).astype(np.complex64)
    point_profiles = profile_indices[polyline_indices]
    return CrackPoints(
        xy_m=np.column_stack([centers_mm[0] / 1e3, centers_mm[1] / 1e3 + from_m[point_profiles]]),
        orientations=np.square(chords_mm / np.maximum(np.abs(chords_mm), 1e-6)),
        lengths_m=spacings_m,
        widths_mm=centers_mm[2],
        rows=rows[point_profiles],
    )


@compile_kernel
def _compute_arc_lengths_m(vertices_mm: np.ndarray) -> np.ndarray:
    """One arc length runs through all polylines. It advances at each NaN terminator, so that they do not touch."""
    arc_m = np.zeros(len(vertices_mm))
    for index in range(1, len(vertices_mm)):
        right_mm = vertices_mm[index, 0] - vertices_mm[index - 1, 0]
        ahead_mm = vertices_mm[index, 1] - vertices_mm[index - 1, 1]
        step_m = math.sqrt(right_mm**2 + ahead_mm**2) / 1e3
        arc_m[index] = arc_m[index - 1] + (POINT_SPACING_M if math.isnan(step_m) else step_m)
    return arc_m


@compile_kernel
def _interpolate_vertices(vertices_mm: np.ndarray, arc_m: np.ndarray, sample_m: np.ndarray) -> np.ndarray:
    """Return shape (3, sample_count) at the ascending arc lengths `sample_m`, each of which is within a polyline."""
    samples_mm = np.empty((3, len(sample_m)))
    index = 0
    for sample_index in range(len(sample_m)):
        while arc_m[index + 1] <= sample_m[sample_index]:
            index += 1
        fraction = (sample_m[sample_index] - arc_m[index]) / (arc_m[index + 1] - arc_m[index])
        for axis in range(3):
            step_mm = vertices_mm[index + 1, axis] - vertices_mm[index, axis]
            samples_mm[axis, sample_index] = vertices_mm[index, axis] + (
                0 if math.isnan(step_mm) else fraction * step_mm
            )
    return samples_mm
