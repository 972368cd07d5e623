"""The base of the networks that multiply a replaceable text prior by visual evidence."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.networks.layers import standardize_rows
from vrd.vision.model.networks.network import Network, NetworkConfig
from vrd.vision.model.networks.text_prior import TextPrior
from vrd.vision.model.prior import Prior
from vrd.vision.model.recipe import EnsembleRecipe

APPEARANCE_WIDTH = 96


class TextNetwork(Network):
    object_pooling = "mean"
    union_pooling = "mean"

    def __init__(self, recipe: EnsembleRecipe, config: NetworkConfig) -> None:
        super().__init__(recipe, config)
        self.text = TextPrior(config, use_estimator=bool(recipe.reading_steps))

    def pretrain_on_text(self, predicates: Sequence[str]) -> None:
        if self.text.reader:
            self.text.reader.fit_corpora(self.config.vectors, predicates, self.recipe.reading_steps)

    def set_priors(self, priors: Mapping[str, Prior]) -> None:
        self.text.features.replacement_priors = priors

    def compute_text_priors(self, batch: Batch, predicates: Words) -> tuple[Tensor, dict[str, Tensor]]:
        return self.text.compute_explanation(batch, predicates)

    def classify_objects(self, batch: Batch, labels: Words) -> Tensor:
        return self._compute_label_logits(batch.object_features, labels)

    def _add_object_classifier(self) -> None:
        if self.recipe.pixels:
            self.looks = nn.Linear(self.config.object_features, APPEARANCE_WIDTH)
            self.label_key = nn.Linear(self.config.text_width, APPEARANCE_WIDTH + 1)

    def _compute_label_logits(self, appearance: Tensor, labels: Words) -> Tensor:
        keys = self.label_key(standardize_rows(labels.vectors))
        queries = self.looks(standardize_rows(appearance))
        logits: Tensor = queries @ keys[:, 1:].T / APPEARANCE_WIDTH**0.5 + keys[:, 0]
        return logits

    def _compute_object_loss(self, batch: Batch, labels: Words, has_pixels: Tensor) -> Tensor | float:
        if not self.recipe.pixels or not (mask := has_pixels & (batch.labels.trained_indices >= 0)).any():
            return 0.0
        logits = self._compute_label_logits(batch.object_features[mask], labels)
        return cross_entropy(logits, batch.labels.trained_indices[mask])

    def _build_soft_targets(self, batch: Batch, predicates: Words, prior: Tensor, new_prior: Tensor | None) -> Tensor:
        """Annotators label only one or two of a pair's true predicates, and the prior covers the rest."""
        targets = batch.count_targets(len(predicates.names))
        if self.text.reader:
            targets += self.recipe.text_targets * (prior if new_prior is None else new_prior).detach()
        return targets
