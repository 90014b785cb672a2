"""Removal of detections that are fixed in the image while the road moves: a hair on the lens, a scratch or a cable."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from edge.measure.classification import classify_crack
from edge.measure.crack import Crack
from edge.survey.clusters import compute_edge_lengths
from edge.survey.frame_analysis import FrameAnalysis
from edge.survey.nearest_points import find_nearest_points

HISTORY_FRAME_COUNT = 6
MIN_MATCHING_FRAME_COUNT = 2
MIN_MATCHING_FRAME_FRACTION = 0.4  # of the other frames in the history and the lookahead
MEMORY_FRAME_COUNT = 100  # A known object is forgotten after this many frames without a detection.
MAX_KNOWN_OBJECT_COUNT = 16
MAX_SAMPLE_COUNT = 32  # of the points of a polyline
MAX_FRAME_POINT_COUNT = 4000
MATCHED_QUANTILE = 0.8  # of a polyline's samples
MIN_FIXED_NETWORK_FRACTION = 0.75  # of its polylines, as for a shattered window. Fewer match by chance.
NETWORK_SAMPLE_COUNT = 20  # A crack with over twice as many polylines is first tested on this many.

# Fractions of the frame's longer side.
SWAY_TOLERANCE_FRACTION = 0.012
CONTROL_SHIFT_FRACTION = 0.12

# A straight longitudinal crack also stays at the same pixels. Unlike a fixed object, it matches as well after a shift
# in the direction of travel. That shift must increase the distance by this factor.
MIN_CONTROL_RATIO = 3.0
MIN_ISOLATION_FRACTION = 0.5  # A match is isolated if that shift takes it this fraction of the shift from any crack.
MIN_DISTANCE_PX = 1.5  # The points of a polyline are about 2 px apart.


class FixedObject(NamedTuple):
    points_px: np.ndarray  # (N, 2): x, y
    age_frames: int = 0  # since its last detection


@dataclass
class FixedObjectFilter:
    """Filters the measured frames of one camera, in order. All fields are saved in the checkpoint."""

    history_px: list[np.ndarray] = field(default_factory=list)  # (N, 2): the detected points of each recent frame
    known_objects: list[FixedObject] = field(default_factory=list)

    def filter_frame(self, analysis: FrameAnalysis, lookahead: Sequence[FrameAnalysis], travel: str) -> FrameAnalysis:
        """Return `analysis` without its fixed polylines. `lookahead` has later frames; `travel` is `Rig.travel`."""
        self.known_objects = [
            FixedObject(tracked_object.points_px, tracked_object.age_frames + 1)
            for tracked_object in self.known_objects
            if tracked_object.age_frames < MEMORY_FRAME_COUNT
        ]
        cracks = []
        if analysis.cracks:
            other_frames_px = [*self.history_px, *map(_collect_points, lookahead)]
            is_fixed = iter(self._detect_fixed_polylines(analysis, other_frames_px, travel))
            for crack, crop in analysis.cracks:
                if road_polylines := tuple(polyline for polyline in crack.polylines if not next(is_fixed)):
                    cracks.append((replace(crack, polylines=road_polylines), crop))
        self.history_px = [*self.history_px, _collect_points(analysis)][-HISTORY_FRAME_COUNT:]
        return replace(analysis, cracks=tuple(cracks))

    def format_warning(self) -> str | None:
        if not self.known_objects:
            return None
        x_px, y_px = self.known_objects[0].points_px.mean(axis=0)
        return (
            f"an object is fixed in the image near x={x_px:.0f}, y={y_px:.0f} px, and is not counted as a crack; "
            "clean the lens and check for a cable in view"
        )

    def _detect_fixed_polylines(
        self, analysis: FrameAnalysis, other_frames_px: list[np.ndarray], travel: str
    ) -> list[bool]:
        """Return whether each polyline matches a known object or enough other frames, and update the known objects."""
        cracks = [crack for crack, _ in analysis.cracks]
        polylines = [polyline for crack in cracks for polyline in crack.polylines]
        matcher = _PositionMatcher(polylines, analysis.image_shape, travel)
        is_fixed = np.zeros(len(polylines), bool)
        for index, tracked_object in enumerate(self.known_objects):
            if (is_match := matcher.measure_isolation(tracked_object.points_px) > 0).any():
                self.known_objects[index] = FixedObject(tracked_object.points_px)
                is_fixed |= is_match

        min_count = max(MIN_MATCHING_FRAME_COUNT, MIN_MATCHING_FRAME_FRACTION * len(other_frames_px))
        cracked_frames_px = [points_px for points_px in other_frames_px if len(points_px)]
        if len(cracked_frames_px) >= min_count and not is_fixed.all():
            shape = analysis.image_shape
            crack_mask = [_could_be_fixed(crack, shape, travel, cracked_frames_px, min_count) for crack in cracks]
            is_candidate = np.repeat(crack_mask, [len(crack.polylines) for crack in cracks])
            isolations = np.array([matcher.measure_isolation(points, is_candidate) for points in cracked_frames_px])
            is_match = (isolations > 0).sum(axis=0) >= min_count
            is_isolated = (isolations > MIN_ISOLATION_FRACTION).sum(axis=0) >= min_count
            is_new = ~is_fixed & _reject_chance_matches(cracks, is_match, is_isolated, matcher.shift_length_px)
            self.known_objects += [FixedObject(polylines[index][:, :2]) for index in np.flatnonzero(is_new)]
            self.known_objects = self.known_objects[-MAX_KNOWN_OBJECT_COUNT:]
            is_fixed |= is_new
        return is_fixed.tolist()


class _PositionMatcher:
    """Tests whether each polyline of one frame lies at the same pixels as the points of another."""

    def __init__(self, polylines: list[np.ndarray], image_shape: tuple[int, int], travel: str) -> None:
        sample_positions = np.linspace(0, 1, MAX_SAMPLE_COUNT)
        samples_px = np.array([line[np.rint(sample_positions * (len(line) - 1)).astype(int), :2] for line in polylines])
        axis = 1 if travel in ("up", "down") else 0
        length_px = image_shape[1 - axis]
        self.shift_length_px = min(CONTROL_SHIFT_FRACTION * max(image_shape), length_px / 2)
        shift_px = np.eye(2)[axis] * self.shift_length_px
        self._samples_px = samples_px  # (polyline_count, MAX_SAMPLE_COUNT, 2)
        self._controls_px = np.concatenate([samples_px + shift_px, samples_px - shift_px], axis=1)
        control_coordinates_px = self._controls_px[..., axis]
        self._is_control_visible = (control_coordinates_px >= 0) & (control_coordinates_px < length_px)
        self._tolerance_px = SWAY_TOLERANCE_FRACTION * max(image_shape)

    def measure_isolation(self, points_px: np.ndarray, is_candidate: np.ndarray | None = None) -> np.ndarray:
        """Return each polyline's mean control distance as a fraction of the shift, or 0 if it does not match.

        `is_candidate` is a mask of the polylines to test. The default is all.
        """
        isolations = np.zeros(len(self._samples_px))
        rows = slice(None) if is_candidate is None else is_candidate
        distances_px = np.full(self._samples_px.shape[:-1], np.inf)
        distances_px[rows] = _compute_distances(self._samples_px[rows], points_px)
        is_match = (distances_px < self._tolerance_px).sum(axis=1) > int(MATCHED_QUANTILE * MAX_SAMPLE_COUNT)
        if is_match.any():
            is_visible = self._is_control_visible[is_match]
            control_sums_px = (_compute_distances(self._controls_px[is_match], points_px) * is_visible).sum(axis=1)
            control_means_px = control_sums_px / np.maximum(is_visible.sum(axis=1), 1)
            mean_distances_px = np.maximum(distances_px[is_match].mean(axis=1), MIN_DISTANCE_PX)
            passes_control = control_means_px > MIN_CONTROL_RATIO * mean_distances_px
            isolations[is_match] = passes_control * control_means_px / self.shift_length_px
        return isolations


def _compute_distances(samples_px: np.ndarray, points_px: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest of `points_px`, shape (...), for samples of shape (..., 2)."""
    return find_nearest_points(samples_px.reshape(-1, 2), points_px)[1].reshape(samples_px.shape[:-1])


