"""Looking up words in a list of labels or predicates."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from vrd.language.names import normalize_predicate, split_predicate


class Vocabulary:
    """Looks a word up by its exact spelling, or else by its normalized form."""

    def __init__(self, words: Sequence[str], normalize: Callable[[str], str]) -> None:
        self.normalize = normalize
        self.indices = {normalize(word): index for index, word in enumerate(words)}
        self.indices |= {word: index for index, word in enumerate(words)}

    def get_indices(self, words: Sequence[str]) -> list[int]:
        """Each word's index, or -1 if it is absent."""
        return [self.indices.get(word, self.indices.get(self.normalize(word), -1)) for word in words]


def merge_vocabularies(words: Sequence[str], others: Sequence[str], normalize: Callable[[str], str]) -> list[str]:
    """All of `words`, followed by the entries of `others` whose normalized form has not occurred yet."""
    spellings: dict[str, str] = {}
    for word in others:
        spellings.setdefault(normalize(word), word)
    known = set(map(normalize, words))
    return [*words, *(word for name, word in spellings.items() if name not in known)]


class PredicateIndex:
    """Finds a predicate, its verb and its preposition among those of the `known` predicates."""

    def __init__(self, known: Sequence[str]) -> None:
        self._vocabulary = Vocabulary(known, normalize_predicate)
        self.verbs, self.prepositions = (
            {part: index for index, part in enumerate(dict.fromkeys(parts))}
            for parts in zip(*map(split_predicate, known), strict=True)
        )
        self._latest: tuple[list[str], NDArray[np.int64]] | None = None

    def get_indices(self, predicates: Sequence[str]) -> NDArray[np.int64]:
        """(predicates, 3): the indices of the predicate, its verb and its preposition, or -1."""
        if not (latest := self._latest) or latest[0] != predicates:
            parts = map(split_predicate, predicates)
            rows = [(self.verbs.get(verb, -1), self.prepositions.get(preposition, -1)) for verb, preposition in parts]
            self._latest = latest = list(predicates), np.c_[self._vocabulary.get_indices(predicates), rows]
        return latest[1]
