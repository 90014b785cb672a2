"""Writes the report as one self-contained HTML file, without scripts or external resources."""

from datetime import datetime
from pathlib import Path

from crackgauge.office.inventory import Inventory
from crackgauge.office.selection import Selection
from crackgauge.office.survey_cache import SurveyCache
from crackgauge.office.web.overview import build_overview_context
from crackgauge.office.web.templating import render_template
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.atomic import write_atomically
from edge.store.reader import Store


def write_report(
    store_path: Path,
    output_path: Path,
    selection: Selection | None = None,
    title: str | None = None,
    split_time: datetime | None = None,
) -> None:
    """Write the report atomically. If the store has damaged parts, raise `InputError` after writing.

    With `split_time`, it covers the surveys from that time on, and has a page on the change since the earlier ones.
    """
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise SetupError(f"--out {output_path.name} does not end in .html. For a PDF, print the report from a browser")
    selection = selection or Selection()
    cache = SurveyCache(Store(store_path), selection)
    change = None
    if split_time:
        # Imported lazily because SciPy and PROJ are slow to load.
        from crackgauge.office.compare.comparison import compare_surveys
        from crackgauge.office.web.change import build_change_view

        comparison = compare_surveys(cache, selection, split_time)
        inventory = comparison.after
        change = build_change_view(comparison)
    else:
        inventory = Inventory(cache, selection)
    context = build_overview_context(inventory)
    context["metadata"]["filter_descriptions"] = selection.filters  # A comparison adds a filter by survey.
    html = render_template("report.html", inventory, title=title, build_url=None, change=change, **context)
    try:
        write_atomically(output_path, html.encode())
    except OSError as error:
        raise InputError(f"cannot write {output_path}: {error.strerror}") from error
    inventory.cache.raise_if_damaged()
