"""The network's input features, and its output classes for plain forms."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vrd.kb.extraction.normalization import get_written_predicate
from vrd.kb.triplets import Link, TripletFlag
from vrd.language.lexicon import load_word_list
from vrd.language.names import get_visibility, is_kind_of, is_noun, lemmatize_verb, normalize_concept

HASH_BUCKET_COUNT = 4096
START_TOKEN = "<start>"
"""Prepended to each clause, as the pointer target for a missing verb or preposition."""
LEARNED_FLAGS = (TripletFlag.NEGATED, TripletFlag.HYPOTHETICAL, TripletFlag.FIGURATIVE)
NOUN_CATEGORIES = ("person", "animal", "clothing", "body part", "container", "vehicle", "food", "structure")
COPY_MARKER = "="


class Vocabulary:
    """`vector_rows` maps words to rows of the pretrained embedding. `common_words` also have a learned embedding."""

    def __init__(self, vector_rows: dict[str, int], common_words: Sequence[str]) -> None:
        self.vector_rows, self.common_words = vector_rows, list(common_words)
        self._learned_rows = {word: HASH_BUCKET_COUNT + index for index, word in enumerate(common_words)}
        self._get_features = lru_cache(maxsize=30_000)(self._compute_features)

    def encode_words(self, words: Sequence[str]) -> NDArray[np.int64]:
        """(words + 1, 6) embedding indices: one pretrained row, then five learned rows."""
        # The first word is lower-cased: its case is uninformative, and would reveal the source of a training example.
        return np.array([self._get_features(word) for word in (START_TOKEN, words[0].lower(), *words[1:])])

    def _compute_features(self, word: str) -> tuple[int, ...]:
        lowered = word.lower()
        name, lemma = normalize_concept(lowered), lemmatize_verb(lowered)
        category = next((category for category in NOUN_CATEGORIES if is_kind_of(name, category)), "")
        noun = (int(get_visibility(name)), category, name == lowered) if is_noun(name) else None
        verb = (lemma == lowered, lemma != lowered and lowered[-1]) if lowered in load_word_list("verbs") else None
        shape = (word.istitle(), word.isdigit(), "-" in word, load_word_list("proper_nouns").get(lowered))
        features = [f"ending {lowered[-3:]}", f"noun {noun}", f"verb {verb}", f"shape {shape}"]
        bucket_rows = [1 + zlib.crc32(feature.encode()) % (HASH_BUCKET_COUNT - 1) for feature in features]
        vector_row = self.vector_rows.get(lowered) or self.vector_rows.get(lowered.rpartition("-")[2], 0)
        return vector_row, self._learned_rows.get(lowered, 0), *bucket_rows


def batch_by_length[Item](
    items: Iterable[Item], get_length: Callable[[Item], int], max_words: int
) -> Iterator[tuple[Item, ...]]:
    """Batches of equally long `items`, which need no padding, with at most `max_words` words each."""
    items_by_length = defaultdict(list)
    for item in items:
        items_by_length[get_length(item)].append(item)
    for length, bucket in items_by_length.items():
        yield from batched(bucket, max_words // length, strict=False)


def strip_final_period(words: list[str]) -> list[str]:
    """Drop a final period, which is uninformative and which only half of all captions have."""
    return words[:-1] if words[-1] == "." and words[1:] else words


class Form(NamedTuple):
    """A link's direction, and the mapping from its written to its plain form. COPY_MARKER keeps the written part."""

    backward: bool
    plain_reversed: bool
    verb: str
    preposition: str

    @classmethod
    def from_link(cls, words: Sequence[str], link: Link, plain_verb: str, plain_preposition: str) -> Form:
        verb, preposition = split_written_predicate(words, link)
        same_verb = plain_verb == verb or {plain_verb, verb} == {"lay", "lie"}  # FACTUAL writes "lay" for both
        same_preposition = plain_preposition == preposition
        if same_verb and same_preposition:
            return cls(link.subject > link.object, link.plain_reversed, COPY_MARKER, COPY_MARKER)
        return cls(
            link.subject > link.object,
            link.plain_reversed,
            COPY_MARKER if same_verb and verb else plain_verb,
            COPY_MARKER if same_preposition and preposition else plain_preposition,
        )

    def build_plain_predicate(self, words: Sequence[str], link: Link) -> str | None:
        if self.verb == self.preposition == COPY_MARKER:
            return None
        verb, preposition = split_written_predicate(words, link)
        verb = verb if self.verb == COPY_MARKER else self.verb
        preposition = preposition if self.preposition == COPY_MARKER else self.preposition
        return f"{verb} {preposition}".strip() or None


def split_written_predicate(words: Sequence[str], link: Link) -> tuple[str, str]:
    """The written (verb, preposition) of `link`, each empty if absent."""
    if link.verb is None:
        return "", get_written_predicate(words, link) if link.preposition else ""
    verb, _, preposition = get_written_predicate(words, link).partition(" ")
    return verb, preposition
