"""Scoring a stream of predictions against one split of a dataset."""

from collections.abc import Collection, Iterable

import numpy as np

from vrd.runtime.parallel import batch_by_size
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable
from vrd.vision.datasets.table import Indices, concatenate_ranges
from vrd.vision.evaluation.metrics.alignment import align_prediction, require_pixel_boxes
from vrd.vision.evaluation.metrics.protocols import (
    GroundTruth,
    Ranks,
    compute_accuracy_metrics,
    compute_visual_genome_metrics,
    compute_vrd_metrics,
)
from vrd.vision.evaluation.metrics.ranks import (
    MISS,
    compute_accuracy_ranks,
    compute_visual_genome_ranks,
    compute_vrd_ranks,
)
from vrd.vision.evaluation.metrics.report import Report
from vrd.vision.evaluation.metrics.scored_images import ScoredImages
from vrd.vision.evaluation.metrics.stack import GraphBatch, NameIds
from vrd.vision.evaluation.tasks import Task

VRD_TASKS = (Task.PREDICATE, Task.PHRASE, Task.RELATIONSHIP)
ROWS_PER_BATCH = 30_000  # small enough to fit the CPU cache


def score_graphs(
    dataset: Dataset,
    split: str,
    predictions: Iterable[SceneGraph],
    task: Task | None = None,
    seen_predicates: Collection[str] | None = None,
    excluded_images: Collection[str] = (),
) -> Report:
    """Score a stream of `predictions` on `task`, which defaults to the dataset's standard task.

    Relations are ranked by their relation score alone. `seen_predicates` defaults to the 50 most frequent predicates of
    the training set. Images in `excluded_images` are not scored.
    """
    task = Task(task or Task.from_protocol(dataset.protocol))
    if task is Task.GRAPH:
        raise ValueError("the task graph is scored by `score_printed_graphs`")
    images = ScoredImages(dataset, split, excluded_images, min_relation_count=1)
    ground_truth = GroundTruth(images.table, dataset.get_training_graphs(split), dataset.predicates)
    ranks = _compute_all_ranks(task, images.table, images.match_predictions(predictions))
    if task is Task.ACCURACY:
        tables = compute_accuracy_metrics(ground_truth, ranks, seen_predicates)
    elif task in VRD_TASKS:
        tables = compute_vrd_metrics(ground_truth, ranks, task)
    else:
        tables = compute_visual_genome_metrics(ground_truth, ranks, task)
    return Report(task, *tables, missing=list(images.missing), left_out=images.excluded)


def _compute_all_ranks(task: Task, graphs: GraphTable, predictions: Iterable[tuple[int, SceneGraph]]) -> Ranks:
    """The ranks of all relations of `graphs`. Each item of `predictions` is an index into `graphs` and a graph."""
    counts, name_ids = graphs.count_relations(), NameIds()
    starts = counts.cumsum() - counts
    ranks = np.full((1 if task is Task.ACCURACY else 2, counts.sum()), MISS)
    for batch in batch_by_size(predictions, lambda g: 1 + len(g[1].labels) + len(g[1].predicates), ROWS_PER_BATCH):
        indices = np.array([index for index, _ in batch])
        truths, given = list(graphs[indices]), task.gives_labels
        aligned = [align_prediction(g, t, given_objects=given) for (_, g), t in zip(batch, truths, strict=True)]
        truth, prediction = GraphBatch(truths, name_ids), GraphBatch(aligned, name_ids)
        require_pixel_boxes(prediction.boxes, truth.boxes)
        ranks[:, concatenate_ranges(starts[indices], counts[indices])] = _compute_ranks(task, truth, prediction)
    return ranks


def _compute_ranks(task: Task, truth: GraphBatch, prediction: GraphBatch) -> list[Indices]:
    if task is Task.ACCURACY:
        return compute_accuracy_ranks(truth, prediction)
    if task in VRD_TASKS:
        return compute_vrd_ranks(truth, prediction, given_pairs=task is Task.PREDICATE, phrase=task is Task.PHRASE)
    return compute_visual_genome_ranks(truth, prediction)
