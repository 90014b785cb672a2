"""The schema matches the records, and parts stay readable when it grows."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, fields, replace

import pytest

from edge.store.reader import Store
from edge.store.records import Gap, Progress, SurveyMetadata
from edge.store.schema import TABLES, Column, Table
from edge.store.writer import EditionWriter


@dataclass(frozen=True)
class ExtendedGap(Gap):
    camera_index: int = 0


@dataclass(frozen=True)
class Marker:
    label: str


@pytest.mark.parametrize("record_type", TABLES)
def test_column_types_match_field_types(record_type):
    sql_types = {int: "INTEGER", bool: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
    for column, field in zip(TABLES[record_type].columns, fields(record_type), strict=True):
        python_type = getattr(field.type, "__args__", (field.type,))[0]
        assert column.sql_type.startswith(sql_types[python_type])


@pytest.mark.parametrize("is_sealed", [False, True])
def test_existing_part_accepts_new_column_and_table(tmp_path, monkeypatch, is_sealed):
    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001")) as writer:
        writer.add_records(Gap(1, 2, "dark"))
        writer.commit(Progress())
        writer.seal_parts(is_sealed)
    columns = (*TABLES[Gap].columns, Column("camera", "INTEGER", default_sql="7"))
    monkeypatch.setitem(TABLES, ExtendedGap, replace(TABLES[Gap], columns=columns))
    monkeypatch.setitem(TABLES, Marker, Table("markers", "results", (Column("text", "TEXT"),)))

    store = Store(tmp_path)
    (survey,) = store.surveys()
    assert list(store.records(survey, ExtendedGap, "camera = 7")) == [ExtendedGap(1, 2, "dark", 7)]
    assert list(store.batches(survey, Marker, ["count(*)"])) == [[(0,)]]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        list(store.batches(survey, Marker, ["misspelled"]))

    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001")) as writer:
        writer.add_records(ExtendedGap(3, 4, "dark", 1), Marker("joint"))
        writer.commit(Progress(finished=True))
    (survey,) = store.surveys()
    assert [gap.camera_index for gap in store.records(survey, ExtendedGap)] == [7, 1]
    assert list(store.records(survey, Marker)) == [Marker("joint")]
    assert not store.damaged
