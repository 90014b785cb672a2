"""Map matching: which center line a survey followed, and at which route chainage.

The track is sampled at a fixed step. Each sample is projected onto the nearby center line segments, and one projection
is selected for it. Consecutive samples that agree form a match.
"""

from dataclasses import dataclass, fields
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyproj
import shapely

from crackgauge.office.roads.linear_referencing import LinearReference, interpolate_vertices
from crackgauge.office.roads.routes import Route

MAX_DISTANCE_M = 25.0  # From a center line to the outer lane of a motorway, including GNSS error.
MIN_HEADING_COSINE = 0.7  # Of the angle between the track and a center line that it follows.
HYSTERESIS_M = 4.0  # Another route must be this much closer to replace the current one.
PREFERRED_ROUTE_BONUS_M = 2 * HYSTERESIS_M
SAMPLE_STEP_M = 2.0
MIN_SAMPLE_COUNT = 3
HEADING_BASELINE_M = 6.0  # The heading is the chord from this far behind a sample to this far ahead.
MIN_MATCH_LENGTH_M = 30.0  # A shorter match is a junction, unless the survey or the route is itself short.
ROUTE_END_TOLERANCE_M = 3 * SAMPLE_STEP_M
MAX_JUMP_M = 15  # The nearest point on a center line jumps on the inside of a bend.
MAX_DISTANCE_ERROR_RATIO = 0.1
MIN_ADVANCE_RATIO = 0.1  # Route metres per survey metre.


@dataclass(frozen=True)
class RouteMatch:
    """Consecutive track samples on one route. Both arrays have shape (sample_count,)."""

    route: Route
    survey_m: np.ndarray  # Survey chainage, ascending.
    route_m: np.ndarray  # Route chainage, ascending or descending.


@dataclass(frozen=True)
class _Projections:
    """Projections of track samples onto center line segments. Each array has shape (projection_count,)."""

    sample_index: np.ndarray
    route_index: np.ndarray
    route_m: np.ndarray
    distance_m: np.ndarray
    heading_cosine: np.ndarray  # Negative where the survey runs against the route's chainage.
    is_beyond_end: np.ndarray  # The sample lies beyond the first or last vertex of the center line.

    def select_rows(self, rows: np.ndarray) -> "_Projections":
        return _Projections(*(getattr(self, field.name)[rows] for field in fields(self)))


