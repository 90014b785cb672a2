from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crackgauge.cli import options
from crackgauge.cli.extras import require_extra
from crackgauge.cli.selection_options import add_selection_options

if TYPE_CHECKING:
    from crackgauge.office.selection import Selection

SPLIT_TIME = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M"])


@click.command("compare")
@options.store_option
@click.option(
    "--split-date",
    "split_time",
    type=SPLIT_TIME,
    required=True,
    metavar="YYYY-MM-DD[THH:MM]",
    help="Surveys that started before it (UTC) are compared with the others. Add a time for two passes of one day.",
)
@click.option("--out", "output_path", type=options.FILE, required=True, help="A file in any format of `export`.")
@click.option(
    "--table",
    "table_name",
    type=click.Choice(["cracks", "sections"]),
    help="By default, .gpkg and .xlsx contain both tables, and the other formats contain the cracks.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, in metric units.")
@add_selection_options
def command(
    store_path: Path,
    split_time: datetime,
    output_path: Path,
    table_name: str | None,
    as_json: bool,
    selection: "Selection",
) -> None:
    """Find the cracks that are new, grown or gone since earlier surveys of the same road."""
    from crackgauge.cli.comparison_summary import format_json_summary, format_text_summary
    from crackgauge.office.compare.comparison import compare_surveys
    from crackgauge.office.compare.repeatability import compute_repeatability
    from crackgauge.office.compare.sections import compute_section_changes
    from crackgauge.office.compare.tables import build_crack_change_table, build_section_change_table
    from crackgauge.office.export.writer import get_format, write_tables
    from crackgauge.office.survey_cache import SurveyCache
    from edge.store.reader import Store

    file_format = get_format(output_path)
    with require_extra("office"):
        file_format.load_writer()
    selection.validate_output_path(output_path)
    survey_cache = SurveyCache(Store(store_path), selection)
    comparison = compare_surveys(survey_cache, selection, split_time.replace(tzinfo=timezone.utc))
    sections = compute_section_changes(comparison, selection.effective_section_m)
    tables = [build_crack_change_table(comparison), build_section_change_table(comparison, sections)]
    if table_name or not file_format.supports_multiple_tables:
        tables = [table for table in tables if table.name == (table_name or "cracks")]
    write_tables(tables, output_path, selection.units)
    click.echo(
        f"Wrote {output_path}. " + ", ".join(f"{table.name}: {table.row_count}" for table in tables).capitalize(),
        err=True,
    )
    repeatability = compute_repeatability(comparison, sections)
    click.echo(
        format_json_summary(comparison.changes, repeatability)
        if as_json
        else format_text_summary(comparison.changes, repeatability, selection.units)
    )
    survey_cache.raise_if_damaged()
