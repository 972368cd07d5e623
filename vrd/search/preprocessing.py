"""Rewriting a search phrase into caption form, which the extractor was trained on."""

from collections.abc import Collection
from dataclasses import dataclass, field

from vrd.kb.sentences import clean_text, split_words
from vrd.language.lexicon import load_word_list
from vrd.language.names import Visibility, get_visibility, is_kind_of, lemmatize_verb, normalize_concept
from vrd.language.synonyms import is_known_name
from vrd.language.word_classes import (
    CLOSED_CLASS_WORDS,
    COPULAS,
    DETERMINERS,
    PARTITIVE_NOUNS,
    PREPOSITIONS,
    RELATIONAL_NOUNS,
    parse_word_set,
)

ANY = "*"
WILDCARDS = parse_word_set("* something anything thing things object objects what")
PRONOUNS = parse_word_set("one other others another each")
PEOPLE = parse_word_set("someone somebody anyone anybody he she they")
NEGATIONS = parse_word_set("no not n't never nor without")
COLORS = parse_word_set("black white red green blue yellow brown grey gray orange pink purple tan gold")
REQUEST_WORDS = parse_word_set("find show search me for all")
PHOTO_WORDS = parse_word_set("photo picture image")
# Intransitive participles: the following noun is their subject, whereas in "riding horse" it is the object.
INTRANSITIVE_PARTICIPLES = parse_word_set(
    "running sleeping sitting standing jumping swimming lying smiling laughing dancing flying leaping"
)


@dataclass
class Word:
    text: str
    """The token passed to the extractor."""
    names: list[str] = field(default_factory=list)
    """Its concept, if known before parsing: a wildcard or a multi-word label."""
    negated: bool = False
    """Whether "no", "not" or "without" directly precedes it."""
    in_predicate: bool = False
    """Whether it is part of a predicate."""

    @property
    def name(self) -> str:
        return self.names[0] if self.names else normalize_concept(self.text)

    @property
    def is_open(self) -> bool:
        """Whether it is an open-class word, which can name or modify an entity."""
        closed = self.text in CLOSED_CLASS_WORDS or self.text in COPULAS or self.text == ","
        return bool(self.names) or not (self.in_predicate or closed)


def is_animate(name: str) -> bool:
    return name not in COLORS and is_kind_of(name, "person", "animal")


def preprocess_phrase(phrase: str, labels: Collection[str]) -> list[Word]:
    """Tokenize `phrase`: put a subject first, replace wildcards by placeholders, and turn negations into flags."""
    texts = [text for text in split_words(clean_text(phrase).lower()) if text[-1].isalnum() or text in (ANY, ",")]
    texts = _remove_filler_phrases(texts)
    if len(texts) > 1 and texts[0] in INTRANSITIVE_PARTICIPLES and is_animate(normalize_concept(texts[1])):
        texts[:2] = texts[1], texts[0]
    words = _flag_negations(_join_compound_labels(texts, labels))
    if words and not words[0].names and (words[0].text in PREPOSITIONS or is_verb(words, 0, labels)):
        words.insert(0, Word(ANY))
    for index, word in enumerate(words):
        if word.text == ANY and _is_between_entities(words, index, labels):
            word.text, word.names, word.in_predicate = "near", [ANY], True
        elif word.text in WILDCARDS or (word.text in PRONOUNS and _is_standalone(words, index)):
            # Labels that are taken from captions include "one" and "other".
            name = word.name if word.text in PRONOUNS and word.name in labels else ANY
            word.text, word.names = "box" if index else "person", [name]
        elif word.text in PEOPLE:
            word.text = "person"
        elif not word.names:
            word.in_predicate = _is_in_preposition(words, index, labels)
    return words


