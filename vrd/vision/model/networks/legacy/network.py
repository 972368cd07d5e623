"""An ensemble of softmax predicate classifiers over a text prior, and a relatedness classifier."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.networks.keys import KEY_WIDTH, PredicateKeys
from vrd.vision.model.networks.legacy.visual import PairEncoder, SceneFeatures
from vrd.vision.model.networks.losses import compute_relatedness_loss
from vrd.vision.model.networks.network import NetworkConfig, NetworkOutput, to_detection_term
from vrd.vision.model.networks.text_network import TextNetwork
from vrd.vision.model.networks.text_prior import apply_new_prior, to_log_prior
from vrd.vision.model.recipe import EnsembleRecipe


class EnsembleMember(nn.Module):
    """logit(p) = query . key(p) + weight x log P_text(p), where the pair encoder predicts the query and the weight."""

    def __init__(self, recipe: EnsembleRecipe, config: NetworkConfig) -> None:
        super().__init__()
        dropout_rates = recipe.dropout, recipe.label_dropout
        self.pairs = PairEncoder(recipe.width, config.text_width, config.object_features, dropout_rates)
        self.wording = nn.Embedding(config.sources, recipe.width)
        self.query = nn.Linear(recipe.width, KEY_WIDTH + 1)
        self.keys = PredicateKeys(config.predicates, config.text_width)

    def forward(self, scene: SceneFeatures, predicates: Words, prior: Tensor) -> Tensor:
        query = self.query(self.pairs(scene, 10 * self.wording(scene.batch.gather_pairs(scene.batch.sources)[0])))
        logits: Tensor = self.keys(query[:, 1:], predicates.vectors, self.keys.get_indices(predicates.names))
        weights: Tensor = 1 + 0.3 * query[:, :1]
        return logits + weights * to_log_prior(prior)


class LegacyNetwork(TextNetwork):
    """The mean logits of ensemble members, and a separate head for P(related). It can be fine-tuned."""

    def __init__(self, recipe: EnsembleRecipe, config: NetworkConfig) -> None:
        super().__init__(recipe, config)
        width = recipe.width // 2
        self.members = nn.ModuleList(EnsembleMember(recipe, config) for _ in range(recipe.members))
        self.related_pairs = PairEncoder(width, config.text_width, 0, (recipe.dropout / 3, recipe.label_dropout))
        self.evidence, self.related = nn.Linear(2, width), nn.Linear(width, 1)
        self._add_object_classifier()

    def forward(self, batch: Batch, predicates: Words) -> NetworkOutput:
        scene, (prior, new_prior) = SceneFeatures(batch), self.text(batch, predicates)
        logits = torch.stack([member(scene, predicates, prior) for member in self.members]).mean(0)
        detection = to_detection_term(self._compute_related_logits(scene))
        return NetworkOutput(apply_new_prior(logits, prior, new_prior), detection)

    def compute_loss(self, batch: Batch, predicates: Words, labels: Words) -> Tensor:
        annotated = batch.select_annotated_pairs()
        scene, (prior, new_prior) = SceneFeatures(annotated), self.text(annotated, predicates)
        targets = self._build_soft_targets(annotated, predicates, prior, new_prior)
        logits = [apply_new_prior(member(scene, predicates, prior), prior, new_prior) for member in self.members]
        predicate_loss = sum(cross_entropy(member_logits, targets, reduction="sum") for member_logits in logits)
        related_logits = self._compute_related_logits(scene.copy_with_pairs(batch))
        loss = compute_relatedness_loss(related_logits, batch.build_annotated_mask())
        return (
            loss
            + self._compute_object_loss(batch, labels, batch.sources == 0)
            + predicate_loss / targets.sum() / len(logits)
        )

    def predict_relatedness(self, batch: Batch) -> Tensor:
        return self._compute_related_logits(SceneFeatures(batch)).sigmoid()

    def _compute_related_logits(self, scene: SceneFeatures) -> Tensor:
        mentions = self.evidence(self.text.compute_mention_features(scene.batch, scene.batch.pairs))
        logits: Tensor = self.related(self.related_pairs(scene, mentions))
        return logits[:, 0]
