"""Severity and damaged area from a grading standard, which is applied when results are read."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from crackgauge.office.estimates import compute_range_probability
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.yaml_config import Settings, read_settings

STANDARDS_DIRECTORY = Path(__file__).with_name("standards")
DEFAULT_STANDARD_NAME = "default"
LINEAR_TYPES = ("transverse", "longitudinal")
NETWORK_TYPES = ("block", "alligator")
_THRESHOLD_KEYS = (
    "linear_by_width",
    *(f"{name}_by_{size}" for name in NETWORK_TYPES for size in ("width", "fragment")),
)


class SeverityThreshold(Settings):
    """The severity of sizes between the previous threshold's limit and this one's. The last has no limit."""

    severity: str
    up_to_mm: PositiveFloat | None = None  # Inclusive upper limit.
    under_mm: PositiveFloat | None = None  # Exclusive upper limit.

    @model_validator(mode="after")
    def _validate_single_limit(self) -> "SeverityThreshold":
        if self.up_to_mm and self.under_mm:
            raise ValueError("set up_to_mm or under_mm, not both")
        return self

    @property
    def max_size_mm(self) -> float:
        """The inclusive upper limit."""
        if self.under_mm:
            return float(np.nextafter(self.under_mm, 0))
        return self.up_to_mm or np.inf


@dataclass(frozen=True)
class Grade:
    severity: str | None  # None if the crack is ungraded, or if its width uncertainty allows a worse severity.
    damaged_area_m2: float | None
    severity_range: str | None = None  # For example "light to heavy", if the width uncertainty spans a limit.


class Grades(NamedTuple):
    """The fields of `Grade` as arrays. A severity is an index into `Standard.severities`, or their count for None."""

    severity: np.ndarray
    min_severity: np.ndarray  # The lowest and the highest severity within the width uncertainty.
    max_severity: np.ndarray
    damaged_area_m2: np.ndarray  # NaN if unknown.


class Standard(Settings):
    """The contents of a standard's YAML file. The field names are its keys."""

    name: str
    source: str = ""
    severities: tuple[str, ...] = Field(min_length=1)  # In ascending severity.
    band_m: PositiveFloat = Field(le=10)  # A linear crack's damaged area is its length times this width.
    linear_by_width: tuple[SeverityThreshold, ...] = ()
    block_by_fragment: tuple[SeverityThreshold, ...] = ()
    block_by_width: tuple[SeverityThreshold, ...] = ()
    alligator_by_fragment: tuple[SeverityThreshold, ...] = ()
    alligator_by_width: tuple[SeverityThreshold, ...] = ()

    @model_validator(mode="after")
    def _validate_thresholds(self) -> "Standard":
        if len(set(self.severities)) < len(self.severities):
            raise ValueError(f"severities: {', '.join(self.severities)} contains a duplicate name")
        for name in NETWORK_TYPES:
            if getattr(self, f"{name}_by_width") and getattr(self, f"{name}_by_fragment"):
                raise ValueError(f"set {name}_by_width or {name}_by_fragment, not both")
        for key in _THRESHOLD_KEYS:
            thresholds: tuple[SeverityThreshold, ...] = getattr(self, key)
            for threshold in thresholds:
                if threshold.severity not in self.severities:
                    raise ValueError(f"{key}: {threshold.severity} is not one of the severities")
            if any(lower.max_size_mm >= upper.max_size_mm for lower, upper in pairwise(thresholds)):
                raise ValueError(f"{key}: each threshold except the last needs a limit above the previous limit")
            if thresholds and thresholds[-1].max_size_mm < np.inf:
                raise ValueError(f"{key}: the last threshold covers all larger sizes; remove its limit")
        return self

    def _get_thresholds(self, type_name: str) -> tuple[tuple[SeverityThreshold, ...], bool]:
        """Return the thresholds of a crack type, and whether they apply to its width instead of its fragment size."""
        width_thresholds = getattr(self, "linear_by_width" if type_name in LINEAR_TYPES else f"{type_name}_by_width")
        return width_thresholds or getattr(self, f"{type_name}_by_fragment", ()), bool(width_thresholds)

    def _look_up_severities(self, types: np.ndarray, width_mm: np.ndarray, fragment_mm: np.ndarray) -> np.ndarray:
        """Return the severity indices of exact sizes."""
        ungraded_index = len(self.severities)
        severities = np.full(len(types), ungraded_index, np.int16)
        for type_index, type_name in enumerate(CRACK_TYPES):
            thresholds, is_by_width = self._get_thresholds(type_name)
            rows = np.flatnonzero(types == type_index)
            indices = np.array(
                [*(self.severities.index(threshold.severity) for threshold in thresholds), ungraded_index]
            )
            limits_mm = [threshold.max_size_mm for threshold in thresholds]  # NaN sorts after every limit.
            severities[rows] = indices[np.searchsorted(limits_mm, (width_mm if is_by_width else fragment_mm)[rows])]
        return severities

    def compute_probabilities(
        self, types: np.ndarray, width_mm: np.ndarray, width_uncertainty_mm: np.ndarray, fragment_mm: np.ndarray
    ) -> np.ndarray:
        """Return the probability of each severity, shape (severity_count + 1, crack_count), with ungraded last.

        `types` holds indices into `CRACK_TYPES`. An unknown size is NaN.
        """
        probabilities = np.zeros((len(self.severities) + 1, len(types)))
        probabilities[self._look_up_severities(types, width_mm, fragment_mm), np.arange(len(types))] = 1
        for type_index, type_name in enumerate(CRACK_TYPES):
            thresholds, is_by_width = self._get_thresholds(type_name)
            rows = np.flatnonzero((types == type_index) & (width_uncertainty_mm > 0) & ~np.isnan(width_mm))
            if not is_by_width or not len(rows):
                continue
            probabilities[:, rows] = 0
            min_mm = 0.0
            for threshold in thresholds:
                probabilities[self.severities.index(threshold.severity), rows] += compute_range_probability(
                    width_mm[rows], width_uncertainty_mm[rows], min_mm, threshold.max_size_mm
                )
                min_mm = threshold.max_size_mm
        return probabilities

    def grade_cracks(
        self,
        types: np.ndarray,
        width_mm: np.ndarray,
        length_mm: np.ndarray,
        area_m2: np.ndarray,
        fragment_mm: np.ndarray,
        width_uncertainty_mm: np.ndarray,
    ) -> Grades:
        """Grade cracks by their mean widths. All arguments have shape (crack_count,), as in `compute_probabilities`."""
        ungraded_index = len(self.severities)
        measured_severity = self._look_up_severities(types, width_mm, fragment_mm)
        is_possible = self.compute_probabilities(types, width_mm, width_uncertainty_mm, fragment_mm) > 0
        min_severity = is_possible.argmax(axis=0).astype(np.int16)
        max_severity = (ungraded_index - is_possible[::-1].argmax(axis=0)).astype(np.int16)
        is_linear = np.isin(types, [CRACK_TYPES.index(name) for name in LINEAR_TYPES])
        return Grades(
            severity=np.where(measured_severity == max_severity, measured_severity, ungraded_index),
            min_severity=min_severity,
            max_severity=max_severity,
            damaged_area_m2=np.where(is_linear, length_mm / 1000 * self.band_m, area_m2),
        )

    def grade_crack(
        self,
        crack_type: str,
        width_mm: float | None,
        length_mm: float | None,
        area_m2: float | None = None,
        fragment_mm: float | None = None,
        width_uncertainty_mm: float | None = None,
    ) -> Grade:
        """Grade one crack by its mean width. Without a scale, the sizes and all fields of the result are None."""
        sizes = np.array([[width_mm], [length_mm], [area_m2], [fragment_mm], [width_uncertainty_mm]], float)
        grades = self.grade_cracks(np.array([CRACK_TYPES.index(crack_type)]), *sizes)
        (damaged_area_m2,) = grades.damaged_area_m2.tolist()
        return Grade(
            severity=[*self.severities, None][grades.severity[0]],
            damaged_area_m2=None if np.isnan(damaged_area_m2) else damaged_area_m2,
            severity_range=self.format_severity_ranges(grades.min_severity, grades.max_severity)[0],
        )

    def format_severity_ranges(self, min_severity: np.ndarray, max_severity: np.ndarray) -> np.ndarray:
        """Return labels such as "light to heavy", with None where both indices are equal."""
        names = [*self.severities, None]
        labels = [[None if first == last else f"{first} to {last}" for last in names] for first in names]
        return np.array(labels, object)[min_severity, max_severity]


def list_builtin_standards() -> list[str]:
    return sorted(path.stem for path in STANDARDS_DIRECTORY.glob("*.yaml"))


def load_standard(name_or_path: str | Path | None = None) -> Standard:
    """Load a built-in standard by its case-insensitive name, or a custom one by its path."""
    requested_name = str(name_or_path or DEFAULT_STANDARD_NAME)
    builtin_names = list_builtin_standards()
    if requested_name.lower() in builtin_names:
        return read_settings(Standard, STANDARDS_DIRECTORY / f"{requested_name.lower()}.yaml")
    if not Path(requested_name).exists():
        raise SetupError(f"{requested_name} is neither a file nor one of the standards {', '.join(builtin_names)}")
    return read_settings(Standard, Path(requested_name))
