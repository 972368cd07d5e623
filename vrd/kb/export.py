"""Export of the knowledge base's public tables."""

from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path

from sqlalchemy import select

from vrd.errors import VrdError
from vrd.io.csv_output import write_csv
from vrd.io.files import write_atomically
from vrd.kb.counts import match_corpora, require_corpora
from vrd.kb.documents import validate_output_path
from vrd.store import Store
from vrd.store.sql.bulk import ROWS_PER_STATEMENT
from vrd.store.sql.text_tables import documents, mentions, triplet_counts

PARQUET_ROW_GROUP_SIZE = 100_000
TABLES = {table.name: table for table in (triplet_counts, mentions, documents)}
SORT_COLUMNS = {
    "triplet_counts": ["subject", "object", "corpus", "predicate"],
    "mentions": ["document_id", "sentence_number", "triplet_number"],
    "documents": ["id"],
}


def get_column_names(table: str) -> list[str]:
    return TABLES[table].columns.keys()


def read_table(store: Store, table: str, corpora: Collection[str] | None = None) -> Generator[Sequence[object]]:
    """Stream the rows of `triplet_counts`, `mentions` or `documents`."""
    columns = TABLES[table].c
    order = [columns[name] for name in SORT_COLUMNS[table]]
    query = select(*columns).where(match_corpora(columns.corpus, corpora)).order_by(*order)
    with store.read() as connection:
        yield from connection.execute(query.execution_options(yield_per=ROWS_PER_STATEMENT))


def export_table(
    store: Store, table: str, file: Path, corpora: Collection[str] | None = None, *, replace: bool = False
) -> None:
    """Write `table` to `file` as CSV or Parquet, depending on the suffix."""
    if (suffix := file.suffix.lower()) not in (".csv", ".parquet"):
        raise VrdError(f"{file}: the name must end in .csv or .parquet")
    require_corpora(store, corpora)
    validate_output_path(store, file)
    if file.exists() and not replace:
        raise VrdError(f"{file} exists; choose another name, or pass --replace")
    with write_atomically(file) as temporary_file, closing(read_table(store, table, corpora)) as rows:
        if suffix == ".parquet":
            _write_parquet(temporary_file, table, rows)
        else:
            with temporary_file.open("w", encoding="utf-8", newline="") as stream:
                write_csv(stream, get_column_names(table), rows, line_end="\n")


def _write_parquet(path: Path, table: str, rows: Iterable[Sequence[object]]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}
    schema = pa.schema((column.name, types[column.type.python_type]) for column in TABLES[table].columns)
    with path.open("wb") as file, ParquetWriter(file, schema) as writer:
        for batch in batched(rows, PARQUET_ROW_GROUP_SIZE, strict=False):
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))
