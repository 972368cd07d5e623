"""Training examples: gold labels from FACTUAL's scene graphs, and silver labels from the rule-based extractor."""

import difflib
import random
import re
from collections.abc import Iterator, Sequence
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.io.tables import normalize_field_name, read_table
from vrd.kb.extraction.neural.features import Form, strip_final_period
from vrd.kb.extraction.normalization import get_written_predicate, has_relation_candidates
from vrd.kb.extraction.options import ExtractionMethod
from vrd.kb.extraction.rules.relations import find_links
from vrd.kb.pipeline import Pipeline
from vrd.kb.sentences import clean_text, split_clauses, split_words
from vrd.kb.triplets import Link, TextKind
from vrd.language.names import (
    Visibility,
    get_visibility,
    is_kind_of,
    lemmatize_verb,
    normalize_concept,
    normalize_predicate,
)
from vrd.language.word_classes import (
    CLOSED_CLASS_WORDS,
    PARTITIVE_NOUNS,
    PERSON_PRONOUNS,
    PREPOSITIONS,
    RELATIONAL_NOUNS,
)

Relation = tuple[str, str, str]

FACTUAL_FIELDS = ("caption", "scenegraph")
PARSE_BATCH_SIZE = 10_000
SAMPLE_SIZES = {TextKind.CAPTIONS: 100_000, TextKind.BOOKS: 120_000}
MAX_SHORT_CAPTION_WORDS = 9  # for these, FACTUAL's labels are more accurate than the rules'


class Target(NamedTuple):
    """A training target. Without `has_pointers`, only its endpoints and its form are supervised."""

    link: Link
    form: Form
    has_pointers: bool = True


class Example(NamedTuple):
    words: list[str]
    targets: list[Target]


def read_factual(path: Path) -> list[tuple[str, list[Relation]]]:
    """Each caption with its relations, without attributes."""
    table = read_table(path, lambda cells: set(FACTUAL_FIELDS) <= set(map(normalize_field_name, cells)))
    rows = (cells for _, cells in table)
    if not (header := list(map(normalize_field_name, next(rows, [])))):
        raise VrdError(f"{path} is not FACTUAL's CSV with the columns caption and scene_graph")
    caption_column, graph_column = map(header.index, FACTUAL_FIELDS)
    return [(clean_text(cells[caption_column]), _parse_relations(clean_text(cells[graph_column]))) for cells in rows]


def build_rule_examples(paths: Sequence[str | Path]) -> list[Example]:
    """Label a random sample of the books and captions in `paths` with the rule-based extractor."""
    texts: dict[TextKind, list[str]] = {kind: [] for kind in TextKind}
    reader = Pipeline(ExtractionMethod())
    for document_info, passages in reader.read_passages(paths):
        texts[document_info.document.kind] += (passage.text for passage in passages or ())
    reader.raise_for_errors(any(texts.values()) or not paths)
    examples = []
    for kind, sample_size in SAMPLE_SIZES.items():
        random.Random(0).shuffle(texts[kind])
        clauses = [
            words
            for index, text in enumerate(texts[kind][:sample_size])
            for _, words in split_clauses(split_words(text))
            # A tenth of the books' sample is unfiltered, for `--keep all`.
            if kind is TextKind.CAPTIONS or index < sample_size // 10 or has_relation_candidates(words)
        ]
        for batch in batched(clauses, PARSE_BATCH_SIZE, strict=False):
            examples += [
                Example(strip_final_period(words), [_build_target(words, link) for link in links])
                for words, links in zip(batch, find_links(batch), strict=True)
                if kind is TextKind.BOOKS
                or (len(words) > MAX_SHORT_CAPTION_WORDS and _is_plausible_parse(words, links))
            ]
    return examples


def build_factual_examples(rows: Sequence[tuple[str, list[Relation]]]) -> list[Example]:
    """Take the plain forms from FACTUAL's `rows`, and the predicates' word indices from the rule-based extractor."""
    clauses = [(list(split_clauses(split_words(caption))), relations) for caption, relations in rows]
    single_clauses = [(parts[0][1], relations) for parts, relations in clauses if parts and not parts[1:]]
    rule_links = find_links([words for words, _ in single_clauses])
    return [
        Example(strip_final_period(words), list(_align_relations(words, relations, links)))
        for (words, relations), links in zip(single_clauses, rule_links, strict=True)
    ]


