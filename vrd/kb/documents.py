"""Storing and deleting documents, with the matching updates of the counts."""

import marshal
import os
from collections import Counter
from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, tuple_

from vrd.errors import VrdError
from vrd.kb.counts import add_counts, match_corpora, require_corpora
from vrd.kb.editions import Fingerprint, find_dependents, update_duplicates
from vrd.kb.readers.document import Document, Passage
from vrd.kb.readers.sources import PIPE_NAME, get_document_name, is_missing
from vrd.kb.sentences import clean_text, count_words
from vrd.kb.triplets import Triplet
from vrd.store import Store
from vrd.store.sql.bulk import insert_rows, split_batches
from vrd.store.sql.text_tables import text_documents, text_duplicates, text_fingerprints, text_sentences, text_triplets

documents = text_documents.c
TRIPLET_COLUMNS = ["document_id", "sentence_number", "triplet_number"]
TRIPLET_COLUMNS += ["count" if name == "times" else name for name in Triplet._fields]
MAX_SPOOL_MEMORY_BYTES = 16 << 20
KEYS_PER_STATEMENT = 1000


class DocumentOrigin(NamedTuple):
    """A document's path, the digest of its bytes, and the signature of its extraction method."""

    path: str
    digest: str
    method: str


def validate_corpus_name(name: str | None) -> None:
    if name is not None and not (name and name == clean_text(name) and len(name) <= 100):
        raise VrdError("a corpus's name must be 1 to 100 characters on one line, without leading or trailing spaces")


def match_corpus(name: str | None) -> ColumnElement[bool]:
    """The condition that a document is in corpus `name`, or if that is None, in the default corpus of its kind."""
    return documents.corpus == (name or documents.kind)


def store_document(
    store: Store, corpus: str | None, origin: DocumentOrigin, document: Document, batches: Iterable[list[Passage]]
) -> dict[str, int]:
    """Store and count `document`, replacing its previous version, and return its sizes.

    The rows are spooled to a temporary file first, so that the write lock is not held during extraction.
    """
    metadata = {name: getattr(document, name) for name in ("kind", "title", "author", "gutenberg_id")}
    fingerprint, target_corpus = Fingerprint(document.kind), corpus or document.kind
    with SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES) as spool:
        sizes, batch_lengths = _spool_batches(batches, spool, fingerprint)
        spool.seek(0)
        with store.write() as connection:
            same_corpus = match_corpus(corpus) | (documents.corpus == target_corpus)
            origin_conditions = [documents[name] == value for name, value in origin._asdict().items()]
            if connection.scalar(select(documents.id).where(same_corpus, *origin_conditions)):
                return {"unchanged": 1}  # a concurrent process has stored it
            # Delete the old path of a moved file too, or both would be counted once its content changes.
            copies = connection.scalars(select(documents.path).where(same_corpus, documents.digest == origin.digest))
            delete_documents(connection, same_corpus & documents.path.in_([origin.path, *filter(is_missing, copies)]))
            # Not from a sequence, because a killed ingest would leave a gap in the ids.
            document_id = (connection.scalar(select(func.max(documents.id))) or 0) + 1
            # `edition_of` = 0 marks it as uncounted until `update_duplicates` has run.
            row = {"id": document_id, "corpus": target_corpus, **origin._asdict(), **metadata, **sizes, "edition_of": 0}
            connection.execute(insert(text_documents).values(row))
            for sentences, triplets in (marshal.loads(spool.read(length)) for length in batch_lengths):
                insert_rows(connection, text_sentences, ((document_id, *row) for row in sentences))
                insert_rows(connection, text_triplets, ((document_id, *row) for row in triplets), TRIPLET_COLUMNS)
            insert_rows(connection, text_fingerprints, ((document_id, value) for value in fingerprint.get_hashes()))
            update_duplicates(connection, {document_id, *find_dependents(connection, {document_id})})
    return {"documents": 1, **sizes}


def _spool_batches(
    batches: Iterable[list[Passage]], spool: IO[bytes], fingerprint: Fingerprint
) -> tuple[Counter[str], list[int]]:
    """Write each batch's rows to `spool`. Returns the document's sizes and the byte length of each batch."""
    sizes, batch_lengths = Counter(sentences=0, words=0, triplets=0), []
    for passages in batches:
        numbered = list(enumerate(passages, sizes["sentences"]))
        sentences = [(number, passage.text, passage.image, passage.flickr_image) for number, passage in numbered]
        triplets = [
            (number, triplet_number, *triplet)
            for number, passage in numbered
            for triplet_number, triplet in enumerate(passage.triplets or ())
        ]
        batch_lengths.append(spool.write(marshal.dumps((sentences, triplets))))
        fingerprint.add_passages(passages)
        word_count = sum(count_words(passage.text) for passage in passages)
        sizes.update(sentences=len(sentences), words=word_count, triplets=len(triplets))
    return sizes, batch_lengths


