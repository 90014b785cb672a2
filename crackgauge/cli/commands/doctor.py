import json
import sys
from pathlib import Path

import click

from crackgauge.cli import options

NAME_WIDTH = 12
COLOR_BY_STATE = {"go": "green", "warning": "yellow", "no-go": "red", "unchecked": None}


@click.command("doctor")
@click.option("--config", "config_path", type=options.FILE, help="A configuration other than the installed one.")
@click.option("--self-test", is_flag=True, help="Check only the software and engines, and open no device.")
@click.option(
    "--trigger-timeout-s",
    type=click.FloatRange(0, 600),
    default=0,
    metavar="S",
    help="Test a wheel trigger: wait this long, after the spots check, for the vehicle to move.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def command(config_path: Path | None, self_test: bool, trigger_timeout_s: float, as_json: bool) -> None:
    """Run go/no-go checks before a drive.

    Park on asphalt under open sky. The lasers are switched on for a few seconds. Exit status 1 means no-go.
    """
    from edge.config import DEFAULT_CONFIG_PATH, Config, read_config
    from edge.doctor.runner import run_checks

    config = read_config(config_path) if config_path or DEFAULT_CONFIG_PATH.exists() else Config()
    name_width = NAME_WIDTH + max((len(camera.name) for camera in config.cameras), default=0)
    checks = []
    for check in run_checks(config, not self_test, trigger_timeout_s):
        checks.append(check)
        if not as_json:
            styled_state = click.style(f"{check.state:9}", fg=COLOR_BY_STATE[check.state])
            click.echo(f"{styled_state} {check.name:{name_width}} {check.message}")
            if check.remedy:
                click.echo(f"{'':9} {'':{name_width}} Fix: {check.remedy}")
    failed_names = [check.name for check in checks if check.state == "no-go"]
    if as_json:
        click.echo(json.dumps({"go": not failed_names, "checks": [check.to_dict() for check in checks]}))
    else:
        click.secho(f"\nNO-GO: {', '.join(failed_names)}" if failed_names else "\nGO", bold=True)
    sys.exit(1 if failed_names else 0)
