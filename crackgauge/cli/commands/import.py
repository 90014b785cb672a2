from pathlib import Path

import click

from crackgauge.cli import options
from crackgauge_core.errors import InputError


@click.command("import")
@click.argument("input_paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@click.option("--out", "output_directory", type=options.DIRECTORY, required=True, help="The recording to create.")
@click.option(
    "--track",
    "track_paths",
    type=options.EXISTING_FILE,
    multiple=True,
    help="A GPX or NMEA file, used instead of geotags. May be repeated.",
)
@click.option(
    "--time-offset-s",
    type=float,
    metavar="S",
    help="Seconds to add to the camera's time.  [default: found from the motion in the images]",
)
@click.option("--time-zone", metavar="ZONE", help="Of a camera whose files state none: Europe/London, UTC or +05:30.")
def command(
    input_paths: tuple[Path, ...],
    output_directory: Path,
    track_paths: tuple[Path, ...],
    time_offset_s: float | None,
    time_zone: str | None,
) -> None:
    """Convert photos or videos of the road to a recording, for `run --replay`."""
    from edge.daemon.systemd import configure_logging
    from edge.importer.clock import ClockOptions, parse_time_zone
    from edge.importer.job import import_media

    configure_logging()
    error_messages = []

    def report_error(message: str) -> None:
        error_messages.append(message)
        click.echo(f"Error: {message}", err=True)

    clock_options = ClockOptions(parse_time_zone(time_zone) if time_zone else None, time_offset_s)
    frames = import_media(input_paths, output_directory, track_paths, clock_options, report_error)
    click.echo(f"{output_directory}: {len(frames.image_names)} frames over {frames.length_m:.1f} m")
    if error_messages:
        raise InputError(
            f"{len(error_messages)} of the files could not be imported in full; the recording has the rest"
        )
