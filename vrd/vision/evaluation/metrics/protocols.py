"""Computing each protocol's metrics from the ranks of the annotated relations."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from statistics import harmonic_mean

import numpy as np
from numpy.typing import NDArray

from vrd.vision.datasets.table import GraphTable, Indices
from vrd.vision.evaluation.metrics.report import Metric, PredicateMetric
from vrd.vision.evaluation.metrics.stack import NameIds
from vrd.vision.evaluation.tasks import Task

DEFAULT_SEEN_COUNT = 50
RARE_COUNT_THRESHOLD = 1024

PROTOCOLS = {
    Task.GRAPH: "printed graph",
    Task.ACCURACY: "accuracy per annotated relation",
    Task.PREDICATE: "VRD predicate detection",
    Task.PHRASE: "VRD phrase detection",
    Task.RELATIONSHIP: "VRD relationship detection",
    Task.PREDCLS: "Visual Genome PredCls",
    Task.SGCLS: "Visual Genome SGCls",
    Task.SGDET: "Visual Genome SGDet",
}

Mask = NDArray[np.bool_]
Ranks = NDArray[np.int64]  # (ranking variants, annotated relations)
MetricTables = tuple[list[Metric], list[PredicateMetric]]


class GroundTruth:
    """The annotated relations being scored, in order, with their training-set statistics."""

    def __init__(self, graphs: GraphTable, training: GraphTable, vocabulary: Sequence[str]) -> None:
        self.graphs, self.training = graphs, training
        names, columns = dict.fromkeys([*vocabulary, *graphs.count_predicates()]), graphs.columns
        self.vocabulary = {name: index for index, name in enumerate(names)}
        indices = np.array([self.vocabulary.get(name, -1) for name in columns.predicates])
        self.predicates = indices[columns.predicate_ids[graphs.get_relation_rows()]]
        self.images = np.repeat(np.arange(len(graphs)), graphs.count_relations())
        self.training_counts = training.count_predicates()

    def build_predicate_mask(self, names: Collection[str]) -> Mask:
        return np.isin(self.predicates, [index for name, index in self.vocabulary.items() if name in names])

    @cached_property
    def zero_shot(self) -> Mask:
        """A mask of the relations whose triplet never occurs in training; all False if there is no training set."""
        name_ids, tables = NameIds(), (self.graphs, self.training)
        scored_ids, training_ids = (
            (name_ids.encode_names(table.columns.labels), name_ids.encode_names(table.columns.predicates))
            for table in tables
        )

        def encode_triplets(table: GraphTable, labels: Indices, predicates: Indices) -> Indices:
            subject, predicate, target = table.get_triplet_ids().T
            triplets = labels[subject], predicates[predicate], labels[target]
            return np.asarray(np.ravel_multi_index(triplets, [len(name_ids)] * 3), np.int64)

        unique_codes, inverse = np.unique(encode_triplets(self.graphs, *scored_ids), return_inverse=True)
        unseen = np.full(len(unique_codes), bool(self.training_counts))
        for chunk in self.training.iterate_chunks():
            unseen &= ~np.isin(unique_codes, encode_triplets(chunk, *training_ids))
        return np.asarray(unseen[inverse], bool)

    def build_predicate_table(self, metric: str, values: NDArray[np.float64]) -> list[PredicateMetric]:
        table = [
            PredicateMetric(name, metric, to_percent(value), int(count), self.training_counts[name])
            for name, value, count in zip(self.vocabulary, values, np.bincount(self.predicates), strict=False)
            if count
        ]
        return sorted(table, key=lambda row: (-row.relations, row.predicate))

    def compute_predicate_hit_rates(self, hits: Mask) -> NDArray[np.float64]:
        return _compute_group_means(hits, self.predicates, len(self.vocabulary))

    def compute_predicate_recalls(self, hits: Mask) -> NDArray[np.float64]:
        """Each predicate's per-image recall, averaged over the images that have the predicate."""
        size = len(self.vocabulary)
        groups, inverse = np.unique(self.images * size + self.predicates, return_inverse=True)
        return _compute_group_means(_compute_group_means(hits, inverse), groups % size, size)


