"""Estimation of a camera clock's error, by matching the road's speed in the images to the speed along the track."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from edge.importer.clip import SECOND_NS, Clip
from edge.importer.track import Track

MIN_WINDOW_COUNT = 8
MAX_WINDOW_COUNT = 200
WINDOW_TO_UNCERTAINTY_RATIO = 10  # A window must be much longer than the error of its two timestamps.
COARSE_STEP_S = 0.1
FINE_STEP_S = 0.005
CHUNK_SIZE = 2048  # of candidate start times; bounds memory
MIN_OVERLAP_FRACTION = 0.7  # of the windows, which must lie within the track
MAX_UNEXPLAINED_VARIANCE = 0.15  # as a fraction of the variance of the image speeds
MAX_UNEXPLAINED_VARIANCE_IN_RANGE = 0.4  # A spurious match is less likely in a range of a few seconds.
MIN_SIDELOBE_DISTANCE_S = 3.0
MIN_SIDELOBE_ERROR_RATIO = 2.0  # of the errors beyond `MIN_SIDELOBE_DISTANCE_S` to the minimum error
CONFIDENCE_SAMPLE_COUNT = 30  # With n windows, errors below (1 + this / n) times the minimum are plausible.


@dataclass(frozen=True)
class Alignment:
    start_s: float  # The time of the clip's first frame, since the start of the track.
    uncertainty_s: float


@dataclass(frozen=True)
class _SpeedWindows:
    """Intervals of a clip, in seconds since its first frame. Each array has shape (window_count,)."""

    starts_s: np.ndarray
    ends_s: np.ndarray
    speeds_px_s: np.ndarray


def _merge_steps(clip: Clip) -> _SpeedWindows:
    """Join consecutive steps into windows, which average the noise of the track."""
    times_s = (clip.camera_times_ns - clip.camera_times_ns[0]) / SECOND_NS
    measured_s = sum(times_s[step.to_index] - times_s[step.from_index] for step in clip.steps)
    min_duration_s = max(measured_s / MAX_WINDOW_COUNT, WINDOW_TO_UNCERTAINTY_RATIO * clip.frame_uncertainty_s, 1e-3)
    windows = []
    start_index = end_index = -1
    distance_px = 0.0
    for step in clip.steps:
        if step.from_index != end_index:
            start_index = step.from_index
            distance_px = 0.0
        end_index = step.to_index
        distance_px += step.distance_px
        duration_s = times_s[end_index] - times_s[start_index]
        if duration_s >= min_duration_s:
            windows.append((times_s[start_index], times_s[end_index], distance_px / duration_s))
            end_index = -1
    return _SpeedWindows(*np.array(windows).reshape(-1, 3).T)


def _compute_errors(windows: _SpeedWindows, track: Track, candidates_s: np.ndarray) -> np.ndarray:
    """Return, for each candidate start time, the fraction of the image speeds' variance that is unexplained."""
    get_distance_m = PchipInterpolator(track.times_s, track.distances_m, extrapolate=False)
    errors = []
    for chunk_s in np.array_split(candidates_s[:, None], len(candidates_s) // CHUNK_SIZE + 1):
        distances_m = get_distance_m(chunk_s + windows.ends_s) - get_distance_m(chunk_s + windows.starts_s)
        is_inside = np.isfinite(distances_m)
        track_speeds = np.where(is_inside, distances_m / (windows.ends_s - windows.starts_s), 0.0)
        image_speeds = is_inside * windows.speeds_px_s
        counts = np.maximum(is_inside.sum(axis=1), 1)
        image_squares = (image_speeds**2).sum(axis=1)
        # The least-squares fit of the unknown scale, in pixels per meter.
        explained_squares = (track_speeds * image_speeds).sum(axis=1) ** 2 / np.maximum(
            (track_speeds**2).sum(axis=1), 1e-9
        )
        total_squares = np.maximum(image_squares - image_speeds.sum(axis=1) ** 2 / counts, 1e-9)
        has_overlap = counts >= MIN_OVERLAP_FRACTION * len(windows.starts_s)
        errors.append(
            np.where(has_overlap, np.maximum(image_squares - explained_squares, 1e-9) / total_squares, np.inf)
        )
    return np.concatenate(errors)


def _list_candidates(clip_duration_s: float, track: Track) -> np.ndarray:
    """Return start times at which the clip overlaps the track. The pauses of a track of several days are omitted."""
    minutes = np.unique(track.times_s // 60)
    lead_minutes = np.arange(-np.ceil((1 - MIN_OVERLAP_FRACTION) * min(clip_duration_s, 3600) / 60), 1)
    minutes = np.unique(minutes[:, None] + lead_minutes)
    return (60 * minutes[:, None] + np.arange(0, 60, COARSE_STEP_S)).ravel()


def align_by_motion(clip: Clip, track: Track, range_s: tuple[float, float] | None = None) -> Alignment | None:
    """Search `range_s`, or the entire track, for the clip's start. Return None unless exactly one time matches.

    There is no match at a constant speed, or if too few consecutive frames overlap.
    """
    windows = _merge_steps(clip)
    window_count = len(windows.starts_s)
    if window_count < MIN_WINDOW_COUNT or len(track.fixes) == 1:
        return None
    candidates_s = np.arange(*range_s, COARSE_STEP_S) if range_s else _list_candidates(windows.ends_s[-1], track)
    errors = _compute_errors(windows, track, candidates_s)
    best_index = errors.argmin()
    plausible_ratio = 1 + CONFIDENCE_SAMPLE_COUNT / window_count
    distances_s = np.abs(candidates_s - candidates_s[best_index])
    min_sidelobe_error = errors[distances_s > MIN_SIDELOBE_DISTANCE_S].min(initial=np.inf)
    is_at_limit = best_index in (0, len(errors) - 1)
    if is_at_limit or min_sidelobe_error <= max(MIN_SIDELOBE_ERROR_RATIO, plausible_ratio) * errors[best_index]:
        return None

    fine_candidates_s = candidates_s[best_index] + np.arange(
        -MIN_SIDELOBE_DISTANCE_S, MIN_SIDELOBE_DISTANCE_S, FINE_STEP_S
    )
    fine_errors = _compute_errors(windows, track, fine_candidates_s)
    min_error = fine_errors.min()
    if min_error > (MAX_UNEXPLAINED_VARIANCE_IN_RANGE if range_s else MAX_UNEXPLAINED_VARIANCE):
        return None
    start_s = fine_candidates_s[fine_errors.argmin()]
    uncertainty_s = np.abs(fine_candidates_s[fine_errors <= plausible_ratio * min_error] - start_s).max()
    return Alignment(float(start_s), max(float(uncertainty_s), FINE_STEP_S))
