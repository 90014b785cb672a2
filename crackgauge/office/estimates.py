"""Lengths that depend on an uncertain width, with their 95% uncertainty.

A bounds array has a last axis of size 3: the expected value, and the minimum and maximum values that the width
uncertainties allow. Width errors are mostly systematic (camera, rig, lighting), so bounds add linearly.
"""

import math
from collections.abc import Mapping

import numpy as np

LENGTH_RELATIVE_UNCERTAINTY = 0.05  # Of a measured length between passes; `benchmarks.repeatability` checks it.
MIN_WIDTH_UNCERTAINTY_MM = 1e-6
MAX_TWO_DIGIT_MANTISSA = 3  # An uncertainty that starts with 1 or 2 keeps two significant digits.


def compute_range_probability(
    width_mm: np.ndarray, uncertainty_mm: np.ndarray, min_mm: float, max_mm: float
) -> np.ndarray:
    """Return the probability that each true width lies from `min_mm` to `max_mm`; 0 where `width_mm` is NaN.

    The error has a parabolic density within ± `uncertainty_mm`, which approximates a normal density truncated at 95%.
    The result is therefore exactly 0 or 1 unless a limit lies within the uncertainty.
    """
    uncertainty_mm = np.fmax(uncertainty_mm, MIN_WIDTH_UNCERTAINTY_MM)

    def compute_cumulative_probability(limit_mm: float) -> np.ndarray:
        deviation = np.clip((limit_mm - width_mm) / uncertainty_mm, -1, 1)
        return 0.5 + deviation * (0.75 - 0.25 * deviation * deviation)

    below_min_probability = compute_cumulative_probability(min_mm) if min_mm > 0 else 0
    return np.nan_to_num(compute_cumulative_probability(max_mm) - below_min_probability)


def sum_bounds(group_index: np.ndarray, group_count: int, values: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Sum `values`, each included with its `probability`, by group. Return bounds of shape (group_count, 3)."""
    weights = (probability, probability >= 1, probability > 0)
    return np.column_stack([np.bincount(group_index, values * weight, group_count) for weight in weights])


def compute_uncertainty(bounds: np.ndarray) -> np.ndarray:
    """Combine the distance to the farther bound with the uncertainty of the length itself, in quadrature."""
    expected, lower_bound, upper_bound = np.moveaxis(bounds, -1, 0)
    return np.hypot(np.maximum(expected - lower_bound, upper_bound - expected), LENGTH_RELATIVE_UNCERTAINTY * expected)


def sum_estimate(sections: Mapping[str, np.ndarray], quantity_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the total and its uncertainty in metres. `quantity_name` is "crack", "seal" or "severity"."""
    bounds_m = sections[f"{quantity_name}_bounds_m"].sum(axis=0)
    return bounds_m[..., 0], compute_uncertainty(bounds_m)


def format_estimate(value: float | np.ndarray, uncertainty: float | np.ndarray) -> str:
    """Return "value ± uncertainty", both rounded to the uncertainty's last significant digit."""
    if not uncertainty > 0:
        return f"{value:,.0f}"
    decimals = -math.floor(math.log10(uncertainty / MAX_TWO_DIGIT_MANTISSA))
    return " ± ".join(f"{round(float(number), decimals):,.{max(decimals, 0)}f}" for number in (value, uncertainty))
