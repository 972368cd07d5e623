"""The rules that extract links from a dependency tree."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from vrd.kb.extraction.rules.canonical_form import add_plain_form
from vrd.kb.extraction.rules.modality import compute_modality_flags
from vrd.kb.extraction.rules.referents import (
    ADNOMINAL_DEPENDENCIES,
    SUBJECT_DEPENDENCIES,
    find_entities,
    find_modified_entities,
    find_subjects,
    get_partitive_object,
    is_body_part,
    is_entity,
)
from vrd.kb.extraction.rules.repairs import repair_parse
from vrd.kb.extraction.rules.tree import Node, parse_clauses
from vrd.kb.triplets import Link
from vrd.language.word_classes import COPULAS, PREPOSITIONS, RELATIONAL_NOUNS, parse_word_set

# After these verbs, a prepositional phrase locates the object: "puts a cup on the table".
PLACEMENT_VERBS = parse_word_set(
    """put place lay set hang drop throw have keep leave rest stick thrust push pull press pour toss fling bury dip
    slip tie fasten wrap draw see find show bring"""
)
# After an object, only these keep the verb in the predicate: "rides a horse on a beach" is man / on / beach.
VERB_DEPENDENT_PREPOSITIONS = parse_word_set(
    "with to for from into onto through down up across along toward towards off"
)
COVERING_PARTICIPLES = parse_word_set("covered filled lined capped topped")
PREPOSITION_MODIFIERS = parse_word_set("next close near away out up down back off across along over ahead opposite")
RELATIONAL_ADJECTIVES = parse_word_set(
    "full adjacent taller bigger smaller larger shorter asleep perpendicular parallel"
)


class PrepositionalPhrase(NamedTuple):
    """A preposition of one or more words, with the head of its object."""

    words: tuple[Node, ...]
    target: Node

    @property
    def text(self) -> str:
        return " ".join(node.word for node in self.words)


def find_links(clauses: Sequence[list[str]]) -> list[list[Link]]:
    """Parse each of `clauses` and extract its links."""
    links_by_clause = []
    for words, clause in zip(clauses, parse_clauses(clauses), strict=True):
        repair_parse(clause)
        links = {link[:4]: link for node in clause for link in _find_node_links(node)}.values()
        # Drop a possessive link if the pair has an explicit predicate: "a man plays his guitar".
        explicit = {link for link in links if link.verb is not None or link.preposition}
        explicit_pairs = {(link.subject, link.object) for link in explicit}
        kept_links = [link for link in links if link in explicit or (link.subject, link.object) not in explicit_pairs]
        links_by_clause.append([add_plain_form(link, words, clause) for link in kept_links])
    return links_by_clause


def _find_node_links(node: Node) -> Iterator[Link]:
    if node.dependency == "poss" and node.head and is_entity(node.head):
        yield from _build_links(find_entities(node), None, (), [get_partitive_object(node.head) or node.head], node)
    if covered := _find_covered_noun(node):
        yield from _build_links([node.clause[node.index - 1]], node, (), [covered], node)
    elif is_entity(node):
        yield from _find_noun_links(node)
    elif node.is_verb and node.dependency not in ("aux", "auxpass"):
        yield from _find_verb_links(node)
    elif node.tag.startswith(("JJ", "RB")) and node.word not in PREPOSITION_MODIFIERS:
        prefix = (node,) if node.word in RELATIONAL_ADJECTIVES else ()
        for phrase in _find_phrases(node):
            if prefix or phrase.text not in ("of", "to", "with", "for", "about", "than", "at", "as"):
                words, targets = (*prefix, *phrase.words), find_entities(phrase.target)
                yield from _build_links(find_subjects(node), None, words, targets, phrase.words[0])


def _find_covered_noun(participle: Node) -> Node | None:
    """The noun that `participle` modifies: "mountain" in "a snow covered mountain"."""
    clause, index = participle.clause, participle.index
    if participle.word not in COVERING_PARTICIPLES or not index or not clause[index - 1].is_noun:
        return None
    phrase = takewhile(lambda node: node.tag.startswith(("NN", "JJ")), clause[index + 1 :])
    return next((node for node in reversed(list(phrase)) if node.is_noun), None)


def _find_noun_links(noun: Node) -> Iterator[Link]:
    if _is_part_of_preposition(noun):
        return
    for phrase in _find_phrases(noun):
        if phrase.text == "of" and get_partitive_object(noun):
            continue
        subjects = [noun] if phrase.text == "of" else find_modified_entities(noun, phrase.text)
        yield from _build_links(subjects, None, phrase.words, find_entities(phrase.target), phrase.words[0])


def _find_verb_links(verb: Node) -> Iterator[Link]:
    subjects, particles, phrases = find_subjects(verb), tuple(verb.get_children("prt")), list(_find_phrases(verb))
    if verb.word in COPULAS:
        for phrase in phrases:
            yield from _build_links(subjects, None, phrase.words, find_entities(phrase.target), phrase.words[0])
        return
    objects = _find_objects(verb, phrases)
    yield from _build_links(subjects, verb, particles, objects, verb)
    for index, phrase in enumerate(phrases):
        targets, anchor = find_entities(phrase.target), phrase.words[0]
        if not objects:
            prefix = particles if index == 0 and particles and _is_preposition_prefix(particles[-1], anchor) else ()
            yield from _build_links(subjects, verb, (*prefix, *phrase.words), targets, anchor)
        elif _modifies_object(verb, phrase):
            yield from _build_links(objects, None, phrase.words, targets, anchor)
        else:
            predicate_verb = verb if phrase.text in VERB_DEPENDENT_PREPOSITIONS else None
            yield from _build_links(subjects, predicate_verb, phrase.words, targets, anchor)


def _is_preposition_prefix(particle: Node, preposition: Node) -> bool:
    is_adjacent = particle.index + 1 == preposition.index
    return is_adjacent and (particle.word in PREPOSITION_MODIFIERS or preposition.word == "to")


def _modifies_object(verb: Node, phrase: PrepositionalPhrase) -> bool:
    if phrase.text in ("with", "to", "for", "at", "from", "by", "toward", "towards"):
        return False
    return verb.lemma in PLACEMENT_VERBS or is_body_part(phrase.target)


def _find_objects(verb: Node, phrases: Sequence[PrepositionalPhrase]) -> list[Node]:
    if direct_objects := verb.get_children("dobj"):
        return [entity for target in direct_objects for entity in find_entities(target)]
    complements = [clause for clause in verb.get_children("ccomp") if clause.tag in ("VBG", "VB")]
    if complements and verb.lemma in ("watch", "help"):
        return find_subjects(complements[0])
    if phrases:
        return []
    if verb.dependency in ADNOMINAL_DEPENDENCIES and verb.head and verb.get_children("nsubj"):  # "the hat he wears"
        return [verb.head] if verb.head not in find_subjects(verb) and is_entity(verb.head) else []
    conjuncts = [other for other in verb.get_children("conj") if other.index == verb.index + 2]  # "holds and eats it"
    return _find_objects(conjuncts[0], ()) if conjuncts and verb.lemma in (*PLACEMENT_VERBS, "hold", "carry") else []


def _find_phrases(head: Node) -> Iterator[PrepositionalPhrase]:
    for child in head.children:
        if child.dependency == "prt":
            phrases = _expand_preposition(child, ())
            yield from (phrase._replace(words=phrase.words[1:]) for phrase in phrases if phrase.words[1:])
        elif child.dependency in ("prep", "agent", "dative") or child.word in PREPOSITION_MODIFIERS:
            yield from _expand_preposition(child, ())


def _expand_preposition(word: Node, prefix: tuple[Node, ...]) -> Iterator[PrepositionalPhrase]:
    if word.word not in PREPOSITIONS and word.word not in PREPOSITION_MODIFIERS:
        return
    words = (*prefix, word)
    for child in word.children:
        if child.dependency == "pobj":
            if relational_phrase := _find_relational_phrase(child):
                yield PrepositionalPhrase((*words, *relational_phrase.words), relational_phrase.target)
            else:
                yield PrepositionalPhrase(words, child)
        elif child.dependency in ("prep", "pcomp", "advmod") and child.index == word.index + 1:
            is_compound = word.word in PREPOSITION_MODIFIERS or word.word == "from" or child.word in ("of", "to")
            yield from _expand_preposition(child, words if is_compound else prefix)
        elif child.dependency in ("conj", "prep"):
            yield from _expand_preposition(child, prefix)
    verb = word.head if word.dependency == "prep" and not word.children else None
    if verb and verb.head and verb.dependency in ADNOMINAL_DEPENDENCIES and verb.get_children(*SUBJECT_DEPENDENCIES):
        yield PrepositionalPhrase(words, verb.head)  # a stranded preposition: "the bench she sits on"


def _find_relational_phrase(noun: Node) -> PrepositionalPhrase | None:
    """The phrase headed by a relational `noun`: "front of the house" in "in front of the house"."""
    if noun.word in RELATIONAL_NOUNS and not noun.get_children("poss"):
        for preposition in noun.get_children("prep"):
            if preposition.word == "of" and (targets := preposition.get_children("pobj")):
                return PrepositionalPhrase((noun, preposition), targets[0])
    return None


def _is_part_of_preposition(noun: Node) -> bool:
    return noun.dependency == "pobj" and _find_relational_phrase(noun) is not None


def _is_bare_relational_noun(noun: Node) -> bool:
    """Whether `noun` is a relational noun without dependents, and so no entity: "with a sign on top"."""
    return noun.word in ("top", "front", "side") and not noun.children


def _build_links(
    subjects: Sequence[Node], verb: Node | None, preposition: Sequence[Node], targets: Sequence[Node], anchor: Node
) -> Iterator[Link]:
    for subject in subjects:
        for target in targets:
            if subject is not target and not _is_bare_relational_noun(target):
                indices = tuple(node.index for node in preposition)
                flags = compute_modality_flags(anchor, subject, target)
                yield Link(subject.index, verb.index if verb else None, indices, target.index, flags)
