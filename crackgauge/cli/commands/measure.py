import json
import sys
from pathlib import Path

import click

from crackgauge.cli import options
from crackgauge_core.process import configure_process, pause_garbage_collection


@click.command("measure")
@click.argument("input_paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@options.add_scale_options
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each image, instead of the table.")
@click.option("--masks", "output_mask_directory", type=options.DIRECTORY, help="Write <stem>.png here, 255 for crack.")
@click.option("--overlays", "overlay_directory", type=options.DIRECTORY, help="Write an annotated <stem>.jpg here.")
@click.option(
    "--use-masks",
    "input_mask_directory",
    type=options.EXISTING_DIRECTORY,
    help="Read the masks <stem>.png from here instead of running the networks.",
)
@options.method_option
@click.option(
    "--stages", "stage_directory", type=options.DIRECTORY, help="Write an image of each classical method stage here."
)
@click.option("--linear", "is_linear", is_flag=True, help="The pixel values are linear intensity, not sRGB.")
@options.standard_option
@options.weights_option
def command(
    input_paths: tuple[Path, ...],
    rig_path: Path | None,
    laser_spacing_mm: float | None,
    mm_per_px: float | None,
    as_json: bool,
    output_mask_directory: Path | None,
    overlay_directory: Path | None,
    input_mask_directory: Path | None,
    method: str,
    stage_directory: Path | None,
    is_linear: bool,
    standard: str | None,
    weights_path: Path | None,
) -> None:
    """Detect and measure the cracks in image files and directories.

    With no scale option, results are in pixels.
    """
    configure_process(fast_exit=True)
    with pause_garbage_collection():
        if method == "neural" and not (weights_path or input_mask_directory):
            from engines.factory import preload_networks

            preload_networks()

        from tqdm import tqdm

        from crackgauge.api import MeasureJob, MeasureOptions
        from crackgauge.cli.image_table import TABLE_HEADER, format_image_rows

    measure_options = MeasureOptions(
        rig_path=rig_path,
        laser_spacing_mm=laser_spacing_mm,
        mm_per_px=mm_per_px,
        is_linear=is_linear,
        method=method,
        weights_path=weights_path,
        standard=standard,
        input_mask_directory=input_mask_directory,
        output_mask_directory=output_mask_directory,
        overlay_directory=overlay_directory,
        stage_directory=stage_directory,
    )
    job = MeasureJob(list(input_paths), measure_options)
    failure_count = 0
    crack_count = 0
    if not as_json:
        click.echo(TABLE_HEADER)
    for result in tqdm(job, unit="image", leave=False, disable=None):
        if result.error:
            failure_count += 1
        crack_count += len(result.cracks)
        with tqdm.external_write_mode():
            click.echo(json.dumps(result, default=vars) if as_json else "\n".join(format_image_rows(result)))
    click.echo(f"Images: {len(job)}, failed: {failure_count}, cracks: {crack_count}", err=True)
    sys.exit(1 if failure_count else 0)
