"""Querying, exporting and removing the contents of the knowledge base."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, select

from vrd.bridge.support import find_supporting_sentences
from vrd.kb.counts import build_integer_sum, require_corpora
from vrd.kb.documents import remove_documents
from vrd.kb.export import export_table, get_column_names, read_table
from vrd.kb.lookup import CorpusSize, LookupEntry, compute_corpus_sizes, look_up_triplets
from vrd.language.names import Visibility, get_visibility, normalize_concept
from vrd.store import Store
from vrd.store.sql.text_tables import triplet_counts

__all__ = [
    "CorpusSize",
    "LookupEntry",
    "compute_corpus_sizes",
    "export_table",
    "find_supporting_sentences",
    "get_column_names",
    "look_up_triplets",
    "read_table",
    "remove_documents",
    "require_corpora",
]

OVERFETCH_FACTOR = 10
"""Visibility is not a SQL column, so this many times `limit` subjects are read and then filtered."""


class Overview(NamedTuple):
    corpora: list[CorpusSize]
    concepts: list[str]


@dataclass
class TripletCount:
    subject: str
    predicate: str
    object: str
    count: int


@dataclass
class Neighborhood:
    name: str
    as_subject: list[TripletCount]
    as_object: list[TripletCount]


class PairPredicates(NamedTuple):
    subject: str
    object: str
    entries: list[LookupEntry]


def get_overview(store: Store, limit: int) -> Overview:
    """Return the size of each corpus, and the `limit` visible concepts that are most often a subject."""
    subject, count = triplet_counts.c.subject, build_integer_sum(triplet_counts.c["count"])
    query = select(subject).group_by(subject).order_by(count.desc(), subject)
    with store.read() as connection:
        subjects = connection.scalars(query.limit(OVERFETCH_FACTOR * limit)).all()
    visible_subjects = [name for name in subjects if get_visibility(name) == Visibility.USUALLY]
    return Overview(compute_corpus_sizes(store), visible_subjects[:limit])


def get_neighborhood(store: Store, word: str, limit: int) -> Neighborhood:
    """Return the `limit` most frequent triplets, over all corpora, for each role of the concept of `word`."""
    name = normalize_concept(word)
    with store.read() as connection:
        as_subject, as_object = (_read_top_triplets(connection, role, name, limit) for role in ("subject", "object"))
    return Neighborhood(name, as_subject, as_object)


def get_pair_predicates(store: Store, subject: str, object: str, limit: int, example_count: int) -> PairPredicates:
    """Return the normalized pair, and its `limit` most frequent predicates in each corpus."""
    entries = look_up_triplets(store, subject, object, limit=limit, examples=example_count)
    return PairPredicates(normalize_concept(subject), normalize_concept(object), entries)


def _read_top_triplets(connection: Connection, role: str, name: str, limit: int) -> list[TripletCount]:
    key = triplet_counts.c["subject", "predicate", "object"]
    count = build_integer_sum(triplet_counts.c["count"]).label("count")
    query = select(*key, count).where(triplet_counts.c[role] == name).group_by(*key).order_by(count.desc(), *key)
    return [TripletCount(**row) for row in connection.execute(query.limit(limit)).mappings()]
