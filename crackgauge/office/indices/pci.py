"""The pavement condition index of ASTM D6433 for asphalt roads, from crack distresses only."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from crackgauge.office.grading import LINEAR_TYPES, Standard
from crackgauge.office.indices.constants import PciConstants
from crackgauge.office.roads import intervals
from crackgauge.office.roads.measures import METERS_PER_UNIT
from crackgauge.office.section_chunks import split_chunks
from crackgauge.office.section_coverage import sum_coverage
from crackgauge.office.sections import RoadSections, divide_or_nan
from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.csv_reader import read_csv_rows

DEFAULT_CURVES_PATH = Path(__file__).with_name("pci_curves.csv")
SEVERITY_CODES = ("L", "M", "H")
TYPES_BY_DISTRESS = {"long_trans": LINEAR_TYPES, "block": ("block",), "alligator": ("alligator",)}
SMALL_DEDUCT = 2.0
MAX_DEDUCT_COUNT = 10
MAX_Q = 7  # The chart of corrected deducts has no curve for more deducts.


class DeductCurves:
    """The deduct and corrected-deduct charts, as points with the columns `curve,severity,x,y`."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or DEFAULT_CURVES_PATH
        self._points: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for row in read_csv_rows(self._path, ("curve", "severity", "x", "y")):
            key = (row.get_text("curve"), row.get_text("severity"))
            self._points[key].append((row.get_number("x"), row.get_number("y")))

    def _get_points(self, curve: str, severity: str) -> np.ndarray:
        if (curve, severity) not in self._points:
            raise SetupError(f"{self._path} has no points for curve {curve}, severity {severity}")
        return np.array(sorted(self._points[curve, severity])).T

    def interpolate_deducts(self, distress: str, severity_code: str, density_pct: np.ndarray) -> np.ndarray:
        """Interpolate in log density. Below the chart's first point, the deduct falls linearly to 0."""
        x, y = self._get_points(distress, severity_code)
        x, y = x[x > 0], y[x > 0]
        deducts = np.interp(np.log(np.maximum(density_pct, x[0])), np.log(x), y)
        return np.minimum(deducts * np.minimum(density_pct / x[0], 1), 100)

    def correct_totals(self, total_deducts: np.ndarray, q: int) -> np.ndarray:
        return np.interp(total_deducts, *self._get_points("cdv", f"q{min(q, MAX_Q)}"))


def compute_pci(deducts: np.ndarray, curves: DeductCurves) -> np.ndarray:
    """Return the PCI of each sample unit. `deducts` has shape (unit_count, deduct_count)."""
    deducts = -np.sort(-deducts, axis=1)
    ranks = np.arange(deducts.shape[1])
    allowed_counts = np.minimum(1 + 9 / 98 * (100 - deducts[:, :1]), MAX_DEDUCT_COUNT).round(1)
    allowed_deducts = deducts * np.clip(allowed_counts - ranks, 0, 1)
    large_deduct_counts = (allowed_deducts > SMALL_DEDUCT).sum(axis=1)
    max_corrected_deducts = np.zeros(len(deducts))
    for q in range(1, large_deduct_counts.max(initial=0) + 1):
        totals = np.where(ranks < q, allowed_deducts, np.minimum(allowed_deducts, SMALL_DEDUCT)).sum(axis=1)
        max_corrected_deducts = np.maximum(
            max_corrected_deducts, curves.correct_totals(totals, q) * (q <= large_deduct_counts)
        )
    needs_correction = (deducts > SMALL_DEDUCT).sum(axis=1) > 1
    return np.maximum(100 - np.where(needs_correction, max_corrected_deducts, deducts.sum(axis=1)), 0)


def compute_unit_pci(densities_pct: dict[str, np.ndarray], curves: DeductCurves) -> np.ndarray:
    """`densities_pct` maps a distress to an array of shape (3, unit_count), for the severities in ascending order.

    By D6433-24, 9.6.2, a quantity is moved into a higher severity that is present wherever that raises the PCI.
    """

    def evaluate_densities(candidate: dict[str, np.ndarray]) -> np.ndarray:
        deducts = [
            curves.interpolate_deducts(distress, code, density_pct)
            for distress, rows in candidate.items()
            for code, density_pct in zip(SEVERITY_CODES, rows, strict=True)
        ]
        return compute_pci(np.column_stack(deducts), curves)

    densities_pct = dict(densities_pct)
    best_pci = evaluate_densities(densities_pct)
    for distress in densities_pct:
        for lower_index, higher_index in combinations(range(len(SEVERITY_CODES)), 2):
            merged_pct = densities_pct[distress].copy()
            moved_pct = merged_pct[lower_index] * (merged_pct[higher_index] > 0)
            merged_pct[higher_index] += moved_pct
            merged_pct[lower_index] -= moved_pct
            pci = evaluate_densities(densities_pct | {distress: merged_pct})
            densities_pct[distress] = np.where(pci > best_pci, merged_pct, densities_pct[distress])
            best_pci = np.maximum(pci, best_pci)
    return best_pci


def compute_section_pci(
    sections: RoadSections, constants: PciConstants, standard: Standard, curves: DeductCurves
) -> np.ndarray:
    """Divide each section into equal sample units, and return the mean of their PCIs weighted by the observed area."""
    if len(standard.severities) != len(SEVERITY_CODES):
        raise SetupError(f"pci.standard {constants.standard} has {len(standard.severities)} severities; expected 3")
    inventory = sections.inventory
    edges_m = sections.layout.edges_m
    unit_counts = np.maximum(np.round(sections.totals["seen_m2"] / constants.sample_unit_m2), 1).astype(int)
    section_index, unit_index = intervals.expand_ranges(np.zeros_like(unit_counts), unit_counts)
    unit_starts_m = edges_m[section_index] + unit_index * (np.diff(edges_m) / unit_counts)[section_index]
    unit_edges_m = np.r_[unit_starts_m, edges_m[-1]]

    observed_area_m2 = sum_coverage(inventory, sections.road, unit_edges_m)["seen_m2"]
    chunks = split_chunks(inventory, sections.road_index, unit_edges_m)
    probabilities = chunks.compute_severity_probabilities(standard)[:-1]
    densities_pct = {}
    for distress, type_names in TYPES_BY_DISTRESS.items():
        # The linear curves take feet per 100 ft², which is metres per 100 m² times the metres in a foot.
        quantity = chunks.length_m * METERS_PER_UNIT["ft"] if type_names == LINEAR_TYPES else chunks.damaged_area_m2
        quantity = quantity * chunks.has_type(*type_names)
        quantities = np.array([chunks.sum_by_section(quantity * probability) for probability in probabilities])
        densities_pct[distress] = np.nan_to_num(100 * divide_or_nan(quantities, observed_area_m2))
    unit_pci = compute_unit_pci(densities_pct, curves)
    return divide_or_nan(
        np.bincount(section_index, unit_pci * observed_area_m2), np.bincount(section_index, observed_area_m2)
    )
