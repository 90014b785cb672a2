"""The export tables of a comparison."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from crackgauge.office.compare.changes import CHANGES
from crackgauge.office.compare.comparison import Comparison
from crackgauge.office.export.columns import Batch, Column, Table
from crackgauge.office.export.table_builders import (
    CRACK_COLUMNS,
    SECTION_ID_COLUMN,
    build_interval_table,
    generate_crack_batches,
)
from crackgauge.office.sections import Columns

_DIFFERENCE_COLUMNS = [
    Column("length_change_mm", "float", "dlen_mm", 1),
    Column("length_change_uncertainty_mm", "float", "dl_unc_mm", 1),
    Column("width_change_mm", "float", "dwid_mm"),
    Column("width_change_uncertainty_mm", "float", "dw_unc_mm"),
]
_CHANGE_COLUMNS = [
    Column("change", "text"),
    Column("change_reason", "text", "chg_reason"),
    *_DIFFERENCE_COLUMNS,
    Column("before_crack_id", "text", "before_id"),
    Column("before_survey", "text", "before_svy"),
]
_SECTION_LENGTH_NAMES = ("compared_m", "before_m", "after_m", "change_m", "new_m", "grown_m", "gone_m")


def build_crack_change_table(comparison: Comparison) -> Table:
    """Each row has the columns of the later crack or, if there is none, of the earlier one."""
    crack_id_column, *other_columns = CRACK_COLUMNS
    columns = [crack_id_column, *_CHANGE_COLUMNS, *other_columns]
    return Table("cracks", columns, len(comparison.changes), _generate_change_batches(comparison))


def build_section_change_table(comparison: Comparison, sections: Columns) -> Table:
    """`sections` is the result of `compute_section_changes`."""
    columns = [SECTION_ID_COLUMN, *(Column(name, "float") for name in _SECTION_LENGTH_NAMES)]
    return build_interval_table(comparison.after, "sections", columns, sections)


def _generate_change_batches(comparison: Comparison) -> Iterator[Batch]:
    changes = comparison.changes
    before_labels = _read_before_labels(comparison)
    earlier_only_rows = np.where(changes.after_row < 0, changes.before_row, -1)
    for inventory, crack_rows in ((comparison.after, changes.after_row), (comparison.before, earlier_only_rows)):
        change_rows = np.full(len(inventory.cracks), -1)
        change_rows[crack_rows[crack_rows >= 0]] = np.flatnonzero(crack_rows >= 0)
        for batch in generate_crack_batches(inventory, change_rows >= 0):
            rows = changes.select_rows(change_rows[batch["row"]])
            yield {
                **batch,
                **{column.name: getattr(rows, column.name) for column in _DIFFERENCE_COLUMNS},
                "change": np.array(CHANGES, object)[rows.change],
                "change_reason": rows.reason,
                "before_crack_id": before_labels[rows.before_row, 0],
                "before_survey": before_labels[rows.before_row, 1],
            }


def _read_before_labels(comparison: Comparison) -> np.ndarray:
    """Return the (crack_id, survey) of each earlier crack, and then a row of None for the index -1."""
    inventory = comparison.before
    labels = np.full((len(inventory.cracks) + 1, 2), None, object)
    for survey_data, rows in zip(inventory.surveys, inventory.survey_slices, strict=True):
        crack_id_by_row_id = dict(chain.from_iterable(survey_data.read_crack_batches(("id", "crack_id"))))
        labels[rows, 0] = [crack_id_by_row_id.get(row_id) for row_id in inventory.cracks.id[rows].tolist()]
        labels[rows, 1] = survey_data.survey.id
    return labels
