"""Reads a table into Arrow columns through the engine's CSV output, which avoids a Python object per row."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import pyarrow
from pyarrow import csv
from sqlalchemy import ColumnElement, Connection, Table, column, func, select

ROWS_PER_CHUNK = 200_000


def read_columns(connection: Connection, table: Table, where: ColumnElement[bool]) -> pyarrow.Table:
    """The rows that match `where`, unordered. `table` must have only non-null text and integer columns."""
    schema = pyarrow.schema({field.name: "string" if field.type.python_type is str else "int64" for field in table.c})
    options = csv.ParseOptions(newlines_in_values=True), csv.ConvertOptions(column_types=schema)
    iterate_chunks = _iterate_postgresql_csv if connection.dialect.name == "postgresql" else _iterate_sqlite_csv
    parts = [
        csv.read_csv(pyarrow.BufferReader(b"\n" + chunk), csv.ReadOptions(column_names=schema.names), *options)
        for chunk in iterate_chunks(connection, table, where)
    ]
    return pyarrow.concat_tables([schema.empty_table(), *parts])


def _iterate_postgresql_csv(connection: Connection, table: Table, where: ColumnElement[bool]) -> Iterator[bytes]:
    query = select(table).where(where).compile(connection, compile_kwargs={"render_postcompile": True})
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv)", query.params) as copy:
        yield from map(b"".join, batched(copy, ROWS_PER_CHUNK, strict=False))


def _iterate_sqlite_csv(connection: Connection, table: Table, where: ColumnElement[bool]) -> Iterator[bytes]:
    # %w escapes double quotes by doubling them.
    line = func.printf(",".join('"%w"' if field.type.python_type is str else "%d" for field in table.c), *table.c)
    row_id: ColumnElement[int] = column("rowid")
    max_row_id = connection.scalar(select(func.max(row_id)).select_from(table)) or 0
    for start in range(1, max_row_id + 1, ROWS_PER_CHUNK):
        query = select(func.group_concat(line, "\n")).where(where, row_id.between(start, start + ROWS_PER_CHUNK - 1))
        if text := connection.scalar(query):
            yield text.encode()
