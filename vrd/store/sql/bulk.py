"""Bulk inserts and upserts for SQLite and PostgreSQL."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import batched
from typing import Any

from sqlalchemy import Connection, Table

ROWS_PER_STATEMENT = 10_000


def split_batches[Item](items: Iterable[Item], size: int = ROWS_PER_STATEMENT) -> Iterator[list[Item]]:
    """Lists of at most `size` items. The default fits both engines' parameter limits for an `IN (...)`."""
    return map(list, batched(items, size, strict=False))


def insert_rows(
    connection: Connection, table: Table, rows: Iterable[Sequence[Any]], columns: Sequence[str] | None = None
) -> None:
    """Append tuples of plain values, in the order of `columns` (by default, all of the table's).

    `rows` may be a generator, but must not use the connection.
    """
    column_names = columns or table.columns.keys()
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, column_names))})"
    cursor: Any = connection.connection.cursor()
    if connection.dialect.name == "postgresql":
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    else:
        cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(column_names))})", rows)
    cursor.close()


def upsert_rows(
    connection: Connection,
    table: Table,
    rows: Iterable[Sequence[Any]],
    update: Callable[[Any], Mapping[str, Any]] | None = None,
) -> None:
    """Insert tuples in the table's column order; a row whose primary key exists replaces the old one.

    To merge instead, give the new values: `update=lambda new: {"count": table.c["count"] + new["count"]}`.
    """
    insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    replacements = {column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key}
    statement = insert.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=update(insert.excluded) if update else replacements
    )
    column_names = table.columns.keys()
    for batch in split_batches(rows):
        connection.execute(statement, [dict(zip(column_names, row, strict=True)) for row in batch])
