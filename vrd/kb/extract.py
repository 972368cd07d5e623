"""Triplet extraction from files, without a store."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from vrd.kb.pipeline import IncompleteDocumentError, Pipeline
from vrd.kb.triplets import Mention


def extract_mentions(pipeline: Pipeline, paths: Iterable[str | Path]) -> Iterator[Mention]:
    """Yield each triplet in `paths` with its sentence or caption. Errors are raised after all files are read."""
    has_documents = False
    for _, batches in pipeline.extract_documents(paths):
        has_documents = True
        with suppress(IncompleteDocumentError):
            for passage in chain.from_iterable(batches):
                yield from (Mention.from_triplet(passage.text, triplet) for triplet in passage.triplets or ())
    pipeline.raise_for_errors(has_documents)
