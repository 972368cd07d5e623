"""The task `graph`: precision, recall and AP of the relations that `vrd predict` prints, and the cause of each miss."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import inf
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from vrd.language.names import normalize_predicate
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.evaluation.matching import RelationMatcher, compute_object_ious, find_distinct_relations
from vrd.vision.evaluation.metrics import Metric, PredicateMetric, Report, Task
from vrd.vision.evaluation.metrics.alignment import align_prediction, require_pixel_boxes
from vrd.vision.evaluation.metrics.protocols import PROTOCOLS, Mask, to_percent
from vrd.vision.evaluation.metrics.scored_images import ScoredImages

OBJECT_NOT_FOUND, PAIR_NOT_CHOSEN, WRONG_PREDICATE = "object not found", "pair not chosen", "wrong predicate"
MISS_CAUSES = (OBJECT_NOT_FOUND, PAIR_NOT_CHOSEN, WRONG_PREDICATE)
RECALLED = "recalled"
QUALITY_METRICS = ("precision", "recall", "F1", "AP")


@dataclass
class RelationCounts:
    """The results of one predicate, or of all."""

    outcomes: Counter[str] = field(default_factory=Counter)
    """The number of annotated relations that are `RECALLED`, and of those missed for each of `MISS_CAUSES`."""
    judged_count: int = 0
    """The number of printed relations that are true or false."""
    scores: list[float] = field(default_factory=list)
    """The score of each judged candidate, printed or not."""
    is_true: list[bool] = field(default_factory=list)

    def compute_metrics(self) -> dict[str, float]:
        """Unrounded percentages, and the count `judged`. A ratio whose denominator is 0 is 0."""
        true_count, annotated_count = self.outcomes[RECALLED], max(self.outcomes.total(), 1)
        return {
            "precision": 100 * true_count / max(self.judged_count, 1),
            "recall": 100 * true_count / annotated_count,
            "F1": 200 * true_count / (self.judged_count + annotated_count),
            "AP": 100 * _sum_precisions(np.array(self.scores), np.array(self.is_true, bool)) / annotated_count,
            **{cause: 100 * self.outcomes[cause] / annotated_count for cause in MISS_CAUSES},
            "judged": self.judged_count,
        }


class GraphScorer:
    """Accumulates the results of photos. Relations from `min_score` up are printed; the others count only for AP."""

    def __init__(self, dataset: Dataset, split: str, min_score: float) -> None:
        self.matcher, self.min_score = RelationMatcher(dataset, split), min_score
        self.overall = RelationCounts()
        self.by_predicate = defaultdict[str, RelationCounts](RelationCounts)
        self.printed_counts: list[int] = []
        self.object_count = self.found_object_count = 0

    def add_graph(self, predicted: SceneGraph, annotated: SceneGraph) -> None:
        require_pixel_boxes(align_prediction(predicted, annotated, given_objects=False).boxes, annotated.boxes)
        matches = self.matcher.match_relations(predicted, annotated)
        is_printed, is_true = predicted.relation_scores >= self.min_score, matches.is_true
        for index in np.flatnonzero(matches.is_judged).tolist():
            for counts in self._get_counts(predicted.predicates[index]):
                counts.judged_count += bool(is_printed[index])
                counts.scores.append(float(predicted.relation_scores[index]))
                counts.is_true.append(bool(is_true[index]))
        is_same_object = compute_object_ious(predicted, annotated, self.matcher.concepts) > 0
        outcomes = _find_miss_causes(is_same_object, predicted.pairs[is_printed], annotated.pairs)
        for index in matches.annotated_indices[is_true & is_printed].tolist():
            outcomes[index] = RECALLED
        for index in find_distinct_relations(annotated).tolist():
            for counts in self._get_counts(annotated.predicates[index]):
                counts.outcomes[outcomes[index]] += 1
        self.printed_counts.append(int(is_printed.sum()))
        self.object_count += len(annotated.labels)
        self.found_object_count += int(is_same_object.any(axis=0).sum())

    def compute_figures(self) -> list[Metric]:
        overall, judged_count = self.overall.compute_metrics(), self.overall.judged_count
        annotated_count = self.overall.outcomes.total()
        predicates = [counts.compute_metrics() for counts in self.by_predicate.values() if counts.outcomes]
        means = {name: fmean(metrics[name] for metrics in predicates) for name in QUALITY_METRICS}
        photo_count, printed_count = len(self.printed_counts), sum(self.printed_counts)
        rows = [
            ("precision", overall["precision"], judged_count, "judged relation"),
            *((name, overall[name], annotated_count, "annotated relation") for name in QUALITY_METRICS[1:]),
            *((f"mean {name}", value, len(predicates), "predicate") for name, value in means.items()),
            *((f"missed: {cause}", overall[cause], annotated_count, "annotated relation") for cause in MISS_CAUSES),
            ("object recall", to_percent(self.found_object_count, self.object_count), self.object_count, "object"),
            ("relations per photo", printed_count / photo_count, photo_count, "photo"),
            ("photos with a relation", 100 * fmean(map(bool, self.printed_counts)), photo_count, "photo"),
            ("not judged", to_percent(printed_count - judged_count, max(printed_count, 1)), printed_count, "relation"),
        ]
        protocol = PROTOCOLS[Task.GRAPH]
        return [Metric(f"{protocol}, per {unit}", name, round(value, 2), count) for name, value, count, unit in rows]

    def build_predicate_table(self, split_counts: Counter[str], train_counts: Counter[str]) -> list[PredicateMetric]:
        """Spellings of one predicate match each other, so they share rows, named as in `wearing / wears`."""
        spellings = defaultdict(list)
        for name, _ in (split_counts + train_counts).most_common():
            spellings[normalize_predicate(name)].append(name)
        table = []
        for predicate, counts in self.by_predicate.items():
            names, relation_count = spellings[predicate], counts.outcomes.total()
            if relation_count or counts.judged_count:
                sizes = relation_count, sum(train_counts[name] for name in names)
                metrics = counts.compute_metrics().items()
                table += [PredicateMetric(" / ".join(names), name, round(value, 2), *sizes) for name, value in metrics]
        return sorted(table, key=lambda row: (-row.relations, row.predicate))

    def _get_counts(self, predicate: str) -> tuple[RelationCounts, RelationCounts]:
        return self.overall, self.by_predicate[normalize_predicate(predicate)]


def score_printed_graphs(
    dataset: Dataset,
    split: str,
    predictions: Iterable[SceneGraph],
    min_score: float | None = None,
    excluded_images: Collection[str] = (),
) -> Report:
    """Score a stream of `predictions`, whose relations below `min_score` are candidates that are not printed."""
    # An image without annotated relations can have false ones.
    images = ScoredImages(dataset, split, excluded_images, min_relation_count=0)
    scorer = GraphScorer(dataset, split, -inf if min_score is None else min_score)
    for index, predicted in images.match_predictions(predictions):
        scorer.add_graph(predicted, images.table[index])
    for image, index in images.missing.items():
        scorer.add_graph(SceneGraph(image), images.table[index])
    counts = dataset.get_table(split).count_predicates(), dataset.get_training_graphs(split).count_predicates()
    per_predicate = scorer.build_predicate_table(*counts)
    return Report(Task.GRAPH, scorer.compute_figures(), per_predicate, list(images.missing), images.excluded)


def _find_miss_causes(is_same_object: Mask, printed: NDArray[np.int64], annotated: NDArray[np.int64]) -> list[str]:
    """Why each of the `annotated` pairs would be missed. `is_same_object` is (predicted objects, annotated objects)."""
    is_found = is_same_object.any(axis=0)[annotated].all(axis=1)
    subjects, targets = is_same_object[printed.T]
    is_related = subjects.T @ targets
    # A relation in the opposite direction, such as "under" for "on", also selects the pair.
    is_chosen = (is_related | is_related.T)[tuple(annotated.T)]
    return list(np.select([~is_found, ~is_chosen], [OBJECT_NOT_FOUND, PAIR_NOT_CHOSEN], WRONG_PREDICATE).tolist())


def _sum_precisions(scores: NDArray[np.float64], is_true: Mask) -> float:
    """The sum, over the true candidates, of the precision at their score as the threshold. Ties need no order."""
    thresholds = np.sort(-scores[is_true])
    true_counts, counts = (ranking.searchsorted(thresholds, "right") for ranking in (thresholds, np.sort(-scores)))
    return float((true_counts / counts).sum())
