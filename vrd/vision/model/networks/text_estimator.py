"""A network that learns P(predicate | subject, object, corpus) from text alone."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, gelu
from torch.optim.lr_scheduler import OneCycleLR
from tqdm import trange

from vrd.language.names import normalize_predicate
from vrd.vision.model.networks.keys import KEY_WIDTH, PredicateKeys
from vrd.vision.model.networks.layers import standardize_rows
from vrd.vision.model.prior import MAX_COMMON_CONCEPTS
from vrd.vision.model.text_features import TextFeatures
from vrd.vision.pretrained.device import autocast_bfloat16
from vrd.vision.pretrained.vectors import Vectors

WIDTH, DROPOUT, PART_SCALE = 256, 0.25, 5.0
TRIPLETS_PER_STEP, LEARNING_RATE = 1024, 4e-3
MAX_EPOCHS, MIN_STEPS = 8, 20
COUNT_POWER = 0.75  # As in word2vec: oversample rare triplets.


class TextEstimator(nn.Module):
    """Generalizes over labels, verbs and prepositions to label pairs that have no counts."""

    def __init__(self, features: TextFeatures, text_width: int) -> None:
        super().__init__()
        self.corpora, self.predicates = features.estimator_corpora, features.estimator_predicates
        self.subject, self.object = nn.Linear(text_width, 2 * WIDTH), nn.Linear(text_width, 2 * WIDTH)
        self.corpus = nn.Parameter(torch.zeros(len(self.corpora), WIDTH))
        self.hidden, self.query = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, KEY_WIDTH)
        self.keys = PredicateKeys(self.predicates, text_width, PART_SCALE)
        self.requires_grad_(False)

    def forward(self, subjects: Tensor, objects: Tensor, vectors: Tensor, indices: Tensor) -> Tensor:
        """(corpora, pairs, predicates) probabilities, given the label embeddings `subjects` and `objects`."""
        pairs = self._encode_pairs(standardize_rows(subjects), standardize_rows(objects)) + self.corpus[:, None]
        return self._compute_logits(pairs, vectors, indices).softmax(2)

    def fit_corpora(self, vectors: Vectors, predicates: Sequence[str], max_steps: int) -> None:
        """Train on the corpora's triplets. Entries of `predicates` that no corpus has occur only as negatives."""
        names = [*self.predicates, *sorted(set(map(normalize_predicate, predicates)).difference(self.predicates))]
        device = self.corpus.device
        concepts, triplets = self._build_triplet_table({name: index for index, name in enumerate(names)})
        candidates = torch.from_numpy(vectors(names)).to(device), self.keys.get_indices(names)
        labels = standardize_rows(torch.from_numpy(vectors(concepts))).to(device)
        cumulative = (triplets[:, 4].double() ** COUNT_POWER).cumsum(0)
        steps = max(MIN_STEPS, min(max_steps, MAX_EPOCHS * len(triplets) // TRIPLETS_PER_STEP))
        self.requires_grad_(True)
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1, cycle_momentum=False)
        for _ in trange(steps, desc="Pretraining", leave=False, disable=None):
            rows = torch.searchsorted(cumulative, torch.rand(TRIPLETS_PER_STEP, dtype=torch.float64) * cumulative[-1])
            corpus, subject, predicate, target, _ = triplets[rows].to(device).T
            with autocast_bfloat16(device):
                pairs = self._encode_pairs(dropout(labels[subject], DROPOUT), dropout(labels[target], DROPOUT))
                logits = self._compute_logits(pairs + self.corpus.index_select(0, corpus), *candidates)
            optimizer.zero_grad()
            cross_entropy(logits, predicate).backward()
            optimizer.step()
            schedule.step()
        self.zero_grad()
        self.requires_grad_(False)

    def _build_triplet_table(self, predicates: Mapping[str, int]) -> tuple[list[str], Tensor]:
        """The most frequent concepts, and a table with the columns corpus, subject, predicate, object and count."""
        concepts: dict[str, int] = {}
        tables = []
        for corpus, counts in enumerate(self.corpora.values()):
            common = list(counts.concepts)[:MAX_COMMON_CONCEPTS]
            concept_ids = np.array([concepts.setdefault(name, len(concepts)) for name in common])
            predicate_ids = np.array([predicates.get(name, -1) for name in counts.predicates])
            subject, predicate, target, _ = counts.rows
            keep_mask = (subject < len(common)) & (target < len(common)) & (predicate_ids[predicate] >= 0)
            subject, predicate, target, count = counts.rows[:, keep_mask]
            columns = concept_ids[subject], predicate_ids[predicate], concept_ids[target], count
            tables.append(np.stack([np.full(len(count), corpus), *columns], axis=1))
        return list(concepts), torch.from_numpy(np.concatenate(tables))

    def _encode_pairs(self, subjects: Tensor, objects: Tensor) -> Tensor:
        subject, subject_factor = self.subject(subjects).chunk(2, dim=1)
        target, target_factor = self.object(objects).chunk(2, dim=1)
        pairs: Tensor = subject + target + 0.3 * subject_factor * target_factor
        return pairs

    def _compute_logits(self, pairs: Tensor, vectors: Tensor, indices: Tensor) -> Tensor:
        pairs = gelu(pairs)
        logits: Tensor = self.keys(self.query(pairs + gelu(self.hidden(pairs))), vectors, indices)
        return logits
