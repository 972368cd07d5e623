"""The task `graph` for a model: running the predictor of `vrd predict` on a split, and scoring what it prints."""

import logging
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path

from tqdm import tqdm

from vrd.errors import VrdError
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.services.evaluation_setup import EvaluationSetup
from vrd.services.prediction import Predictor, validate_object_scores
from vrd.services.relation_setup import create_relation_predictor
from vrd.store import Store
from vrd.vision.datasets import Dataset
from vrd.vision.detection.backend import MissingLabelsError
from vrd.vision.evaluation.graph_metrics import score_printed_graphs
from vrd.vision.evaluation.metrics import Report
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.pretrained.thread_pool import map_photos

log = logging.getLogger(__name__)


def evaluate_printed_graphs(
    store: Store,
    model: SavedModel,
    dataset: Dataset,
    setup: EvaluationSetup,
    excluded_images: Collection[str],
    predictions_file: Path | None = None,
) -> Report:
    """Score `model`, and write the printed graphs to `predictions_file`. Nothing is stored in the workspace."""
    graphs = [graph for graph in dataset.split(setup.split) if graph.image not in excluded_images]
    photos = {graph.image: dataset.find_photo(graph) for graph in graphs}
    missing = [image for image, photo in photos.items() if not photo]
    if missing and (model.recipe.pixels or not setup.boxes):
        raise VrdError(
            f"the task graph needs photos, but {len(missing):,} of {len(photos):,} of {dataset.name} are missing, "
            f"such as {missing[0]}; pass their directory with --images, or choose another --task"
        )
    min_score = create_relation_predictor(store, model, min_score=setup.min_score).min_score
    log.info("%s prints the relations with a score of at least %g", model.card.name, min_score)
    printed: list[SceneGraph] = []

    def iterate_candidates() -> Iterator[SceneGraph]:
        for graph in _predict_graphs(_create_predictor(store, model, dataset, setup), graphs, photos):
            if predictions_file:
                printed.append(graph.with_relations(graph.relation_scores >= min_score))
            yield graph

    report = score_printed_graphs(dataset, setup.split, iterate_candidates(), min_score, excluded_images)
    if predictions_file:
        write_graphs(printed, predictions_file)
    return report


def _create_predictor(store: Store, model: SavedModel, dataset: Dataset, setup: EvaluationSetup) -> Predictor:
    """A predictor without a threshold, for AP. It selects by descending score, so a threshold only truncates graphs."""
    create_predictor = partial(
        Predictor,
        store,
        model,
        detector=setup.detector,
        boxes=setup.boxes,
        classes=setup.classes,
        aliases=setup.aliases,
        predicates=setup.predicates,
        min_score=0,
    )
    try:
        return create_predictor(labels=setup.labels)
    except MissingLabelsError:
        return create_predictor(labels=dataset.labels)


def _predict_graphs(
    predictor: Predictor, graphs: Sequence[SceneGraph], photos: dict[str, Path | None]
) -> Iterator[SceneGraph]:
    """A graph for each of the annotated `graphs`, except those that the predictor's given boxes lack."""

    def predict_graph(image: str, objects: SceneGraph | None) -> SceneGraph:
        if photo := photos[image]:
            return predictor.predict_graph(photo, image, objects)
        assert objects
        return predictor.pipeline.predict_graphs([], [validate_object_scores(objects)], detect=False)[0]

    inputs: list[tuple[str, SceneGraph | None]] = (
        [(objects.image, objects) for objects in predictor.boxes.match_graphs(graphs)]
        if predictor.boxes
        else [(graph.image, None) for graph in graphs]
    )
    predicted = map_photos(lambda batch: list(starmap(predict_graph, batch)), inputs)
    yield from tqdm(predicted, "Predicting", len(inputs), unit="photo", leave=False, disable=None)
