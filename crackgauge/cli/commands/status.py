import json
from pathlib import Path
from typing import Any

import click

from crackgauge.cli import options


@click.command("status")
@click.option("--store", "store_path", type=options.DIRECTORY, help="[default: store.path in the configuration]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def command(store_path: Path | None, as_json: bool) -> None:
    """Show surveys, gaps, the daemon's health and pending uploads."""
    from crackgauge.cli.status_text import format_status_lines
    from edge.config import DEFAULT_CONFIG_PATH, read_config
    from edge.daemon.status import get_status
    from edge.daemon.systemd import configure_logging

    if store_path is None and not DEFAULT_CONFIG_PATH.exists():
        raise click.UsageError(f"--store is required, because there is no configuration at {DEFAULT_CONFIG_PATH}")
    configure_logging()
    store_path = store_path or read_config(None).store.path
    status = get_status(store_path)
    for summary in status["surveys"]:
        summary["cracks_after_review"] = _count_cracks_after_review(store_path, summary)
    click.echo(json.dumps(status) if as_json else "\n".join(format_status_lines(status)))


def _count_cracks_after_review(store_path: Path, summary: dict[str, Any]) -> int:
    from edge.store.corrections import read_corrections
    from edge.store.reader import Store

    if not read_corrections(store_path, summary["id"]):
        return summary["cracks"]
    from crackgauge.office.survey_data import SurveyData  # Slow to import, and most surveys have no corrections.

    store = Store(store_path)
    return sum(SurveyData(store, survey).count_unrejected_cracks() for survey in store.surveys(summary["id"]))
