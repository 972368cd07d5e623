"""Storing the results of one prediction run, and looking up the stored graphs that it can reuse."""

import hashlib
import logging
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched, groupby
from pathlib import Path

from vrd.scene import SceneGraph
from vrd.services.photo_files import create_resolver
from vrd.store import Store
from vrd.store.scenes.prediction_sources import list_sources
from vrd.store.scenes.reading import get_default_source, read_predicted_graphs
from vrd.store.scenes.writing import StoredPhoto, store_predictions, update_photos
from vrd.vision.images.photos import PhotoFile, normalize_photo_path
from vrd.vision.inference.pipeline import Job, JobResult

log = logging.getLogger(__name__)


class Recorder:
    """Stores the graphs that `model` predicts for `files` with the command-line `options`."""

    def __init__(
        self,
        store: Store,
        model: str,
        options: str,
        fingerprint: str,
        files: Sequence[Path],
        metadata: Mapping[Path, Mapping[str, str]] | None = None,
    ) -> None:
        self._store, self._model, self._options, self._metadata = store, model, options, metadata or {}
        self._settings = hashlib.sha256(repr((fingerprint, options)).encode()).hexdigest()
        self._resolver = create_resolver(files)
        self._previous_source = get_default_source(store) if store.exists() else None

    def read_graphs(self, digests: Iterable[str]) -> dict[str, SceneGraph]:
        """The graphs that are already stored with the same model and settings, by digest."""
        return read_predicted_graphs(self._store, self._model, self._settings, digests)

    def record_results(self, results: Iterable[tuple[Job, JobResult]], batch_size: int) -> Generator[SceneGraph]:
        """Commit `results` in batches and yield each graph once it is stored. Then update the graph database."""
        reused_count = 0
        try:
            for batch in batched(results, batch_size, strict=False):
                self._commit_batch(batch)
                reused_count += sum(job.graph is not None for job, _ in batch)
                yield from (replace(result.graph, image=job.file.image) for job, result in batch)
        finally:
            self._resolver.notices.log_notices()
        self._log_source_change()
        self._store.update_graph()
        if reused_count:
            log.info("%d photo(s) were already stored with these settings; --force predicts them again", reused_count)

    def _commit_batch(self, batch: Sequence[tuple[Job, JobResult]]) -> None:
        # In file order, so that the stored rows do not depend on the batch boundaries.
        for (is_reused, is_unlisted), group in groupby(batch, lambda pair: (bool(pair[0].graph), pair[0].is_unlisted)):
            photos = [self._build_photo(job.file, result) for job, result in group]
            if is_reused:
                update_photos(self._store, photos, self._resolver, (self._model, self._options))
            else:
                arguments = self._model, photos, self._settings, self._options, self._resolver
                store_predictions(self._store, *arguments, replace=not is_unlisted)

    def _build_photo(self, file: PhotoFile, result: JobResult) -> StoredPhoto:
        path = Path(file.image)
        stored_path, metadata = normalize_photo_path(path), self._metadata.get(path)
        return StoredPhoto(file.id, stored_path, result.graph, None, file.taken, metadata, result.thumbnail)

    def _log_source_change(self) -> None:
        if self._store.exists() and (source := get_default_source(self._store)) != self._previous_source:
            with self._store.read() as connection:
                others = list_sources(connection, self._model)
            if others.pop(source or "", None) == self._options and others:
                message = "These graphs are the source %s, which search and export now use. Other options made %s"
                log.warning(message, source, ", ".join(others))
