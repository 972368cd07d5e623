"""Ingestion of books, captions and triplet tables into the knowledge base."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from vrd.errors import VrdError
from vrd.kb.documents import DocumentOrigin, delete_stale_members, match_corpus, store_document, validate_corpus_name
from vrd.kb.extraction.options import ExtractionMethod
from vrd.kb.pipeline import IncompleteDocumentError, Paths, Pipeline
from vrd.store import Store
from vrd.store.sql.text_tables import text_documents

log = logging.getLogger(__name__)


class IngestResult(NamedTuple):
    """The totals of an ingest. `skipped` lists the files that are not English text, each with the reason."""

    documents: int
    unchanged: int
    sentences: int
    words: int
    triplets: int
    skipped: list[str]

    @classmethod
    def from_totals(cls, totals: Mapping[str, int], skipped: list[str]) -> IngestResult:
        return cls._make([*(totals.get(name, 0) for name in cls._fields[:-1]), skipped])

    def log_summary(self) -> None:
        log.info("Documents read: {:,}; unchanged: {:,}; sentences: {:,}; words: {:,}; triplets: {:,}".format(*self))


def ingest_documents(
    store: Store,
    paths: Paths,
    corpus: str | None = None,
    *,
    extractor: str | None = None,
    keep: str = "visual",
    column: str | None = None,
    kind: str | None = None,
    model: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> IngestResult:
    """Store each document in one transaction, replacing an earlier version of it, then update the graph.

    `ray` is a cluster's address. An invalid file raises `VrdError` after all the others have been stored.
    """
    validate_corpus_name(corpus)
    if workers and ray:
        raise VrdError("--workers counts this machine's processes, and --ray uses all of a cluster's; give one")
    pipeline = Pipeline(ExtractionMethod.from_arguments(extractor, keep, model, column, kind), workers, ray)
    method, documents = pipeline.method.compute_signature(), text_documents.c
    with store.read() as connection:
        query = select(documents.path, documents.digest).where(match_corpus(corpus), documents.method == method)
        stored_versions = {(path, digest) for path, digest in connection.execute(query)}
    totals: Counter[str] = Counter()

    def is_new_version(name: str, digest: str) -> bool:
        totals["unchanged"] += (name, digest) in stored_versions
        return (name, digest) not in stored_versions

    for document_info, batches in pipeline.extract_documents(paths, is_new_version):
        origin = DocumentOrigin(document_info.name, document_info.digest, method)
        with suppress(IncompleteDocumentError):
            totals.update(store_document(store, corpus, origin, document_info.document, batches))
    delete_stale_members(store, corpus, pipeline.members_by_file)
    store.update_graph()
    result = IngestResult.from_totals(totals, pipeline.skipped)
    if has_documents := bool(result.documents or result.unchanged):
        result.log_summary()
    pipeline.raise_for_errors(has_documents)
    return result
