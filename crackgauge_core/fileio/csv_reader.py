"""A CSV reader that accepts spreadsheet variants: a BOM, title lines, `;` or tab delimiters and decimal commas."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from crackgauge_core.errors import InputError

MAX_HEADER_LINE_NUMBER = 20
DELIMITERS = ",;\t"
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2},\d{3}")

RequiredColumns = Sequence[str | tuple[str, ...]]  # A tuple lists alternative names of one column.


@dataclass(frozen=True)
class CsvRow:
    """One data row, keyed by normalized column name."""

    location: str  # The path and line number, for error messages.
    cells: dict[str, str]
    delimiter: str

    def create_error(self, column: str, reason: str) -> InputError:
        """Return an error that names this row's location, `column` and its value, followed by `reason`."""
        return InputError(f"{self.location}: {column} is {self.get_text(column)!r}, {reason}")

    def get_text(self, column: str) -> str:
        """Return the cell's text, or an empty string if the cell or the column is missing."""
        return self.cells.get(column, "")

    def get_number(self, column: str) -> float:
        """Parse the cell as a finite number with a decimal point or a decimal comma."""
        text = self.get_text(column)
        if self.delimiter != ";" and _AMBIGUOUS_NUMBER.fullmatch(text):
            raise self.create_error(column, "where the comma could separate decimals or thousands; use a decimal point")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.create_error(column, "which is not a plain number such as 1.25")
        return value


@dataclass(frozen=True)
class _Header:
    line_number: int
    delimiter: str
    columns: list[str]


def _parse_column_names(line: str, delimiter: str) -> list[str]:
    """Split `line` and normalize each name, so that "Width mm" becomes "width_mm"."""
    names = next(csv.reader([line], delimiter=delimiter), [])
    return [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]


def _read_header(file: TextIO, path: Path, required_columns: RequiredColumns) -> _Header:
    """Consume `file` up to and including the first line that contains all of `required_columns`."""
    alternatives = [(names,) if isinstance(names, str) else names for names in required_columns]
    for line_number, line in enumerate(islice(file, MAX_HEADER_LINE_NUMBER), start=1):
        for delimiter in DELIMITERS:
            columns = _parse_column_names(line, delimiter)
            if any(set(names).isdisjoint(columns) for names in alternatives):
                continue
            if duplicates := [column for column in columns if column and columns.count(column) > 1]:
                raise InputError(f"{path} has the column {duplicates[0]} twice; remove or rename one")
            return _Header(line_number, delimiter, columns)
    raise InputError(f"{path} has no header with the columns {', '.join(map(' or '.join, alternatives))}")


def read_csv_rows(path: Path, required_columns: RequiredColumns) -> Iterator[CsvRow]:
    """Yield the non-empty rows below the first line that contains all of `required_columns`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = _read_header(file, path, required_columns)
            reader = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True, strict=True)
            for raw_cells in reader:
                location = f"{path}, line {header.line_number + reader.line_num}"
                cells = [cell.strip() for cell in raw_cells]
                if any(cells[len(header.columns) :]):
                    raise InputError(f"{location} has more cells than the header; check for an unquoted decimal comma")
                if any(cells):
                    yield CsvRow(location, dict(zip(header.columns, cells, strict=False)), header.delimiter)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None
