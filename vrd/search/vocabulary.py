"""The concepts and predicates that a model's or dataset's stored graphs use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from vrd.search.similarity import compute_concept_similarity, compute_predicate_similarity
from vrd.store import Store
from vrd.store.graph.projection import read_clean_version
from vrd.store.scenes.lookups import count_names

MAX_CACHE_SIZE = 8

NamesByWeight = dict[float, list[str]]
"""Stored names grouped by their similarity to a word, in descending order."""


class Vocabulary:
    """Names with their counts, most frequent first, because the engines scan a list parameter from its start."""

    def __init__(self, concepts: Mapping[str, int], predicates: Mapping[str, int], max_per_scene: int) -> None:
        self.concepts, self.predicates = _sort_by_count(concepts), _sort_by_count(predicates)
        self.max_per_scene = max_per_scene
        """The maximum number of objects, or of relations, in one photo."""
        self.match_concepts = lru_cache(maxsize=1024)(self._match_concepts)

    def _match_concepts(self, names: tuple[str, ...]) -> NamesByWeight:
        return _group_by_weight(self.concepts, lambda stored: max(compute_concept_similarity(n, stored) for n in names))

    def count_objects(self, names_by_weight: NamesByWeight) -> int:
        return sum(self.concepts[name] for name in flatten_names(names_by_weight))

    def match_predicates(self, predicate: str, target: str) -> NamesByWeight:
        return _group_by_weight(self.predicates, lambda stored: compute_predicate_similarity(predicate, stored, target))


_cache: dict[object, Vocabulary] = {}


def get_vocabulary(store: Store, source: str) -> Vocabulary:
    """Reading a vocabulary takes longer than a search, so it is cached until the next write to `store`."""
    with store.read() as connection:
        if not (version := read_clean_version(connection)):
            return Vocabulary(*count_names(connection, source))
        if (vocabulary := _cache.get((source, version))) is None:
            if len(_cache) >= MAX_CACHE_SIZE:
                _cache.clear()
            vocabulary = _cache[source, version] = Vocabulary(*count_names(connection, source))
    return vocabulary


def flatten_names(names_by_weight: NamesByWeight) -> list[str]:
    return [name for names in names_by_weight.values() for name in names]


def _group_by_weight(names: Iterable[str], compute_similarity: Callable[[str], float]) -> NamesByWeight:
    groups = defaultdict(list)
    for name in names:
        if weight := compute_similarity(name):
            groups[weight].append(name)
    return {weight: groups[weight] for weight in sorted(groups, reverse=True)}


def _sort_by_count(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
