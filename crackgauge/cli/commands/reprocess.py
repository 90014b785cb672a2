import json
import sys
from pathlib import Path

import click

from crackgauge.cli import options
from crackgauge.cli.extras import require_extra


@click.command("reprocess")
@options.store_option
@options.weights_option
@options.method_option
@options.add_scale_options
@options.survey_option
@click.option("--vehicle", help="Only this vehicle's surveys.")
@click.option("--camera", help="Only this camera's surveys. Of several cameras, the one that a scale option is for.")
@click.option("--scheduler", "scheduler_address", metavar="ADDRESS", help="A Dask scheduler, as tcp://10.0.0.5:8786.")
@click.option(
    "--workers", "worker_count", type=click.IntRange(1), help="Local processes.  [default: one per core, up to 8]"
)
@click.option("--force", is_flag=True, help="Include surveys that already have these weights and this calibration.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each survey.")
def command(
    store_path: Path,
    weights_path: Path | None,
    method: str,
    rig_path: Path | None,
    laser_spacing_mm: float | None,
    mm_per_px: float | None,
    survey_ids: tuple[str, ...],
    vehicle: str | None,
    camera: str | None,
    scheduler_address: str | None,
    worker_count: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Measure stored frames again, with new weights or a new calibration.

    Earlier results and corrections are retained. Run it again to resume after an interruption. With no scale option,
    each survey uses its own calibration.
    """
    with require_extra("office"):
        from crackgauge.office.reprocess.job import reprocess_store

    results = reprocess_store(
        store_path,
        weights=weights_path,
        method=method,
        rig=rig_path,
        laser_spacing_mm=laser_spacing_mm,
        mm_per_px=mm_per_px,
        surveys=survey_ids,
        vehicle=vehicle,
        camera=camera,
        scheduler=scheduler_address,
        workers=worker_count,
        force=force,
    )
    has_failure = False
    for result in results:
        has_failure |= result.status == "failed"
        click.echo(json.dumps(vars(result)) if as_json else f"{result.survey}  {result.status}: {result.detail}")
    sys.exit(1 if has_failure else 0)
