"""The filter and aggregation options that `export`, `report` and `review` share."""

from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from functools import wraps
from typing import Any

import click

from crackgauge.cli.extras import require_extra
from crackgauge.cli.options import EXISTING_FILE, standard_option, survey_option
from crackgauge_core.crack_types import CRACK_TYPES

_DATE = click.DateTime(["%Y-%m-%d"])
_CRACK_TYPE = click.Choice(CRACK_TYPES, case_sensitive=False)

_SELECTION_OPTIONS = (
    survey_option,
    click.option("--since", type=_DATE, metavar="YYYY-MM-DD", help="Only surveys on or after this date (UTC)."),
    click.option("--until", type=_DATE, metavar="YYYY-MM-DD", help="Only surveys on or before this date (UTC)."),
    click.option("--route", "route_names", multiple=True, metavar="NAME", help="Only this route. May be repeated."),
    click.option("--lane", "lanes", multiple=True, metavar="NAME", help="Only this lane. May be repeated."),
    click.option("--type", "types", multiple=True, type=_CRACK_TYPE, help="Only this type. May be repeated."),
    click.option("--min-width-mm", type=float, metavar="MM", help="Only cracks of at least this mean width."),
    click.option("--max-width-mm", type=float, metavar="MM", help="Only cracks of at most this mean width."),
    click.option("--section-m", type=float, metavar="M", help="The length of a section; 160.9344 is 0.1 mile."),
    click.option("--sections", "section_table_path", type=EXISTING_FILE, help="Your own section table, as CSV."),
    click.option(
        "--seal-width-mm",
        type=(float, float),
        default=(3, 25),
        show_default=True,
        metavar="MIN MAX",
        help="The range of local widths to seal.",
    ),
    click.option(
        "--routes",
        type=EXISTING_FILE,
        help="Centre lines as GeoJSON, GeoPackage or Shapefile. Road that was surveyed twice then counts once.",
    ),
    click.option("--route-field", metavar="NAME", help="The property in --routes that holds the route name."),
    click.option("--route-layer", metavar="NAME", help="The layer in --routes, if it has several."),
    click.option("--measure-fields", type=(str, str), metavar="FROM TO", help="The measure properties in --routes."),
    click.option(
        "--measure-unit",
        type=click.Choice(["m", "km", "ft", "mi"], case_sensitive=False),
        help="The unit of the measures in --routes.  [default: inferred from the lines' lengths]",
    ),
    click.option(
        "--lane-width-m", type=float, default=3.5, show_default=True, metavar="M", help="For surveys without one."
    ),
    standard_option,
    click.option(
        "--units",
        type=click.Choice(["metric", "us"], case_sensitive=False),
        default="metric",
        show_default=True,
        help="The units of the output. us gives miles, feet, inches and 0.1-mile sections.",
    ),
    click.option(
        "--index-constants", "index_constants_path", type=EXISTING_FILE, help="Edited index constants (YAML)."
    ),
    click.option(
        "--prices", "prices_path", type=EXISTING_FILE, help="Prices and treatments for the work order (YAML)."
    ),
    click.option("--budget", type=float, metavar="AMOUNT", help="Cut the work order at this cost."),
)


def add_selection_options(callback: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass their values to `callback` as one parameter, `selection`."""

    @wraps(callback)
    def invoke_with_selection(
        *, survey_ids: tuple[str, ...], since: datetime | None, until: datetime | None, **values: Any
    ) -> None:
        from crackgauge.office.selection import Selection

        # Each remaining option of `_SELECTION_OPTIONS` has the name of its field.
        field_values = {field.name: values.pop(field.name) for field in fields(Selection) if field.name in values}
        selection = Selection(
            surveys=survey_ids,
            since=since.date() if since else None,
            until=until.date() if until else None,
            **field_values,
        )
        with require_extra("office"):  # For --routes as a GeoPackage or Shapefile.
            callback(selection=selection, **values)

    decorated_callback: Callable[..., None] = invoke_with_selection
    for option in reversed(_SELECTION_OPTIONS):
        decorated_callback = option(decorated_callback)
    return decorated_callback
