"""Pairing of the intervals of two surveys that GNSS puts on the same road."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pyproj import Transformer
from scipy.spatial import KDTree

from crackgauge.office.roads.linear_referencing import interpolate_vertices
from crackgauge.office.survey_data import SurveyData

SAMPLE_SPACING_M = 4.0
DIRECTION_BASELINE_SAMPLES = 2  # on each side
MAX_DISTANCE_M = 15.0
MIN_DIRECTION_COSINE = 0.5
MAX_SHIFT_STEP_M = 30.0  # A larger difference in chainage is another pass over the same road.
MAX_LINK_GAP_M = 60.0


@dataclass(frozen=True, eq=False)
class Link:
    """An interval of an earlier survey, and the approximate chainage of the same road in a later one."""

    before: SurveyData
    after: SurveyData
    sign: int  # -1 if they were driven in opposite directions
    chainages_m: np.ndarray  # `sign` times the chainage of `before`, ascending
    shifts_m: np.ndarray  # the chainage of `after`, minus `chainages_m`

    def compute_interval_edges(self, max_length_m: float) -> np.ndarray:
        """Return the edges of equal intervals of `chainages_m`."""
        from_m, to_m = self.chainages_m[[0, -1]].tolist()
        return np.linspace(from_m, to_m, int((to_m - from_m) / max_length_m) + 2)

    @property
    def has_same_lane_label(self) -> bool:
        return self.sign > 0 and self.before.metadata.lane == self.after.metadata.lane != ""


@dataclass(frozen=True, eq=False)
class _TrackSamples:
    chainages_m: np.ndarray
    directions: np.ndarray  # geocentric unit vectors, shape (sample_count, 3)
    tree: KDTree  # of the geocentric positions in meters


def find_links(before_surveys: Sequence[SurveyData], after_surveys: Sequence[SurveyData]) -> Iterator[Link]:
    """Both lists are oldest first. Links are yielded latest first, because the latest pass over a road counts.

    Road that was driven in the same direction is not linked in the opposite one, which is usually another lane.
    """
    transformer = Transformer.from_crs("EPSG:4326", "EPSG:4978", always_xy=True)
    before_tracks = [(before, _sample_track(before, transformer)) for before in reversed(before_surveys)]
    for after in reversed(after_surveys):
        after_track = _sample_track(after, transformer)
        is_linked = np.zeros(len(after_track.chainages_m), bool)
        for sign in (1, -1):
            is_available = ~is_linked
            for before, before_track in before_tracks:
                if len({before.metadata.lane, after.metadata.lane} - {""}) > 1:
                    continue
                for after_indices, chainages_m, shifts_m in _match_tracks(
                    before_track, after_track, sign, is_available
                ):
                    is_linked[after_indices] = True
                    yield Link(before, after, sign, chainages_m, shifts_m)


def _sample_track(survey_data: SurveyData, transformer: Transformer) -> _TrackSamples:
    tables = [np.empty((0, 7))]
    for part in survey_data.track.parts:
        sample_count = int((part[-1, 0] - part[0, 0]) / SAMPLE_SPACING_M) + 2
        chainages_m, lons, lats = interpolate_vertices(part, np.linspace(part[0, 0], part[-1, 0], sample_count)).T
        positions_m = np.column_stack(transformer.transform(lons, lats, np.zeros(sample_count)))
        padded_m = np.pad(positions_m, ((DIRECTION_BASELINE_SAMPLES,) * 2, (0, 0)), "edge")
        chords_m = padded_m[2 * DIRECTION_BASELINE_SAMPLES :] - padded_m[:sample_count]
        directions = chords_m / np.maximum(np.linalg.norm(chords_m, axis=1, keepdims=True), 1e-9)
        tables.append(np.column_stack([chainages_m, directions, positions_m]))
    table = np.concatenate(tables)
    return _TrackSamples(table[:, 0], table[:, 1:4], KDTree(table[:, 4:]))


def _match_tracks(
    before: _TrackSamples, after: _TrackSamples, sign: int, is_available: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the indices into `after`, `Link.chainages_m` and `Link.shifts_m` of each link."""
    pairs = before.tree.sparse_distance_matrix(after.tree, MAX_DISTANCE_M, output_type="ndarray")
    cosines = sign * (before.directions[pairs["i"]] * after.directions[pairs["j"]]).sum(axis=1)
    pairs = pairs[(cosines > MIN_DIRECTION_COSINE) & is_available[pairs["j"]]]
    offsets_m = before.tree.data[pairs["i"]] - after.tree.data[pairs["j"]]
    chainages_m = sign * before.chainages_m[pairs["i"]]
    shifts_m = after.chainages_m[pairs["j"]] + (offsets_m * after.directions[pairs["j"]]).sum(axis=1) - chainages_m
    for pass_indices in _split_at_steps(np.arange(len(pairs)), shifts_m, MAX_SHIFT_STEP_M):
        for indices in _split_at_steps(pass_indices, chainages_m, MAX_LINK_GAP_M):
            by_distance = indices[np.argsort(pairs["v"][indices])]
            nearest = by_distance[np.unique(chainages_m[by_distance], return_index=True)[1]]
            yield pairs["j"][indices], chainages_m[nearest], shifts_m[nearest]


def _split_at_steps(indices: np.ndarray, values: np.ndarray, max_step: float) -> list[np.ndarray]:
    """Sort `indices` by their values, and split them where consecutive values differ by more than `max_step`."""
    indices = indices[np.argsort(values[indices])]
    return np.split(indices, np.flatnonzero(np.diff(values[indices]) > max_step) + 1) if len(indices) else []
