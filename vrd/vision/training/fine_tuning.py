"""Fine-tuning a trained model on a small dataset, with rehearsal against catastrophic forgetting."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy

from vrd.errors import VrdError
from vrd.language.names import normalize_predicate
from vrd.vision.model.batch import Batch, Words
from vrd.vision.model.recipe import EnsembleRecipe, Recipe, validate_recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.vocabulary import Vocabulary

FINE_TUNING_DEFAULTS = {
    "epochs": 12,
    "learning_rate": 1e-3,
    "text_targets": 0.0,
    "seen_predicates": 0,
    "other_data": [],
}
FIXED_SETTINGS = ("network", "vectors", "width", "members", "reading_steps")
FIXED_PIXEL_SETTINGS = ("backbone", "backbone_weights")
MAX_REHEARSAL_TRIPLETS = 5000


def build_fine_tuning_recipe(base: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """The recipe `base` with the fine-tuning defaults, overridden by `settings`, which must fit the base weights."""
    if settings.get("network", base.network) not in (base.network, "default"):
        raise VrdError(f"--from keeps its model's network, which is {base.network!r}")
    schedule = FINE_TUNING_DEFAULTS if isinstance(base, EnsembleRecipe) else {}
    corpora = {"corpora": base.corpora if settings.get("prior_source", base.prior_source) == "kb" else []}
    recipe = validate_recipe(base.model_dump() | schedule | corpora | dict(settings) | {"network": base.network})
    check_base_compatibility(recipe, base)
    return recipe


def check_base_compatibility(recipe: Recipe, base: Recipe) -> None:
    if not isinstance(base, EnsembleRecipe):
        raise VrdError(f"--from takes a model of the default recipe, not of {base.network}")
    fixed_settings = FIXED_SETTINGS + (FIXED_PIXEL_SETTINGS if base.pixels else ())
    if changed := [key for key in fixed_settings if getattr(recipe, key) != getattr(base, key)]:
        raise VrdError(f"--from keeps its model's {changed[0]}, which is {getattr(base, changed[0])!r}")
    if recipe.prior_source == "dataset" != base.prior_source:
        raise VrdError("--from adds only the knowledge base to its model's priors; use --prior-source kb or none")
    if base.finetune and not recipe.finetune and recipe.pixels:
        raise VrdError("--from cannot freeze a fine-tuned backbone; leave finetune = true")


def extend_base_predicates(base_predicates: Sequence[str], predicates: Sequence[str]) -> list[str]:
    """`base_predicates`, which keep their indices and therefore their weights, followed by the new `predicates`.

    Another spelling of a base predicate replaces it: "riding" takes the weights of "ride".
    """
    extended, indices = list(base_predicates), Vocabulary(base_predicates, normalize_predicate).get_indices(predicates)
    for name, index in zip(predicates, indices, strict=True):
        if index >= 0 and extended[index] not in predicates:
            extended[index] = name
    return list(dict.fromkeys([*extended, *predicates]))


def copy_base_weights(model: RelationModel, base: RelationModel) -> None:
    """Copy the weights of `base`. Embedding rows for new words keep their initial values."""
    if base.tuned_backbone and model.recipe.pixels:
        model.feature_extractor.load_state_dict(base.feature_extractor.state_dict())
    weights = model.network.state_dict()
    for name, tensor in base.network.state_dict().items():
        if name in weights and name != "has_pixels":  # That buffer describes the new model's datasets.
            weights[name][: len(tensor)] = tensor


class Rehearsal:
    """Distills `base` into `model` on the new photos' boxes, with label pairs that `base` was trained on."""

    def __init__(self, model: RelationModel, base: RelationModel) -> None:
        self.model, self.base = model, base
        if model.card.added_corpora:
            # Both models get the same priors, or the loss would cancel the effect of the added corpora.
            base.network.set_priors(model.priors)
        self.direct_columns = list(map(model.card.trained_predicates.index, model.card.datasets[0].predicates))
        base_predicates = base.card.datasets[0].predicates if base.card.datasets else []
        self.base_direct_columns = list(map(base.card.trained_predicates.index, base_predicates))
        self.pairs: list[tuple[str, str]] = []
        self.weights: list[float] = []
        for prior in base.priors.values():
            names, (subjects, _, objects, counts) = list(prior.concepts), prior.counts.rows
            for row in (-counts).argsort(kind="stable")[:MAX_REHEARSAL_TRIPLETS]:
                self.pairs.append((names[subjects[row]], names[objects[row]]))
                self.weights.append(counts[row] ** 0.5)

    def compute_loss(self, batch: Batch, predicates: Words, rng: random.Random) -> Tensor:
        batch = self._build_batch(batch, rng)
        with torch.no_grad():
            teacher = self.base.run_network(batch, self.base.encode_predicates(predicates.names))
        student = self.model.run_network(batch, predicates)
        related, probabilities = teacher.detection.exp(), teacher.logits.softmax(1)
        loss = binary_cross_entropy(student.detection.exp(), related) + cross_entropy(student.logits, probabilities)
        if student.direct is None or teacher.direct is None:
            return loss
        # Without targets here, a predicate that is new to the first dataset would be predicted for unrelated labels.
        targets = related * probabilities
        targets[:, self.base_direct_columns] = teacher.direct[:, self.base_direct_columns].sigmoid()
        columns = self.direct_columns
        return loss + len(columns) * binary_cross_entropy_with_logits(student.direct[:, columns], targets[:, columns])

    def _build_batch(self, batch: Batch, rng: random.Random) -> Batch:
        """Each photo imitates one of the base model's datasets: half of them the first, which fine-tuning changes."""
        datasets, photo_indices = self.base.card.datasets, batch.photo_indices.tolist()
        photo_sources = [rng.choice([0, rng.randrange(len(datasets) or 1)]) for _ in range(photo_indices[-1] + 1)]
        sources = [photo_sources[index] for index in photo_indices]
        names, pairs = rng.choices(self.base.card.labels, k=len(sources)), batch.pairs[batch.relations[:, 0]].tolist()
        text_pairs = rng.choices(self.pairs, self.weights, k=len(pairs)) if self.pairs else []
        for (subject, target), labels in zip(pairs, text_pairs, strict=False):
            names[subject], names[target] = labels
        for subject, target in pairs:
            if datasets and not sources[subject]:
                names[subject], names[target] = rng.choice(datasets[0].subjects), rng.choice(datasets[0].objects)
        words = self.base.encode_labels(names)
        return replace(batch, labels=words, relations=batch.relations[:0], sources=batch.sources.new_tensor(sources))
