"""Ranking stored photos by how well their scene graphs match a phrase."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from math import prod
from typing import Any, NamedTuple

from vrd.errors import VrdError
from vrd.search.cypher import Query, build_ranking_query, find_similar_entity_pairs
from vrd.search.filters import Time, Where, validate_filters
from vrd.search.parsing import Pattern, parse_phrase
from vrd.search.preprocessing import ANY
from vrd.search.vocabulary import Vocabulary, get_vocabulary
from vrd.store import Store
from vrd.store.graph.engine import restrict_to_vrd_nodes
from vrd.store.scenes.reading import choose_source
from vrd.store.scenes.source_notices import describe_source

FALLBACK_MATCH_COUNT = 100
"""With fewer matches than this, photos that have only the objects are listed too."""
MISSING_RELATION_WEIGHT = 0.1
"""The weight of each missing relation: below that of the weakest matching predicate, 0.4, at a score of 0.3."""
MAX_SIMILAR_ENTITIES = 3
"""Unrelated entities of one category are matched in every combination, which explodes on crowded photos."""
MAX_BINDINGS_WITHOUT_TIMEOUT = 300_000
"""A query with at most this many candidate bindings finishes within a few seconds, so it needs no timeout."""
DEFAULT_TIMEOUT_SECONDS = 300


class Match(NamedTuple):
    """A stored relation that matches one in the phrase. `subject` and `object` are concepts, in the phrase's order."""

    subject: str
    predicate: str
    object: str
    score: float

    def __str__(self) -> str:
        return f"{self.subject} / {self.predicate} / {self.object}"


class Hit(NamedTuple):
    id: str
    path: str
    score: float
    relations: list[Match]
    objects_only: bool
    """Whether the photo has the phrase's objects, but not its relations."""

    def to_row(self) -> tuple[object, ...]:
        """Return the fields as JSON-serializable values."""
        return self.id, self.path, self.score, [match._asdict() for match in self.relations], self.objects_only


@dataclass(frozen=True)
class SearchResult:
    """A page of hits, best first. `total` counts all pages, and `matches` excludes objects-only hits."""

    hits: list[Hit]
    total: int
    matches: int
    source: str
    pattern: Pattern
    notes: list[str]
    queries: list[Query]
    """The queries that ran: for full matches, then for objects-only hits. None runs if a word is in no graph."""


def search_by_phrase(
    store: Store,
    phrase: str,
    *,
    source: str | None = None,
    where: Where | None = None,
    since: Time = None,
    until: Time = None,
    min_score: float = 0,
    limit: int = 20,
    offset: int = 0,
    timeout: float | None = None,
) -> SearchResult:
    """Rank the photos of a model or dataset, by default the model that predicted last.

    `where` is metadata that a photo must have. `since` and `until` bound its EXIF time, and are both included.
    `timeout`, in seconds, applies to each of the one or two queries.
    """
    if not (0 <= limit < 2**31 and 0 <= offset < 2**31 and 0 <= min_score <= 1):
        raise VrdError("a search's limit and offset must be from 0 to 2,147,483,647, and its minimum score from 0 to 1")
    filters = validate_filters(store, choose_source(store, source), where or {}, since, until)
    vocabulary = get_vocabulary(store, filters.source)
    pattern = parse_phrase(phrase, vocabulary.concepts)
    if _has_too_many_similar_entities(pattern, vocabulary):
        raise VrdError(f"name at most {MAX_SIMILAR_ENTITIES} objects of one category, or state their relations")
    queries: list[Query] = []

    def rank_photos(query_pattern: Pattern, min_photo_score: float, row_limit: int) -> tuple[list[Sequence[Any]], int]:
        if not (query := build_ranking_query(query_pattern, vocabulary, filters, min_photo_score, row_limit)):
            return [], 0
        queries.append(query)
        rows = _run_query(store, query, _choose_timeout(query_pattern, vocabulary, timeout))
        return rows, rows[0][-1] if rows else 0

    rows, match_count = rank_photos(pattern, min_score, max(offset + limit, FALLBACK_MATCH_COUNT))
    hits, total = [_build_hit(row, len(pattern.relations)) for row in rows], match_count
    entity_pattern = _drop_relations(pattern) if pattern.relations and match_count < FALLBACK_MATCH_COUNT else None
    if entity_pattern and not _has_too_many_similar_entities(entity_pattern, vocabulary):
        weight = MISSING_RELATION_WEIGHT ** len(pattern.relations)
        filters = filters._replace(excluded_ids=[hit.id for hit in hits])
        rows, objects_only_count = rank_photos(entity_pattern, min_score / weight, offset + limit or 1)
        hits += [Hit(image, path, score * weight, [], objects_only=True) for image, path, score, *_ in rows]
        hits.sort(key=lambda hit: -hit.score)
        total += objects_only_count
    notes = _build_notes(pattern, vocabulary, filters.source)
    notes += filter(None, [describe_source(store, filters.source)])
    return SearchResult(hits[offset : offset + limit], total, match_count, filters.source, pattern, notes, queries)


