"""Format selection by file suffix, and atomic replacement of the output file."""

import importlib
import secrets
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from crackgauge.office.export import agency_tables, table_builders
from crackgauge.office.export.columns import Table
from crackgauge.office.inventory import Inventory
from crackgauge.office.sections import compute_sections
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.atomic import flush_to_disk

DEFAULT_TABLE_NAMES = ("cracks", "sections", "gaps", "sealing")
SHAPEFILE_INDEX_SUFFIXES = (".qix", ".sbn", ".sbx")  # GIS programs create these, and would reuse stale ones.


class Format(NamedTuple):
    module_name: str
    function_name: str
    supports_multiple_tables: bool = False

    def load_writer(self) -> Callable[[Path, list[Table]], None]:
        """Import the writer lazily, because most formats need the `office` extra."""
        return getattr(importlib.import_module(f"crackgauge.office.export.{self.module_name}"), self.function_name)


FORMATS = {
    ".geojson": Format("geojson_csv", "write_geojson"),
    ".csv": Format("geojson_csv", "write_csv"),
    ".gpkg": Format("gis", "write_geopackage", supports_multiple_tables=True),
    ".shp": Format("gis", "write_shapefile"),
    ".kml": Format("gis", "write_kml"),
    ".parquet": Format("gis", "write_geoparquet"),
    ".xlsx": Format("excel", "write_workbook", supports_multiple_tables=True),
}


def get_format(output_path: Path) -> Format:
    suffix = output_path.suffix.lower()
    if suffix not in FORMATS:
        raise SetupError(f"{output_path.name} has an unsupported suffix; use one of {' '.join(FORMATS)}")
    return FORMATS[suffix]


def export_inventory(
    inventory: Inventory, output_path: Path, table_names: Sequence[str] = (), include_uncounted: bool = False
) -> list[Table]:
    """Write `table_names`, or the format's default tables. Return the tables, whose batches are then consumed."""
    supports_multiple_tables = get_format(output_path).supports_multiple_tables
    table_names = list(dict.fromkeys(table_names)) or (DEFAULT_TABLE_NAMES if supports_multiple_tables else ["cracks"])
    if len(table_names) > 1 and not supports_multiple_tables:
        raise SetupError(f"{output_path.suffix} holds one table; pass --table once, or export to .gpkg or .xlsx")
    tables = _build_tables(inventory, table_names, include_uncounted)
    write_tables(tables, output_path, inventory.selection.units)
    return tables


def write_tables(tables: Sequence[Table], output_path: Path, units: str = "metric") -> None:
    """Write metric `tables` in `units`, in the format of the suffix. A failure leaves any previous file unchanged."""
    file_format = get_format(output_path)
    # On Windows, `tempfile.mkdtemp` sets owner-only permissions that the file would keep after the move.
    temporary_directory = output_path.parent / f".tmp-{secrets.token_hex(6)}"
    temporary_path = temporary_directory / f"export{output_path.suffix.lower()}"
    try:
        temporary_directory.mkdir(parents=True)
        file_format.load_writer()(temporary_path, [table.convert_units(units) for table in tables])
        _replace_output(temporary_path, output_path)
    except OSError as error:
        remedy = "; close any program that has it open" if isinstance(error, PermissionError) else ""
        raise InputError(f"cannot write {output_path}: {error.strerror or error}{remedy}") from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _build_tables(inventory: Inventory, table_names: Sequence[str], include_uncounted: bool) -> list[Table]:
    sections = {}
    if "sections" in table_names or "sealing" in table_names:
        sections = compute_sections(inventory, inventory.selection.effective_section_m)
    builders = {
        "cracks": lambda: table_builders.build_crack_table(inventory, include_uncounted),
        "sections": lambda: table_builders.build_section_table(inventory, sections),
        "gaps": lambda: table_builders.build_gap_table(inventory),
        "sealing": lambda: table_builders.build_sealing_table(inventory, sections),
        "zones": lambda: agency_tables.build_zone_table(inventory),
        "indices": lambda: agency_tables.build_index_table(inventory),
        "work-order": lambda: agency_tables.build_work_order_table(inventory),
    }
    return [builders[name]() for name in table_names]


def _replace_output(temporary_path: Path, output_path: Path) -> None:
    """Move the new file, with its sidecar files if it is a Shapefile, over the previous export."""
    if output_path.with_name(f"{output_path.name}-wal").exists():  # SQLite would replay that log into the new file.
        raise OSError("it is open in a GIS program; close it there, or export to another path")
    sidecar_paths = []
    if temporary_path.suffix == ".shp":
        sidecar_paths = [path for path in temporary_path.parent.glob("export.*") if path != temporary_path]
    for path in (temporary_path, *sidecar_paths):
        flush_to_disk(path)
    temporary_path.replace(output_path)
    for path in sidecar_paths:
        path.replace(output_path.with_suffix(path.suffix))
    if sidecar_paths:
        for suffix in SHAPEFILE_INDEX_SUFFIXES:
            output_path.with_suffix(suffix).unlink(missing_ok=True)
    flush_to_disk(output_path.parent)
