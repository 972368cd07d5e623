"""Parsing a search phrase into a graph pattern."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.kb.extraction.neural.extractor import load_extractor
from vrd.kb.extraction.normalization import get_written_predicate
from vrd.kb.extraction.options import BUNDLED_MODEL
from vrd.kb.triplets import Link, TextKind
from vrd.language.names import Visibility, get_visibility, is_noun, lemmatize_verb, normalize_predicate
from vrd.language.word_classes import COPULAS, DETERMINERS, parse_word_set
from vrd.search.preprocessing import ANY, COLORS, Word, is_animate, is_verb, preprocess_phrase

MAX_PHRASE_LENGTH, MAX_ENTITIES = 200, 5
EXAMPLES = 'such as "dog", "man riding a horse", "* on a table" or "person without a helmet"'
NUMBERS = parse_word_set("two three four five six several many few")
# Stored graphs keep these verbs in the passive voice, as captions do.
PASSIVE_VERBS = parse_word_set("surround flank frame")
# These always take an object. In "eating and watching tv", the first verb has none.
TRANSITIVE_VERBS = parse_word_set("hold carry wear ride use throw catch hit kick cut pull push touch hug pet")

Names = tuple[str, ...]
"""An entity's concept, its alternatives joined by "or", or `ANY`."""


class Relation(NamedTuple):
    """`subject` and `object` are indices into the phrase's entities."""

    subject: int
    predicate: str
    object: int


class Absence(NamedTuple):
    """A relation that the entity `subject` must not have. If `subject` is None, an object that the photo must lack."""

    subject: int | None
    predicate: str
    names: Names


@dataclass(frozen=True)
class Pattern:
    entities: list[Names]
    relations: list[Relation]
    absences: list[Absence]
    ignored: list[str]
    """Words that scene graphs do not represent, such as colors and numbers."""

    def __str__(self) -> str:
        names = [" or ".join(entity) for entity in self.entities]
        used = {end for s, _, o in self.relations for end in (s, o)} | {absence.subject for absence in self.absences}
        parts = [f"{names[s]} / {predicate} / {names[o]}" for s, predicate, o in self.relations]
        parts += [name for index, name in enumerate(names) if index not in used]
        for subject, predicate, absent in self.absences:
            start = "no" if subject is None else f"{names[subject]} / not {predicate} /"
            parts.append(f"{start} {' or '.join(absent)}")
        return ", ".join(parts)


class _Mention(NamedTuple):
    """An entity. `preceding_words` holds the words after the previous entity, up to and including this one."""

    names: Names
    preceding_words: list[Word]
    span: range


def parse_phrase(phrase: str, labels: Collection[str] = ()) -> Pattern:
    """`labels` are the stored concepts. They distinguish a compound ("hot dog") from a modifier ("small dog")."""
    if len(phrase) > MAX_PHRASE_LENGTH:
        raise VrdError(f"a search phrase has at most {MAX_PHRASE_LENGTH} characters, {EXAMPLES}")
    words = preprocess_phrase(phrase, labels)
    links = load_extractor(BUNDLED_MODEL).find_links([[w.text for w in words]], TextKind.CAPTIONS)[0] if words else []
    for index, word in enumerate(words):
        if (any(link.verb == index for link in links) and not word.names) or is_verb(words, index, labels):
            word.in_predicate = word.text not in COPULAS
    mentions, ignored = _find_mentions(words, labels)
    if not mentions or not (words[1:] or mentions[0].names != (ANY,) or words[0].negated):
        raise VrdError(f"found nothing to search for in {phrase!r}; name objects and their relations, {EXAMPLES}")
    if len(mentions) > MAX_ENTITIES:
        raise VrdError(f"a search phrase names at most {MAX_ENTITIES} objects; remove some")
    relations = _build_relations(words, links, mentions)
    relations = [each for relation in relations for each in _split_coordination(relation, mentions[relation.object])]
    trailing_words = words[mentions[-1].span.stop :]
    # "Dog running" ends in a relation, but "man with a hat on" does not.
    is_inflected = any(lemmatize_verb(word.text) != word.text for word in trailing_words)
    if (predicate := _build_predicate(trailing_words)) and (is_inflected or not relations):
        relations.append(Relation(0, predicate, len(mentions)))
        mentions.append(_Mention((ANY,), trailing_words, range(0)))
    return _build_pattern(mentions, relations, ignored + [word.text for word in words if word.text in NUMBERS])


