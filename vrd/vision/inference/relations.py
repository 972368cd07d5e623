"""Predicting the relations among a photo's objects, and explaining each relation's score."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vrd.language.names import normalize_predicate
from vrd.scene import SceneGraph
from vrd.vision.inference.choices import Choices
from vrd.vision.inference.postprocess import MAX_RELATIONS, PAIRS_PER_RELATION, get_max_relations, select_relations
from vrd.vision.inference.scoring import FeatureMap, OnnxScorer, PairScores, Scorer
from vrd.vision.inference.truth import TruthEstimator
from vrd.vision.model.box_limits import MAX_BOXES, check_box_count
from vrd.vision.model.card import PROVENANCE_FIELDS
from vrd.vision.model.counts import Counts
from vrd.vision.model.new_text import find_new_predicates
from vrd.vision.model.prior import NEW_TEXT_SIMILARITY_SCALE, Prior
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.model.vocabulary import Vocabulary, merge_vocabularies
from vrd.vision.pretrained.digests import compute_tensors_digest

if TYPE_CHECKING:
    from vrd.vision.inference.torch_scoring import TorchScorer


class Contribution(NamedTuple):
    picture: float
    """The ratio of the predicate's final probability to its text prior: the effect of the pixels, boxes and labels."""
    text: dict[str, float]
    """The predicate's probability under each corpus alone."""


class RelationPredictor:
    """A model with its output predicates and its score threshold.

    If `text` is given, it replaces the corpora that `model` was trained with; this mutates `model`.
    """

    def __init__(
        self,
        model: SavedModel,
        predicates: Sequence[str] | None = None,
        min_score: float | None = None,
        text: Mapping[str, Counts] | None = None,
    ) -> None:
        self.arguments = predicates, min_score, text
        """With `model`, these rebuild the predictor on a Ray worker."""
        self.model, self.min_score = model, model.card.calibration.min_score if min_score is None else min_score
        self.text = {name: prior.counts for name, prior in model.priors.items()} if text is None else text
        self.replacement_corpora = None if text is None else list(text)
        """The names of the corpora that replace the model's own; None if they are not replaced."""
        known = model.card.predicates
        self._priors = None if text is None else {name: _build_prior(counts, model) for name, counts in text.items()}
        if text is not None:
            known = merge_vocabularies(known, find_new_predicates(text, model), normalize_predicate)
        self.scored_predicates = merge_vocabularies(known, predicates or (), normalize_predicate)
        """The softmax is over all of these, so that a short `predicates` list does not inflate its probabilities."""
        self.choices = Choices(self.scored_predicates, predicates or known, model.vectors)
        self.truth = TruthEstimator(model.card, self.choices)
        self._scorer: Scorer = (
            OnnxScorer(model, self.scored_predicates, self._priors) if model.exported else self._torch_scorer
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the model, its priors and these settings. A model's files can change while its name does not."""
        model, text = self.model, sorted((name, counts.digest) for name, counts in self.text.items())
        card = model.card.model_dump(exclude=PROVENANCE_FIELDS)
        weights = compute_tensors_digest(model.weights[name] for name in sorted(model.weights))
        fingerprint_inputs = card, model.recipe, weights, text, self.choices.offered, self.min_score
        return hashlib.sha256(repr(fingerprint_inputs).encode()).hexdigest()

    def __call__(
        self, objects: Sequence[SceneGraph], feature_maps: NDArray[np.float16] | None, given: bool = False
    ) -> list[SceneGraph]:
        """Each photo's graph. `feature_maps` come from the model's backbone; None for a model without pixels.

        If the objects are `given`, the limit on relations is higher. Their scores are used like detection scores.
        """
        maps = [None] * len(objects) if feature_maps is None else feature_maps
        return [
            self.select_relations(graph, self.score_pairs(graph, feature_map, given), given)
            for graph, feature_map in zip(objects, maps, strict=True)
        ]

    def score_pairs(self, graph: SceneGraph, feature_map: FeatureMap, given: bool = False) -> PairScores:
        check_box_count(graph, MAX_BOXES)
        if len(graph.labels) < 2:
            probabilities = np.zeros((1, 0, len(self.scored_predicates)), np.float32)
            return PairScores(np.zeros((0, 2), np.int64), probabilities[..., 0], probabilities, None)
        return self._scorer(
            graph, feature_map, PAIRS_PER_RELATION * get_max_relations(graph, given), self.truth.rank_pairs
        )

    def select_relations(self, graph: SceneGraph, scores: PairScores, given: bool = False) -> SceneGraph:
        if not len(scores.pairs):
            return graph.without_relations()
        covered, _ = self.truth.list_covered_relations(graph, scores, len(scores.pairs) + MAX_RELATIONS)
        open_relations = self.truth.list_open_relations(graph, scores)
        selected = select_relations(covered, open_relations, self.model.card.calibration, given)
        return selected.with_relations(selected.relation_scores >= self.min_score)

    def explain_relations(self, graph: SceneGraph, feature_map: FeatureMap) -> list[Contribution]:
        """The contributions to each relation of `graph`, which this predictor must have produced."""
        scores = self.score_pairs(graph.without_relations(), feature_map, given=True)
        rows = [scores.pairs.tolist().index(pair) for pair in graph.pairs.tolist()]
        columns = Vocabulary(self.choices.offered, normalize_predicate).get_indices(graph.predicates)

        def sum_votes(probabilities: NDArray[np.float32]) -> NDArray[np.float64]:
            return self.choices.sum_votes(probabilities)[range(len(columns)), columns].astype(np.float64)

        text, corpora = self._torch_scorer.compute_text_priors(graph)
        posteriors = np.max([sum_votes(probabilities[rows]) for probabilities in scores.probabilities], axis=0)
        ratios = (posteriors / sum_votes(text).clip(min=1e-9)).round(2).tolist()
        priors = {name: sum_votes(prior).round(4).tolist() for name, prior in corpora.items()}
        return [Contribution(ratio, {name: priors[name][row] for name in priors}) for row, ratio in enumerate(ratios)]

    @cached_property
    def _torch_scorer(self) -> TorchScorer:
        from vrd.vision.inference.torch_scoring import TorchScorer

        return TorchScorer(self.model, self.scored_predicates, self._priors)


def _build_prior(counts: Counts, model: SavedModel) -> Prior:
    """The model's prior for `counts`, or else a new one with a smaller similarity scale.

    In a small corpus the nearest concept can be unrelated: in notes on horses, "horse" is the nearest to "bike".
    """
    known = (prior for prior in model.priors.values() if prior.counts.digest == counts.digest)
    return next(known, None) or Prior(counts, model.vectors, NEW_TEXT_SIMILARITY_SCALE)
