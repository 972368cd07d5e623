"""Triplet look-up by subject, predicate or object, and corpus statistics."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from vrd.errors import VrdError
from vrd.kb.counts import build_integer_sum, match_corpora
from vrd.kb.sentences import clean_text
from vrd.language.names import normalize_concept, normalize_predicate
from vrd.store import Store
from vrd.store.sql.text_tables import mentions, text_documents, text_duplicates, triplet_counts

EXAMPLE_CANDIDATE_COUNT = 50


class LookupEntry(NamedTuple):
    """A triplet's count in a corpus, and `probability` = P(predicate | subject, object) there."""

    corpus: str
    subject: str
    predicate: str
    object: str
    count: int  # type: ignore[assignment]
    probability: float
    examples: list[str]


class CorpusSize(NamedTuple):
    """`editions` are the documents that add nothing to another. The other sizes exclude them and all duplicate text."""

    corpus: str
    documents: int
    editions: int
    sentences: int
    words: int
    mentions: int
    distinct_triplets: int


def look_up_triplets(
    store: Store,
    subject: str | None = None,
    object: str | None = None,
    predicate: str | None = None,
    corpora: Collection[str] | None = None,
    limit: int = 10,
    examples: int = 1,
) -> list[LookupEntry]:
    """The `limit` most frequent matching triplets of each corpus. Filters may be inflected ("Men", "riding")."""
    counts, pair = triplet_counts.c, triplet_counts.alias().c
    filters = [(counts.subject, subject, normalize_concept), (counts.object, object, normalize_concept)]
    filters += [(counts.predicate, predicate, normalize_predicate)]
    if not (conditions := [column == normalize(clean_text(value)) for column, value, normalize in filters if value]):
        raise VrdError("give a subject, a predicate or an object to look up, as in `vrd kb lookup man horse`")
    order = (counts["count"].desc(), counts.subject, counts.predicate, counts.object)
    rank = func.row_number().over(partition_by=counts.corpus, order_by=order).label("rank")
    ranked = select(triplet_counts, rank).where(*conditions, match_corpora(counts.corpus, corpora)).subquery().c
    same_pair = (pair.subject == ranked.subject, pair.object == ranked.object, pair.corpus == ranked.corpus)
    pair_total = select(build_integer_sum(pair["count"])).where(*same_pair).scalar_subquery()
    query = select(*list(ranked)[:5], pair_total).where(ranked.rank <= limit).order_by(ranked.corpus, ranked.rank)
    with store.read() as connection:
        rows = connection.execute(query).all()
        return [
            LookupEntry._make([*row[:5], row[4] / row[5], _select_examples(connection, row, examples)]) for row in rows
        ]


def compute_corpus_sizes(store: Store) -> list[CorpusSize]:
    documents, counts = text_documents.c, triplet_counts.c
    counted = documents.edition_of.is_(None)
    duplicates = select(text_duplicates).where(text_duplicates.c.document_id == documents.id).correlate(text_documents)
    sentence_count = documents.sentences - duplicates.with_only_columns(func.count()).scalar_subquery()
    duplicate_words = duplicates.with_only_columns(build_integer_sum(text_duplicates.c.word_count)).scalar_subquery()
    sums = map(build_integer_sum, (sentence_count, documents.words - duplicate_words))
    text_query = select(documents.corpus, func.count(), *sums).where(counted).group_by(documents.corpus)
    triplet_query = select(counts.corpus, build_integer_sum(counts["count"]), func.count()).group_by(counts.corpus)
    with store.read() as connection:
        edition_counts = Counter(connection.scalars(select(documents.corpus).where(~counted)))
        triplet_sizes = {corpus: values for corpus, *values in connection.execute(triplet_query)}
        return [
            CorpusSize(corpus, count, edition_counts[corpus], sentences, words, *triplet_sizes.get(corpus, (0, 0)))
            for corpus, count, sentences, words in connection.execute(text_query.order_by(documents.corpus))
        ]


def _select_examples(connection: Connection, triplet: Sequence[object], limit: int) -> list[str]:
    """The `limit` shortest distinct sentences among the first mentions of `triplet`."""
    view = mentions.c
    conditions = [view[name] == value for name, value in zip(LookupEntry._fields[:4], triplet, strict=False)]
    query = select(view.sentence).where(*conditions, view.counted).order_by(view.document_id, view.sentence_number)
    sentences: Sequence[str] = connection.scalars(query.limit(max(limit, EXAMPLE_CANDIDATE_COUNT))).all()
    return sorted(dict.fromkeys(sentences), key=len)[:limit]