def _find_mentions(words: list[Word], labels: Collection[str]) -> tuple[list[_Mention], list[str]]:
    """Return the entity mentions and the ignored modifiers."""
    mentions: list[_Mention] = []
    ignored: list[str] = []
    is_keyword_list = not any(word.in_predicate for word in words)  # "dog frisbee"
    for span in _find_noun_phrases(words):
        nouns = [index for index in span if words[index].names or words[index].name in labels]
        # "A man airborne" does not end in its head noun.
        head = nouns[-1] if nouns and not is_noun(words[span[-1]].name) else span[-1]
        name = words[head].name
        ignored += [words[index].text for index in range(head + 1, span.stop)]
        if head > span.start and not words[head].names and is_noun(compound := f"{words[head - 1].text} {name}"):
            head, name = head - 1, compound
        for index in range(span.start, head):
            modifier = words[index].name
            if is_keyword_list and modifier in labels and get_visibility(modifier) is Visibility.USUALLY:
                mentions.append(_Mention((modifier,), [], range(index, index + 1)))
            elif words[index].is_open:
                ignored.append(modifier if words[index].names else words[index].text)
        preceding_words = words[mentions[-1].span.stop if mentions else 0 : span.stop]
        connectives = {word.text for word in preceding_words if not word.is_open} - DETERMINERS
        if mentions and "or" in connectives and connectives <= {"or", ","}:
            last = mentions.pop()
            mentions.append(_Mention((*last.names, name), last.preceding_words, range(last.span.start, span.stop)))
        else:
            mentions.append(_Mention((name,), preceding_words, span))
    return mentions, ignored


def _find_noun_phrases(words: list[Word]) -> Iterator[range]:
    """Yield the index range of each noun phrase. The "and" in "black and white dog" does not end one."""
    start = None
    for index, word in enumerate([*words, Word(",")]):
        if word.is_open and not word.in_predicate:
            start = index if start is None else start
        elif start is not None:
            adjacent_color_count = sum(neighbor.text in COLORS for neighbor in words[index - 1 : index + 2])
            if word.text in ("and", ",") and adjacent_color_count == 2:
                continue
            yield range(start, index)
            start = None


def _build_relations(words: list[Word], links: list[Link], mentions: list[_Mention]) -> list[Relation]:
    """Convert the extractor's `links`. An unlinked mention gets its predicate from the words that precede it."""
    mention_indices = {index: mention_index for mention_index, mention in enumerate(mentions) for index in mention.span}
    relations: dict[frozenset[int], Relation] = {}
    for link in links:
        subject, target = mention_indices.get(link.subject), mention_indices.get(link.object)
        if subject is None or target is None or subject == target:
            continue
        if not (predicate := _get_link_predicate(words, link)):
            continue
        if link.plain_reversed and predicate == link.plain_predicate:
            subject, target = target, subject
        if link.verb is not None and _is_passive(words[link.verb].text, predicate):
            subject, predicate, target = target, predicate.removesuffix(" by"), subject
        relations.setdefault(frozenset((subject, target)), Relation(subject, predicate, target))
    for mention_index, mention in enumerate(mentions[1:], 1):
        if any(mention_index == max(pair) for pair in relations):
            continue
        texts = {word.text for word in mention.preceding_words}
        previous = next((relation for relation in relations.values() if relation.object == mention_index - 1), None)
        if predicate := _build_predicate(mention.preceding_words) or ("have" if "'s" in texts else ""):
            subject = mention_index - 1 if texts & {"that", "which", "who", "'s"} else 0
            relations[frozenset((subject, mention_index))] = Relation(subject, predicate, mention_index)
        elif previous and not is_animate(mention.names[0]) and not _is_negated(mention):  # "a hat and a scarf"
            relations[frozenset((previous.subject, mention_index))] = previous._replace(object=mention_index)
    return sorted(relations.values(), key=lambda relation: sorted((relation.subject, relation.object), reverse=True))


