"""The user's filters and aggregation options."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from crackgauge.office.crack_table import CrackTable
from crackgauge.office.roads.measures import METERS_PER_UNIT
from crackgauge.office.units import format_width
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.errors import SetupError
from crackgauge_core.timestamps import to_utc_datetime
from edge.store.reader import Survey

DEFAULT_SECTION_M_BY_UNITS = {"metric": 100.0, "us": 0.1 * METERS_PER_UNIT["mi"]}
MIN_SECTION_M = 1
MAX_LANE_WIDTH_M = 20
_MAX_LISTED_NAME_COUNT = 20


@dataclass(frozen=True)
class Selection:
    """An empty tuple or None disables the corresponding filter."""

    surveys: tuple[str, ...] = ()
    since: date | None = None  # UTC and inclusive, as is `until`. A survey that overlaps the range is included.
    until: date | None = None
    route_names: tuple[str, ...] = ()
    lanes: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    min_width_mm: float | None = None
    max_width_mm: float | None = None
    section_m: float | None = None  # None selects the default of the output format.
    section_table_path: Path | None = None
    seal_width_mm: tuple[float, float] = (3.0, 25.0)
    lane_width_m: float = 3.5  # For surveys that recorded no lane width.
    standard: str | None = None
    routes: Path | None = None
    route_field: str | None = None
    route_layer: str | None = None
    measure_fields: tuple[str, str] | None = None
    measure_unit: str | None = None  # A key of `METERS_PER_UNIT`; None infers it.
    units: str = "metric"  # Or "us". Applies to the output only.
    index_constants_path: Path | None = None
    prices_path: Path | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        if unknown_types := set(self.types) - set(CRACK_TYPES):
            raise SetupError(f"--type {unknown_types.pop()} is not one of the types {', '.join(CRACK_TYPES)}")
        if self.section_m is not None and not MIN_SECTION_M <= self.section_m < np.inf:
            raise SetupError(f"--section-m is {self.section_m:g}; expected a length of at least {MIN_SECTION_M} m")
        if self.budget is not None and not (self.prices_path and 0 <= self.budget < np.inf):
            raise SetupError(f"--budget is {self.budget:g}; expected an amount of at least 0, together with --prices")
        if self.since and self.until and self.since > self.until:
            raise SetupError(f"--since {self.since} is after --until {self.until}")
        if self.route_field and not self.routes:
            raise SetupError("--route-field names a property in --routes. To select a route by name, use --route")
        if not self.routes and (
            self.route_layer or self.measure_fields or self.measure_unit or self.section_table_path
        ):
            raise SetupError("--route-layer, --measure-fields, --measure-unit and --sections require --routes")
        if not 0 < self.lane_width_m <= MAX_LANE_WIDTH_M:
            raise SetupError(f"--lane-width-m is {self.lane_width_m:g}; expected over 0 and up to {MAX_LANE_WIDTH_M}")
        _validate_width_range("--seal-width-mm", *self.seal_width_mm)
        _validate_width_range("--min-width-mm and --max-width-mm", self.min_width_mm or 0, self.max_width_mm)

    @property
    def effective_section_m(self) -> float:
        """`section_m`, or the default for exports."""
        return self.section_m or DEFAULT_SECTION_M_BY_UNITS[self.units]

    def validate_names(self, survey_ids: Sequence[str], route_names: Sequence[str], lanes: Sequence[str]) -> None:
        """Raise `SetupError` if a selected survey, route or lane does not exist."""
        _require_names("survey", self.surveys, survey_ids)
        _require_names("route", self.route_names, route_names)
        _require_names("lane", self.lanes, lanes)

    def validate_output_path(self, output_path: Path) -> None:
        """Raise `SetupError` if writing `output_path` would overwrite one of the input files."""
        input_paths = (self.routes, self.section_table_path, self.prices_path, self.index_constants_path)
        if output_path.exists() and any(path and output_path.samefile(path) for path in input_paths):
            raise SetupError(f"{output_path} is also an input of this command; export to another path")

    def includes_survey(self, survey: Survey) -> bool:
        if self.surveys and survey.id not in self.surveys:
            return False
        progress = survey.drive.progress
        if progress.started_ns is None:
            return not (self.since or self.until)
        start_time = to_utc_datetime(progress.started_ns)
        end_time = to_utc_datetime(progress.ended_ns or progress.started_ns)
        return (self.since or date.min) <= end_time.date() and start_time.date() <= (self.until or date.max)

    def includes_road(self, route_name: str, lane: str) -> bool:
        return (not self.route_names or route_name in self.route_names) and (not self.lanes or lane in self.lanes)

    def filter_cracks(self, cracks: CrackTable) -> np.ndarray:
        """Return a boolean mask of the cracks that pass the type and width filters."""
        mask = np.isin(cracks.type, [CRACK_TYPES.index(name) for name in self.types or CRACK_TYPES])
        if self.min_width_mm is not None:
            mask &= cracks.width_mean_mm >= self.min_width_mm
        if self.max_width_mm is not None:
            mask &= cracks.width_mean_mm <= self.max_width_mm
        return mask

    @property
    def filters(self) -> list[str]:
        """A description of each active filter, for a page header."""
        name_filters = {"surveys": self.surveys, "routes": self.route_names, "lanes": self.lanes, "types": self.types}
        date_filters = {"since": self.since, "until": self.until}
        width_filters = {"at least": self.min_width_mm, "at most": self.max_width_mm}
        return [
            *(f"{label} {', '.join(names)}" for label, names in name_filters.items() if names),
            *(f"{label} {limit}" for label, limit in date_filters.items() if limit),
            *(
                f"{label} {format_width(limit, self.units)} wide"
                for label, limit in width_filters.items()
                if limit is not None
            ),
        ]


def _validate_width_range(option_names: str, min_mm: float, max_mm: float | None) -> None:
    upper_limit_mm = np.inf if max_mm is None else max_mm
    if not 0 <= min_mm <= upper_limit_mm:  # Also rejects NaN.
        raise SetupError(f"{option_names}: {min_mm:g} to {upper_limit_mm:g} mm is invalid; expected 0 <= min <= max")


def _require_names(kind: str, requested_names: Iterable[str], available_names: Sequence[str]) -> None:
    for name in requested_names:
        if name not in available_names:
            listing = ", ".join(available_names[-_MAX_LISTED_NAME_COUNT:]) or "none"
            raise SetupError(f"there is no {kind} {name}; there are {len(available_names)}: {listing}")
