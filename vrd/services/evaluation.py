"""Scoring models and predictions on a dataset split. Only the functions that run a model import its libraries."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vrd.errors import VrdError
from vrd.io.scene_files import read_graphs
from vrd.scene import SceneGraph
from vrd.services.datasets import open_dataset
from vrd.services.evaluation_setup import EvaluationSetup
from vrd.store import Store
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.aliases import apply_aliases, read_aliases
from vrd.vision.evaluation.comparison import Comparison, compare_reports
from vrd.vision.evaluation.graph_metrics import score_printed_graphs
from vrd.vision.evaluation.metrics import EvaluationResult, PredicateMetric, Report, score_graphs
from vrd.vision.evaluation.output_file import validate_output_file
from vrd.vision.evaluation.tasks import Task

if TYPE_CHECKING:
    from vrd.vision.model.saved_model import SavedModel

__all__ = ["EvaluationSetup", "PredicateMetric", "Report"]

log = logging.getLogger(__name__)


def evaluate_model(
    store: Store, model: str | None, setup: EvaluationSetup, *, baseline: bool, predictions_file: Path | None = None
) -> EvaluationResult:
    """Score `model` and write its graphs to `predictions_file`. `baseline` adds a count table to a paper's task."""
    from vrd.services.models import open_model_for_dataset

    dataset = _open_dataset(store, setup)
    if predictions_file:
        validate_output_file(predictions_file, dataset, setup.boxes)
    loaded = open_model_for_dataset(store, model, dataset)
    return _evaluate_models(store, [loaded], dataset, setup, baseline, predictions_file)[0]


def score_predictions(store: Store, predictions: Path | Iterable[SceneGraph], setup: EvaluationSetup) -> Report:
    """Score any system's graphs, or a JSON Lines file of them. The task defaults to that of the dataset's protocol."""
    dataset, aliases = _open_dataset(store, setup), read_aliases(setup.aliases)
    graphs = read_graphs(predictions) if isinstance(predictions, Path) else predictions
    graphs = (apply_aliases(graph, aliases) for graph in graphs)
    if setup.task is Task.GRAPH or setup.min_score is not None:
        return score_printed_graphs(dataset, setup.split, graphs, setup.min_score)
    report = score_graphs(dataset, setup.split, graphs, setup.task)
    if not setup.task:
        log.info("The task is %s; for the output of `vrd predict`, pass --task graph", report.task)
    return report


def compare_models(
    store: Store, models: Sequence[str], setup: EvaluationSetup, metrics: Sequence[str] = ()
) -> tuple[str, Comparison]:
    """The dataset's name, and the scores of `models` on the same images. Empty `metrics` selects all."""
    from vrd.services.models import open_model_for_dataset

    if not models:
        raise VrdError("`models` is empty; name at least one model to compare")
    dataset = _open_dataset(store, setup)
    loaded = [open_model_for_dataset(store, name, dataset) for name in models]
    reports = [result.model for result in _evaluate_models(store, loaded, dataset, setup)]
    all_settings = [model.recipe.model_dump() | {"data": model.card.dataset} for model in loaded]
    return dataset.name, compare_reports(reports, all_settings, metrics)


def _open_dataset(store: Store, setup: EvaluationSetup) -> Dataset:
    setup.validate_options()
    return open_dataset(store, setup.data, setup.photo_directories, setup.aliases)


def _evaluate_models(
    store: Store,
    models: Sequence[SavedModel],
    dataset: Dataset,
    setup: EvaluationSetup,
    baseline: bool = False,
    predictions_file: Path | None = None,
) -> list[EvaluationResult]:
    """Score all `models` on the images that none of them was trained on."""
    from vrd.services.graph_evaluation import evaluate_printed_graphs
    from vrd.services.models import get_features_directory
    from vrd.vision.evaluation.seen_images import find_excluded_images

    task = setup.select_task(dataset, any(model.recipe.pixels for model in models))
    excluded = find_excluded_images([model.card for model in models], dataset, setup.split)
    if task is Task.GRAPH:
        reports = (evaluate_printed_graphs(store, m, dataset, setup, excluded, predictions_file) for m in models)
        return [EvaluationResult(report, None) for report in reports]

    from vrd.vision.evaluation.evaluator import Evaluator

    evaluator = Evaluator(
        dataset, setup.split, task, setup.boxes, setup.detector, classes=setup.classes, aliases=setup.aliases
    )
    directory = get_features_directory(store)
    return [
        evaluator.evaluate_model(
            model.relation_model, directory, baseline=baseline, save=predictions_file, excluded_images=excluded
        )
        for model in models
    ]
