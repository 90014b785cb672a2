from pathlib import Path

import click

from crackgauge.cli import options


@click.command("demo")
@click.option(
    "--out", "store_path", type=options.DIRECTORY, default="crackgauge-demo", show_default=True, help="The new store."
)
def command(store_path: Path) -> None:
    """Survey a simulated road with the real daemon, and write its report."""
    from crackgauge.cli.status_text import format_survey
    from crackgauge.cli.survey_table import format_crack_rows
    from crackgauge.office.grading import load_standard
    from crackgauge.office.web.report import write_report
    from edge.daemon.runner import run_demo
    from edge.store.reader import Store

    survey_id = run_demo(store_path)
    click.echo(format_survey(store_path, survey_id))
    store = Store(store_path)
    for survey in store.surveys(survey_id):
        click.echo()
        click.echo("\n".join(format_crack_rows(store.cracks(survey), load_standard())))
    report_path = store_path / "report.html"
    write_report(store_path, report_path)
    click.echo(f"\nOpen the report in a browser: {report_path}")
