"""The front ends' entry to prediction. The networks load on first use, after the inputs are validated."""

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import select

from vrd.scene import SceneGraph
from vrd.services.metadata import read_metadata
from vrd.store import Store
from vrd.store.sql.catalog import list_models
from vrd.store.sql.text_tables import text_documents
from vrd.vision.images.photos import find_photos

if TYPE_CHECKING:
    from vrd.services.prediction import Predictor


class CurrentPredictor:
    """Caches a `Predictor`, which takes `options`, while the workspace's models and text are unchanged."""

    def __init__(self, store: Store, model: str | None, **options: Any) -> None:
        self._store, self._model, self._options = store, model, options
        self._cached: tuple[object, Predictor] | None = None

    def get_predictor(self) -> Predictor:
        """Loads on the first call, and again after any process has changed the models or the text of the prior."""
        from vrd.services.models import open_model
        from vrd.services.prediction import Predictor

        state = list_models(self._store), self._options.get("prior_source") == "kb" and self._read_document_keys()
        if self._cached is None or self._cached[0] != state:
            self._cached = state, Predictor(self._store, open_model(self._store, self._model), **self._options)
        return self._cached[1]

    def _read_document_keys(self) -> object:
        with self._store.read() as connection:
            return set(connection.execute(select(*text_documents.c["corpus", "digest", "method", "edition_of"])))


class PredictionRun(NamedTuple):
    predictor: Predictor
    """Explains the graphs. Once `graphs` is exhausted, its `failed_paths` lists the photos with an error."""
    graphs: Generator[SceneGraph]


def predict_photos(
    current: CurrentPredictor,
    paths: Iterable[Path],
    *,
    metadata: Path | None = None,
    draw: Path | None = None,
    force: bool = False,
    ray: str | None = None,
) -> PredictionRun:
    """Predict and store the photos in `paths` (files and directories) as the result's `graphs` is iterated.

    `metadata` is a table of columns to store with the photos. The other options are those of `Predictor.predict_files`.
    """
    photos = find_photos(paths)
    metadata_by_photo = read_metadata(metadata, photos) if metadata else None
    predictor = current.get_predictor()
    graphs = predictor.predict_files(photos, draw=draw, metadata=metadata_by_photo, force=force, ray=ray)
    return PredictionRun(predictor, graphs)
