"""`Workspace.predictor`: the Python API of `vrd predict`, for files, PIL images and arrays."""

import os
import weakref
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.services.current_predictor import CurrentPredictor, predict_photos
from vrd.services.photo_files import normalize_image
from vrd.services.stores import Store
from vrd.workspace.conversion import (
    Names,
    PathLike,
    Paths,
    build_dataframe,
    to_name_or_path,
    to_names,
    to_nonempty_paths,
    to_optional_path,
    to_path,
)
from vrd.workspace.notebook import downscale_photo
from vrd.workspace.validation import Score, validate_arguments

if TYPE_CHECKING:
    from pandas import DataFrame
    from supervision import Detections

    from vrd.services.prediction import Predictor

type Photo = PathLike | Image.Image | NDArray[Any]
type Objects = SceneGraph | Detections


class PredictorOptions(TypedDict, total=False):
    """The options of `vrd predict`. `predicates` is a list of phrases, or the path of a file that lists them."""

    detector: PathLike
    labels: Names
    boxes: PathLike
    classes: PathLike
    aliases: PathLike
    prior_source: Literal["model", "kb"]
    corpus: Names
    predicates: PathLike | Names
    min_score: Score


@validate_arguments
class PhotoPredictor:
    """A loaded model and detector. They are reloaded when the workspace's models, or the prior's text, change."""

    def __init__(self, store: Store, model: str | None, **options: Unpack[PredictorOptions]) -> None:
        converted: dict[str, Any] = dict(options)
        for key, value in converted.items():
            if key in ("boxes", "classes", "aliases", "predicates") and isinstance(value, str | os.PathLike):
                converted[key] = to_path(value).absolute()
            elif key in ("labels", "corpus", "predicates"):
                converted[key] = to_names(value)
            elif key == "detector":
                converted[key] = to_name_or_path(value)
        self._current = CurrentPredictor(store, model, corpora=converted.pop("corpus", ()), **converted)
        self._predictors_by_graph: dict[int, Predictor] = {}
        self._current.get_predictor()

    def predict(self, photo: Photo, boxes: Objects | None = None) -> SceneGraph:
        """Predict one photo's graph, and store it if `photo` is a path. `boxes` replace the detector's output."""
        source, objects, predictor = _convert_photo(photo), _convert_boxes(boxes), self._current.get_predictor()
        if isinstance(source, Path):
            return self._retain_predictor(predictor, predictor.predict_and_store(source, objects))
        graph, preview = predictor.predict_graph(source, objects=objects), downscale_photo(normalize_image(source))
        return self._retain_predictor(predictor, replace(graph, photo=preview))

    def predict_all(
        self,
        paths: Paths,
        *,
        draw: PathLike | None = None,
        metadata: PathLike | None = None,
        force: bool = False,
        ray: str | None = None,
    ) -> list[SceneGraph]:
        """Predict and store files and directories. If a photo fails, raises `VrdError` after storing the others."""
        predictor, results = predict_photos(
            self._current,
            to_nonempty_paths(paths),
            metadata=to_optional_path(metadata),
            draw=to_optional_path(draw),
            force=force,
            ray=ray,
        )
        graphs = list(results)
        if failed := predictor.failed_paths:
            raise VrdError(
                f"{len(failed):,} photo(s) failed, such as {failed[0]}; the other {len(graphs):,} are stored"
            )
        return [self._retain_predictor(predictor, graph) for graph in graphs]

    def explain(self, graph: SceneGraph, photo: Photo | None = None) -> DataFrame:
        """The visual and text evidence for each relation of a `graph` that this predictor returned."""
        from vrd.services.prediction import Explanation

        source = _convert_photo((graph.photo or graph.image) if photo is None else photo)
        predictor = self._predictors_by_graph.get(id(graph)) or self._current.get_predictor()
        explanations = predictor.explain_graph(graph, source)
        rows = zip(graph.triplets(), graph.relation_scores.tolist(), explanations, strict=True)
        columns = ["subject", "predicate", "object", "score", *Explanation._fields]
        return build_dataframe(columns, ((*triplet, score, *explanation) for triplet, score, explanation in rows))

    def _retain_predictor(self, predictor: Predictor, graph: SceneGraph) -> SceneGraph:
        """Keep `predictor` while `graph` is alive, so that `explain` uses it even after a new model is trained."""
        self._predictors_by_graph[id(graph)] = predictor
        weakref.finalize(graph, self._predictors_by_graph.pop, id(graph))
        return graph


def _convert_boxes(boxes: Objects | None) -> SceneGraph | None:
    if boxes is None or isinstance(boxes, SceneGraph):
        return boxes
    if not hasattr(boxes, "xyxy"):
        raise TypeError("`boxes` must be a SceneGraph or Detections; for a file, see `predictor(boxes=...)`")
    return SceneGraph.from_detections(boxes)


def _convert_photo(photo: Photo) -> Path | Image.Image:
    if isinstance(photo, Image.Image):
        return photo
    if isinstance(photo, str | os.PathLike):
        if (path := to_path(photo)).is_dir():
            raise VrdError(f"{path} is a directory; use `predict_all` for directories")
        return path
    if not isinstance(photo, np.ndarray):
        raise VrdError(f"a photo is a path, a PIL image or an array, not a {type(photo).__name__}; see `predict_all`")
    if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in [(), (3,), (4,)] or not photo.size:
        raise VrdError(f"an array must be uint8 RGB, shaped (height, width, 3); this is {photo.dtype} {photo.shape}")
    return Image.fromarray(photo)