def _split_coordination(relation: Relation, target: _Mention) -> list[Relation]:
    """One relation for each predicate that shares the object `target`, as in "holding and eating a sandwich"."""
    if _is_negated(target):
        return [relation]
    groups = groupby(target.preceding_words, lambda word: word.text in ("and", ","))
    predicates = list(filter(None, (_build_predicate(list(words)) for _, words in groups)))
    shared = [name for name in predicates[:-1] if name in TRANSITIVE_VERBS or name.endswith((" at", " on"))]
    names = dict.fromkeys([*shared, *predicates[-1:]]) if shared else [relation.predicate]
    return [relation._replace(predicate=name) for name in names]


def _get_link_predicate(words: list[Word], link: Link) -> str:
    """Return the predicate of `link`, or an empty string for entities that are only coordinated."""
    if any(words[index].names == [ANY] for index in link.preposition):
        return ANY
    texts = [word.text for word in words]
    if link.verb is None and not link.preposition:
        return "have" if "'s" in texts[link.subject : link.object] else ""
    if link.verb is not None and texts[link.verb] in COPULAS:
        link = link._replace(verb=None)
    written = get_written_predicate(texts, link)
    return link.plain_predicate or written if written == "of" else written


def _build_predicate(words: list[Word]) -> str:
    parts = [ANY if word.names == [ANY] else word.text for word in words if word.in_predicate]
    return ANY if ANY in parts else normalize_predicate(" ".join(parts))


def _is_passive(verb: str, predicate: str) -> bool:
    lemma, _, preposition = predicate.partition(" ")
    return preposition == "by" and lemma not in PASSIVE_VERBS and verb != lemma and not verb.endswith(("ing", "s"))


def _is_negated(mention: _Mention) -> bool:
    return any(word.negated for word in mention.preceding_words)


def _build_pattern(mentions: list[_Mention], relations: list[Relation], ignored: list[str]) -> Pattern:
    """Turn the mentions after "no", "not" and "without", and those coordinated with them, into absences."""
    negated_indices: set[int] = set()
    for index, mention in enumerate(mentions):
        has_predicate = any(word.in_predicate for word in mention.preceding_words)
        if _is_negated(mention) or (index - 1 in negated_indices and not has_predicate):
            negated_indices.add(index)
    if 0 in negated_indices and relations:
        raise VrdError('a phrase cannot start with a negated object; put it last, as in "person not wearing a hat"')
    kept_indices = [index for index in range(len(mentions)) if index not in negated_indices]
    entity_indices = {mention_index: index for index, mention_index in enumerate(kept_indices)}
    entities = [mentions[index].names for index in kept_indices] or [(ANY,)]
    absences = []
    for index in sorted(negated_indices):
        mention, names = mentions[index], mentions[index].names
        candidates = (Absence(entity_indices.get(s, 0), p, names) for s, p, o in relations if o == index)
        absence = next(candidates, Absence(None, "with", names))
        is_coordinated = _is_negated(mention) and not _build_predicate(mention.preceding_words)  # "but no dog"
        if absence.subject is not None and (is_coordinated or absence.predicate.split()[-1] in ("with", "have")):
            # "A man on a bike without a helmet" constrains the man; "beach without people", the whole photo.
            owners = (owner for owner in (absence.subject, 0) if is_animate(entities[owner][0]))
            absence = Absence(None if is_animate(names[0]) else next(owners, None), "with", names)
        absences.append(absence)
    present = [Relation(entity_indices.get(s, 0), p, entity_indices[o]) for s, p, o in relations if o in entity_indices]
    return Pattern(entities, [r for r in present if r.subject != r.object], absences, ignored)
