"""Triplets from the output of `allennlp predict`, for open information extraction and semantic role labelling."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from typing import Any

from vrd.errors import VrdError
from vrd.kb.extraction.normalization import build_triplets
from vrd.kb.readers.document import Passage
from vrd.kb.sentences import clean_text
from vrd.kb.triplets import NO_FLAGS, Link, TextKind, TripletFlag
from vrd.language.names import ARTICLES, normalize_concept
from vrd.language.word_classes import COPULAS, PARTITIVE_NOUNS, PREPOSITIONS, RELATIONAL_NOUNS

OBJECT_ROLES = ("ARG1", "ARG2", "ARG3", "ARG4", "ARGM-LOC", "ARGM-DIR", "ARGM-GOL", "ARGM-COM")
FLAGS_BY_ROLE = {"ARGM-NEG": TripletFlag.NEGATED, "ARGM-MOD": TripletFlag.HYPOTHETICAL}
PHRASE_BOUNDARIES = PREPOSITIONS | {",", ".", "and", "who", "which", "that"}


def read_prediction(record: Mapping[str, Any]) -> Passage:
    """A sentence from its `words` and, for each of its `verbs`, one BIO tag per word."""
    try:
        words = [clean_text(word) or "_" for word in record["words"]]
        lower_words = [word.lower() for word in words]
        links = [link for verb in record["verbs"] for link in _find_links(lower_words, verb["tags"])]
    except KeyError, TypeError, ValueError, AttributeError:
        raise VrdError("not an AllenNLP prediction: it needs 'words', and 'verbs' with a tag for each word") from None
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    spans = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
    return Passage(" ".join(words), triplets=build_triplets(words, spans, links, TextKind.CAPTIONS))


def _find_links(words: Sequence[str], tags: Sequence[str]) -> Iterator[Link]:
    roles = defaultdict(list)
    for index, (_, tag) in enumerate(zip(words, tags, strict=True)):
        roles[tag[2:]].append(index)
    subject_role = "ARG0" if "ARG0" in roles else "ARG1"
    if "V" not in roles or subject_role not in roles:
        return
    flags = NO_FLAGS
    for role in FLAGS_BY_ROLE.keys() & roles.keys():
        flags |= FLAGS_BY_ROLE[role]
    subject, verb = _find_argument_head(words, roles[subject_role])[1], roles["V"][-1]
    for role in OBJECT_ROLES:
        if role != subject_role and role in roles:
            preposition, target = _find_argument_head(words, roles[role])
            if subject is not None and target is not None and (preposition or words[verb] not in COPULAS):
                yield Link(subject, None if words[verb] in COPULAS else verb, preposition, target, flags)


def _find_argument_head(words: Sequence[str], argument: list[int]) -> tuple[tuple[int, ...], int | None]:
    """The indices of the leading prepositions of `argument`, and of the last word of the following noun phrase."""
    preposition = list(takewhile(lambda index: words[index] in PREPOSITIONS, argument))
    rest = argument[len(preposition) :]
    phrase = rest[:1] + list(takewhile(lambda index: not _ends_phrase(words, index), rest[1:]))
    following = rest[len(phrase) :]
    if following[1:] and words[following[0]] == "of":
        inner_head = _find_argument_head(words, following[1:])[1]
        if preposition and words[phrase[-1]] in RELATIONAL_NOUNS:
            return (*preposition, phrase[-1], following[0]), inner_head
        if normalize_concept(words[phrase[-1]]) in PARTITIVE_NOUNS:
            return tuple(preposition), inner_head
    return tuple(preposition), phrase[-1] if phrase else None


def _ends_phrase(words: Sequence[str], index: int) -> bool:
    starts_clause = words[index].endswith("ing") and set(words[index + 1 : index + 2]) & ARTICLES
    return words[index] in PHRASE_BOUNDARIES or bool(starts_clause)
