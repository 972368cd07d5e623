"""Deep Structural Ranking (Liang, Guo, Chang and Chen, AAAI 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vrd.errors import VrdError
from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.box_encodings import build_box_masks, encode_relative_location
from vrd.vision.model.networks.layers import OffsetEmbedding, build_dense_layer, select_columns
from vrd.vision.model.networks.losses import (
    compute_multi_label_loss,
    compute_softmax_loss,
    compute_structural_ranking_loss,
)
from vrd.vision.model.networks.network import Network, NetworkConfig, NetworkOutput
from vrd.vision.model.prior import DATASET
from vrd.vision.model.recipe import DsrRecipe

MIN_PRIOR = 1e-8
RARE_PAIR_PSEUDOCOUNT = 16


def mix_priors(train: Tensor | None, world: Sequence[Tensor], weight: float, shape: tuple[int, int]) -> Tensor:
    """P = a P_train + (1 - a) P_world, with a = `weight`. A missing term is uniform; corpora have equal weight."""
    uniform = torch.full(shape, 1 / shape[1])
    worlds = [distribution / distribution.sum(1, keepdim=True) for distribution in world] or [uniform]
    return weight * (uniform if train is None else train) + (1 - weight) * torch.stack(worlds).mean(0)


class Dsr(Network):
    """One layer fuses appearance, location and semantics into f; a triplet's score is w_p . f."""

    object_pooling = "roi_pool"
    union_pooling = "roi_pool"
    needs_dataset_prior = True

    def __init__(self, recipe: DsrRecipe, config: NetworkConfig) -> None:
        super().__init__(recipe, config)
        width, has_location = recipe.width, recipe.location != "none"
        if not (cue_count := recipe.pixels + has_location + recipe.semantics):
            raise VrdError("the dsr recipe needs at least one of pixels, location and semantics")
        self.region = build_dense_layer(config.union_features, width) if recipe.pixels else None
        self.regions = build_dense_layer(3 * width, width) if recipe.pixels and recipe.appearance == "V2" else None
        self.offsets = build_dense_layer(8, width) if recipe.location == "S1" else None
        self.masks = _build_mask_encoder(width) if recipe.location == "S2" else None
        self.semantics = build_dense_layer(2 * config.text_width, width) if recipe.semantics else None
        self.label_offsets = OffsetEmbedding(len(config.labels), config.text_width) if recipe.semantics else None
        self.fuse = build_dense_layer(cue_count * width, width, recipe.dropout)
        self.score = nn.Linear(width, len(config.predicates), bias=False)

    def forward(self, batch: Batch, predicates: Words) -> NetworkOutput:
        prior = self._compute_prior(batch, predicates).clamp(min=MIN_PRIOR)
        return NetworkOutput(select_columns(self._score_triplets(batch), predicates.trained_indices), prior.log())

    def compute_loss(self, batch: Batch, predicates: Words, labels: Words) -> Tensor:
        scores = self._score_triplets(batch)
        if self.recipe.loss == "SM":
            return compute_softmax_loss(scores, batch.relations)
        annotated = batch.count_targets(len(predicates.names)) > 0
        if self.recipe.loss == "CE":
            return compute_multi_label_loss(scores, annotated)
        photo_indices = batch.gather_pairs(batch.photo_indices)[0]
        return compute_structural_ranking_loss(scores, annotated, self._compute_prior(batch, predicates), photo_indices)

    def compute_log_scores(self, output: NetworkOutput, temperature: float, detect: bool) -> Tensor:
        """The triplet's score, and with `detect` also log P. SM's scores are log probabilities."""
        if self.recipe.loss == "SM":
            return super().compute_log_scores(output, temperature, detect)
        return output.logits / temperature + output.detection if detect else output.logits / temperature

    def to_confidence(self, log_scores: Tensor) -> Tensor:
        return log_scores.sigmoid()

    def _score_triplets(self, batch: Batch) -> Tensor:
        """(pairs, trained predicates)"""
        cues = []
        if self.region:
            appearance = self.region(batch.union_features)
            if self.regions:
                objects = batch.gather_pairs(self.region(batch.object_features))
                appearance = self.regions(torch.cat([appearance, *objects], dim=1))
            cues.append(appearance)
        if self.offsets:
            cues.append(self.offsets(encode_relative_location(*batch.gather_pairs(batch.boxes))))
        if self.masks:
            cues.append(self.masks(torch.stack(batch.gather_pairs(build_box_masks(batch.boxes)), dim=1)))
        if self.semantics and self.label_offsets:
            # Scale to roughly word2vec's vector norm, which the paper's layer sizes and learning rates assume.
            embeddings = 3 * batch.labels.vectors + self.label_offsets(batch.labels.trained_indices)
            cues.append(self.semantics(torch.cat(batch.gather_pairs(embeddings), dim=1)))
        scores: Tensor = self.score(self.fuse(torch.cat(cues, dim=1)))
        return scores

    def _compute_prior(self, batch: Batch, predicates: Words) -> Tensor:
        pairs, priors = batch.list_label_pairs(), self.config.priors
        distributions = {
            name: torch.from_numpy(prior.compute_probabilities(pairs, predicates.names))
            for name, prior in priors.items()
        }
        if (train := distributions.pop(DATASET, None)) is not None:
            # P_train is 0 for label pairs without training relations, and is discounted for rare label pairs.
            pair_counts = torch.from_numpy(priors[DATASET].count_pair_mentions(pairs)[:, :1])
            train = train * pair_counts / (pair_counts + RARE_PAIR_PSEUDOCOUNT)
        shape = len(pairs), len(predicates.names)
        mixed = mix_priors(train, list(distributions.values()), self.recipe.train_prior_weight, shape)
        return mixed.to(batch.boxes.device)


def _build_mask_encoder(width: int) -> nn.Module:
    """Three convolutions over the subject's and the object's 32 x 32 masks."""
    return nn.Sequential(
        nn.Conv2d(2, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(32, 64, 8),
        nn.ReLU(),
        nn.Flatten(),
        build_dense_layer(64, width),
    )
