"""`Workspace.kb`, the Python API for the `vrd kb` commands."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict, Unpack

from vrd.errors import VrdError
from vrd.services.extraction import EPOCHS, TEXT_SHARE, Mention, extract_triplets, train_extractor
from vrd.services.stores import Store
from vrd.workspace.conversion import (
    Names,
    PathLike,
    Paths,
    build_dataframe,
    to_names,
    to_nonempty_paths,
    to_optional_path,
    to_path,
    to_paths,
)
from vrd.workspace.validation import Count, PositiveInt, Score, validate_arguments

if TYPE_CHECKING:
    from pandas import DataFrame

    from vrd.services.ingestion import IngestResult


class ExtractionOptions(TypedDict, total=False):
    extractor: Literal["neural", "rules"]
    keep: Literal["visual", "all"]
    column: str
    kind: Literal["books", "captions"]
    model: str | Path
    workers: PositiveInt


class EmbeddingOptions(TypedDict, total=False):
    width: Annotated[int, 1, 4096]
    epochs: PositiveInt
    min_count: PositiveInt


class PartlyReadError(VrdError):
    """Some files could not be read. `triplets` holds the triplets of the other files."""

    def __init__(self, message: str, triplets: DataFrame | None = None) -> None:
        super().__init__(message)
        self.triplets = triplets


@validate_arguments
class KnowledgeBase:
    def __init__(self, store: Store) -> None:
        self._store = store

    def ingest(
        self, paths: Paths, corpus: str | None = None, *, ray: str | None = None, **options: Unpack[ExtractionOptions]
    ) -> IngestResult:
        """Add books, captions or triplet tables. Unchanged files are skipped."""
        from vrd.services.ingestion import ingest_documents

        return ingest_documents(self._store, to_nonempty_paths(paths), corpus, ray=ray, **options)

    def extract(self, paths: Paths, **options: Unpack[ExtractionOptions]) -> DataFrame:
        """Return the triplets in `paths`. Stores nothing."""
        mentions: list[Mention] = []
        try:
            mentions += extract_triplets(to_nonempty_paths(paths), **options)
        except VrdError as error:
            raise PartlyReadError(str(error), build_dataframe(Mention._fields, mentions)) from error
        return build_dataframe(Mention._fields, mentions)

    def train_extractor(
        self,
        factual: PathLike,
        texts: Paths = (),
        *,
        out: PathLike,
        epochs: PositiveInt = EPOCHS,
        share: Score = TEXT_SHARE,
        base: PathLike | None = None,
        seed: int = 0,
    ) -> Path:
        """Train a neural extractor, or fine-tune `base`. Returns `out`, for `model` of `ingest` and `extract`."""
        output_file, base_file = to_path(out), to_optional_path(base)
        train_extractor(
            to_path(factual), to_paths(texts), output_file, epochs=epochs, share=share, base=base_file, seed=seed
        )
        return output_file

    def lookup(
        self,
        subject: str | None = None,
        object: str | None = None,
        predicate: str | None = None,
        *,
        corpus: Names = (),
        limit: PositiveInt = 10,
        examples: Count = 1,
    ) -> DataFrame:
        """Return P(predicate | subject, object) in each corpus, for any of `subject`, `object` and `predicate`."""
        from vrd.services.knowledge_base import LookupEntry, look_up_triplets

        corpora = self._validate_corpora(corpus)
        entries = look_up_triplets(self._store, subject, object, predicate, corpora, limit, examples)
        return build_dataframe(LookupEntry._fields, entries)

    def stats(self) -> DataFrame:
        """Return the size of each corpus."""
        from vrd.services.knowledge_base import CorpusSize, compute_corpus_sizes

        return build_dataframe(CorpusSize._fields, compute_corpus_sizes(self._store))

    def table(
        self, name: Literal["triplet_counts", "mentions", "documents"] = "triplet_counts", *, corpus: Names = ()
    ) -> DataFrame:
        """Return a table that `vrd kb export` writes."""
        from vrd.services.knowledge_base import get_column_names, read_table

        return build_dataframe(get_column_names(name), read_table(self._store, name, self._validate_corpora(corpus)))

    def remove(
        self, documents: str | Path | int | Iterable[str | Path | int] | None = None, corpus: str | None = None
    ) -> int:
        """Remove `documents` by path, directory or id, or all of `corpus` if None. Returns the document count."""
        from vrd.services.knowledge_base import remove_documents

        if documents is None:
            return remove_documents(self._store, (), corpus)
        # An empty list must not remove the whole corpus.
        names = [documents] if isinstance(documents, str | Path | int) else list(documents)
        return remove_documents(self._store, names, corpus) if names else 0

    def learn(self, model: str | None = None, corpus: str = "predictions", min_score: Score = 0.8) -> IngestResult:
        """Add to `corpus` the predictions on unannotated photos that score at least `min_score`."""
        from vrd.services.ingestion import learn_from_predictions

        return learn_from_predictions(self._store, model, corpus, min_score)

    def embed(self, file: PathLike | None = None, *, corpus: Names = (), **settings: Unpack[EmbeddingOptions]) -> Path:
        """Train word2vec on the ingested text, without the captions of val and test images."""
        from vrd.services.held_out import embed_text

        return embed_text(self._store, to_optional_path(file), self._validate_corpora(corpus), **settings)

    def _validate_corpora(self, corpus: Names) -> list[str] | None:
        from vrd.services.knowledge_base import require_corpora

        require_corpora(self._store, names := to_names(corpus))
        return names or None