def delete_stale_members(store: Store, corpus: str | None, members_by_archive: dict[str, set[str]]) -> None:
    """Delete the documents that each file in `members_by_archive` contained before and no longer does."""
    with store.read() as connection:
        stale_paths = [
            path
            for archive, members in members_by_archive.items()
            for path in connection.scalars(select(documents.path).where(match_corpus(corpus), _match_path(archive)))
            if path not in members
        ]
    for paths in split_batches(stale_paths):
        with store.write() as connection:
            delete_documents(connection, match_corpus(corpus) & documents.path.in_(paths))


def delete_documents(connection: Connection, condition: ColumnElement[bool]) -> int:
    """Delete the documents that match `condition`, with their rows and counts. Returns the number deleted."""
    edition_by_id = dict(connection.execute(select(documents.id, documents.edition_of).where(condition)).all())
    dependents = find_dependents(connection, edition_by_id)
    for document_id, edition_of in edition_by_id.items():
        if edition_of is None:
            add_counts(connection, document_id, -1)
        for table in (text_triplets, text_sentences, text_fingerprints, text_duplicates):
            connection.execute(delete(table).where(table.c.document_id == document_id))
    connection.execute(delete(text_documents).where(condition))
    update_duplicates(connection, dependents)
    return len(edition_by_id)


def remove_documents(store: Store, names: Iterable[str | Path | int] = (), corpus: str | None = None) -> int:
    """Remove documents by path, directory or id, or all of `corpus` if `names` is empty. Returns the number removed."""
    if not (names := list(names)) and corpus is None:
        raise VrdError("name the documents to remove, or a whole corpus with --corpus")
    corpora = None if corpus is None else [corpus]
    require_corpora(store, corpora)
    corpus_condition = match_corpora(documents.corpus, corpora)
    with store.read() as connection:
        document_keys = {pair for name in names for pair in _resolve_name(connection, name, corpus_condition)}
    with store.write() as connection:
        conditions: list[ColumnElement[bool]] = [
            tuple_(documents.path, documents.corpus).in_(batch)
            for batch in batched(document_keys, KEYS_PER_STATEMENT, strict=False)
        ]
        removed_count = sum(delete_documents(connection, condition) for condition in (conditions or [corpus_condition]))
    store.update_graph()
    return removed_count


def validate_output_path(store: Store, file: Path) -> None:
    """Raise if `file` is an ingested document, which an output must not overwrite."""
    name = get_document_name(file)
    with store.read() as connection:
        if file.is_file() and connection.scalar(select(documents.id).where(_match_path(name)).limit(1)):
            raise VrdError(f"{file} is a document of the knowledge base; write to another file")


def _resolve_name(connection: Connection, name: str | Path | int, scope: ColumnElement[bool]) -> set[tuple[str, str]]:
    """The (path, corpus) of each document that matches `scope` and that the path or id `name` refers to."""
    if not (text := str(name)).strip() or "\0" in text:
        raise VrdError("a document name cannot be empty or contain a NUL character")
    path = text if PIPE_NAME.fullmatch(text) else get_document_name(Path(text).expanduser())
    conditions: list[ColumnElement[bool]] = []
    if not isinstance(name, int):
        conditions.append((documents.path == clean_text(text)) | _match_path(path))
    if not isinstance(name, Path) and text.isdecimal() and len(text) < 18:
        conditions.append(documents.id == int(text))
    query = select(documents.path, documents.corpus).where(scope)
    matches = [{(row.path, row.corpus) for row in connection.execute(query.where(clause))} for clause in conditions]
    if not (matches := list(filter(None, matches))):
        raise VrdError(f"there is no document '{name}'; see `vrd sql \"SELECT id, corpus, path FROM documents\"`")
    if matches[0] != matches[-1]:
        raise VrdError(f"'{name}' is both a path and a document's id; write ./{name}, or that document's path")
    return matches[0]


def _match_path(path: str) -> ColumnElement[bool]:
    """The document at `path`, and those in a directory or file at `path`. Not LIKE, which ignores case on SQLite."""
    ranges = (
        (documents.path > path + separator) & (documents.path < path + chr(ord(separator) + 1))
        for separator in {os.sep, "/"}
    )
    return or_(documents.path == path, *ranges)
