"""Formats a survey's cracks as a text table."""

from collections.abc import Iterable, Iterator

from crackgauge.office.grading import Standard
from edge.store.records import StoredCrack

ROW_FORMAT = "{:>10}  {:<12}  {:<14}  {:>8}  {:>16}  {:>9}"


def format_crack_rows(cracks: Iterable[StoredCrack], standard: Standard) -> Iterator[str]:
    """Yield a header, then one row per crack segment in chainage order. The survey must have a scale."""
    yield ROW_FORMAT.format("chainage", "type", "severity", "length", "mean width", "max width")
    for crack in sorted(cracks, key=lambda crack: crack.chainage_m):
        grade = standard.grade_crack(
            crack.type,
            crack.width_mean_mm,
            crack.length_mm,
            crack.area_m2,
            crack.fragment_mm,
            crack.width_uncertainty_mm,
        )
        row = ROW_FORMAT.format(
            f"{crack.chainage_m:.1f} m",
            crack.type,
            grade.severity_range or grade.severity or "-",
            f"{(crack.length_mm or 0) / 1e3:.2f} m",
            f"{crack.width_mean_mm:.1f} ± {crack.width_uncertainty_mm:.1f} mm",
            f"{crack.width_max_mm:.1f} mm",
        )
        yield f"{row}  continued" if crack.segment else row