class RouteNetwork:
    """A spatial index of center line segments in one stereographic plane.

    The projection is conformal, so nearest points are correct for a network of any size.
    """

    def __init__(self, routes: list[Route]) -> None:
        self.routes = routes
        parts = [part for route in routes for part in route.reference.parts]
        part_route_indices = [index for index, route in enumerate(routes) for _ in route.reference.parts]
        vertex_counts = [len(part) for part in parts]
        vertices = np.concatenate(parts)
        circular_mean_lon = np.degrees(np.angle(np.exp(1j * np.radians(vertices[:, 1])).mean()))
        self._projection = pyproj.Proj(
            proj="stere", lon_0=circular_mean_lon, lat_0=vertices[:, 2].mean(), ellps="WGS84"
        )
        plane_points = self._project_to_plane(vertices)

        # A segment starts at every vertex except the last of each part. Zero-length segments are dropped.
        start_indices = np.delete(np.arange(len(vertices)), np.cumsum(vertex_counts) - 1)
        start_indices = start_indices[(plane_points[start_indices] != plane_points[start_indices + 1]).any(axis=1)]
        end_indices = start_indices + 1
        is_disconnected = np.diff(start_indices) > 1
        self._segment_route_index = np.repeat(part_route_indices, vertex_counts)[start_indices]
        # Shape (segment_count, 2, 2): start and end, each (x, y) in metres.
        self._segment_endpoints = np.stack([plane_points[start_indices], plane_points[end_indices]], axis=1)
        self._segment_chainage_m = np.column_stack([vertices[start_indices, 0], vertices[end_indices, 0]])
        self._is_first_segment = np.r_[True, is_disconnected]
        self._is_last_segment = np.r_[is_disconnected, True]
        self._segment_tree = shapely.STRtree(shapely.linestrings(self._segment_endpoints))

    def match_track(self, track: LinearReference, preferred_route_name: str = "") -> list[RouteMatch]:
        """Return the matches in survey order. `preferred_route_name` decides between adjacent center lines."""
        matches = [match for part in track.parts for match in self._match_part(part, preferred_route_name)]
        if not matches:
            return []
        min_length_m = min(MIN_MATCH_LENGTH_M, float(np.ptp(track.extent)) / 2)
        long_matches = [match for match in matches if _is_long_enough(match, min_length_m)]
        return [_enforce_monotonic_chainage(match) for match in _merge_continuous_matches(long_matches)]

    def _project_to_plane(self, vertices: np.ndarray) -> np.ndarray:
        """Convert rows of (chainage_m, lon, lat) to rows of (x, y) in metres."""
        return np.column_stack(self._projection(vertices[:, 1].tolist(), vertices[:, 2].tolist()))

    def _match_part(self, track_part: np.ndarray, preferred_route_name: str) -> list[RouteMatch]:
        start_m, end_m = track_part[[0, -1], 0]
        sample_count = max(MIN_SAMPLE_COUNT, round((end_m - start_m) / SAMPLE_STEP_M) + 1)
        sample_m = np.linspace(start_m, end_m, sample_count)
        is_preferred = np.array([route.name == preferred_route_name for route in self.routes])
        route_bonus_m = PREFERRED_ROUTE_BONUS_M * is_preferred

        projections = self._project_samples(track_part, sample_m)
        projections = _select_nearest_per_route(projections, len(self.routes))
        projections = projections.select_rows(~projections.is_beyond_end)
        projections = _select_with_hysteresis(projections, route_bonus_m)
        return self._split_into_matches(projections, sample_m[projections.sample_index])

    def _project_samples(self, track_part: np.ndarray, sample_m: np.ndarray) -> _Projections:
        """Project each sample onto every segment that is near it and approximately parallel to the track."""
        points = self._project_to_plane(interpolate_vertices(track_part, sample_m))
        points_behind = self._project_to_plane(interpolate_vertices(track_part, sample_m - HEADING_BASELINE_M))
        points_ahead = self._project_to_plane(interpolate_vertices(track_part, sample_m + HEADING_BASELINE_M))
        search_boxes = shapely.box(*(points - MAX_DISTANCE_M).T, *(points + MAX_DISTANCE_M).T)
        sample_index, segment_index = self._segment_tree.query(search_boxes)

        # From here, each array has one row per (sample, segment) pair.
        segment_starts = self._segment_endpoints[segment_index, 0]
        segment_vectors = self._segment_endpoints[segment_index, 1] - segment_starts
        sample_vectors = points[sample_index] - segment_starts
        fraction = (sample_vectors * segment_vectors).sum(axis=1) / (segment_vectors**2).sum(axis=1)
        is_before_start = (fraction < 0) & self._is_first_segment[segment_index]
        is_after_end = (fraction > 1) & self._is_last_segment[segment_index]
        fraction = fraction.clip(0, 1)
        from_m, to_m = self._segment_chainage_m[segment_index].T
        projections = _Projections(
            sample_index=sample_index,
            route_index=self._segment_route_index[segment_index],
            route_m=from_m + fraction * (to_m - from_m),
            distance_m=np.hypot(*(sample_vectors - fraction[:, None] * segment_vectors).T),
            heading_cosine=_compute_cosines((points_ahead - points_behind)[sample_index], segment_vectors),
            is_beyond_end=is_before_start | is_after_end,
        )
        is_parallel = np.abs(projections.heading_cosine) >= MIN_HEADING_COSINE
        return projections.select_rows((projections.distance_m <= MAX_DISTANCE_M) & is_parallel)

    def _split_into_matches(self, projections: _Projections, survey_m: np.ndarray) -> list[RouteMatch]:
        """Split the samples where the route or the direction changes, or the route chainage jumps."""
        direction = np.sign(projections.heading_cosine)
        is_consistent = _is_advance_consistent(np.diff(survey_m), np.diff(projections.route_m) * direction[1:])
        is_break = (np.diff(projections.route_index) != 0) | (np.diff(direction) != 0) | ~is_consistent
        boundaries = [0, *(np.flatnonzero(is_break) + 1), len(survey_m)]
        return [
            RouteMatch(
                self.routes[projections.route_index[start]], survey_m[start:stop], projections.route_m[start:stop]
            )
            for start, stop in pairwise(boundaries)
            if stop - start > 1
        ]