def compute_accuracy_metrics(truth: GroundTruth, ranks: Ranks, seen: Collection[str] | None) -> MetricTables:
    protocol, counts = PROTOCOLS[Task.ACCURACY], truth.training_counts
    if seen is None:
        seen = sorted(counts, key=lambda name: (-counts[name], name))[:DEFAULT_SEEN_COUNT]
    groups = {"all": truth.build_predicate_mask(truth.vocabulary)}
    if seen:
        groups["seen"] = truth.build_predicate_mask(set(seen))
        groups["unseen"] = ~groups["seen"]
    if counts:
        rare = {name for name in truth.vocabulary if counts[name] < RARE_COUNT_THRESHOLD}
        groups["rare"] = truth.build_predicate_mask(rare)
    metrics = [
        entry
        for group, subset in groups.items()
        for k in (1, 5, 10)
        for entry in _average_over_relations(protocol, f"{group} top-{k}", ranks[0, subset] < k)
    ]
    top5_values = [entry.value for entry in metrics if entry.metric in ("seen top-5", "unseen top-5")]
    if len(top5_values) == 2:
        metrics.append(Metric(protocol, "harmonic top-5", round(float(harmonic_mean(top5_values)), 2), ranks.shape[1]))
    return metrics, truth.build_predicate_table("top-5", truth.compute_predicate_hit_rates(ranks[0] < 5))


def compute_vrd_metrics(truth: GroundTruth, ranks: Ranks, task: Task) -> MetricTables:
    metrics = [
        entry
        for group, subset in (("", ranks), ("zero-shot ", ranks[:, truth.zero_shot]))
        for k, variant_ranks in zip((1, len(truth.vocabulary)), subset, strict=True)
        for cutoff in (50, 100)
        for entry in _average_over_relations(PROTOCOLS[task], f"{group}k={k} R@{cutoff}", variant_ranks < cutoff)
    ]
    return metrics, truth.build_predicate_table("k=1 R@50", truth.compute_predicate_hit_rates(ranks[0] < 50))


def compute_visual_genome_metrics(truth: GroundTruth, ranks: Ranks, task: Task) -> MetricTables:
    metrics: list[Metric] = []
    variants = zip(ranks, ("", "ng-"), ("graph constraint", "no graph constraint"), strict=True)
    for variant_ranks, prefix, rule in variants:
        protocol, hits = f"{PROTOCOLS[task]}, {rule}", {cutoff: variant_ranks < cutoff for cutoff in (20, 50, 100)}
        for cutoff, hit in hits.items():
            metrics += _average_over_images(protocol, f"{prefix}R@{cutoff}", hit, truth.images)
        for cutoff, hit in hits.items():
            mean_recall = to_percent(truth.compute_predicate_recalls(hit).mean())
            metrics.append(Metric(protocol, f"{prefix}mR@{cutoff}", mean_recall, len(truth.graphs)))
        for cutoff, hit in hits.items():
            name = f"zero-shot {prefix}R@{cutoff}"
            metrics += _average_over_images(protocol, name, hit[truth.zero_shot], truth.images[truth.zero_shot])
    return metrics, truth.build_predicate_table("R@100", truth.compute_predicate_recalls(ranks[0] < 100))


def _average_over_relations(protocol: str, metric: str, hits: Mask) -> Iterator[Metric]:
    """The hit rate over relations. Yields nothing if `hits` is empty, because the metric is then undefined."""
    if len(hits):
        yield Metric(protocol, metric, to_percent(int(hits.sum()), len(hits)), len(hits))


def _average_over_images(protocol: str, metric: str, hits: Mask, images: NDArray[np.int64]) -> Iterator[Metric]:
    if len(hits):
        recalls = _compute_group_means(hits, np.unique(images, return_inverse=True)[1])
        yield Metric(protocol, metric, to_percent(recalls.mean()), len(recalls))


def _compute_group_means(
    values: Mask | NDArray[np.float64], groups: NDArray[np.int64], size: int = 0
) -> NDArray[np.float64]:
    """The mean of `values` in each of `groups`; 0 for an empty group."""
    return np.bincount(groups, values, size) / np.maximum(np.bincount(groups, minlength=size), 1)


def to_percent(numerator: float, denominator: int = 1) -> float:
    return round(100 * float(numerator) / denominator, 2)
