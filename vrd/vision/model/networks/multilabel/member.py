"""One member of the ensemble: a pair's two predicate classifiers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from vrd.vision.model.box_encodings import FINE_LAYOUT_FEATURES
from vrd.vision.model.networks.keys import KEY_WIDTH, PredicateKeys
from vrd.vision.model.networks.layers import OffsetEmbedding
from vrd.vision.model.networks.multilabel.context import CONTEXT_WIDTH
from vrd.vision.model.networks.network import NetworkConfig
from vrd.vision.model.recipe import EnsembleRecipe

INITIAL_DIRECT_LOGIT = -3.0


class PairFeatures(NamedTuple):
    """The inputs that all members share. Labels and appearance are standardized."""

    pairs: Tensor  # (pairs, 2)
    labels: Tensor  # (objects, text width)
    appearance: Tensor  # (objects, features)
    pair_appearance: Tensor  # (pairs, features)
    geometry: Tensor  # (pairs, features): the layout, the context encoding and both detection scores
    datasets: Tensor  # (conditions, pairs or 1): the index of the dataset whose annotators are imitated
    has_pixels: Tensor  # like `datasets`: 0 for a dataset without photos


class Member(nn.Module):
    def __init__(self, recipe: EnsembleRecipe, config: NetworkConfig) -> None:
        super().__init__()
        self.recipe, width = recipe, recipe.width
        self.labels = nn.Linear(config.text_width, 2 * width)
        geometry_width = FINE_LAYOUT_FEATURES + CONTEXT_WIDTH + 2
        self.geometry = nn.Sequential(nn.Linear(geometry_width, width), nn.GELU(), nn.Linear(width, width))
        self.appearance, self.pair_appearance = (
            nn.Linear(input_width, output_width, bias=False) if config.object_features else None
            for input_width, output_width in ((config.object_features, 2 * width), (config.union_features, width))
        )
        self.datasets = nn.Embedding.from_pretrained(torch.zeros(config.sources, width), freeze=False)
        self.refine = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(recipe.dropout), nn.Linear(width, width)
        )
        self.query, self.keys = nn.Linear(width, KEY_WIDTH + 1), PredicateKeys(config.predicates, config.text_width)
        self.direct = OffsetEmbedding(len(config.predicates), width + 1)
        with torch.no_grad():
            self.query.weight *= 0.3

    def forward(self, features: PairFeatures) -> Tensor:
        """(conditions, pairs, width)"""

        def sum_ends(values: Tensor) -> Tensor:
            as_subject, as_object = values.chunk(2, dim=1)
            return as_subject.index_select(0, features.pairs[:, 0]) + as_object.index_select(0, features.pairs[:, 1])

        labels = self.labels(0.7 * dropout(features.labels, self.recipe.label_dropout, self.training))
        hidden = sum_ends(labels) + self.geometry(features.geometry) + 10 * self.datasets(features.datasets)
        if self.appearance and self.pair_appearance and features.appearance.shape[1]:
            pixels = sum_ends(self.appearance(self._drop_features(features.appearance)))
            pixels = pixels + self.pair_appearance(self._drop_features(features.pair_appearance))
            hidden = hidden + 0.4 * features.has_pixels[..., None] * pixels
        hidden = self._drop_features(gelu(hidden))
        refined: Tensor = hidden + self.refine(hidden)
        return refined

    def compute_softmax_logits(self, hidden: Tensor, vectors: Tensor, indices: Tensor, log_prior: Tensor) -> Tensor:
        """logit(p) = query . key(p) + weight x log P_text(p), for any predicate of a related pair."""
        query = self.query(hidden)
        logits: Tensor = self.keys(query[..., 1:], vectors, indices) + (1 + 0.3 * query[..., :1]) * log_prior
        return logits

    def compute_direct_logits(self, hidden: Tensor, trained_indices: Tensor) -> Tensor:
        """One independent logit for each training predicate, for any pair: is this relation annotated?"""
        weights = self.direct(trained_indices)
        logits: Tensor = hidden @ weights[:, 1:].T + 10 * weights[:, 0] + INITIAL_DIRECT_LOGIT
        return logits

    def _drop_features(self, features: Tensor) -> Tensor:
        return dropout(features, self.recipe.dropout, self.training)
