"""Comparison of a survey's cracks with the ground truth of a simulated drive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from crackgauge_core.geodesy import compute_distance_m

MAX_POSITION_ERROR_M = 0.1
MAX_LENGTH_ERROR = 0.1
MAX_WIDTH_ERROR = 0.05


@dataclass(frozen=True)
class GroundTruthCrack:
    """The field names are also the keys of a recording's truth.json."""

    type: str
    length_mm: float
    width_mean_mm: float
    lon: float  # The center of the crack's bounding box in road coordinates.
    lat: float


class MeasuredCrack(Protocol):
    """The fields of a stored crack that are scored. A value is None if the survey had no scale or no position."""

    @property
    def type(self) -> str: ...
    @property
    def length_mm(self) -> float | None: ...
    @property
    def width_mean_mm(self) -> float | None: ...
    @property
    def lon(self) -> float | None: ...
    @property
    def lat(self) -> float | None: ...


@dataclass(frozen=True)
class SurveyScore:
    """Each error is the maximum over the ground truth cracks. Length and width errors are relative."""

    extra_count: int  # The number of measured cracks minus the number of ground truth cracks.
    misclassified_count: int
    position_error_m: float
    length_error: float
    width_error: float

    @property
    def passed(self) -> bool:
        return (
            self.extra_count == 0
            and self.misclassified_count == 0
            and self.position_error_m < MAX_POSITION_ERROR_M
            and self.length_error < MAX_LENGTH_ERROR
            and self.width_error < MAX_WIDTH_ERROR
        )


class _CrackErrors(NamedTuple):
    position_m: float
    length: float
    width: float
    is_misclassified: bool


_UNDETECTED = _CrackErrors(math.inf, 1.0, 1.0, False)


def _compute_errors(expected: GroundTruthCrack, actual: MeasuredCrack) -> _CrackErrors:
    return _CrackErrors(
        position_m=compute_distance_m(expected.lon, expected.lat, actual.lon or 0, actual.lat or 0),
        length=abs((actual.length_mm or 0) / expected.length_mm - 1),
        width=abs((actual.width_mean_mm or 0) / expected.width_mean_mm - 1),
        is_misclassified=actual.type != expected.type,
    )


def score_survey(ground_truth: Sequence[GroundTruthCrack], cracks: Sequence[MeasuredCrack]) -> SurveyScore:
    """Match each ground truth crack to the measured crack with the smallest sum of position and length error."""
    matches = [
        min(
            (_compute_errors(expected, actual) for actual in cracks),
            key=lambda errors: errors.position_m + errors.length,
            default=_UNDETECTED,
        )
        for expected in ground_truth
    ]
    return SurveyScore(
        extra_count=len(cracks) - len(ground_truth),
        misclassified_count=sum(errors.is_misclassified for errors in matches),
        position_error_m=max(errors.position_m for errors in matches),
        length_error=max(errors.length for errors in matches),
        width_error=max(errors.width for errors in matches),
    )
