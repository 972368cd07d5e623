"""Counting shared text once per corpus: copies of a file, editions of a book, and stories in several collections.

Documents are ranked by length, and ties by content. A document's sources are the top-ranked documents that have one of
its fingerprints. Its sentences that a source contains add no count, so the order of ingest does not matter.
"""

import hashlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, func, select, update

from vrd.kb.counts import add_counts
from vrd.kb.readers.document import Passage
from vrd.kb.sentences import count_words
from vrd.kb.shared_text import (
    MIN_ANCHOR_COUNT,
    MIN_ANCHOR_LENGTH,
    Sentence,
    find_shared_sentences,
    normalize_sentence,
)
from vrd.kb.triplets import TextKind
from vrd.store.sql.bulk import insert_rows, split_batches
from vrd.store.sql.text_tables import text_documents, text_duplicates, text_fingerprints, text_sentences, text_triplets

documents = text_documents.c
MIN_EDITION_OVERLAP = 0.9  # the rest of an edition is its title page and contents
RANKING = (documents.words.desc(), documents.digest, documents.path)


class Fingerprint:
    """A hash of the whole document and, for a book, a sample of sentence hashes.

    The sample is the minimum of each window of MIN_ANCHOR_COUNT long sentences (winnowing), so that two books with a
    shared passage have a hash in common.
    """

    def __init__(self, kind: TextKind) -> None:
        self._kind, self._document_hash = kind, hashlib.blake2b(digest_size=7)
        self._window: deque[int] = deque(maxlen=MIN_ANCHOR_COUNT)
        self._sample: set[int] = set()

    def add_passages(self, passages: list[Passage]) -> None:
        if self._kind is not TextKind.BOOKS:
            field_count = 4 if self._kind is TextKind.TRIPLETS else 2
            self._document_hash.update("".join(repr(passage[:field_count]) for passage in passages).encode())
            return
        for normalized in (normalize_sentence(passage.text).encode() for passage in passages):
            self._document_hash.update(normalized)
            if len(normalized) >= MIN_ANCHOR_LENGTH:
                self._window.append(int.from_bytes(hashlib.blake2b(normalized, digest_size=7).digest()))
                if len(self._window) == MIN_ANCHOR_COUNT:
                    self._sample.add(min(self._window))

    def get_hashes(self) -> list[int]:
        return sorted({*self._sample, int.from_bytes(self._document_hash.digest())})


def find_dependents(connection: Connection, document_ids: Collection[int]) -> set[int]:
    """The other documents that have one of `document_ids` as a source."""
    pairs = _find_source_pairs(connection, document_ids)
    dependents = {document_id for document_id, source in pairs if source in document_ids}
    for batch in split_batches(document_ids):  # a 0.1 store's edition may share no fingerprint with the counted one
        dependents.update(connection.scalars(select(documents.id).where(documents.edition_of.in_(batch))))
    return dependents.difference(document_ids)


def update_duplicates(connection: Connection, document_ids: Collection[int]) -> None:
    """Compare each of `document_ids` with its sources, record its duplicate sentences, and update the counts."""
    sources = defaultdict(set)
    for document_id, source in _find_source_pairs(connection, document_ids):
        sources[document_id].add(source)
    for document_id in sorted(document_ids):
        _store_duplicates(connection, document_id, *_find_duplicates(connection, document_id, sources[document_id]))


def _find_source_pairs(connection: Connection, document_ids: Iterable[int]) -> set[tuple[int, int]]:
    """(document, source) pairs, for every document with a fingerprint that one of `document_ids` has."""
    fingerprints, own_fingerprints = text_fingerprints.c, text_fingerprints.alias().c
    source = func.first_value(documents.id).over(partition_by=(fingerprints.hash, documents.corpus), order_by=RANKING)
    query = select(documents.id, source).join_from(
        text_documents, text_fingerprints, documents.id == fingerprints.document_id
    )
    pairs: set[tuple[int, int]] = set()
    for batch in split_batches(document_ids):
        hashes = select(own_fingerprints.hash).where(own_fingerprints.document_id.in_(batch))
        rows = connection.execute(query.where(fingerprints.hash.in_(hashes)).distinct())
        pairs.update((document_id, source_id) for document_id, source_id in rows if document_id != source_id)
    return pairs


def _find_duplicates(
    connection: Connection, document_id: int, source_ids: set[int]
) -> tuple[int | None, dict[int, int]]:
    """The document's `edition_of` if it adds nothing to its sources, else the word count of each duplicate sentence."""
    if not source_ids:
        return None, {}
    query = select(documents.id, documents.kind, documents.digest)
    document = connection.execute(query.where(documents.id == document_id)).one()
    sources = connection.execute(query.where(documents.id.in_(source_ids)).order_by(*RANKING)).all()
    for source in sources:
        # Captions and tables have one fingerprint, of their whole content.
        if document.kind != TextKind.BOOKS or source.digest == document.digest:
            return source.id, {}
    book, word_counts = _read_book(connection, document_id)
    shared = {source.id: find_shared_sentences(book, _read_book(connection, source.id)[0]) for source in sources}
    duplicates = set().union(*shared.values())
    has_own_triplets = any(sentence.triplets for number, sentence in enumerate(book) if number not in duplicates)
    if len(duplicates) >= MIN_EDITION_OVERLAP * len(book) and not has_own_triplets:
        return max(shared, key=lambda source_id: len(shared[source_id])), {}
    return None, {number: word_counts[number] for number in duplicates}


def _read_book(connection: Connection, document_id: int) -> tuple[list[Sentence], list[int]]:
    """The sentences of `document_id`, and the word count of each."""
    sentences, triplets = text_sentences.c, defaultdict(set)
    unflagged = select(*text_triplets.c["sentence_number", "subject", "predicate", "object"]).filter_by(flags="")
    for number, *triplet in connection.execute(unflagged.filter_by(document_id=document_id)):
        triplets[number].add(tuple(triplet))
    query = select(sentences.text).where(sentences.document_id == document_id).order_by(sentences.sentence_number)
    texts = connection.scalars(query).all()
    book = [Sentence(normalize_sentence(text), frozenset(triplets[number])) for number, text in enumerate(texts)]
    return book, [count_words(text) for text in texts]


def _store_duplicates(
    connection: Connection, document_id: int, edition_of: int | None, word_counts: dict[int, int]
) -> None:
    is_own_row = text_duplicates.c.document_id == document_id
    old_edition_of = connection.scalar(select(documents.edition_of).where(documents.id == document_id))
    old_numbers = set(connection.scalars(select(text_duplicates.c.sentence_number).where(is_own_row)))
    if (old_edition_of, old_numbers) == (edition_of, set(word_counts)):
        return
    if old_edition_of is None:
        add_counts(connection, document_id, -1)
    connection.execute(update(text_documents).where(documents.id == document_id).values(edition_of=edition_of))
    connection.execute(delete(text_duplicates).where(is_own_row))
    insert_rows(connection, text_duplicates, ((document_id, *row) for row in sorted(word_counts.items())))
    if edition_of is None:
        add_counts(connection, document_id, 1)
