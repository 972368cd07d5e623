"""Estimating the probability that a relation is true from a network's probabilities that it would be annotated.

A relation is *covered* if the model's first dataset has its predicate and both labels in their roles. Its score is
calibrated on that dataset's val split. Any other relation is *open*, and is scored from the remaining datasets.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from vrd.language.names import normalize_predicate, split_predicate
from vrd.scene import SceneGraph
from vrd.vision.detection.everyday_classes import normalize_class
from vrd.vision.geometry import normalize_boxes
from vrd.vision.inference.choices import Choices
from vrd.vision.inference.scoring import PairScores
from vrd.vision.model.card import ModelCard

UNCALIBRATED_WEIGHTS = (0.0, 1.0, 0.0, 0.0, 0.0)
MIN_PROBABILITY = 1e-6
UNKNOWN_LABEL_WEIGHT = 1e-3

type Pairs = NDArray[np.int64]
type Floats = NDArray[np.float64]


class OpenRelations(NamedTuple):
    graph: SceneGraph
    features: Floats  # (relations, len(Calibration.open_weights))
    priorities: Floats  # (relations,): how likely a person is to mention each, if it is true


class TruthEstimator:
    def __init__(self, card: ModelCard, choices: Choices) -> None:
        self._card, self._choices = card, choices
        self._roles = [(set(dataset.subjects), set(dataset.objects)) for dataset in card.datasets]
        covered = set(map(normalize_predicate, card.datasets[0].predicates if card.datasets else ()))
        self._names = list(map(normalize_predicate, choices.offered))
        self._is_covered = np.array([name in covered for name in self._names])
        # If the first dataset decides "sit on", another dataset's "sit in" must not overrule it. If "sit on" is not
        # offered, its open synonyms are the only way to output that relation.
        deciding = covered.intersection(self._names) if len(card.datasets) > 1 else set()
        verbs = {split_predicate(name)[0] for name in deciding} - {""}
        self._is_decided = self._is_covered | [split_predicate(name)[0] in verbs for name in self._names]

    def get_weights(self) -> Floats:
        return np.array(self._card.calibration.weights or UNCALIBRATED_WEIGHTS)

    def rank_pairs(self, graph: SceneGraph, pairs: Pairs, related: NDArray[np.float32]) -> Pairs:
        """The indices of `pairs`, alternating between the best for covered relations and the best for open ones."""
        is_known = self._find_known_pairs(graph, pairs)
        covered = is_known[:1].any(0) * related[0] * graph.scores[pairs].prod(1)
        priorities = self.encode_priority_features(graph, pairs, related) @ self._card.calibration.priority_weights
        covered_ranks, open_ranks = ((-values).argsort(kind="stable").argsort() for values in (covered, priorities))
        ranks: Pairs = np.where(covered > 0, np.minimum(covered_ranks, open_ranks), open_ranks)
        return ranks.argsort(kind="stable")

    def list_covered_relations(
        self, graph: SceneGraph, scores: PairScores, max_count: int
    ) -> tuple[SceneGraph, Floats]:
        """The top covered relations, and their (relations, len(Calibration.weights)) features."""
        rows = np.flatnonzero(self._find_known_pairs(graph, scores.pairs)[:1].any(0))
        offered = np.flatnonzero(self._is_covered)
        columns, object_scores = self._choices.columns[offered], graph.scores[scores.pairs[rows]]
        related = scores.related[0, rows] * object_scores.prod(1)
        annotated = related[:, None] * scores.probabilities[0, rows][:, columns]
        indirect = logit(annotated.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        direct = indirect if scores.direct is None else scores.direct[rows][:, columns]
        terms = 1.0, direct, indirect - direct, *_compute_log(object_scores).T[..., None]
        features = np.stack(np.broadcast_arrays(*terms), axis=2).reshape(-1, len(terms))
        probabilities = expit(features @ self.get_weights()) * (annotated > 0).ravel()
        top = (-probabilities).argsort(kind="stable")[:max_count]
        pair_indices, predicate_indices = np.divmod(top, max(len(offered), 1))
        predicates = [self._choices.offered[index] for index in offered[predicate_indices]]
        pairs = scores.pairs[rows[pair_indices]]
        return replace(graph, pairs=pairs, predicates=predicates, relation_scores=probabilities[top]), features[top]

    def list_open_relations(self, graph: SceneGraph, scores: PairScores) -> OpenRelations:
        """Each pair's most probable predicate. Its score is 0 if the first dataset decides that relation."""
        calibration, pairs = self._card.calibration, scores.pairs
        weights = self._weigh_datasets(graph, pairs, len(scores.related))
        annotated = (scores.related * weights / weights.sum(0)).astype(np.float32)
        related = annotated.sum(0).clip(min=MIN_PROBABILITY)
        probabilities = np.einsum("dn,dnp->np", annotated / related, scores.probabilities)
        votes = self._choices.sum_votes(probabilities)
        selected = votes.argmax(1)
        with_synonyms = (probabilities * self._choices.similarities[selected]).sum(1)
        priority_features = self.encode_priority_features(graph, pairs, scores.related)
        features = np.c_[_compute_log(np.c_[related, votes.max(1), with_synonyms]), priority_features[:, 1:]]
        biases = [calibration.predicate_biases.get(self._names[index], 0) for index in selected]
        truth = expit(features @ calibration.open_weights + biases) * (with_synonyms > 0)
        truth *= ~(self._find_known_pairs(graph, pairs)[:1].any(0) & self._is_decided[selected])
        predicates = [self._choices.offered[index] for index in selected]
        relations = replace(graph, pairs=pairs, predicates=predicates, relation_scores=truth)
        return OpenRelations(relations, features, expit(priority_features @ calibration.priority_weights))

    def encode_priority_features(self, graph: SceneGraph, pairs: Pairs, related: NDArray[np.float32]) -> Floats:
        """(pairs, 4): the logarithms of P(annotated), the object scores and the smaller box's side; and a constant.

        A dataset that lacks a label would not annotate the pair, which puts "wear shirt" before "have nose".
        """
        boxes = normalize_boxes(graph)
        sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))[pairs].min(1)
        annotated = (related * self._weigh_datasets(graph, pairs, len(related))).sum(0)
        return np.c_[_compute_log(np.c_[annotated, graph.scores[pairs].prod(1), sides]), np.ones(len(pairs))]

    def _weigh_datasets(self, graph: SceneGraph, pairs: Pairs, dataset_count: int) -> Floats:
        """(datasets, pairs): each dataset's weight for open relations, which is near 0 if it lacks either label."""
        if dataset_count == 1:
            return np.ones((1, len(pairs)))
        weights = np.array([0, *(dataset.weight for dataset in self._card.datasets[1:])])
        is_known = self._find_known_pairs(graph, pairs)
        return np.asarray((weights / weights.sum())[:, None] * (is_known + UNKNOWN_LABEL_WEIGHT))

    def _find_known_pairs(self, graph: SceneGraph, pairs: Pairs) -> NDArray[np.bool_]:
        """(datasets, pairs): whether a dataset has the subject's label as a subject, and the object's as an object."""
        classes = list(map(normalize_class, graph.labels))
        is_known = np.array([[[name in role for name in classes] for role in roles] for roles in self._roles], bool)
        is_known = is_known.reshape(len(self._roles), 2, len(classes))
        return is_known[:, 0, pairs[:, 0]] & is_known[:, 1, pairs[:, 1]]


def _compute_log(probabilities: NDArray[np.floating]) -> Floats:
    return np.log(probabilities.clip(min=MIN_PROBABILITY), dtype=np.float64)