def _choose_timeout(pattern: Pattern, vocabulary: Vocabulary, timeout: float | None) -> float | None:
    """Return None for a query with few bindings, because a timeout also limits memory and the result's size."""
    counts = (vocabulary.count_objects(vocabulary.match_concepts(names)) for names in pattern.entities)
    min_count, *other_counts = sorted(counts)
    if min_count * prod(min(count, vocabulary.max_per_scene) for count in other_counts) <= MAX_BINDINGS_WITHOUT_TIMEOUT:
        return None
    # A single entity or a single relation has at most one binding per stored row.
    is_combinatorial = len(other_counts) > min(len(pattern.relations), 1)
    return timeout or (DEFAULT_TIMEOUT_SECONDS if is_combinatorial else None)


def _run_query(store: Store, query: Query, timeout: float | None) -> list[Sequence[Any]]:
    cypher = restrict_to_vrd_nodes(query.cypher, store.settings)
    try:
        return list(store.run_cypher(cypher, query.parameters, timeout=timeout).rows)
    except VrdError as error:
        if not (timeout and str(error).startswith("Cypher: ")):
            raise
        cause = str(error).removeprefix("Cypher: ").partition(";")[0]
        raise VrdError(f"the search did not finish ({cause}); name fewer or rarer objects") from error


def _drop_relations(pattern: Pattern) -> Pattern | None:
    kept_indices = [index for index, names in enumerate(pattern.entities) if ANY not in names]
    if not kept_indices or any(absence.subject not in (None, *kept_indices) for absence in pattern.absences):
        return None
    absences = [a if a.subject is None else a._replace(subject=kept_indices.index(a.subject)) for a in pattern.absences]
    return replace(pattern, entities=[pattern.entities[i] for i in kept_indices], relations=[], absences=absences)


def _has_too_many_similar_entities(pattern: Pattern, vocabulary: Vocabulary) -> bool:
    related_indices = {target for *_, target in pattern.relations}
    pairs = find_similar_entity_pairs(pattern, vocabulary)
    unrelated_counts = Counter(index for pair in pairs if related_indices.isdisjoint(pair) for index in pair)
    return max(unrelated_counts.values(), default=0) >= MAX_SIMILAR_ENTITIES


def _build_hit(row: Sequence[Any], relation_count: int) -> Hit:
    image, path, score, bindings, _ = row
    binding = max(bindings, key=lambda binding: (binding["fit"], repr(binding)))
    matches = [Match(*(binding[f"{key}{i}"] for key in ("s", "p", "o", "score"))) for i in range(relation_count)]
    return Hit(image, path, score, matches, objects_only=False)


def _build_notes(pattern: Pattern, vocabulary: Vocabulary, source: str) -> list[str]:
    notes = [f"Not searched for: {', '.join(pattern.ignored)}"] if pattern.ignored else []
    absent = [absence.names for absence in pattern.absences]
    for names in dict.fromkeys([*pattern.entities, *absent]):
        if ANY not in names and not vocabulary.match_concepts(names):
            suffix = ", so every photo is without one" if names in absent else ""
            if suggestions := get_close_matches(names[0], vocabulary.concepts, 1, cutoff=0.8):
                suffix = f"; did you mean '{suggestions[0]}'?"
            notes.append(f"No graph of {source} has a '{names[0]}'{suffix}")
    return notes
