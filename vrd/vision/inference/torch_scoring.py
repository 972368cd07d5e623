"""The parts of prediction that need PyTorch: networks without exported graphs, and explanations."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from vrd.scene import SceneGraph
from vrd.vision.inference.scoring import FeatureMap, PairRanker, PairScores
from vrd.vision.model.batch import Example, RegionReader, build_all_pairs_example
from vrd.vision.model.prior import Prior
from vrd.vision.model.relation_model import build_zero_features
from vrd.vision.model.saved_model import SavedModel


class TorchScorer:
    """`priors`, if given, replace the ones that `model` was trained with; this mutates `model`."""

    def __init__(self, model: SavedModel, predicates: Sequence[str], priors: Mapping[str, Prior] | None) -> None:
        self._model, self._predicates = model.relation_model, predicates
        if priors is not None:
            self._model.network.set_priors(priors)

    def __call__(
        self, graph: SceneGraph, feature_map: FeatureMap, max_pairs: int, rank_pairs: PairRanker
    ) -> PairScores:
        example = self._model.select_top_pairs(build_all_pairs_example(graph), max_pairs)
        ((_, scores),) = self._model.score_examples([example], self._build_reader(feature_map), self._predicates, True)
        pairs, totals = example.pairs.numpy(), scores.sum(1)
        related = (totals.numpy() / graph.scores.clip(min=1e-12)[pairs].prod(1)).clip(max=1).astype(np.float32)[None]
        top = rank_pairs(graph, pairs, related)[:max_pairs]
        probabilities = (scores[top] / totals[top, None].clamp(min=1e-300)).float().numpy()
        return PairScores(pairs[top], related[:, top], probabilities[None], None)

    @torch.no_grad()
    def compute_text_priors(self, graph: SceneGraph) -> tuple[NDArray[np.float32], dict[str, NDArray[np.float32]]]:
        """(relations, predicates) probabilities for the pairs of `graph`: combined, and for each corpus."""
        example = Example(graph.without_relations(), torch.from_numpy(graph.pairs))
        batch = self._model.build_batch([example], self._build_reader(None))
        text, corpora = self._model.network.compute_text_priors(batch, self._model.encode_predicates(self._predicates))
        return text.cpu().numpy(), {name: prior.cpu().numpy() for name, prior in corpora.items()}

    def _build_reader(self, feature_map: FeatureMap) -> RegionReader:
        if feature_map is None:
            return build_zero_features
        return self._model.build_feature_map_reader(lambda _: torch.from_numpy(feature_map))
