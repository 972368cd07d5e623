"""The object-relationship mapping: P(predicate | subject, object) from counted triplets."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vrd.language.names import get_hypernyms, normalize_concept, normalize_predicate
from vrd.vision.model.counts import Counts
from vrd.vision.pretrained.vectors import Vectors

DATASET = "(dataset)"
"""The name of the training split's own prior among a model's priors; the others are named after corpora."""

# Only the most frequent concepts are neighbors of labels, so a model stores only their vectors.
MAX_COMMON_CONCEPTS = 3000
MAX_CACHED_PAIRS = 200_000
MAX_HYPONYMS, MAX_SIMILAR = 11, 10
MAX_NEIGHBORS = 1 + MAX_HYPONYMS + MAX_SIMILAR
SIMILARITY_SCALE = 0.15
NEW_TEXT_SIMILARITY_SCALE = 0.08  # The similarity scale for text that the text estimator was not trained on.
# Smoothing pseudo-counts: the weight of each back-off estimate in the next more specific one.
SINGLE_LABEL_WEIGHT, SIMILAR_PAIRS_WEIGHT, MARGINAL_WEIGHT = 2.0, 8.0, 20.0


class _Columns(NamedTuple):
    """Counts of the requested predicates, with the sum of all others in the last column."""

    by_pair: csr_array
    by_subject: csr_array
    by_object: csr_array
    overall: NDArray[np.float32]


class Prior:
    """A smoothed predicate distribution over one set of triplet counts.

    A label matches its own concept and its hyponyms ("person" matches "man" and "girl"). For a label pair with few
    counts, the estimate backs off to pairs of similar labels, and then to each label alone. Without `vectors`, a label
    matches only itself.
    """

    def __init__(
        self, counts: Counts, vectors: Vectors | None = None, similarity_scale: float = SIMILARITY_SCALE
    ) -> None:
        """A similar label has the weight exp((cosine - 1) / `similarity_scale`)."""
        self.counts, self.vectors, self.similarity_scale = counts, vectors, similarity_scale
        self.concepts, self.predicates = counts.concepts, counts.predicates
        subjects, columns, objects, values = counts.rows
        self._pair_keys, pair_rows = np.unique(subjects * len(self.concepts) + objects, return_inverse=True)
        self._by_pair, self._by_subject, self._by_object = (
            csr_array((values.astype(np.float32), (index, columns)), shape=(height, len(self.predicates)))
            for index, height in (
                (pair_rows, len(self._pair_keys)),
                (subjects, len(self.concepts)),
                (objects, len(self.concepts)),
            )
        )
        self._pair_totals = self._by_pair.sum(axis=1)
        self._common = list(self.concepts)[:MAX_COMMON_CONCEPTS]
        self._common_vectors = vectors(self._common) if vectors else None
        self._neighbors: dict[str, NDArray[np.float32]] = {}
        self._mention_cache: dict[tuple[str, str], list[float]] = {}
        self._columns: dict[tuple[str, ...], _Columns] = {}

    def count_pair_mentions(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        """(pairs, 2): how often each label pair is mentioned, and the weighted mentions of similar pairs."""
        if len(self._mention_cache) > MAX_CACHED_PAIRS:
            self._mention_cache.clear()
        if uncached := list(set(pairs).difference(self._mention_cache)):
            totals = np.stack([weights @ self._pair_totals for weights in self._compute_pair_weights(uncached)], axis=1)
            self._mention_cache |= zip(uncached, totals.tolist(), strict=True)
        return np.array([self._mention_cache[pair] for pair in pairs], np.float32).reshape(-1, 2)

    def count_predicate_mentions(
        self, pairs: Sequence[tuple[str, str]], predicates: Sequence[str]
    ) -> NDArray[np.float32]:
        """(pairs, predicates + 1): similarity-weighted counts of `predicates`, and of all others in the last column."""
        weights = self._compute_pair_weights(pairs)[1]
        return np.asarray((weights @ self._select_columns(tuple(predicates)).by_pair).toarray())

    def compute_probabilities(self, pairs: Sequence[tuple[str, str]], predicates: Sequence[str]) -> NDArray[np.float32]:
        """(pairs, predicates): P(predicate | subject, object). Unlisted predicates have the rest of each row's mass."""
        columns = self._select_columns(tuple(predicates))

        def smooth_counts(counts: csr_array, fallback: NDArray[np.float32], weight: float) -> NDArray[np.float32]:
            estimate: NDArray[np.float32] = counts.toarray() + weight * fallback
            estimate /= estimate.sum(axis=1, keepdims=True)
            return estimate

        subjects, objects = (self._compute_label_weights([pair[role] for pair in pairs]) for role in (0, 1))
        # `estimate` is refined from single labels to similar pairs, and then to the exact pair.
        estimate = smooth_counts(subjects @ columns.by_subject, columns.overall, MARGINAL_WEIGHT)
        estimate *= smooth_counts(objects @ columns.by_object, columns.overall, MARGINAL_WEIGHT) / columns.overall
        estimate /= estimate.sum(axis=1, keepdims=True)
        exact_weights, similar_weights = self._compute_pair_weights(pairs)
        estimate = smooth_counts(similar_weights @ columns.by_pair, estimate, SINGLE_LABEL_WEIGHT)
        estimate = smooth_counts(exact_weights @ columns.by_pair, estimate, SIMILAR_PAIRS_WEIGHT)
        return estimate[:, :-1]

    def _select_columns(self, predicates: tuple[str, ...]) -> _Columns:
        if predicates not in self._columns:
            ids = [self.predicates.get(name, self.predicates.get(normalize_predicate(name))) for name in predicates]
            links = [(row, column) for column, row in enumerate(ids) if row is not None]
            links += [(row, len(predicates)) for row in set(self.predicates.values()).difference(ids)]
            shape = len(self.predicates), len(predicates) + 1
            selector = csr_array((np.ones(len(links), np.float32), np.array(links).T), shape=shape)
            by_pair = self._by_pair @ selector
            overall = by_pair.sum(axis=0) + 0.5
            self._columns[predicates] = _Columns(
                by_pair, self._by_subject @ selector, self._by_object @ selector, overall / overall.sum()
            )
        return self._columns[predicates]

    def _compute_pair_weights(self, pairs: Sequence[tuple[str, str]]) -> tuple[csr_array, csr_array]:
        """Two (pairs, counted pairs) weight matrices: for exact or hyponym matches, and with similar pairs included."""
        subjects, objects = (self._get_neighbor_table([pair[role] for pair in pairs]) for role in (0, 1))
        row, left, right = np.nonzero((subjects[:, 2, :, None] > 0) & (objects[:, 2, None, :] > 0))
        keys = subjects[:, 0].astype(np.int64)[row, left] * len(self.concepts) + objects[:, 0].astype(int)[row, right]
        column = np.searchsorted(self._pair_keys, keys).clip(max=len(self._pair_keys) - 1)
        row, left, right, column = (index[self._pair_keys[column] == keys] for index in (row, left, right, column))
        shape = len(pairs), len(self._pair_keys)
        exact_weights, similar_weights = (
            csr_array((subjects[row, channel, left] * objects[row, channel, right], (row, column)), shape=shape)
            for channel in (1, 2)
        )
        return exact_weights, similar_weights

    def _compute_label_weights(self, labels: Sequence[str]) -> csr_array:
        table = self._get_neighbor_table(labels)
        row, index = np.nonzero(table[:, 2])
        shape = len(labels), len(self.concepts)
        return csr_array((table[row, 2, index], (row, table[row, 0, index].astype(int))), shape=shape)

    def _get_neighbor_table(self, labels: Sequence[str]) -> NDArray[np.float32]:
        """(labels, 3, neighbors): each neighbor's concept id, 1 if it is the label or a hyponym, and its weight."""
        for label in set(labels).difference(self._neighbors):
            self._neighbors[label] = self._find_neighbors(label)
        return np.array([self._neighbors[label] for label in labels], np.float32).reshape(-1, 3, MAX_NEIGHBORS)

    def _find_neighbors(self, label: str) -> NDArray[np.float32]:
        name = label if label in self.concepts else normalize_concept(label)
        covered = [name] if name in self.concepts else []
        weights: dict[str, float] = {}
        if self.vectors and self._common_vectors is not None:
            covered += self._hyponyms.get(name, [])[:MAX_HYPONYMS]
            cosines = self._common_vectors @ self.vectors([label])[0]
            nearest = (-cosines).argsort(kind="stable")[:MAX_SIMILAR]
            similarities = np.exp((cosines[nearest] - 1) / self.similarity_scale).tolist()
            weights = dict(zip((self._common[index] for index in nearest.tolist()), similarities, strict=True))
        weights |= dict.fromkeys(covered, 1.0)
        table = np.zeros((3, MAX_NEIGHBORS), np.float32)
        for index, (concept, weight) in enumerate(weights.items()):
            table[:, index] = self.concepts[concept], concept in covered, weight
        return table

    @cached_property
    def _hyponyms(self) -> dict[str, list[str]]:
        hyponyms = defaultdict(list)
        for concept in self._common:
            for name in get_hypernyms(concept):
                hyponyms[name].append(concept)
        return hyponyms
