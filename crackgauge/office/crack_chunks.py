"""Cracks divided into short chunks, each with its local width and position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from crackgauge.office.crack_table import SurveyCracks
from crackgauge.office.roads.intervals import expand_ranges

CHUNK_LENGTH_MM = 100  # Averages the noise of single width samples.
ROUNDING_TOLERANCE_MM = 0.01  # Profiles are float32.
MAX_BATCH_PROFILE_COUNT = 1000  # Limits memory use, because a profile can have thousands of points.
POINT_SIZE_BYTES = 12  # Three float32 values; see `edge.store.records.Profile`.
MIN_EXTENT_MM = 1.0
MIN_CHUNK_EXTENT_FRACTION = 1e-4  # Gives an exactly transverse chunk a nonempty interval.

PackedProfile = tuple[int, bytes]  # A crack's row id and its packed polylines.


@dataclass(frozen=True, eq=False)
class CrackChunks:
    """Each array has shape (chunk_count,), sorted by `rows`. Every crack has a chunk; sizes are NaN without a scale."""

    rows: np.ndarray  # Row in the crack table.
    length_fraction: np.ndarray  # Of the crack's length.
    width_mm: np.ndarray
    start_fraction: np.ndarray  # Of the crack's chainage extent, in the direction of travel.
    end_fraction: np.ndarray
    left_m: np.ndarray  # The lateral extent, with the origin and sign of `offset_m`.
    right_m: np.ndarray

    def select_rows(self, indices: np.ndarray) -> "CrackChunks":
        return CrackChunks(*(getattr(self, field.name)[indices] for field in fields(self)))


def concatenate_chunks(tables: Sequence[CrackChunks]) -> CrackChunks:
    columns = (np.concatenate([getattr(table, field.name) for table in tables]) for field in fields(CrackChunks))
    return CrackChunks(*columns)


def build_chunks(cracks: SurveyCracks, profile_batches: Iterable[Sequence[PackedProfile]]) -> CrackChunks:
    """Divide `cracks` by their profiles. A crack without a scale or a profile is one chunk of its mean width."""
    scaled_rows = np.flatnonzero(~np.isnan(cracks.length_mm))
    row_by_id = dict(zip(cracks.id[scaled_rows].tolist(), scaled_rows.tolist(), strict=True))
    tables = []
    for batch in profile_batches:
        profiles = [(row_by_id.pop(row_id), packed) for row_id, packed in batch if row_id in row_by_id]
        for start in range(0, len(profiles), MAX_BATCH_PROFILE_COUNT):
            tables.append(_divide_profiles(cracks, profiles[start : start + MAX_BATCH_PROFILE_COUNT]))
    has_chunks = np.zeros(len(cracks), bool)
    for table in tables:
        has_chunks[table.rows] = True
    chunks = concatenate_chunks([*tables, _create_single_chunks(cracks, np.flatnonzero(~has_chunks))])
    return chunks.select_rows(np.argsort(chunks.rows, kind="stable"))


def _create_single_chunks(cracks: SurveyCracks, rows: np.ndarray) -> CrackChunks:
    """Treat each crack as a straight line through the center of its bounding box."""
    extent_m = cracks.survey_to_m[rows] - cracks.survey_from_m[rows]
    half_span_m = np.sqrt(np.maximum((cracks.length_mm[rows] / 1000) ** 2 - extent_m**2, 0)) / 2
    offset_m = cracks.offset_m[rows]
    ones = np.ones(len(rows))
    columns = (ones, cracks.width_mean_mm[rows], 0 * ones, ones, offset_m - half_span_m, offset_m + half_span_m)
    return CrackChunks(rows.astype(np.int32), *(column.astype(np.float32) for column in columns))


def _divide_profiles(cracks: SurveyCracks, profiles: list[tuple[int, bytes]]) -> CrackChunks:
    """`profiles` holds (row in `cracks`, packed polylines). A row of NaN follows each polyline."""
    profile_rows, packed_profiles = zip(*profiles, strict=True)
    right_mm, ahead_mm, width_mm = np.frombuffer(b"".join(packed_profiles), "<f4").reshape(-1, 3).T.copy()
    # `fmax` turns the NaN steps between polylines into 0.
    steps_mm = np.fmax(np.sqrt(np.diff(right_mm) ** 2 + np.diff(ahead_mm) ** 2), 0)
    distances_mm = np.r_[0, np.cumsum(steps_mm, dtype=float)]
    areas_mm2 = np.r_[0, np.cumsum(np.fmax(steps_mm * (width_mm[:-1] + width_mm[1:]) / 2, 0), dtype=float)]
    starts, ends = _find_chunk_bounds(distances_mm, np.flatnonzero(np.isnan(right_mm)))

    def compute_chunk_range(coordinates_mm: np.ndarray) -> np.ndarray:
        indices = np.column_stack([starts, ends + 1]).ravel()
        return np.stack([limit.reduceat(coordinates_mm, indices)[::2] for limit in (np.minimum, np.maximum)])

    profile_ends = np.cumsum([len(packed) // POINT_SIZE_BYTES for packed in packed_profiles])
    profile_indices = np.searchsorted(profile_ends, starts, "right")
    rows = np.array(profile_rows, np.int32)[profile_indices]
    length_mm = distances_mm[ends] - distances_mm[starts]
    extent_mm = 1000 * (cracks.survey_to_m[rows] - cracks.survey_from_m[rows])
    start_fraction, end_fraction = compute_chunk_range(ahead_mm) / np.maximum(extent_mm, MIN_EXTENT_MM)
    start_fraction = start_fraction.clip(0, 1 - MIN_CHUNK_EXTENT_FRACTION)
    columns = (
        length_mm / np.bincount(profile_indices, length_mm)[profile_indices],
        (areas_mm2[ends] - areas_mm2[starts]) / length_mm,
        start_fraction,
        np.clip(end_fraction, start_fraction + MIN_CHUNK_EXTENT_FRACTION, 1),
        *compute_chunk_range(right_mm) / 1000,
    )
    return CrackChunks(rows, *(column.astype(np.float32) for column in columns))


def _find_chunk_bounds(distances_mm: np.ndarray, separator_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide each polyline into equal chunks of about `CHUNK_LENGTH_MM`. Return their first and last point indices."""
    first_indices = np.r_[0, separator_indices[:-1] + 1]
    lengths_mm = distances_mm[separator_indices] - distances_mm[first_indices]
    chunk_counts = np.maximum(np.round(lengths_mm / CHUNK_LENGTH_MM), 1).astype(int)
    polyline_index, chunk_index = expand_ranges(np.zeros_like(chunk_counts), chunk_counts)
    start_offsets_mm = chunk_index * (lengths_mm / chunk_counts)[polyline_index] - ROUNDING_TOLERANCE_MM
    first_indices = first_indices[polyline_index]
    starts = np.maximum(np.searchsorted(distances_mm, distances_mm[first_indices] + start_offsets_mm), first_indices)
    ends = np.minimum(np.r_[starts[1:], len(distances_mm)], separator_indices[polyline_index] - 1)
    has_length = distances_mm[ends] > distances_mm[starts]
    return starts[has_length], ends[has_length]
