"""The pipe-separated file in which a US state submits cracking percent to the HPMS."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from crackgauge.office.indices.constants import IndexConstants, load_constants
from crackgauge.office.indices.hpms import compute_cracking_pct
from crackgauge.office.inventory import Inventory
from crackgauge.office.roads.measures import METERS_PER_UNIT
from crackgauge.office.sections import Columns, RoadSections, collect_sections
from crackgauge.office.selection import to_utc_datetime
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.atomic import write_atomically

HEADER = "BeginDate|StateID|RouteID|BeginPoint|EndPoint|DataItem|ValueNumeric|ValueText|ValueDate|Comments"
SECTION_M = 0.1 * METERS_PER_UNIT["mi"]
COMMENT = "Open cracking only"


def write_hpms_file(inventory: Inventory, output_path: Path, state_code: int) -> Counter[str | None]:
    """Write one line for each 0.1 mile that has a value. Count the sections by null reason, None if written."""
    road_indices = _select_roads(inventory)
    build_table = partial(_build_table, constants=load_constants(inventory.selection.index_constants_path))
    table = collect_sections(inventory, SECTION_M, build_table, use_agency_sections=False)
    lines = [HEADER]
    counts_by_null_reason: Counter[str | None] = Counter()
    for row in np.flatnonzero(np.isin(table["road"], road_indices)).tolist():
        begin_point, end_point = (f"{table[name][row] / METERS_PER_UNIT['mi']:.3f}" for name in ("from_m", "to_m"))
        if begin_point == end_point:
            continue
        counts_by_null_reason[table["null_reason"][row]] += 1
        if table["null_reason"][row] is None:
            survey_time = to_utc_datetime(table["time_ns"][row])
            route_name = inventory.roads[table["road"][row]].route
            value = f"{table['hpms_cracking_pct'][row]:.0f}"
            location = f"01/01/{survey_time:%Y}|{state_code}|{route_name}|{begin_point}|{end_point}"
            lines.append(f"{location}|CRACKING_PERCENT|{value}||{survey_time:%m/%Y}|{COMMENT}")
    if not counts_by_null_reason[None]:
        raise InputError(f"no section has a cracking percent: {', '.join(map(str, counts_by_null_reason))}")
    try:
        write_atomically(output_path, "".join(f"{line}\r\n" for line in lines).encode())
    except OSError as error:
        raise InputError(f"cannot write {output_path}: {error.strerror}") from error
    return counts_by_null_reason


def _build_table(sections: RoadSections, constants: IndexConstants) -> Columns:
    table = {name: sections.totals[name] for name in ("road", "from_m", "to_m", "time_ns")}
    return table | compute_cracking_pct(sections, constants)


def _select_roads(inventory: Inventory) -> list[int]:
    """Return one road for each route, because HPMS takes one value per interval. Increasing chainage has precedence."""
    index_by_route: dict[str, int] = {}
    for road_index, road in enumerate(inventory.roads):
        if road.survey:
            continue
        if "|" in road.route:
            raise SetupError(f"the route name {road.route} contains the HPMS separator |; rename it in --routes")
        other_road = inventory.roads[index_by_route.setdefault(road.route, road_index)]
        if other_road.lane != road.lane:
            raise SetupError(
                f"route {road.route} has the lanes {other_road.lane!r} and {road.lane!r}; for HPMS, set --lane"
            )
        if road.direction == "increasing":
            index_by_route[road.route] = road_index
    if not index_by_route:
        raise InputError("no selected survey follows a center line in --routes")
    return list(index_by_route.values())
