"""The Jinja environment, with autoescaping. Templates receive view data, never the inventory or the store."""

from collections.abc import Iterator
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from crackgauge.office import sections
from crackgauge.office.inventory import Inventory
from crackgauge.office.web import formatting
from crackgauge.office.web.charts import create_severity_colors
from crackgauge_core.crack_types import CRACK_TYPES
from edge.store.corrections import REJECTION_REASONS

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
STATIC_DIRECTORY = Path(__file__).parent / "static"


@cache
def _create_environment(units: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATE_DIRECTORY, STATIC_DIRECTORY]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # Constant folding costs more than it saves, because a template is rendered only a few times.
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formatter = formatting.UnitFormatter(units)
    environment.filters |= {
        "number": formatting.format_number,
        "value": formatter.format_value,
        "quantity": formatter.format_quantity,
        "estimate": formatter.format_estimate,
        "distance": formatter.format_distance,
        "tick_distance": formatter.format_tick_distance,
        "percent": formatting.format_percent,
        "date": formatting.format_date,
    }
    environment.globals |= {
        "get_unit": formatter.get_unit,
        "version": version("crackgauge"),
        "crack_types": CRACK_TYPES,
        "reject_reasons": REJECTION_REASONS,
        "conditions": sections.CONDITIONS,
        "fair_pct": sections.FAIR_PCT,
        "poor_pct": sections.POOR_PCT,
        "min_coverage_pct": sections.MIN_COVERAGE_PCT,
        "min_lane_seen_pct": sections.MIN_LANE_OBSERVED_PCT,
    }
    return environment


def stream_template(template_name: str, inventory: Inventory, **context: Any) -> Iterator[str]:
    """Yield the HTML one section at a time, so that a browser can display one while the next is computed."""
    severities = inventory.standard.severities
    pending_fragments = []
    for fragment in (
        _create_environment(inventory.selection.units)
        .get_template(template_name)
        .generate(
            severities=severities,
            severity_colors=create_severity_colors(len(severities)),
            today=datetime.now(timezone.utc),
            **context,
        )
    ):
        pending_fragments.append(fragment)
        if "<main" in fragment or "</section>" in fragment:
            yield "".join(pending_fragments)
            pending_fragments.clear()
    yield "".join(pending_fragments)


def render_template(template_name: str, inventory: Inventory, **context: Any) -> str:
    return "".join(stream_template(template_name, inventory, **context))
