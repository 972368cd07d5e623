"""Conversion of word-level links to triplets: concept normalization, named entities and flags."""

from collections.abc import Sequence
from functools import lru_cache

from vrd.kb.extraction.negation import flag_negations
from vrd.kb.extraction.visibility import INTERPERSONAL_PREDICATES, Entity, compute_visibility_flags
from vrd.kb.triplets import NO_FLAGS, Link, TextKind, Triplet, TripletFlag
from vrd.language.lexicon import load_word_list
from vrd.language.names import (
    Visibility,
    get_visibility,
    is_kind_of,
    is_noun,
    lemmatize_verb,
    normalize_concept,
    normalize_predicate,
)
from vrd.language.word_classes import (
    CLOSED_CLASS_WORDS,
    DETERMINERS,
    HONORIFICS,
    NONSPECIFIC_WORDS,
    PERSON_PRONOUNS,
)

# These are lemmas too, but in running text nearly always the past tense of another verb.
PAST_TENSES = {"saw": "see", "fell": "fall", "felt": "feel", "wound": "wind", "bound": "bind", "found": "find"}
MAX_WORD_CHARACTERS = 100  # names must fit the key size limit of a database index


def build_triplets(
    words: Sequence[str],
    spans: Sequence[tuple[int, int]],
    links: Sequence[Link],
    kind: TextKind,
    keep_flagged: bool = True,
) -> list[Triplet]:
    """Convert `links` to normalized, flagged triplets, without duplicates. `spans` are the offsets of `words`."""
    if max(map(len, words), default=0) > MAX_WORD_CHARACTERS:
        links = [link for link in links if _compute_max_word_length(words, link) <= MAX_WORD_CHARACTERS]
    links = flag_negations(words, links)
    linked_indices = {index for link in links for index in (link.subject, link.verb, link.object)}
    sorted_links = sorted(links, key=lambda link: sorted((link.subject, link.object), reverse=True))
    named_parts = [
        (
            _build_entity(words, link.subject, linked_indices, kind),
            get_written_predicate(words, link),
            _build_entity(words, link.object, linked_indices, kind),
        )
        for link in sorted_links
    ]
    links = [
        link._replace(flags=link.flags | compute_visibility_flags(*parts, kind))
        for link, parts in zip(sorted_links, named_parts, strict=True)
    ]
    triplets: dict[tuple[str, str, str, TripletFlag], Triplet] = {}
    for link, (subject, predicate, target) in zip(links, named_parts, strict=True):
        flags = link.flags
        if kind is TextKind.BOOKS and not flags:
            flags = _compute_context_flags(link, links, subject.is_anonymous and _is_quoted(words, spans, link.subject))
        if flags and not keep_flagged:
            continue
        indices = link.preposition if link.verb is None else (link.verb, *link.preposition)
        subject_end = spans[link.subject][1]
        triplets.setdefault(
            (subject.name, predicate, target.name, flags),
            Triplet(
                subject.name,
                predicate,
                target.name,
                link.plain_predicate or predicate,
                link.plain_reversed,
                flags=",".join(str(flag.name).lower() for flag in flags) if flags else "",
                predicate_words=" ".join(words[index] for index in indices),
                subject_start=spans[subject.start_index][0],
                subject_end=subject_end,
                predicate_start=spans[min(indices)][0] if indices else subject_end,
                predicate_end=spans[max(indices)][1] if indices else subject_end,
                object_start=spans[target.start_index][0],
                object_end=spans[link.object][1],
            ),
        )
    return list(triplets.values())


def _compute_max_word_length(words: Sequence[str], link: Link) -> int:
    indices = (link.subject, link.verb, *link.preposition, link.object)
    return max(len(words[index]) for index in indices if index is not None)


def _compute_context_flags(link: Link, links: Sequence[Link], is_quoted_person: bool) -> TripletFlag:
    if any(TripletFlag.FIGURATIVE in other.flags and other.object == link.object for other in links):
        return TripletFlag.FIGURATIVE  # "it reached my ears" has no literal person / have / ear
    has_object = link.verb is not None and any(other.verb == link.verb and not other.preposition for other in links)
    if link.preposition and has_object:
        return TripletFlag.ABSTRACT  # "he took a key from the bag" is not person / take from / bag
    return TripletFlag.UNCERTAIN if is_quoted_person else NO_FLAGS  # dialogue is often hypothetical or figurative


