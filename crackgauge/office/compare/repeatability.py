"""Agreement of the two sides of a comparison. For two passes of one day, it is the system's repeatability."""

from dataclasses import dataclass

import numpy as np

from crackgauge.office.compare.changes import NOT_COMPARED, UNCHANGED
from crackgauge.office.compare.comparison import Comparison
from crackgauge.office.sections import Columns


@dataclass(frozen=True)
class Repeatability:
    """A difference is the later value minus the earlier one. A metric is None if it has too few samples."""

    compared_m: float  # of road
    crack_count: int  # compared rows
    matched_count: int
    matched_pct: float | None
    changed_length_pct: float | None  # of the compared crack length: new, grown or gone
    length_bias_pct: float | None  # the difference in total crack length, of its mean
    section_count: int  # compared sections that have a crack
    section_length_sd_pct: float | None  # of one pass's crack length in a section, of the mean section's length
    width_bias_mm: float | None
    width_sd_mm: float | None  # of the differences in a crack's mean width


def compute_repeatability(comparison: Comparison, sections: Columns) -> Repeatability:
    """`sections` is the result of `compute_section_changes`."""
    changes = comparison.changes.select_rows(comparison.changes.change != NOT_COMPARED)
    matched_count = int(((changes.before_row >= 0) & (changes.after_row >= 0)).sum())
    lengths_m = np.maximum(changes.before_length_m, changes.after_length_m)
    width_changes_mm = changes.width_change_mm[~np.isnan(changes.width_change_mm)]

    mean_lengths_m = (sections["before_m"] + sections["after_m"]) / 2
    is_cracked = mean_lengths_m > 0
    differences_m = sections["change_m"][is_cracked]
    mean_lengths_m = mean_lengths_m[is_cracked]
    # Dahlberg's formula: a difference of two passes has twice the variance of one pass.
    section_sd_m = np.sqrt((differences_m**2).mean() / 2) if len(differences_m) > 1 else None
    return Repeatability(
        compared_m=float(sections["compared_m"].sum()),
        crack_count=len(changes),
        matched_count=matched_count,
        matched_pct=_compute_percentage(matched_count, len(changes)),
        changed_length_pct=_compute_percentage(lengths_m[changes.change != UNCHANGED].sum(), lengths_m.sum()),
        length_bias_pct=_compute_percentage(differences_m.sum(), mean_lengths_m.sum()),
        section_count=len(differences_m),
        section_length_sd_pct=None
        if section_sd_m is None
        else _compute_percentage(section_sd_m, mean_lengths_m.mean()),
        width_bias_mm=float(width_changes_mm.mean()) if len(width_changes_mm) else None,
        width_sd_mm=float(width_changes_mm.std(ddof=1)) if len(width_changes_mm) > 1 else None,
    )


def _compute_percentage(part: float, total: float) -> float | None:
    return float(100 * part / total) if total else None
