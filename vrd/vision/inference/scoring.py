"""Running a model's network on one photo's objects: in ONNX Runtime, or in PyTorch if it has no exported graphs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from vrd.scene import SceneGraph
from vrd.vision.geometry import normalize_boxes
from vrd.vision.model.prior import Prior
from vrd.vision.model.saved_model import PAIRS_GRAPH, PREDICATES_GRAPH, SavedModel
from vrd.vision.model.text_features import TextFeatures, replace_prior, sum_count_terms
from vrd.vision.model.vocabulary import PredicateIndex
from vrd.vision.pretrained.onnx_sessions import OnnxSession

type PairRanker = Callable[[SceneGraph, NDArray[np.int64], NDArray[np.float32]], NDArray[np.int64]]
"""Maps a photo's objects, pairs and `PairScores.related` to the indices of the pairs, best first."""
type FeatureMap = NDArray[np.float16] | None


class PairScores(NamedTuple):
    """A network's output for a photo's most promising pairs. It imitates each training dataset's annotators."""

    pairs: NDArray[np.int64]  # (pairs, 2)
    related: NDArray[np.float32]  # (datasets, pairs): P(annotated | both objects are true)
    probabilities: NDArray[np.float32]  # (datasets, pairs, predicates): P(predicate | annotated)
    direct: NDArray[np.float32] | None  # (pairs, predicates): the first dataset's logits, given the detection scores


class Scorer(Protocol):
    def __call__(
        self, graph: SceneGraph, feature_map: FeatureMap, max_pairs: int, rank_pairs: PairRanker
    ) -> PairScores:
        """`graph` has at least two objects."""


class OnnxScorer:
    """`priors`, if given, replace the ones that `model` was trained with."""

    def __init__(self, model: SavedModel, predicates: Sequence[str], priors: Mapping[str, Prior] | None) -> None:
        self._model, self._predicates, card = model, list(predicates), model.card
        self._text = TextFeatures(model.priors, card.added_corpora, bool(getattr(model.recipe, "reading_steps", 0)))
        if priors is not None:
            self._text.replacement_priors = priors
        weights = {name: array.astype(np.float32) for name, array in model.weights.items()}
        self._score_pairs, self._score_predicates = (
            OnnxSession(model.exported[name], f"{name} of {card.name}", weights)
            for name in (PAIRS_GRAPH, PREDICATES_GRAPH)
        )
        indices = PredicateIndex(card.trained_predicates).get_indices(self._predicates)
        self._bonuses = (card.untrained_bonus * (indices[:, 0] < 0)).astype(np.float32)
        self._predicate_inputs: dict[str, NDArray[Any]] = {
            "vectors": model.vectors(self._predicates),
            "indices": indices,
        }
        if estimator_predicates := self._text.estimator_predicates:
            self._predicate_inputs["estimator_indices"] = PredicateIndex(estimator_predicates).get_indices(
                self._predicates
            )

    def __call__(
        self, graph: SceneGraph, feature_map: FeatureMap, max_pairs: int, rank_pairs: PairRanker
    ) -> PairScores:
        count, labels = len(graph.labels), graph.labels
        inputs: dict[str, NDArray[Any]] = {
            "labels": self._model.vectors(labels),
            "boxes": normalize_boxes(graph),
            "scores": graph.scores.astype(np.float32),
        }
        edges = np.argwhere(np.ones((count, count), bool))
        mentions = self._text.compute_mention_features(labels, edges)
        context, related = self._score_pairs(
            inputs | {"mentions": mentions, "pairs": edges, "offsets": count * np.arange(count)}
        )
        distinct = np.flatnonzero(edges[:, 0] != edges[:, 1])
        top = distinct[rank_pairs(graph, edges[distinct], related[distinct].T)[:max_pairs]]

        counts = sum_count_terms(self._text.training_priors, labels, edges[top], self._predicates)
        inputs |= {"pairs": edges[top], "context": context[top], "counts": counts, **self._predicate_inputs}
        if feature_map is not None:
            inputs["feature_map"] = feature_map.astype(np.float32)
        logits, direct, estimate = self._score_predicates(inputs)
        if priors := self._text.replacement_priors:
            new_counts = sum_count_terms(priors, labels, edges[top], self._predicates)
            prior, new_prior = (
                terms / terms.sum(1, keepdims=True) for terms in (estimate + counts, estimate + new_counts)
            )
            probabilities = softmax(logits, 2)
            logits = np.log(replace_prior(probabilities, probabilities.max(2, keepdims=True), prior, new_prior))
        probabilities = softmax((logits + self._bonuses) / self._model.card.temperature, 2)
        return PairScores(edges[top], related[top].T, probabilities, direct)
