from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crackgauge.cli import options
from crackgauge.cli.commands.compare import SPLIT_TIME
from crackgauge.cli.selection_options import add_selection_options

if TYPE_CHECKING:
    from crackgauge.office.selection import Selection


@click.command("report")
@options.store_option
@click.option("--out", "output_path", type=options.FILE, required=True, metavar="FILE.html", help="The file to write.")
@click.option("--title", help="[default: the route names]")
@click.option(
    "--split-date",
    "split_time",
    type=SPLIT_TIME,
    metavar="YYYY-MM-DD[THH:MM]",
    help="Report the surveys from this time (UTC) on, with a page on the change since the earlier ones.",
)
@add_selection_options
def command(
    store_path: Path, output_path: Path, title: str | None, split_time: datetime | None, selection: "Selection"
) -> None:
    """Write a report as one HTML file, to read offline or to print."""
    from crackgauge.office.web.report import write_report

    write_report(store_path, output_path, selection, title, split_time and split_time.replace(tzinfo=timezone.utc))
    click.echo(f"Wrote {output_path}", err=True)
