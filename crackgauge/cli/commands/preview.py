import sys
from pathlib import Path

import click

from crackgauge.cli import options
from crackgauge_core.errors import SetupError
from crackgauge_core.process import limit_library_threads


@click.command("preview")
@click.option(
    "--config",
    "config_path",
    type=options.FILE,
    help="The vehicle's configuration.  [default: /etc/crackgauge/crackgauge.yaml]",
)
def command(config_path: Path | None) -> None:
    """Serve the running survey's state and images as a page for a phone or tablet."""
    if sys.platform != "linux":
        raise SetupError("`crackgauge preview` runs on the vehicle's computer, and needs Linux")

    from edge.config import read_config
    from edge.preview.server import open_preview_server

    with limit_library_threads(), open_preview_server(read_config(config_path)) as (url, serve_forever):
        click.echo(url)
        serve_forever()
