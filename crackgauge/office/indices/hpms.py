"""The cracking percent of FHWA's Highway Performance Monitoring System (HPMS) for asphalt."""

import numpy as np

from crackgauge.office.indices.constants import IndexConstants
from crackgauge.office.indices.zones import WHEEL_PATH_INDICES, compute_zone_coverage, compute_zone_fractions
from crackgauge.office.roads import intervals
from crackgauge.office.sections import Columns, RoadSections, divide_or_nan

MIN_WHEEL_PATH_FRACTION = 0.5  # A chunk is in a wheel path if at least this fraction of it is.


def compute_cracking_pct(sections: RoadSections, constants: IndexConstants) -> Columns:
    """Return `hpms_cracking_pct` rounded to an integer, and `null_reason`, which explains each NaN in it."""
    chunks = sections.chunks
    totals = sections.totals
    is_fatigue = chunks.has_type(*constants.hpms.crack_types)
    cracked_m = np.zeros(chunks.section_count)
    for fractions in compute_zone_fractions(sections, constants.zones).T[WHEEL_PATH_INDICES]:
        mask = is_fatigue & (fractions >= MIN_WHEEL_PATH_FRACTION)
        cracked_intervals = intervals.merge_intervals(np.column_stack([chunks.from_m[mask], chunks.to_m[mask]]))
        cracked_m += intervals.sum_lengths_by_bin(cracked_intervals, sections.layout.edges_m)
    cracking_pct = 100 * divide_or_nan(cracked_m * constants.hpms.wheel_path_width_m, totals["lane_m2"])

    min_observed_pct = constants.hpms.min_wheel_path_seen_pct
    observed_pct = compute_zone_coverage(sections, constants.zones).observed_pct[:, WHEEL_PATH_INDICES].min(axis=1)
    null_reason = totals["null_reason"].copy()
    null_reason[totals["has_evidence"] & (observed_pct < min_observed_pct)] = (
        f"under {min_observed_pct:g}% of a wheel path seen"
    )
    is_valid = totals["has_evidence"] & (observed_pct >= min_observed_pct)
    return {"hpms_cracking_pct": np.where(is_valid, np.floor(cracking_pct + 0.5), np.nan), "null_reason": null_reason}
