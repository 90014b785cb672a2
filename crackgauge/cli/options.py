"""Parameter types and option decorators that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

CallbackT = TypeVar("CallbackT", bound=Callable[..., object])

ANY_PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)

store_option = click.option(
    "--store", "store_path", type=DIRECTORY, required=True, help="A vehicle's store, or an archive."
)
survey_option = click.option(
    "--survey", "survey_ids", multiple=True, metavar="ID", help="Only this survey. May be repeated."
)
weights_option = click.option(
    "--weights", "weights_path", type=EXISTING_FILE, help="A model from `engines train`, instead of the bundled one."
)
method_option = click.option(
    "--method", type=click.Choice(["neural", "classical"]), default="neural", show_default=True
)
standard_option = click.option(
    "--standard", metavar="NAME|FILE", help="Severity table: default, jtg-5210, astm-d6433, ltpp or a YAML file."
)

_SCALE_OPTIONS = (
    click.option("--rig", "rig_path", type=FILE, help="The rig file that `calibrate` wrote."),
    click.option("--laser-spacing-mm", type=float, metavar="MM", help="Between three evenly spaced spots in a line."),
    click.option("--mm-per-px", type=float, metavar="MM", help="A known, fixed scale."),
)


def add_scale_options(callback: CallbackT) -> CallbackT:
    """Add the parameters `rig_path`, `laser_spacing_mm` and `mm_per_px`."""
    for option in reversed(_SCALE_OPTIONS):
        callback = option(callback)
    return callback
