"""Mapping probabilities over all of a model's predicates to the predicates that a graph may use."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vrd.language.names import normalize_predicate
from vrd.vision.model.vocabulary import Vocabulary
from vrd.vision.pretrained.vectors import Vectors

# The cosine similarities at which two predicates start to count as synonyms, and count as identical.
MIN_SYNONYM_COSINE, FULL_SYNONYM_COSINE = 0.5, 0.9


class Choices:
    """`scored` are the predicates that a model gives probabilities to; `offered` are those that a graph may use."""

    def __init__(self, scored: Sequence[str], offered: Sequence[str], vectors: Vectors) -> None:
        self.offered = list(offered)
        self.columns = np.array(Vocabulary(scored, normalize_predicate).get_indices(offered))
        """The index of each offered predicate in `scored`."""
        ids = {name: index for index, name in enumerate(dict.fromkeys(map(normalize_predicate, [*offered, *scored])))}
        rows, columns = (np.array([ids[normalize_predicate(name)] for name in side]) for side in (offered, scored))
        # Use the embeddings of the model's spellings, so that "riding" has the same similarities as "ride".
        embeddings = vectors(scored)
        cosines = np.where(rows[:, None] == columns, 2, embeddings[self.columns] @ embeddings.T)
        self.similarities = ((cosines - MIN_SYNONYM_COSINE) / (FULL_SYNONYM_COSINE - MIN_SYNONYM_COSINE)).clip(0, 1)
        """(offered, scored)"""
        self._votes = csr_array(self.similarities * (np.arange(len(offered))[:, None] == cosines.argmax(0)))

    def sum_votes(self, probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
        """(pairs, offered), from (pairs, scored): each scored predicate votes for the most similar offered one."""
        return np.asarray(probabilities @ self._votes.T)
