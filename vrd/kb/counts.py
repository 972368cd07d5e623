"""Triplet counts per corpus: incremental updates that keep them equal to the counted mentions, and bulk reads."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    Table,
    bindparam,
    cast,
    delete,
    exists,
    func,
    select,
    true,
)

from vrd.errors import VrdError
from vrd.kb.sentences import clean_text
from vrd.language.names import compute_image_key
from vrd.store import Store
from vrd.store.sql.bulk import ROWS_PER_STATEMENT, split_batches, upsert_rows
from vrd.store.sql.changes import log_changed_pairs
from vrd.store.sql.text_tables import (
    mentions,
    text_documents,
    text_duplicates,
    text_sentences,
    text_triplets,
    triplet_counts,
)

if TYPE_CHECKING:
    import pyarrow


def list_corpora(store: Store) -> list[str]:
    """The sorted names of the corpora."""
    with store.read() as connection:
        return list(connection.scalars(select(text_documents.c.corpus).distinct().order_by(text_documents.c.corpus)))


def require_corpora(store: Store, names: Collection[str] | None) -> None:
    if missing := sorted(set(names or ()).difference(list_corpora(store))):
        raise VrdError(f"there is no corpus '{missing[0]}'; `vrd kb stats` lists them")


def read_count_table(
    store: Store, corpora: Collection[str] | None = None, without_images: Collection[str | int] = ()
) -> pyarrow.Table:
    """The counts of `corpora`, minus those from the captions of `without_images` (names, ids or keys).

    The columns are those of `triplet_counts`, and the rows are sorted by subject, object, corpus and predicate.
    """
    import pyarrow
    from pyarrow import compute

    from vrd.store.sql.columns import read_columns

    key_columns, column_names = triplet_counts.primary_key.columns.keys(), triplet_counts.columns.keys()[:4]
    with store.read() as connection:
        table = read_columns(connection, triplet_counts, match_corpora(triplet_counts.c.corpus, corpora))
        excluded_counts = _count_image_mentions(connection, without_images)
    if excluded_counts:
        columns = [*zip(*excluded_counts, strict=True), list(excluded_counts.values())]
        table = table.join(pyarrow.table(columns, [*column_names, "excluded"]), key_columns)
        remaining = compute.subtract(table["count"], table["excluded"].fill_null(0))
        table = table.select(column_names).append_column("count", remaining).filter(compute.field("count") > 0)
    return table.combine_chunks().sort_by([(name, "ascending") for name in key_columns])


def read_sentence_rows(store: Store, corpora: Collection[str] | None = None) -> Iterator[Row[Any, Any, Any]]:
    """The `text`, `image` and `flickr_image` of every sentence and caption of the counted documents."""
    sentences, documents = text_sentences.c, text_documents.c
    counted_ids = select(documents.id).where(documents.edition_of.is_(None), match_corpora(documents.corpus, corpora))
    query = select(sentences.text, sentences.image, sentences.flickr_image).order_by(sentences.sentence_number)
    with store.read() as connection:
        for document_id in connection.scalars(counted_ids.order_by(documents.corpus, documents.digest)).all():
            document_query = query.where(sentences.document_id == document_id, _is_not_duplicate(text_sentences))
            yield from connection.execute(document_query.execution_options(yield_per=ROWS_PER_STATEMENT))


def add_counts(connection: Connection, document_id: int, sign: int) -> None:
    """Add the triplets of `document_id` to its corpus's counts if `sign` is 1, or subtract them if it is -1."""
    triplets, counts = text_triplets.c, triplet_counts.c
    corpus = connection.execute(select(text_documents.c.corpus).where(text_documents.c.id == document_id)).scalar_one()
    key_columns = (triplets.subject, triplets.object, triplets.predicate)
    conditions = (triplets.document_id == document_id, triplets.flags == "", _is_not_duplicate(text_triplets))
    query = select(*key_columns, build_integer_sum(triplets["count"])).where(*conditions).group_by(*key_columns)
    result = connection.execute(query.order_by(*key_columns).execution_options(yield_per=ROWS_PER_STATEMENT))
    delete_zero_counts = delete(triplet_counts).where(
        counts.subject == bindparam("s"), counts.object == bindparam("o"), counts.corpus == corpus, counts["count"] == 0
    )
    for rows in result.partitions():
        changes = [(corpus, subject, predicate, target, sign * count) for subject, target, predicate, count in rows]
        upsert_rows(connection, triplet_counts, changes, update=lambda new: {"count": counts["count"] + new["count"]})
        log_changed_pairs(connection, ((corpus, row.subject, row.object) for row in rows))
        if sign < 0:
            connection.execute(delete_zero_counts, [{"s": row.subject, "o": row.object} for row in rows])


def match_corpora(corpus: ColumnElement[str], names: Collection[str] | None) -> ColumnElement[bool]:
    """The condition that `corpus` is in `names`; always true if `names` is None."""
    # Stored names are cleaned, and PostgreSQL rejects a parameter with a control character such as NUL.
    return true() if names is None else corpus.in_([name for name in names if name == clean_text(name)])


def build_integer_sum(column: ColumnElement[Any]) -> ColumnElement[int]:
    """SUM(`column`) as an integer, 0 for no rows. Without the cast, PostgreSQL returns NUMERIC."""
    return cast(func.coalesce(func.sum(column), 0), BigInteger)


def read_image_mentions(connection: Connection, keys: Collection[str]) -> Iterator[Row[*tuple[Any, ...]]]:
    """The counted mentions in captions with one of `keys`: the columns of `triplet_counts`, then both image keys."""
    view = mentions.c
    columns = [view[name] for name in (*triplet_counts.columns.keys(), "image", "flickr_image")]
    query = select(*columns).where(view.counted)
    for batch in split_batches(keys):
        yield from connection.execute(query.where(view.image.in_(batch)))
        flickr_rows = connection.execute(query.where(view.flickr_image.in_(batch)))
        yield from (row for row in flickr_rows if row.image not in keys)


def _is_not_duplicate(table: Table) -> ColumnElement[bool]:
    """The condition that a row of `table` belongs to no sentence in `text_duplicates`."""
    return ~exists().where(*(text_duplicates.c[name] == table.c[name] for name in ("document_id", "sentence_number")))


def _count_image_mentions(connection: Connection, images: Collection[str | int]) -> Counter[tuple[str, ...]]:
    counts: Counter[tuple[str, ...]] = Counter()
    for row in read_image_mentions(connection, {*map(str, images), *map(compute_image_key, images)}):
        counts[row[:4]] += row[4]
    return counts
