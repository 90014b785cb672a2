"""Matching of crack to crack along one link. Every length counts only the road that both surveys show."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from crackgauge.office.compare.alignment import (
    KNOT_SPACING_M,
    LINK_MARGIN_M,
    Alignment,
    create_alignment,
    refine_alignment,
)
from crackgauge.office.compare.anchors import GNSS_SEARCH_RADIUS_M, MAX_ANCHOR_DISTANCE_M, Anchors, find_anchors
from crackgauge.office.compare.crack_points import CrackPoints
from crackgauge.office.compare.links import Link
from crackgauge.office.compare.point_index import PointIndex, build_point_index, find_counterparts
from crackgauge.office.compare.shift_search import ImageSearch
from crackgauge.office.compare.survey_view import SurveyView

MATCH_DISTANCE_M = 0.04
# Two cracks match if their shapes agree within this distance over a fraction of the shorter, or a number of points.
COINCIDENCE_DISTANCE_M = 0.018
MIN_OVERLAP_FRACTION = 0.4
MIN_OVERLAP_POINT_COUNT = 25
MAX_IMAGE_ANCHOR_DISTANCE_M = 25.0
VERIFICATION_WINDOWS_M = (50.0, 400.0)  # The longer one holds enough cracks where they are sparse.
MIN_VERIFIED_FRACTION = 0.3  # of the side with less cracking in the window


@dataclass(frozen=True, eq=False)
class MatchedSide:
    """One survey's points along a link. The other arrays have one row for each point."""

    view: SurveyView
    points: CrackPoints
    other_xy_m: np.ndarray  # in the other survey's coordinates
    knot_indices: np.ndarray  # into the alignment
    uncertainties_m: np.ndarray  # (lateral, longitudinal) of the alignment
    is_observed: np.ndarray  # by both surveys, if the alignment is exact
    is_common: np.ndarray  # registered, and observed by both surveys within those uncertainties
    counterpart_rows: np.ndarray  # the matching crack of the other survey, or -1


@dataclass(frozen=True, eq=False)
class LinkMatch:
    before: MatchedSide
    after: MatchedSide
    alignment: Alignment
    is_registered: np.ndarray  # at each knot of `alignment`


def match_link(link: Link, before_view: SurveyView, after_view: SurveyView) -> LinkMatch:
    """A rejected crack of the earlier survey is matched too, so that its later detection is not reported as new."""
    margin_m = LINK_MARGIN_M + GNSS_SEARCH_RADIUS_M
    after_chainages_m = link.chainages_m + link.shifts_m
    before = before_view.read_points(link.chainages_m[0] - LINK_MARGIN_M, link.chainages_m[-1] + LINK_MARGIN_M, True)
    after = after_view.read_points(after_chainages_m.min() - margin_m, after_chainages_m.max() + margin_m, False)
    after_index = build_point_index(after)
    anchors = find_anchors(link, before, after_index, ImageSearch(before_view, after_view))
    alignment = refine_alignment(create_alignment(link, anchors), before, after, after_index)

    transformed_before_m = alignment.to_after(before.xy_m)
    transformed_after_m = alignment.to_before(after.xy_m)
    aligned_before = replace(before, xy_m=transformed_before_m)
    before_counterparts = _match_points(aligned_before, after, after_index)
    after_counterparts = _match_points(after, aligned_before, build_point_index(aligned_before))

    def create_side(
        view: SurveyView, points: CrackPoints, other_xy_m: np.ndarray, counterpart_rows: np.ndarray
    ) -> MatchedSide:
        before_xy_m, after_xy_m = (points.xy_m, other_xy_m) if view is before_view else (other_xy_m, points.xy_m)
        uncertainties_m = alignment.get_uncertainties_m(before_xy_m[:, 1])
        is_linked = (before_xy_m[:, 1] >= alignment.knots_m[0]) & (before_xy_m[:, 1] <= alignment.knots_m[-1])
        is_observed, is_common_view = (
            is_linked
            & before_view.contains_points(before_xy_m, margins_m)
            & after_view.contains_points(after_xy_m, margins_m)
            for margins_m in (np.zeros(2), uncertainties_m)
        )
        knot_indices = np.searchsorted(alignment.knots_m[1:-1], before_xy_m[:, 1])
        return MatchedSide(
            view, points, other_xy_m, knot_indices, uncertainties_m, is_observed, is_common_view, counterpart_rows
        )

    before_side = create_side(before_view, before, transformed_before_m, before_counterparts)
    after_side = create_side(after_view, after, transformed_after_m, after_counterparts)
    is_registered = _verify_registration(link, anchors, alignment.knots_m, before_side, after_side)
    return LinkMatch(
        _restrict_side(before_side, is_registered), _restrict_side(after_side, is_registered), alignment, is_registered
    )


