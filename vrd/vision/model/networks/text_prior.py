"""The text prior for a label pair: a neural estimate, combined with the corpora's triplet counts."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.networks.network import NetworkConfig
from vrd.vision.model.networks.text_estimator import TextEstimator
from vrd.vision.model.prior import Prior
from vrd.vision.model.text_features import MIN_PROBABILITY, TextFeatures, replace_prior, sum_count_terms

MIXTURE_LOGIT_SCALE = 10.0


class TextPrior(nn.Module):
    """P(p | s, o) is proportional to the sum over corpora c of share_c P_c(p | s, o) + weight_c count_c(s, p, o).

    P_c is the `TextEstimator`. The shares are learned from photos. The weights depend only on corpus size, so new text
    applies without training.
    """

    def __init__(self, config: NetworkConfig, use_estimator: bool) -> None:
        super().__init__()
        self.features = features = TextFeatures(config.priors, config.added_corpora, use_estimator)
        self.reader = TextEstimator(features, config.text_width) if features.estimator_corpora else None
        self.shares = nn.Parameter(torch.zeros(len(features.estimator_corpora)))

    def forward(self, batch: Batch, predicates: Words) -> tuple[Tensor, Tensor | None]:
        """(pairs, predicates) probabilities under the training priors, and under any replacement priors."""
        estimate = self.mix_estimates(self._estimate_batch(batch, predicates))
        prior, replacements = self._add_counts(estimate, self.features.training_priors, batch, predicates), None
        if self.features.replacement_priors:
            replacements = self._add_counts(estimate, self.features.replacement_priors, batch, predicates)
        return prior, replacements

    def estimate_probabilities(self, subjects: Tensor, objects: Tensor, vectors: Tensor, indices: Tensor) -> Tensor:
        """(corpora, pairs, predicates), from label and predicate vectors. Without an estimator, it is uniform."""
        if not self.reader:
            return (0 * subjects[None, :, :1] * vectors[:, 0]).softmax(2)
        probabilities: Tensor = self.reader(subjects, objects, vectors, indices)
        return probabilities

    def mix_estimates(self, estimates: Tensor) -> Tensor:
        if not self.reader:
            return estimates[0]
        return ((MIXTURE_LOGIT_SCALE * self.shares).softmax(0)[:, None, None] * estimates).sum(0)

    def compute_explanation(self, batch: Batch, predicates: Words) -> tuple[Tensor, dict[str, Tensor]]:
        """(pairs, predicates) probabilities under the priors in use: combined, and for each corpus alone."""
        estimates = self._estimate_batch(batch, predicates)
        mixed, by_corpus = (
            self.mix_estimates(estimates),
            dict(zip(self.features.estimator_corpora, estimates, strict=False)),
        )
        priors = self.features.replacement_priors or self.features.training_priors
        return self._add_counts(mixed, priors, batch, predicates), {
            name: self._add_counts(by_corpus.get(name, mixed), {name: prior}, batch, predicates)
            for name, prior in priors.items()
        }

    def compute_mention_features(self, batch: Batch, pairs: Tensor) -> Tensor:
        mentions = self.features.compute_mention_features(batch.labels.names, pairs.cpu().numpy())
        return torch.from_numpy(mentions).to(pairs.device)

    def _estimate_batch(self, batch: Batch, predicates: Words) -> Tensor:
        indices = self.reader.keys.get_indices(predicates.names) if self.reader else predicates.trained_indices
        return self.estimate_probabilities(*batch.gather_pairs(batch.labels.vectors), predicates.vectors, indices)

    def _add_counts(self, estimate: Tensor, priors: Mapping[str, Prior], batch: Batch, predicates: Words) -> Tensor:
        own_targets = batch.count_targets(len(predicates.names)).cpu().numpy() if self.training else None
        counts = sum_count_terms(priors, batch.labels.names, batch.pairs.cpu().numpy(), predicates.names, own_targets)
        return normalize(estimate + torch.from_numpy(counts).to(estimate.device), p=1)


def to_log_prior(prior: Tensor) -> Tensor:
    return prior.clamp(min=MIN_PROBABILITY).log()


def apply_new_prior(logits: Tensor, prior: Tensor, new_prior: Tensor | None) -> Tensor:
    """`replace_prior` on logits, if there is a `new_prior`."""
    if new_prior is None:
        return logits
    probabilities = logits.softmax(-1)
    return torch.log(replace_prior(probabilities, probabilities.amax(-1, keepdim=True), prior, new_prior))