def _could_be_fixed(
    crack: Crack, image_shape: tuple[int, int], travel: str, frames_px: list[np.ndarray], min_count: float
) -> bool:
    """Return False for a large network if few of a sample of its polylines match `min_count` of `frames_px`."""
    if len(crack.polylines) <= 2 * NETWORK_SAMPLE_COUNT:
        return True
    sample_stride = len(crack.polylines) // NETWORK_SAMPLE_COUNT
    matcher = _PositionMatcher(list(crack.polylines[::sample_stride]), image_shape, travel)
    match_counts = np.sum([matcher.measure_isolation(points_px) > 0 for points_px in frames_px], axis=0)
    return bool(np.mean(match_counts >= min_count) > MIN_FIXED_NETWORK_FRACTION / 2)


def _reject_chance_matches(
    cracks: Sequence[Crack], is_match: np.ndarray, is_isolated: np.ndarray, min_length_px: float
) -> np.ndarray:
    """Return `is_match` without the matches that road cracks cause. Both masks are over the polylines of `cracks`.

    A longitudinal crack often passes through the pixels of a short polyline, so matches of under `min_length_px` in a
    crack must be isolated. Some edges of block or alligator cracking recur, especially if a cell divides the step.
    """
    split_indices = np.cumsum([len(crack.polylines) for crack in cracks[:-1]], dtype=int)
    masks = np.split(is_match.copy(), split_indices)
    for crack, mask, isolated_mask in zip(cracks, masks, np.split(is_isolated, split_indices), strict=True):
        if sum(compute_edge_lengths(polyline).sum() for polyline in compress(crack.polylines, mask)) < min_length_px:
            mask[:] = isolated_mask
        is_partial_match = 0 < mask.mean() < MIN_FIXED_NETWORK_FRACTION
        if is_partial_match and classify_crack(crack.polylines, in_mm=False).type in ("block", "alligator"):
            mask[:] = False
    return np.concatenate(masks)


def _collect_points(analysis: FrameAnalysis) -> np.ndarray:
    """Return the (x, y) points, shape (N, 2), of all cracks of a frame, subsampled to bound the checkpoint."""
    polylines = [polyline for crack, _ in analysis.cracks for polyline in crack.polylines]
    points_px = np.concatenate([np.zeros((0, 3)), *polylines])[:, :2]
    return points_px[:: 1 + len(points_px) // MAX_FRAME_POINT_COUNT].astype(np.float32)
