"""Fitting the temperature and the untrained-predicate bonus on validation photos after training."""

import math
from collections.abc import Sequence
from statistics import harmonic_mean

import torch
from torch import Tensor

from vrd.vision.model.batch import Example, RegionReader, group_examples
from vrd.vision.model.relation_model import RelationModel

TEMPERATURES = [2 ** (step / 3) for step in range(-15, 13)]
KEPT_FRACTIONS = [percent / 100 for percent in range(100, 0, -2)]
TOP_K = 5


@torch.no_grad()
def fit_temperature(model: RelationModel, examples: Sequence[Example], read_regions: RegionReader) -> None:
    """Set the temperature that maximizes the likelihood of the annotated triplets, normalized over each photo."""
    predicates = model.encode_predicates(model.card.predicates)
    log_likelihoods = dict.fromkeys(sorted(TEMPERATURES, key=lambda value: abs(math.log(value))), 0.0)
    for group in group_examples(examples):
        batch = model.build_batch(group, read_regions)
        output, photo_indices = model.network(batch, predicates), batch.gather_pairs(batch.photo_indices)[0]
        for temperature in log_likelihoods:
            log_scores = model.network.compute_log_scores(output, temperature, detect=True)
            parts = log_scores.logsumexp(1).split([len(example.pairs) for example in group])
            totals = torch.stack([part.logsumexp(0) for part in parts])[photo_indices[batch.relations[:, 0]]]
            log_likelihoods[temperature] += (log_scores[tuple(batch.relations.T)] - totals).sum().item()
    model.card.temperature = max(log_likelihoods, key=log_likelihoods.__getitem__)


@torch.no_grad()
def fit_bonus(
    model: RelationModel, examples: Sequence[Example], read_regions: RegionReader, kept_fractions: Sequence[float]
) -> float:
    """Set the bonus of untrained predicates by `select_bonus`, and return the selected one of `kept_fractions`."""
    predicates = model.encode_predicates(model.card.predicates)
    logits, targets = [], []
    for group in group_examples(examples):
        batch = model.build_batch(group, read_regions).select_annotated_pairs()
        logits.append(model.network(batch, predicates).logits[batch.relations[:, 0]])
        targets.append(batch.relations[:, 1])
    trained = predicates.trained_indices >= 0
    fraction, model.card.untrained_bonus = select_bonus(torch.cat(logits), torch.cat(targets), trained, kept_fractions)
    return fraction


def select_bonus(
    logits: Tensor, targets: Tensor, trained: Tensor, kept_fractions: Sequence[float]
) -> tuple[float, float]:
    """The first of `kept_fractions` that maximizes the harmonic mean of trained and untrained top-5, and its bonus.

    A fraction's bonus is the largest at which the `trained` predicates keep that fraction of their top-5 accuracy.
    """
    is_trained_row = trained[targets]
    limits = compute_bonus_limits(logits[is_trained_row], targets[is_trained_row], trained)

    def compute_bonus(fraction: float) -> float:
        bonus = limits.quantile(1 - fraction, interpolation="lower").item() if fraction < 1 and len(limits) else 0.0
        return bonus if math.isfinite(bonus) else 0.0

    def compute_harmonic_accuracy(kept_fraction: float) -> float:
        scores = logits + compute_bonus(kept_fraction) * ~trained
        hits = (scores > scores.gather(1, targets[:, None])).sum(1) < TOP_K
        groups = hits[is_trained_row], hits[~is_trained_row]
        return harmonic_mean([group.float().mean().item() for group in groups if len(group)])

    kept_fraction = max(kept_fractions, key=compute_harmonic_accuracy)
    return kept_fraction, compute_bonus(kept_fraction)


def compute_bonus_limits(logits: Tensor, targets: Tensor, trained: Tensor) -> Tensor:
    """For each row whose target is in the top 5 of the trained predicates, the bonus at which it leaves the top 5."""
    target_logits = logits.gather(1, targets[:, None])
    ranks = (logits[:, trained] > target_logits).sum(1)
    untrained_logits = torch.nn.functional.pad(logits[:, ~trained], (0, TOP_K), value=-math.inf).topk(TOP_K).values
    return (target_logits - untrained_logits.gather(1, (TOP_K - 1 - ranks).clamp(min=0)[:, None]))[ranks < TOP_K, 0]
