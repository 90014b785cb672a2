import json
import sys
from pathlib import Path

import click

from crackgauge.cli import options


@click.command("sync")
@click.option("--store", "source", required=True, metavar="STORE", help="A store, or s3://BUCKET/PREFIX to download.")
@click.option(
    "--to",
    "destination",
    required=True,
    metavar="DIRECTORY|s3://BUCKET/PREFIX",
    help="The archive. A destination directory is itself a store.",
)
@click.option(
    "--up-to",
    "last_part_kind",
    type=click.Choice(["results", "pictures", "imagery", "frames"]),
    default="frames",
    show_default=True,
    help="Parts are transferred in this order; skip the later kinds.",
)
@options.survey_option
@click.option("--rate-mb-s", type=float, metavar="MB", help="The maximum rate, in megabytes per second.")
@click.option("--daily-cap-mb", type=float, metavar="MB", help="The maximum megabytes per day (UTC), over all runs.")
@click.option("--verify", is_flag=True, help="Read every earlier copy back, and replace those that are damaged.")
@click.option("--mount", "mount_point", type=options.DIRECTORY, help="Write nothing unless a disk is mounted here.")
@click.option("--endpoint-url", metavar="URL", help="An S3 server other than Amazon's; or set AWS_ENDPOINT_URL.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    source: str,
    destination: str,
    last_part_kind: str,
    survey_ids: tuple[str, ...],
    rate_mb_s: float | None,
    daily_cap_mb: float | None,
    verify: bool,
    mount_point: Path | None,
    endpoint_url: str | None,
    as_json: bool,
) -> None:
    """Copy a store to a directory or a bucket, or download a bucket.

    It is safe to run during a survey, and resumes after an interruption. A part counts as sent only after the copy's
    checksum is verified. Nothing is deleted.
    """
    from edge.sync.job import sync_store

    result = sync_store(
        source,
        destination,
        up_to=last_part_kind,
        surveys=survey_ids,
        rate_mb_s=rate_mb_s,
        daily_cap_mb=daily_cap_mb,
        verify=verify,
        mount=mount_point,
        endpoint_url=endpoint_url,
    )
    click.echo(json.dumps(vars(result)) if as_json else result)
    for error_message in result.faults:
        click.echo(f"Error: {error_message}", err=True)
    sys.exit(1 if result.faults else 0)