def _is_quoted(words: Sequence[str], spans: Sequence[tuple[int, int]], index: int) -> bool:
    """Whether the word at `index` is inside quotation marks, one of which may be in another sentence."""
    quotes = [position for position, word in enumerate(words) if word == '"']
    closing = {i for i in quotes if i and spans[i - 1][1] == spans[i][0] and words[i - 1] != "--"}
    preceding = [quote for quote in quotes if quote < index]
    return preceding[-1] not in closing if preceding else bool(quotes) and quotes[0] in closing


def get_written_predicate(words: Sequence[str], link: Link) -> str:
    """The normalized predicate of the verb and preposition of `link`."""
    preposition = [words[index].lower() for index in link.preposition]
    if link.verb is None:
        return normalize_predicate(" ".join(preposition)) if preposition else link.plain_predicate or "have"
    verb = words[link.verb].lower()
    # "The cat lay on the mat": without an object, it is the past of "lie".
    lemma = "lie" if verb == "lay" and preposition else PAST_TENSES.get(verb) or lemmatize_verb(verb)
    return " ".join([lemma, *(word for word in preposition if word not in ("a", "the"))])


def has_relation_candidates(words: Sequence[str]) -> bool:
    """Whether a clause of a book has enough entity words for a counted triplet. Other clauses skip extraction."""
    entity_count = person_count = 0
    for word in words:
        is_entity, is_person = _classify_word(word)
        entity_count, person_count = entity_count + is_entity, person_count + is_person
    return entity_count > 0 and entity_count + person_count > 1


@lru_cache(maxsize=30_000)
def _classify_word(word: str) -> tuple[bool, bool]:
    """Whether `word` can be (a visible entity or an interpersonal predicate, a reference to a person)."""
    lower_word = word.lower()
    if lower_word in CLOSED_CLASS_WORDS:
        return lower_word in INTERPERSONAL_PREDICATES, lower_word in PERSON_PRONOUNS
    is_visible = get_visibility(normalize_concept(lower_word)) is Visibility.USUALLY
    is_entity = is_visible or lemmatize_verb(lower_word) in INTERPERSONAL_PREDICATES
    return is_entity, not is_entity and word.istitle()


def _build_entity(words: Sequence[str], index: int, linked_indices: set[int | None], kind: TextKind) -> Entity:
    word = words[index].lower()
    if word in PERSON_PRONOUNS:
        return Entity("person", index, Visibility.USUALLY, is_anonymous=True)
    if word in NONSPECIFIC_WORDS or not word[0].isalpha():
        return Entity(word, index, Visibility.NEVER)
    name, start_index = normalize_concept(word), index
    if words[index][0].isupper() and (named_entity := _build_named_entity(words, index, name, kind)):
        return named_entity
    if index and index - 1 not in linked_indices and is_noun(compound := f"{words[index - 1].lower()} {name}"):
        name, start_index = compound, index - 1
    return Entity(name, start_index, get_visibility(name))


def _build_named_entity(words: Sequence[str], index: int, name: str, kind: TextKind) -> Entity | None:
    """The person or location that the capitalized word at `index` names, or None for a common noun."""
    start = index
    while start and words[start - 1][0].isupper() and words[start - 1].lower() not in CLOSED_CLASS_WORDS:
        start -= 1
    proper_noun_type = load_word_list("proper_nouns").get(words[index].lower())
    person = Entity("person", start, Visibility.USUALLY, is_anonymous=True)
    if start < index and words[start].lower() in HONORIFICS:
        return person
    if start and words[start - 1].lower() in DETERMINERS:
        return None
    is_clause_initial = not start or not (words[start - 1][0].isalpha() or words[start - 1] == ",")
    if proper_noun_type == "given name" and not (kind is TextKind.CAPTIONS and words[index].isupper()):
        return person
    if proper_noun_type and not (is_clause_initial and is_noun(name)):
        return Entity(words[index].lower(), start, Visibility.NEVER if kind is TextKind.BOOKS else Visibility.SOMETIMES)
    if kind is TextKind.CAPTIONS or (is_noun(name) and (is_clause_initial or is_kind_of(name, "animal"))):
        return None
    follows_name = start < index or words[index - 1] == "'s"
    is_in_toponym = follows_name and not is_kind_of(name, "person") and get_visibility(name) is Visibility.USUALLY
    return Entity(name, start, Visibility.SOMETIMES) if is_in_toponym else person
