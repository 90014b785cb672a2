from pathlib import Path
from typing import TYPE_CHECKING

import click

from crackgauge.cli import options
from crackgauge.cli.extras import require_extra
from crackgauge.cli.selection_options import add_selection_options
from crackgauge_core.process import configure_process

if TYPE_CHECKING:
    from crackgauge.office.selection import Selection


@click.command("review")
@options.store_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: any free port]")
@click.option("--no-browser", is_flag=True, help="Only print the URL.")
@click.option(
    "--tiles",
    "tile_url",
    metavar="URL",
    default="https://tile.openstreetmap.org/{z}/{x}/{y}.png",
    show_default=True,
    help="Street map tiles. None is loaded until you select the checkbox in the page.",
)
@add_selection_options
def command(store_path: Path, port: int, no_browser: bool, tile_url: str, selection: "Selection") -> None:
    """Review the cracks in a browser: accept, reject, reclassify, add or split them."""
    configure_process(defer_gc=True)

    from concurrent.futures import ThreadPoolExecutor

    from edge.store.reader import Store

    store = Store(store_path)
    with ThreadPoolExecutor() as executor, require_extra("office"):
        executor.submit(store.surveys)  # Verifies the part checksums in parallel with the slow import.
        from crackgauge.office.web.server import open_review_server
    from crackgauge.office.web.review import ReviewSession

    with open_review_server(ReviewSession(store, selection), port, tile_url) as (url, serve_forever):
        click.echo(url)
        click.echo("Each correction is saved immediately. Press Ctrl+C to stop the server.", err=True)
        if not no_browser:
            click.launch(url)
        serve_forever()
