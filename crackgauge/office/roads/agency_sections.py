"""Reader for the agency's own section table in CSV."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from crackgauge.office.roads import measures
from crackgauge.office.roads.section_layout import AgencySection
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.csv_reader import CsvRow, read_csv_rows

MAX_FILE_SIZE_MB = 64
MIN_SECTION_M = 0.01
ID_KEYS = ("section_id", "sectionid", "section", "section_name", "id")
ROUTE_KEYS = tuple(key for key in measures.NAME_KEYS if key != "id")


def read_agency_sections(path: Path, default_unit: str | None) -> dict[str, list[AgencySection]]:
    """Return each route's sections in ascending chainage. `default_unit` applies to columns that state no unit."""
    if path.stat().st_size > MAX_FILE_SIZE_MB << 20:
        raise SetupError(f"{path} exceeds {MAX_FILE_SIZE_MB} MB; remove the routes that were not surveyed")
    try:
        rows = list(read_csv_rows(path, [ROUTE_KEYS]))
        sections_by_route = _parse_rows(path, rows, default_unit)
    except InputError as error:
        raise SetupError(str(error)) from None
    for route_name, sections in sections_by_route.items():
        sections.sort()
        for section, next_section in pairwise(sections):
            if next_section.from_m < section.to_m:
                raise SetupError(
                    f"{path}: sections {section.section_id} and {next_section.section_id} of route {route_name} "
                    "overlap; list each interval once, for all lanes and directions"
                )
    return sections_by_route


def _parse_rows(path: Path, rows: list[CsvRow], default_unit: str | None) -> dict[str, list[AgencySection]]:
    if not rows:
        raise InputError(f"{path} has no section below its header")
    keys = {key for row in rows for key in row.cells}
    route_key = next((key for key in ROUTE_KEYS if key in keys), "route")
    id_key = next((key for key in ID_KEYS if key in keys), "")
    from_key, to_key = measures.find_measure_keys(keys)
    if not from_key or not to_key:
        raise InputError(
            f"{path} needs two measure columns, such as from_mi and to_mi; found {', '.join(sorted(keys))}"
        )
    unit = measures.get_key_unit(from_key) or default_unit
    if not unit:
        raise InputError(f"{path}: {from_key} has no unit; rename it, such as to from_km, or set --measure-unit")

    sections_by_route = defaultdict(list)
    for row in rows:
        route_name = measures.normalize_name(row.get_text(route_key))
        if not route_name:
            raise row.create_error(route_key, "but each section needs a route")
        from_measure, to_measure = sorted((row.get_number(from_key), row.get_number(to_key)))
        from_m, to_m = (measure * measures.METERS_PER_UNIT[unit] for measure in (from_measure, to_measure))
        if to_m - from_m < MIN_SECTION_M:
            raise row.create_error(to_key, f"which equals {from_key}")
        section_id = (id_key and row.get_text(id_key)) or f"{route_name} {from_measure:.10g}"
        sections_by_route[route_name].append(AgencySection(from_m, to_m, section_id))
    return dict(sections_by_route)
