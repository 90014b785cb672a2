"""Create, write and query the tables of one part, including a part that predates some tables or columns."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from crackgauge_core.errors import SetupError
from edge.store.records import Record, SurveyMetadata
from edge.store.schema import CHECKPOINT_TABLE_SQL, SCHEMA_VERSION, TABLES, Table

RecordT = TypeVar("RecordT", bound=Record)


def check_schema_version(connection: sqlite3.Connection, path: Path) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise SetupError(
            f"{path} has store version {version}, and this crackgauge reads up to {SCHEMA_VERSION}; upgrade crackgauge"
        )


def check_metadata_table(connection: sqlite3.Connection) -> None:
    """Raise `sqlite3.OperationalError` if the database is not a part, such as a file truncated to zero bytes."""
    connection.execute(f"SELECT 1 FROM {TABLES[SurveyMetadata].name}").fetchall()


def initialize_part(connection: sqlite3.Connection, part_kind: str, metadata: SurveyMetadata) -> None:
    add_missing_schema(connection, part_kind)
    if part_kind == "results":
        connection.execute(CHECKPOINT_TABLE_SQL)
    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    insert_records(connection, [metadata])


def add_missing_schema(connection: sqlite3.Connection, part_kind: str) -> None:
    """Create the tables and columns that a writable part lacks."""
    for table in TABLES.values():
        if table.part_kind not in (None, part_kind):
            continue
        stored_names = _read_column_names(connection, table)
        definitions = [
            f"{column.name} {column.sql_type} DEFAULT {column.default_sql}"
            for column in table.columns
            if column.name not in stored_names
        ]
        if stored_names:
            for definition in definitions:
                connection.execute(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        else:
            connection.execute(f"CREATE TABLE {table.name} ({', '.join(definitions)})")


def insert_records(connection: sqlite3.Connection, records: Sequence[Record]) -> None:
    """Insert records of one type. A record replaces a row that has the same primary key."""
    table = TABLES[type(records[0])]
    field_names = [field.name for field in fields(records[0])]
    placeholders = ", ".join("?" for _ in table.columns)
    connection.executemany(
        f"INSERT OR REPLACE INTO {table.name} ({', '.join(table.column_names)}) VALUES ({placeholders})",
        ([getattr(record, name) for name in field_names] for record in records),
    )


def select_rows(
    connection: sqlite3.Connection,
    record_type: type,
    expressions: Sequence[str],
    where: str = "1",
    parameters: Sequence[object] = (),
) -> sqlite3.Cursor:
    """Evaluate SQL `expressions` on the rows that match `where`. Both may name any column of the current schema."""
    from_clause = _build_from_clause(connection, TABLES[record_type])
    return connection.execute(f"SELECT {', '.join(expressions)} FROM {from_clause} WHERE {where}", parameters)


def select_records(
    connection: sqlite3.Connection, record_type: type[RecordT], where: str = "1", parameters: Sequence[object] = ()
) -> Iterator[RecordT]:
    boolean_indices = [index for index, field in enumerate(fields(record_type)) if field.type is bool]
    for row in select_rows(connection, record_type, TABLES[record_type].column_names, where, parameters):
        values = list(row)
        for index in boolean_indices:
            values[index] = bool(values[index])
        yield record_type(*values)


def _read_column_names(connection: sqlite3.Connection, table: Table) -> set[str]:
    """Return an empty set if the part lacks the table."""
    return {name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table.name,))}


def _build_from_clause(connection: sqlite3.Connection, table: Table) -> str:
    """Return the table's name, or a subquery that supplies the defaults of the columns that the part lacks."""
    stored_names = _read_column_names(connection, table)
    defaults = [f"{column.default_sql} AS {column.name}" for column in table.columns if column.name not in stored_names]
    if not defaults:
        return table.name
    if stored_names:
        return f"(SELECT *, {', '.join(defaults)} FROM {table.name})"
    check_metadata_table(connection)
    return f"(SELECT {', '.join(defaults)} LIMIT 0)"
