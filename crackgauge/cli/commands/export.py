from pathlib import Path
from typing import TYPE_CHECKING

import click

from crackgauge.cli import options
from crackgauge.cli.extras import require_extra
from crackgauge.cli.selection_options import add_selection_options

if TYPE_CHECKING:
    from crackgauge.office.inventory import Inventory
    from crackgauge.office.selection import Selection


def _write_tables(
    inventory: "Inventory", output_path: Path, table_names: tuple[str, ...], include_uncounted: bool
) -> None:
    from crackgauge.office.export.writer import export_inventory

    tables = export_inventory(inventory, output_path, table_names, include_uncounted)
    counts = {table.name: str(table.row_count) for table in tables}
    if "cracks" in counts and not include_uncounted and (inventory.distinct_mask != inventory.counted_mask).any():
        counts["cracks"] = f"{inventory.distinct_mask.sum()} in {counts['cracks']} segments"
    count_text = ", ".join(f"{name}: {count}" for name, count in counts.items())
    click.echo(f"Wrote {output_path}. {count_text.capitalize()}", err=True)
    for summary in dict.fromkeys(table.summary for table in tables if table.summary):
        click.echo(summary, err=True)
    uncounted_count = (inventory.selected_mask & ~inventory.counted_mask).sum()
    if uncounted_count and not include_uncounted:
        click.echo(f"Excluded as rejected or measured again: {uncounted_count}. --uncounted includes them.", err=True)


def _write_hpms_file(inventory: "Inventory", hpms_path: Path, state_code: int) -> None:
    from crackgauge.office.export.hpms_file import write_hpms_file

    counts = write_hpms_file(inventory, hpms_path, state_code)
    click.echo(f"Wrote {hpms_path}. Sections: {counts.pop(None)}", err=True)
    for null_reason, count in counts.items():
        click.echo(f"Sections omitted, {null_reason}: {count}", err=True)


def _write_labels(inventory: "Inventory", label_directory: Path) -> None:
    from crackgauge.office.export.training_labels import export_labels

    written_count, missing_count = export_labels(inventory, label_directory)
    click.echo(
        f"Labels written to {label_directory}: {written_count}, corrections without an image: {missing_count}", err=True
    )
    if written_count + missing_count == 0:
        click.echo("Labels are created from the corrections that you make in `crackgauge review`.", err=True)


def _write_road_images(inventory: "Inventory", road_image_path: Path) -> None:
    from crackgauge.office.export.road_raster import export_road_images

    layer_count, skipped_ids = export_road_images(inventory, road_image_path)
    click.echo(f"Wrote {road_image_path}. Raster layers: {layer_count}", err=True)
    if skipped_ids:
        click.echo(f"Surveys without a road image or a position: {', '.join(skipped_ids)}", err=True)


def _validate_output_paths(
    output_path: Path | None, road_image_path: Path | None, hpms_path: Path | None, selection: "Selection"
) -> None:
    if road_image_path and road_image_path.suffix.lower() != ".gpkg":
        raise click.UsageError("--road-image must be a .gpkg file.")
    paths = [path for path in (output_path, road_image_path, hpms_path) if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("--out, --road-image and --hpms must be different files.")
    for path in paths:
        selection.validate_output_path(path)


@click.command("export")
@options.store_option
@click.option("--out", "output_path", type=options.FILE, help="A .geojson .gpkg .shp .kml .csv .xlsx or .parquet file.")
@click.option(
    "--table",
    "table_names",
    multiple=True,
    type=click.Choice(["cracks", "sections", "gaps", "sealing", "zones", "indices", "work-order"]),
    help="May be repeated for .gpkg and .xlsx, which default to the first four. Other formats default to cracks.",
)
@click.option(
    "--uncounted",
    "include_uncounted",
    is_flag=True,
    help="Include the cracks that were rejected, or measured again by a later pass.",
)
@click.option(
    "--labels", "label_directory", type=options.DIRECTORY, help="Write the corrections as training images and masks."
)
@click.option(
    "--road-image", "road_image_path", type=options.FILE, help="Write the road image as a raster, to a .gpkg file."
)
@click.option("--hpms", "hpms_path", type=options.FILE, help="Write the HPMS submission file of cracking percent.")
@click.option("--state-code", type=click.IntRange(1, 78), help="The state's FIPS code, for --hpms.")
@add_selection_options
def command(
    store_path: Path,
    output_path: Path | None,
    table_names: tuple[str, ...],
    include_uncounted: bool,
    label_directory: Path | None,
    road_image_path: Path | None,
    hpms_path: Path | None,
    state_code: int | None,
    selection: "Selection",
) -> None:
    """Write cracks, sections, indices or a work order for GIS or Excel."""
    if not (output_path or label_directory or road_image_path or hpms_path):
        raise click.UsageError("Missing option '--out'.")
    _validate_output_paths(output_path, road_image_path, hpms_path, selection)
    if hpms_path and not (state_code and selection.routes):
        raise click.UsageError("--hpms requires --state-code and --routes.")

    from crackgauge.office.export.writer import get_format
    from crackgauge.office.inventory import Inventory
    from crackgauge.office.survey_cache import SurveyCache
    from edge.store.reader import Store

    if output_path:
        with require_extra("office"):
            get_format(output_path).load_writer()
    inventory = Inventory(SurveyCache(Store(store_path), selection), selection)
    if not inventory.roads:
        click.echo("No surveyed road matches this selection.", err=True)
    if output_path:
        _write_tables(inventory, output_path, table_names, include_uncounted)
    if hpms_path and state_code:
        _write_hpms_file(inventory, hpms_path, state_code)
    if label_directory:
        _write_labels(inventory, label_directory)
    if road_image_path:
        _write_road_images(inventory, road_image_path)
    inventory.cache.raise_if_damaged()