def _compute_cosines(first_vectors: np.ndarray, second_vectors: np.ndarray) -> np.ndarray:
    """Return the cosine between corresponding rows of two (vector_count, 2) arrays; 0 for a zero vector."""
    norm_products = np.hypot(*first_vectors.T) * np.hypot(*second_vectors.T)
    return (first_vectors * second_vectors).sum(axis=1) / np.maximum(norm_products, 1e-12)


def _select_nearest_per_route(projections: _Projections, route_count: int) -> _Projections:
    """Keep the nearest projection of each sample onto each route, sorted by sample and then by route."""
    pair_keys = projections.sample_index * route_count + projections.route_index
    order = np.lexsort((projections.distance_m, pair_keys))
    _, first_indices = np.unique(pair_keys[order], return_index=True)
    return projections.select_rows(order[first_indices])


def _select_with_hysteresis(projections: _Projections, route_bonus_m: np.ndarray) -> _Projections:
    """Keep one projection per sample, favoring the previous sample's route. `route_bonus_m` is indexed by route."""
    costs_m = projections.distance_m - route_bonus_m[projections.route_index]
    candidates = zip(
        projections.sample_index.tolist(),
        projections.route_index.tolist(),
        costs_m.tolist(),
        range(len(costs_m)),
        strict=True,
    )
    selected_rows = []
    current_route_index = None
    for _, sample_candidates in groupby(candidates, itemgetter(0)):
        _, current_route_index, best_row = min(
            (cost_m - HYSTERESIS_M if route_index == current_route_index else cost_m, route_index, row)
            for _, route_index, cost_m, row in sample_candidates
        )
        selected_rows.append(best_row)
    return projections.select_rows(np.array(selected_rows, int))


def _is_advance_consistent(survey_advance_m: np.ndarray, route_advance_m: np.ndarray) -> np.ndarray:
    """Return whether the route chainage advanced by approximately the distance traveled."""
    return np.abs(route_advance_m - survey_advance_m) <= MAX_JUMP_M + MAX_DISTANCE_ERROR_RATIO * survey_advance_m


def _is_long_enough(match: RouteMatch, min_length_m: float) -> bool:
    """Return whether `match` is at least `min_length_m` long or covers its entire route."""
    route_length_m = np.ptp(match.route.reference.extent)
    return bool(match.survey_m[-1] - match.survey_m[0] >= min(min_length_m, route_length_m - ROUTE_END_TOLERANCE_M))


def _is_continuation(previous_match: RouteMatch, next_match: RouteMatch) -> bool:
    """Return whether both matches belong to one pass that a tunnel or a junction interrupted."""
    direction = np.sign(previous_match.route_m[-1] - previous_match.route_m[0])
    if previous_match.route is not next_match.route or direction != np.sign(
        next_match.route_m[-1] - next_match.route_m[0]
    ):
        return False
    survey_advance_m = next_match.survey_m[0] - previous_match.survey_m[-1]
    route_advance_m = (next_match.route_m[0] - previous_match.route_m[-1]) * direction
    return bool(_is_advance_consistent(survey_advance_m, route_advance_m))


def _merge_continuous_matches(matches: list[RouteMatch]) -> list[RouteMatch]:
    merged: list[RouteMatch] = []
    for match in matches:
        if merged and _is_continuation(merged[-1], match):
            survey_m = np.r_[merged[-1].survey_m, match.survey_m]
            route_m = np.r_[merged[-1].route_m, match.route_m]
            merged[-1] = RouteMatch(match.route, survey_m, route_m)
        else:
            merged.append(match)
    return merged


def _enforce_monotonic_chainage(match: RouteMatch) -> RouteMatch:
    """Make `route_m` strictly monotonic, because GNSS noise can reverse it or hold it constant."""
    direction = 1 if match.route_m[-1] >= match.route_m[0] else -1
    min_advance_m = MIN_ADVANCE_RATIO * (match.survey_m - match.survey_m[0])
    ascending_m = np.maximum.accumulate(direction * match.route_m - min_advance_m) + min_advance_m
    return RouteMatch(match.route, match.survey_m, direction * ascending_m)
