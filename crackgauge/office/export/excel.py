"""Excel writer with one worksheet per table.

XlsxWriter creates a template workbook with the headers and styles. Its per-cell API is too slow for large tables, even
in `constant_memory` mode, so the rows are serialized by column with Arrow and inserted into each `sheetData` element.
That step depends only on the file format (ECMA-376 part 1, 18.3.1), not on XlsxWriter's internals.
"""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import xlsxwriter
from pyarrow.compute import binary_join_element_wise as join_strings
from xlsxwriter.utility import xl_col_to_name, xl_range

from crackgauge.office.export.columns import Batch, Column, Table

MAX_SHEET_ROW_COUNT = 1_048_575  # Excel's limit without the header. A longer table continues on another worksheet.
_FIRST_DATA_ROW = 2
_EXCEL_EPOCH = np.datetime64("1899-12-30")
_ESCAPED_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")  # Encoded as _xHHHH_.
_COLUMN_WIDTHS = {"crack_id": 36, "survey": 36, "route": 22, "reason": 22, "time_utc": 22}  # In characters.
_MIN_COLUMN_WIDTH = 14
_HEADER_PADDING = 4


class _Sheet(NamedTuple):
    name: str
    table: Table
    row_count: int


def write_workbook(path: Path, tables: list[Table], max_sheet_row_count: int = MAX_SHEET_ROW_COUNT) -> None:
    sheets = [sheet for table in tables for sheet in _split_into_sheets(table, max_sheet_row_count)]
    sheets_by_member = {f"xl/worksheets/sheet{number}.xml": sheet for number, sheet in enumerate(sheets, 1)}
    rows_by_table: dict[str, Iterator[str]] = {}  # The worksheets of one table consume one iterator.
    with (
        ZipFile(_create_template(sheets)) as template,
        ZipFile(path, "w", ZIP_DEFLATED, compresslevel=2, strict_timestamps=False) as output,
    ):
        for member in template.namelist():
            if member not in sheets_by_member:
                output.writestr(member, template.read(member))
                continue
            sheet = sheets_by_member[member]
            template_xml = template.read(member).decode()
            if sheet.table.name not in rows_by_table:
                timestamp_style = _find_timestamp_style(template_xml)
                rows_by_table[sheet.table.name] = _serialize_rows(sheet.table, timestamp_style, max_sheet_row_count)
            _write_sheet(output, member, template_xml, sheet, rows_by_table[sheet.table.name])


def _split_into_sheets(table: Table, max_row_count: int) -> Iterator[_Sheet]:
    for sheet_number, first_row in enumerate(range(0, max(table.row_count, 1), max_row_count), 1):
        name = table.name if sheet_number == 1 else f"{table.name} {sheet_number}"
        yield _Sheet(name, table, min(table.row_count - first_row, max_row_count))


def _create_template(sheets: list[_Sheet]) -> io.BytesIO:
    """Return a workbook with headers, column formats and filters, but no data rows."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True, "bg_color": "#E8ECF0", "bottom": 1})
        timestamp_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for sheet in sheets:
            worksheet = workbook.add_worksheet(sheet.name)
            for index, column in enumerate(sheet.table.columns):
                width = _COLUMN_WIDTHS.get(column.name, max(_MIN_COLUMN_WIDTH, len(column.name) + _HEADER_PADDING))
                worksheet.set_column(index, index, width, timestamp_format if column.data_type == "timestamp" else None)
                worksheet.write_string(0, index, column.name, header_format)
            worksheet.freeze_panes(1, 0)
            worksheet.autofilter(0, 0, sheet.row_count, len(sheet.table.columns) - 1)
    return buffer


def _find_timestamp_style(template_xml: str) -> str:
    """Return the style index of the timestamp columns, which are the only styled ones, or the default index."""
    styled_column = ElementTree.fromstring(template_xml).find("{*}cols/{*}col[@style]")
    return "0" if styled_column is None else styled_column.attrib["style"]


def _write_sheet(output: ZipFile, member: str, template_xml: str, sheet: _Sheet, rows: Iterator[str]) -> None:
    cell_range = xl_range(0, 0, sheet.row_count, len(sheet.table.columns) - 1)
    prefix, suffix = re.sub(r'(?<=<dimension ref=")[^"]+', cell_range, template_xml).split("</sheetData>")
    # Excel may offer to repair a workbook with ZIP64 records. `ZipFile` omits them if it knows that the size allows it.
    sheet_path = Path(f"{output.filename}.xml")
    with sheet_path.open("w", encoding="utf-8", newline="") as file:
        file.write(prefix)
        file.writelines(islice(rows, sheet.row_count))
        file.write(f"</sheetData>{suffix}")
    output.write(sheet_path, member)
    sheet_path.unlink()


def _serialize_rows(table: Table, timestamp_style: str, max_sheet_row_count: int) -> Iterator[str]:
    """Yield one `row` element per table row. Null cells are omitted."""
    row_offset = 0
    for batch in table.batches:
        row_indices = row_offset + np.arange(len(batch["geometry"]))
        row_numbers = pa.array(row_indices % max_sheet_row_count + _FIRST_DATA_ROW).cast(pa.string())
        cells = []
        for index, column in enumerate(table.columns):
            content = _serialize_values(column, batch, timestamp_style)
            # The last argument of `join_strings` is the separator.
            cells.append(join_strings(f'<c r="{xl_col_to_name(index)}', row_numbers, '"', *content, "</c>", ""))
        rows = join_strings('<row r="', row_numbers, '">', *cells, "</row>", "", null_handling="replace")
        yield from rows.to_pylist()
        row_offset += len(row_indices)


def _serialize_values(column: Column, batch: Batch, timestamp_style: str) -> tuple[str, pa.Array, str]:
    """Return the XML prefix, values and suffix of a column's cells. Text is an inline string, never a formula."""
    values = column.to_array(batch)
    if column.data_type == "text":
        escaped_values = pa.array(map(_escape_text, values), pa.string())
        return ' t="inlineStr"><is><t xml:space="preserve">', escaped_values, "</t></is>"
    if column.data_type == "timestamp":
        values = (values - _EXCEL_EPOCH) / np.timedelta64(1, "D")
    attributes = {"boolean": ' t="b"', "timestamp": f' s="{timestamp_style}"'}.get(column.data_type, "")
    return f"{attributes}><v>", pa.array(values.astype(float), mask=~np.isfinite(values)).cast(pa.string()), "</v>"


@lru_cache(maxsize=1024)
def _escape_text(text: str | None) -> str | None:
    return text and escape(_ESCAPED_CHARACTERS.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
