"""Recovery of sub-second times from timestamps that were truncated to whole seconds."""

import numpy as np

from edge.importer.clip import SECOND_NS

MIN_INTERVAL_FIT_COUNT = 8
MIN_INTERVAL_FIT_DURATION_S = 10  # A shorter burst can fit a constant interval spuriously.
INTERVAL_FIT_TOLERANCE_S = 0.1  # A timer's jitter, and the error of the fit.
PAUSE_INTERVAL_RATIO = 2.0  # A longer interval than this times the median, plus one second, starts a new burst.
SPREAD_UNCERTAINTY_S = 0.5
MIN_INTERVAL_NS = 10**6  # The resolution of the times in a recording's track.


def make_times_increasing(times_ns: np.ndarray) -> np.ndarray:
    """Round sorted times to `MIN_INTERVAL_NS`, and delay equal times so that no two are the same."""
    ticks = (times_ns + MIN_INTERVAL_NS // 2) // MIN_INTERVAL_NS
    indices = np.arange(len(ticks))
    return (np.maximum.accumulate(ticks - indices) + indices) * MIN_INTERVAL_NS


def spread_whole_seconds(times_ns: np.ndarray) -> tuple[np.ndarray, float]:
    """Return an estimate of each sorted, truncated time within its second, and the largest uncertainty in seconds."""
    seconds = (times_ns - times_ns[0]) / SECOND_NS
    intervals_s = np.diff(seconds)
    pause_s = PAUSE_INTERVAL_RATIO * np.median(intervals_s) + 1 if len(intervals_s) else 0
    estimates_s = []
    uncertainty_s = 0.0
    for burst_s in np.split(seconds, np.flatnonzero(intervals_s > pause_s) + 1):
        fitted_s = _fit_constant_interval(burst_s)
        estimates_s.append(_space_times_evenly(burst_s) if fitted_s is None else fitted_s)
        # Only a timer whose phase moves through the second reveals the fractions.
        is_precise = fitted_s is not None and np.ptp(fitted_s - burst_s) > 1 - 2 * INTERVAL_FIT_TOLERANCE_S
        uncertainty_s = max(uncertainty_s, INTERVAL_FIT_TOLERANCE_S if is_precise else SPREAD_UNCERTAINTY_S)
    return times_ns[0] + np.round(np.concatenate(estimates_s) * SECOND_NS).astype(np.int64), uncertainty_s


def _fit_constant_interval(seconds: np.ndarray) -> np.ndarray | None:
    """Return the times of an interval timer that truncate to `seconds`, or None if there is no such timer."""
    if len(seconds) < MIN_INTERVAL_FIT_COUNT or seconds[-1] - seconds[0] < MIN_INTERVAL_FIT_DURATION_S:
        return None
    indices = np.arange(len(seconds))
    fitted_s = np.polyval(np.polyfit(indices, seconds + 0.5, 1), indices)
    return fitted_s if np.abs(fitted_s - seconds - 0.5).max() <= 0.5 + INTERVAL_FIT_TOLERANCE_S else None


def _space_times_evenly(seconds: np.ndarray) -> np.ndarray:
    """Space the times of each second evenly. A burst can start or end within a second, at its neighbor's rate."""
    values, first_indices, counts = np.unique(seconds, return_index=True, return_counts=True)
    slot_counts = counts.copy()
    skipped_slot_counts = np.zeros_like(counts)
    if len(values) > 1 and values[1] - values[0] == 1:
        slot_counts[0] = max(counts[:2])
        skipped_slot_counts[0] = slot_counts[0] - counts[0]
    if len(values) > 1 and values[-1] - values[-2] == 1:
        slot_counts[-1] = max(counts[-2:])
    slots = np.arange(len(seconds)) + np.repeat(skipped_slot_counts - first_indices, counts)
    return seconds + (slots + 0.5) / np.repeat(slot_counts, counts)