def is_verb(words: list[Word], index: int, labels: Collection[str]) -> bool:
    """Whether `words[index]` is a verb according to the lexicon. The extractor misparses "dog chase cat"."""
    word, is_last = words[index], index == len(words) - 1
    verb = lemmatize_verb(word.text)
    previous = words[index - 1] if index else None
    after_determiner = previous and previous.text in DETERMINERS - {"that"}
    if word.names or word.text not in load_word_list("verbs") or after_determiner:
        return False
    after_subject = previous is not None and previous.is_open and (previous.name == ANY or is_animate(previous.name))
    if verb == "have" or not word.is_open:
        return verb == "have"
    noun = word.name in labels or get_visibility(word.name) is Visibility.USUALLY
    if word.text.endswith("ing") and verb != word.text:
        if previous is None:
            return not noun or not (_is_standalone(words, 0) or words[1].text in ("and", "or", ","))
        return after_subject or previous.text in COPULAS or not (noun or previous.in_predicate)
    if previous and not is_last and word.text.endswith(("ed", "en")) and verb != word.text:
        return words[index + 1].text in PREPOSITIONS
    # "Man" is not a verb in "young man on a bench", nor is "shirt" in "red shirt".
    takes_object = not is_last and (words[index + 1].text in DETERMINERS or words[index + 1].name in labels)
    is_verb_use = not noun or (takes_object and not is_animate(word.name))
    return after_subject and verb in load_word_list("visible_verbs") and is_verb_use


def _remove_filler_phrases(texts: list[str]) -> list[str]:
    """Remove "find photos of" and "a group of"."""
    while len(texts) > 1 and texts[0] in REQUEST_WORDS:
        texts = texts[1:]
    kept: list[str] = []
    for text in texts:
        previous = normalize_concept(kept[-1]) if kept else ""
        is_partitive = text == "of" and previous in PARTITIVE_NOUNS | PHOTO_WORDS
        if is_partitive or (text == "with" and previous in PHOTO_WORDS and not kept[1:]):
            kept.pop()
        else:
            kept.append(text)
    return kept[1:] if kept[1:] and kept[0][:-1] in PHOTO_WORDS else kept


def _join_compound_labels(texts: list[str], labels: Collection[str]) -> list[Word]:
    words: list[Word] = []
    start = 0
    while start < len(texts):
        # In "a man drinking water", "drinking" is a verb and not part of the label "drinking water".
        verb = texts[start].endswith("ing") and bool(words) and is_animate(words[-1].name)
        ends = [] if verb or texts[start] in CLOSED_CLASS_WORDS else range(min(start + 4, len(texts)), start + 1, -1)
        spans = ((end, normalize_concept(" ".join(texts[start:end]))) for end in ends)
        compounds = ((e, n) for e, n in spans if (n in labels or is_known_name(n)) and n.count(" ") == e - start - 1)
        end, name = next(compounds, (start + 1, ""))
        words.append(Word(texts[end - 1], [name] if name else []))
        start = end
    return words


def _flag_negations(words: list[Word]) -> list[Word]:
    kept: list[Word] = []
    negated = False
    for word in words:
        if word.text == "without":
            kept.append(Word("with", negated=True))
        elif word.text in NEGATIONS:
            negated = True
        else:
            word.negated, negated = negated, False
            kept.append(word)
    return kept


def _is_between_entities(words: list[Word], index: int, labels: Collection[str]) -> bool:
    if not 0 < index < len(words) - 1:
        return False
    previous, next_word = words[index - 1], words[index + 1]
    starts_entity = next_word.text in DETERMINERS or next_word.text in WILDCARDS | PEOPLE or next_word.is_open
    return previous.is_open and not previous.in_predicate and not is_verb(words, index - 1, labels) and starts_entity


def _is_standalone(words: list[Word], index: int) -> bool:
    """Whether `words[index]` is a whole noun phrase: true in "one holding a ball", false in "one dog"."""
    return all(word.text in PREPOSITIONS or word.text.endswith("ing") for word in words[index + 1 : index + 2])


def _is_in_preposition(words: list[Word], index: int, labels: Collection[str]) -> bool:
    text = words[index].text
    if text in RELATIONAL_NOUNS and [word.text for word in words[index + 1 : index + 2]] == ["of"]:
        return True
    # After a determiner or possessive, as in "a man's back", the word is a noun.
    follows_determiner = index > 0 and words[index - 1].text in DETERMINERS | {"'s"} and text in labels
    if follows_determiner:
        words[index].names = [text]
    return text in PREPOSITIONS and not follows_determiner
