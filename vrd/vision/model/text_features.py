"""What a network reads from the corpora's triplet counts. Training and prediction share it, so it needs no PyTorch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vrd.vision.model.prior import DATASET, Prior

MIN_ESTIMATOR_TRIPLETS = 1000  # distinct triplets; a smaller corpus does not generalize to unmentioned pairs
MAX_ESTIMATOR_PREDICATES = 1000
# Relative to the estimator's total weight of 1: the weight of one mention, and the maximum weights of a whole corpus
# and of one corpus on one label pair.
MENTION_WEIGHT, CORPUS_WEIGHT, PAIR_WEIGHT = 0.5, 1500.0, 4.0
MIN_PROBABILITY = 1e-9
MIN_LIKELIHOOD_RATIO, MAX_LIKELIHOOD_RATIO = 0.5, 1.0

type LabelPairs = Sequence[tuple[str, str]]


class TextFeatures:
    def __init__(self, priors: Mapping[str, Prior], added_corpora: Sequence[str], use_estimator: bool) -> None:
        self.training_priors = {name: prior for name, prior in priors.items() if name not in added_corpora}
        self.replacement_priors: Mapping[str, Prior] = priors if added_corpora else {}
        """They apply through `replace_prior`, so an untrained predicate can rank first."""
        self.estimator_corpora = {
            name: prior.counts
            for name, prior in self.training_priors.items()
            if use_estimator and name != DATASET and prior.counts.rows.shape[1] >= MIN_ESTIMATOR_TRIPLETS
        }
        mentions = sum((counts.count_predicates() for counts in self.estimator_corpora.values()), Counter[str]())
        self.estimator_predicates = [name for name, _ in mentions.most_common(MAX_ESTIMATOR_PREDICATES)]

    def compute_mention_features(self, labels: Sequence[str], pairs: NDArray[np.int64]) -> NDArray[np.float32]:
        """(pairs, 2): each pair's log-scaled mention counts. Replacement priors can only increase them."""
        label_pairs, indices = _find_label_pairs(labels, pairs)

        def sum_mentions(priors: Mapping[str, Prior]) -> NDArray[np.float32]:
            # The dataset prior is excluded: its counts would leak which training pairs are related.
            per_corpus = (prior.count_pair_mentions(label_pairs) for name, prior in priors.items() if name != DATASET)
            return sum(per_corpus, np.zeros((len(label_pairs), 2), np.float32))

        mentions = np.maximum(sum_mentions(self.training_priors), sum_mentions(self.replacement_priors))
        return np.asarray(np.log1p(mentions)[indices] / 2, np.float32)


def sum_count_terms(
    priors: Mapping[str, Prior],
    labels: Sequence[str],
    pairs: NDArray[np.int64],
    predicates: Sequence[str],
    own_targets: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """(pairs, predicates): the weighted counts of all `priors`. The dataset prior excludes `own_targets`."""
    label_pairs, indices = _find_label_pairs(labels, pairs)
    total = np.zeros((len(pairs), len(predicates)), np.float32)
    for name, prior in priors.items():
        mentions = prior.count_predicate_mentions(label_pairs, predicates)[indices]
        if name == DATASET and own_targets is not None:
            mentions[:, :-1] = (mentions[:, :-1] - own_targets).clip(min=0)
        mentions *= min(MENTION_WEIGHT, CORPUS_WEIGHT / prior.counts.total)
        total += mentions[:, :-1] / (1 + mentions.sum(1, keepdims=True) / PAIR_WEIGHT)
    return total


def replace_prior(probabilities: Any, max_probabilities: Any, prior: Any, new_prior: Any) -> Any:
    """Replace `prior` by `new_prior` by Bayes' rule, keeping the likelihood ratio P(p) / P_text(p). Not normalized.

    That ratio is unreliable for a predicate that was not in training. So where the prior increases, the ratio is
    clamped and the increase is weighted by the model's uncertainty, 1 - max P(p). Takes arrays or tensors.
    """
    likelihood_ratio = probabilities / prior.clip(min=MIN_PROBABILITY)
    clamped_ratio = likelihood_ratio.clip(MIN_LIKELIHOOD_RATIO, MAX_LIKELIHOOD_RATIO)
    increase = (1 - max_probabilities) * clamped_ratio * (new_prior - prior).clip(min=0)
    return (likelihood_ratio * prior.clip(max=new_prior) + increase).clip(min=MIN_PROBABILITY)


def _find_label_pairs(labels: Sequence[str], pairs: NDArray[np.int64]) -> tuple[LabelPairs, NDArray[np.int64]]:
    """The distinct label pairs, and the index of each of `pairs` among them."""
    names = list(dict.fromkeys(labels))
    ids = dict(zip(names, range(len(names)), strict=True))
    subjects, objects = np.array([ids[label] for label in labels], np.int64)[pairs].T
    codes, indices = np.unique(subjects * len(names) + objects, return_inverse=True)
    return [(names[code // len(names)], names[code % len(names)]) for code in codes.tolist()], indices
