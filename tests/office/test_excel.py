from datetime import datetime

import openpyxl

from crackgauge.office.export.columns import Column, Table
from crackgauge.office.export.excel import write_workbook

SECOND_NS = 10**9


def test_long_table_continues_on_further_sheets_with_timestamp_style(tmp_path):
    batches = [
        {"rank": ranks, "time_utc": [rank * SECOND_NS for rank in ranks], "geometry": [None] * len(ranks)}
        for ranks in ([1, 2, 3], [4, 5])
    ]
    table = Table("cracks", [Column("rank", "integer"), Column("time_utc", "timestamp")], 5, batches)
    write_workbook(tmp_path / "a.xlsx", [table], max_sheet_row_count=2)
    workbook = openpyxl.load_workbook(tmp_path / "a.xlsx")
    ranks_by_sheet = {sheet.title: [cell.value for cell in sheet["A"][1:]] for sheet in workbook}
    assert ranks_by_sheet == {"cracks": [1, 2], "cracks 2": [3, 4], "cracks 3": [5]}
    assert workbook["cracks 3"]["B2"].value == datetime(1970, 1, 1, 0, 0, 5)