def _restrict_side(side: MatchedSide, is_knot_registered: np.ndarray) -> MatchedSide:
    is_registered = is_knot_registered[side.knot_indices]
    return replace(
        side,
        is_common=side.is_common & is_registered,
        counterpart_rows=np.where(is_registered, side.counterpart_rows, -1),
    )


def _match_points(sources: CrackPoints, targets: CrackPoints, target_index: PointIndex) -> np.ndarray:
    """Return the target crack of each source, or -1 where two cracks are merely close."""
    target_indices = find_counterparts(sources.xy_m, sources.orientations, target_index, MATCH_DISTANCE_M)
    is_near = target_indices >= 0
    target_indices = target_indices[is_near]
    source_rows = sources.rows[is_near]
    target_rows = targets.rows[target_indices]
    pair_indices = _assign_pair_indices(source_rows, target_rows)
    residuals_m = (sources.xy_m[is_near] - targets.xy_m[target_indices]).T
    pair_shifts_m = np.array([np.bincount(pair_indices, axis_m) for axis_m in residuals_m]) / np.bincount(pair_indices)
    is_coincident = np.square(residuals_m - pair_shifts_m[:, pair_indices]).sum(axis=0) <= COINCIDENCE_DISTANCE_M**2
    overlap_counts = np.bincount(pair_indices, is_coincident)[pair_indices]
    shorter_counts = np.minimum(np.bincount(sources.rows)[source_rows], np.bincount(targets.rows)[target_rows])
    is_overlapping = overlap_counts >= np.minimum(MIN_OVERLAP_FRACTION * shorter_counts, MIN_OVERLAP_POINT_COUNT)
    counterpart_rows = np.full(len(sources), -1)
    counterpart_rows[is_near] = np.where(is_overlapping, target_rows, -1)
    return counterpart_rows


def _assign_pair_indices(source_rows: np.ndarray, target_rows: np.ndarray) -> np.ndarray:
    """Return one index for each distinct pair. Consecutive pairs are mostly equal, so only their runs are sorted."""
    keys = source_rows << 32 | target_rows
    run_starts = np.flatnonzero(np.diff(keys, prepend=-1))
    _, run_indices = np.unique(keys[run_starts], return_inverse=True)
    return np.repeat(run_indices, np.diff(run_starts, append=len(keys)))


def _verify_registration(
    link: Link, anchors: Anchors, knots_m: np.ndarray, before: MatchedSide, after: MatchedSide
) -> np.ndarray:
    """Return whether the surveys show the same lane at each knot.

    GNSS cannot tell adjacent lanes apart, and a few cracks of any two lanes resemble each other.
    """
    point_knots = (
        before.knot_indices[before.is_observed],
        after.knot_indices[after.is_observed],
        before.knot_indices[before.counterpart_rows >= 0],
    )
    point_counts = np.array([np.bincount(indices, minlength=len(knots_m)) for indices in point_knots], float)
    is_contradicted = np.zeros(len(knots_m), bool)
    for window_m in VERIFICATION_WINDOWS_M:
        window_knot_count = round(window_m / KNOT_SPACING_M)
        before_counts, after_counts, matched_counts = np.round(
            window_knot_count * uniform_filter1d(point_counts, window_knot_count, mode="constant")
        )
        is_contradicted |= matched_counts < MIN_VERIFIED_FRACTION * np.minimum(before_counts, after_counts)
    is_anchored = anchors.longitudinal.get_distance_m(knots_m) <= MAX_ANCHOR_DISTANCE_M
    is_confirmed = anchors.from_images.get_distance_m(knots_m) <= MAX_IMAGE_ANCHOR_DISTANCE_M
    return is_confirmed | ((is_anchored | link.has_same_lane_label) & ~is_contradicted)
