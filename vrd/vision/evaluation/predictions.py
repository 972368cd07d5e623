"""Building a task's examples, and predicting them with a model or with the count-table baseline."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.filtering import filter_graphs, find_photo_paths
from vrd.vision.evaluation.metrics import Task
from vrd.vision.geometry import apply_nms
from vrd.vision.model.batch import Example, RegionReader, build_all_pairs_example, build_annotated_pairs_example
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import Prior
from vrd.vision.model.relation_model import RelationModel

TOP_K_PER_PHOTO, TOP_K_PER_PAIR = 100, 10
GIVEN_PAIR_TASKS = (Task.ACCURACY, Task.PREDICATE)


def build_examples(
    model: RelationModel,
    dataset: Dataset,
    split: str,
    task: Task,
    objects: dict[str, SceneGraph] | None = None,
    excluded_images: Collection[str] = (),
) -> list[Example]:
    """The model's input for each image under `task`. `objects`, keyed by image, replaces the annotated objects.

    A pair's score depends on the photo's objects but on no other pair, so scoring only the annotated pairs leaks no
    labels.
    """
    graphs = [graph for graph in dataset.split(split) if graph.predicates and graph.image not in excluded_images]
    photos = find_photo_paths(dataset, graphs, model.recipe.pixels)
    if objects is not None:
        graphs = [objects.get(graph.image, SceneGraph(graph.image)) for graph in graphs]
    if not task.gives_boxes:
        graphs = [apply_nms(graph, model.recipe.nms_iou) for graph in graphs]
    build_example = build_annotated_pairs_example if task in GIVEN_PAIR_TASKS else build_all_pairs_example
    return [build_example(graph, photo) for graph, photo in zip(graphs, photos, strict=True)]


def classify_examples(
    model: RelationModel, examples: Iterable[Example], read_regions: RegionReader, labels: list[str]
) -> list[Example]:
    """`examples` with each box's label replaced by the one that `model` predicts."""
    return [replace(example, graph=model.classify_objects(example, read_regions, labels)) for example in examples]


def predict_examples(
    model: RelationModel, examples: Iterable[Example], read_regions: RegionReader, dataset: Dataset, task: Task
) -> Iterator[SceneGraph]:
    """The candidate relations of `model` for each example, over the dataset's predicates."""
    detect = task not in GIVEN_PAIR_TASKS
    for example, scores in model.score_examples(examples, read_regions, dataset.predicates, detect):
        yield _select_candidates(example, scores, dataset.predicates, task)


def predict_with_count_table(
    examples: Iterable[Example], dataset: Dataset, task: Task, predicates: Sequence[str]
) -> Iterator[SceneGraph]:
    """The baseline: P(predicate | labels) from the training counts of `predicates`, times the object scores."""
    prior = Prior(Counts.from_graphs(filter_graphs(dataset.split("train"), predicates)))
    for example in examples:
        labels = [(example.graph.labels[s], example.graph.labels[o]) for s, o in example.pairs.tolist()]
        scores = torch.from_numpy(prior.compute_probabilities(labels, predicates)).double()
        if task not in GIVEN_PAIR_TASKS:
            mentions = torch.from_numpy(prior.count_pair_mentions(labels)[:, :1])
            object_scores = torch.from_numpy(example.graph.scores[example.pairs.numpy()]).prod(1, keepdim=True)
            scores *= object_scores * (mentions + 1) / (mentions + 10)  # Discount rare label pairs.
        yield _select_candidates(example, scores, predicates, task)


def _select_candidates(example: Example, scores: Tensor, predicates: Sequence[str], task: Task) -> SceneGraph:
    """Keep the photo's top 100 triplets and each pair's top 10 predicates, which suffices for every metric."""
    keep_mask = torch.zeros_like(scores, dtype=torch.bool)
    keep_mask.scatter_(1, scores.topk(min(TOP_K_PER_PAIR, len(predicates))).indices, True)
    if not task.gives_boxes and len(scores) > TOP_K_PER_PHOTO:
        # Detections yield hundreds of pairs, and no metric uses a rank beyond 100.
        keep_mask[scores.amax(1).argsort(descending=True)[TOP_K_PER_PHOTO:]] = False
    keep_mask.view(-1)[scores.flatten().topk(min(TOP_K_PER_PHOTO, scores.numel())).indices] = True
    pair, predicate = (keep_mask & (scores > 0)).nonzero().T
    values, order = scores[pair, predicate].sort(descending=True, stable=True)
    names = [predicates[index] for index in predicate[order].tolist()]
    pairs = example.pairs[pair[order]].numpy()
    return replace(example.graph, pairs=pairs, predicates=names, relation_scores=values.numpy())
