"""Storing a model's confident predictions as a corpus of the knowledge base."""

import hashlib
from collections.abc import Iterator

from vrd.errors import VrdError
from vrd.kb.documents import DocumentOrigin, store_document, validate_corpus_name
from vrd.kb.ingest import IngestResult
from vrd.kb.readers.records import read_records
from vrd.language.names import VERSION
from vrd.store import Store
from vrd.store.scenes.lookups import has_unannotated_relations, read_unannotated_relations
from vrd.store.scenes.reading import choose_source
from vrd.store.sql.bulk import split_batches

FIELDS = ("subject", "predicate", "object", "image")


def learn_from_predictions(store: Store, model: str | None, corpus: str, min_score: float) -> IngestResult:
    """Count a model's stored relations that reach `min_score`, replacing its earlier counts in `corpus`.

    Photos that a dataset annotates are excluded, so that no prior includes a val or test photo.
    """
    validate_corpus_name(corpus)
    model = choose_source(store, model)
    if not has_unannotated_relations(store, model, min_score):
        raise VrdError(f"'{model}' has predicted no relation that scores {min_score} on an unannotated photo")

    def iterate_records() -> Iterator[tuple[str, dict[str, str]]]:
        for row in read_unannotated_relations(store, model, min_score):
            record = dict(zip(FIELDS, row, strict=True))
            yield record["image"], record

    digest = hashlib.sha256()
    for batch in split_batches(iterate_records()):
        digest.update(repr(batch).encode())
    # Named after the model, so that a second run replaces the first.
    origin = DocumentOrigin(f"predictions:{model}", digest.hexdigest(), f"predictions, version {VERSION}")
    document = read_records(iterate_records(), None)
    totals = store_document(store, corpus, origin, document, split_batches(document.passages))
    result = IngestResult.from_totals(totals, skipped=[])
    store.update_graph()
    result.log_summary()
    return result
