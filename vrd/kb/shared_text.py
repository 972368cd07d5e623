"""Finding the sentences that one book shares with another, despite the differences between editions."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

# A shorter sentence can occur in unrelated books.
MIN_ANCHOR_LENGTH = 30
# A shared passage has this many anchors: sentences of MIN_ANCHOR_LENGTH that both books contain.
MIN_ANCHOR_COUNT = 3
# Between two anchors of a passage, editions may differ in this many sentences of MIN_ANCHOR_LENGTH.
MAX_VARIANT_COUNT = 5
MAX_SOURCE_GAP = 200
NGRAM_LENGTH = 4
MIN_NGRAM_OVERLAP = 0.6
NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")


class Sentence(NamedTuple):
    """A sentence's `normalize_sentence` form, and its unflagged triplets."""

    key: str
    triplets: frozenset[tuple[str, ...]] = frozenset()


class Anchor(NamedTuple):
    """The indices of one sentence in a book and in its source."""

    book_index: int
    source_index: int


def normalize_sentence(text: str) -> str:
    """`text` without case, spaces and punctuation."""
    return NOT_ALPHANUMERIC.sub("", text.lower())


def find_shared_sentences(book: Sequence[Sentence], source: Sequence[Sentence]) -> set[int]:
    """The indices in `book` of the sentences in passages that `source` also contains."""
    if _join_keys(book) == _join_keys(source):
        return set(range(len(book)))
    shared: set[int] = set()
    for anchors in _find_passages(book, source):
        if len(anchors) >= MIN_ANCHOR_COUNT:
            for anchor in anchors:
                if anchor.book_index not in shared:
                    shared.update(_extend_match(book, source, anchor, -1), _extend_match(book, source, anchor, 1))
            for first, second in pairwise(anchors):
                shared.update(_match_gap(book, source, first, second))
    return shared


def _find_passages(book: Sequence[Sentence], source: Sequence[Sentence]) -> Iterator[list[Anchor]]:
    """Runs of anchors, with at most MAX_VARIANT_COUNT unmatched long sentences between neighbours."""
    source_indices = defaultdict(list)
    for index, sentence in enumerate(source):
        source_indices[sentence.key].append(index)
    anchors: list[Anchor] = []
    variant_count = 0
    for index, sentence in enumerate(book):
        if len(sentence.key) < MIN_ANCHOR_LENGTH:
            continue
        if matches := source_indices.get(sentence.key):
            # A repeated sentence matches its next occurrence, or else its first.
            following = bisect_right(matches, anchors[-1].source_index) if anchors else 0
            anchors.append(Anchor(index, matches[following % len(matches)]))
            variant_count = 0
        elif (variant_count := variant_count + 1) > MAX_VARIANT_COUNT and anchors:
            yield anchors
            anchors = []
    yield anchors


def _extend_match(book: Sequence[Sentence], source: Sequence[Sentence], anchor: Anchor, step: int) -> Iterator[int]:
    """The indices in `book`, from `anchor` in the direction of `step`, for as long as the sentences are equal."""
    index, source_index = anchor
    while 0 <= index < len(book) and 0 <= source_index < len(source) and book[index].key == source[source_index].key:
        yield index
        index, source_index = index + step, source_index + step


def _match_gap(book: Sequence[Sentence], source: Sequence[Sentence], first: Anchor, second: Anchor) -> Iterator[int]:
    """The indices of the sentences between two anchors that `source` has there too, perhaps spelled differently."""
    if not 0 < second.source_index - first.source_index <= MAX_SOURCE_GAP:
        return
    gap = source[first.source_index + 1 : second.source_index]
    text, triplets = _join_keys(gap), frozenset().union(*(sentence.triplets for sentence in gap))
    for index in range(first.book_index + 1, second.book_index):
        key = book[index].key
        ngrams = [key[start : start + NGRAM_LENGTH] for start in range(len(key) - NGRAM_LENGTH + 1)]
        is_similar = ngrams and sum(ngram in text for ngram in ngrams) >= MIN_NGRAM_OVERLAP * len(ngrams)
        # A similar sentence with a new triplet is a revision, and must count.
        if key in text or (is_similar and book[index].triplets <= triplets):
            yield index


def _join_keys(sentences: Sequence[Sentence]) -> str:
    return "".join(sentence.key for sentence in sentences)