def _is_plausible_parse(words: list[str], links: list[Link]) -> bool:
    """Whether every entity of a caption is linked and no endpoint is a verb. Either failure indicates a misparse."""
    endpoints = {index for link in links for index in (link.subject, link.object)}
    verbs = {link.verb for link in links}
    is_visible = [
        word not in CLOSED_CLASS_WORDS and get_visibility(normalize_concept(word)) is Visibility.USUALLY
        for word in words
    ]
    is_phrase_final = [not word.isalpha() or word in CLOSED_CLASS_WORDS for word in [*words[1:], "."]]
    entities = {index for index in range(len(words)) if is_visible[index] and is_phrase_final[index]}
    unlinked = [i for i in entities - endpoints - verbs if normalize_concept(words[i]) not in PARTITIVE_NOUNS]
    gerunds = (index for index in endpoints if words[index].endswith("ing") and not is_visible[index])
    has_verb_endpoint = any(lemmatize_verb(words[index]) != words[index] for index in gerunds)
    return not has_verb_endpoint and (not unlinked or len(entities) < 2)


def _parse_relations(graph: str) -> list[Relation]:
    parts = [[part.strip() for part in group.split(",")] for group in re.findall(r"\(([^()]*)\)", graph)]
    return [(part[0], part[1], part[2]) for part in parts if len(part) == 3 and all(part) and part[1] != "is"]


def _build_target(words: list[str], link: Link, has_pointers: bool = True) -> Target:
    plain = link.plain_predicate or get_written_predicate(words, link)
    verb, _, preposition = plain.partition(" ")
    if verb in PREPOSITIONS or (link.verb is None and link.preposition and verb == words[link.preposition[0]].lower()):
        verb, preposition = "", plain
    return Target(link, Form.from_link(words, link, verb, preposition), has_pointers)


def _align_relations(words: list[str], relations: list[Relation], rule_links: list[Link]) -> Iterator[Target]:
    links_by_pair = {frozenset((link.subject, link.object)): link for link in rule_links}
    for subject, phrase, target in relations:
        predicate = normalize_predicate(phrase)
        index_pairs = product(_find_entity_indices(words, subject), _find_entity_indices(words, target))
        pairs = [pair for pair in index_pairs if pair[0] != pair[1]]
        if not pairs:
            continue
        endpoints = min(pairs, key=lambda pair: (frozenset(pair) not in links_by_pair, abs(pair[0] - pair[1]), pair))
        link = links_by_pair.get(frozenset(endpoints))
        literal_link = _find_literal_link(words, endpoints, predicate)
        if literal_link and not (link and get_written_predicate(words, link) == predicate):
            link = literal_link
        # A compound such as "a train window" has a relation without predicate words.
        is_compound = abs(endpoints[0] - endpoints[1]) == 1
        has_pointers = link is not None or is_compound
        if link is None:
            subject_index, object_index = endpoints if is_compound else sorted(endpoints)
            link = Link(subject_index, None, (), object_index)
        link = link._replace(plain_predicate=predicate, plain_reversed=link.subject != endpoints[0])
        yield _build_target(words, link, has_pointers)


def _find_entity_indices(words: list[str], phrase: str) -> list[int]:
    """The indices of the `words` that name `phrase`. FACTUAL corrects spelling, and has "person" for "guy" or "he"."""
    head = normalize_concept(re.sub(r":\d+", "", phrase)).rpartition(" ")[2]
    names = [normalize_concept(word) for word in words]
    exact_indices = [index for index, name in enumerate(names) if name == head]
    if not exact_indices and head in ("person", "man", "woman"):
        people = [index for index, name in enumerate(names) if is_kind_of(name, "person") or name in PERSON_PRONOUNS]
        exact_indices = people[:1]
    close_matches = difflib.get_close_matches(head, names, n=1, cutoff=0.75) if not exact_indices else []
    joined_indices = [index for index in range(1, len(names)) if words[index - 1] + names[index] == head]
    return exact_indices or joined_indices or [names.index(name) for name in close_matches]


def _find_literal_link(words: list[str], endpoints: tuple[int, int], predicate: str) -> Link | None:
    """The link whose words spell `predicate`, if they occur before the later of `endpoints`."""
    lowered, parts = [word.lower() for word in words[: max(endpoints)]], predicate.split()
    verb = None
    if parts[0] not in PREPOSITIONS:
        lemmas = ("lay", "lie") if parts[0] == "lay" else (parts[0],)
        verbs = [i for i, word in enumerate(lowered) if lemmatize_verb(word) in lemmas and i not in endpoints]
        if not verbs or (not parts[1:] and endpoints[0] > endpoints[1] and verbs[-1] > endpoints[1]):
            return None  # passives are left to the rules
        verb, parts = verbs[-1], parts[1:]
    previous = verb or min(endpoints)
    indices = [index for index, word in enumerate(lowered) if word not in ("the", "a") and index > previous]
    for start in range(len(indices) - len(parts), -1, -1):
        span = indices[start : start + len(parts)]
        if [lowered[index] for index in span] == parts and not (span and words[span[-1] + 1] in RELATIONAL_NOUNS):
            return Link(endpoints[0], verb, tuple(span), endpoints[1]) if endpoints[0] < endpoints[1] else None
    return None
