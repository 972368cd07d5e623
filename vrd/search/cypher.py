"""Building one Cypher query, valid on both engines, from a parsed phrase. User input goes only into parameters."""

from itertools import combinations
from typing import Any, NamedTuple

from vrd.search.filters import Filters
from vrd.search.parsing import Absence, Pattern
from vrd.search.preprocessing import ANY
from vrd.search.similarity import HYPERNYM_WEIGHT, is_symmetric, matches_any_predicate
from vrd.search.vocabulary import NamesByWeight, Vocabulary, flatten_names

UNRELATED_OBJECT_WEIGHT = 0.5
"""The weight of "person without a helmet" in a photo that has a helmet: the model may have missed the relation."""


class Query(NamedTuple):
    cypher: str
    parameters: dict[str, Any]


def build_ranking_query(
    pattern: Pattern, vocabulary: Vocabulary, filters: Filters, min_score: float, limit: int
) -> Query | None:
    """Build the query for the top `limit` photos, their matches and the total count. None if a word is in no graph."""
    builder = _QueryBuilder(pattern, vocabulary)
    if not builder.add_entities() or not builder.add_relations():
        return None
    for index, absence in enumerate(pattern.absences):
        builder.add_absence(index, absence)
    builder.add_filters(filters)
    return builder.build_query(min_score, limit)


class _QueryBuilder:
    """MATCH filters only concepts, so that the query planners start from them. Other constraints are score factors."""

    def __init__(self, pattern: Pattern, vocabulary: Vocabulary) -> None:
        self.pattern, self.vocabulary = pattern, vocabulary
        self.paths: list[str] = []
        self.conditions: list[str] = []
        self.factors: list[str] = []
        self.parameters: dict[str, Any] = {}

    def add_entities(self) -> bool:
        similar_names = [self.vocabulary.match_concepts(names) for names in self.pattern.entities]
        if not all(similar_names):
            return False
        object_counts = [self.vocabulary.count_objects(names) for names in similar_names]
        rarest, *others = sorted(range(len(object_counts)), key=object_counts.__getitem__)
        reached: set[int] = set()
        for index in (rarest, *others):
            entity = f"(o{index}:Object)-[:INSTANCE_OF]->(c{index}:Concept)"
            related = self._find_component(index)
            if index not in reached:  # relations stay within a photo
                entity = f"({'i' if reached else 'i:Image'})-[:HAS_OBJECT]->{entity}"
                reached |= related
            self.paths.append(entity)
            if ANY not in self.pattern.entities[index]:
                # Neo4j has no index for an expression, so it starts from the rarest entity.
                name = f"c{index}.name" if index == rarest else f"toStringOrNull(c{index}.name)"
                parameter = self._bind_value(f"thing{index}", flatten_names(similar_names[index]))
                self.conditions.append(f"{name} IN {parameter}")
                self._add_weight_factor(f"c{index}.name", f"thing{index}", similar_names[index], filtered=True)
            if len(related) == 1:
                self.factors.append(_format_score_factor(f"o{index}"))
        for a, b in find_similar_entity_pairs(self.pattern, self.vocabulary):
            self.factors.append(f"CASE WHEN o{a} = o{b} THEN 0.0 ELSE 1.0 END")
        return True

    def add_relations(self) -> bool:
        for index, (subject, predicate, target) in enumerate(self.pattern.relations):
            name = self.pattern.entities[target][0]
            self.paths.append(f"(o{subject}){_format_edge(f'r{index}', predicate, name)}(o{target})")
            if predicate != ANY:
                if not (weighted_names := self.vocabulary.match_predicates(predicate, name)):
                    return False
                filtered = matches_any_predicate(predicate)
                self._add_weight_factor(f"r{index}.predicate", f"predicate{index}", weighted_names, filtered)
            self.factors.append(_format_score_factor(f"r{index}"))
        return True

    def add_absence(self, index: int, absence: Absence) -> None:
        subject, predicate, names = absence
        weighted_names = self.vocabulary.match_concepts(names)
        # The hypernym "animal" excludes a photo from "no dog" only if no stored name is more specific.
        specific_names = {weight: group for weight, group in weighted_names.items() if weight > HYPERNYM_WEIGHT}
        if not (excluded_names := flatten_names(specific_names or weighted_names)):
            return
        entity = f"(a{index}:Object)-[:INSTANCE_OF]->(k{index}:Concept)"
        condition = "true" if ANY in names else f"k{index}.name IN {self._bind_value(f'absent{index}', excluded_names)}"
        in_photo = f"EXISTS {{MATCH (i)-[:HAS_OBJECT]->{entity} WHERE {condition} AND a{index}.source = $source}}"
        if subject is None:
            self.conditions.append(f"NOT {in_photo}")
            return
        if not matches_any_predicate(predicate):
            if not (predicates := flatten_names(self.vocabulary.match_predicates(predicate, names[0]))):
                return
            condition += f" AND x{index}.predicate IN {self._bind_value(f'denied{index}', predicates)}"
        edge = _format_edge(f"x{index}", predicate, names[0])
        self.conditions.append(f"NOT EXISTS {{MATCH (o{subject}){edge}{entity} WHERE {condition}}}")
        if predicate == "with" and ANY not in names:
            self.factors.append(f"CASE WHEN {in_photo} THEN {UNRELATED_OBJECT_WEIGHT} ELSE 1.0 END")

    def add_filters(self, filters: Filters) -> None:
        self.parameters["source"] = filters.source
        if filters.excluded_ids:
            self.conditions.append(f"NOT i.id IN {self._bind_value('other_than', list(filters.excluded_ids))}")
        if filters.since:
            self.conditions.append(f"i.taken >= {self._bind_value('since', filters.since)}")
        if filters.until:
            self.conditions.append(f"left(i.taken, {len(filters.until)}) <= {self._bind_value('until', filters.until)}")
        for index, (key, value) in enumerate(filters.tags.items()):
            tag = f"key: {self._bind_value(f'key{index}', key)}, value: {self._bind_value(f'value{index}', value)}"
            self.conditions.append(f"EXISTS {{MATCH (i)-[:HAS_TAG]->(:Tag {{{tag}}})}}")

    def build_query(self, min_score: float, limit: int) -> Query:
        relation_fields = [
            f"s{n}: c{s}.name, p{n}: r{n}.predicate, o{n}: c{o}.name, score{n}: r{n}.score"
            for n, (s, _, o) in enumerate(self.pattern.relations)
        ]
        binding = ",\n  ".join(["fit: " + "\n    * ".join(self.factors), *relation_fields])
        lines = [
            "MATCH " + ",\n      ".join(self.paths),
            "WHERE " + "\n  AND ".join(self.conditions or ["true"]),
            f"WITH i.id AS id, i.path AS path, {{\n  {binding}}} AS way",
            "WITH id, path, max(way.fit) AS best, collect(way) AS ways",
            f"WHERE best > 0 AND best >= {self._bind_value('least', float(min_score))}",
            "WITH collect({id: id, path: path, best: best, ways: ways}) AS hits, count(*) AS total",
            "UNWIND hits AS hit",
            # Without an aggregate, Neo4j counts all of `hits` against its memory for each row that it sorts.
            "WITH hit.id AS id, hit.path AS path, hit.best AS score, hit.ways AS matches, total, count(*) AS one",
            "RETURN id, path, score, matches, total",
            f"ORDER BY score DESC, path, id LIMIT {int(limit)}",
        ]
        return Query("\n".join(lines), self.parameters)

    def _find_component(self, entity: int) -> set[int]:
        """Return the indices of the entities in the connected component of `entity`."""
        component = {entity}
        for _ in self.pattern.relations:
            component.update(*({s, o} for s, _, o in self.pattern.relations if component & {s, o}))
        return component

    def _bind_value(self, name: str, value: object) -> str:
        self.parameters[name] = value
        return f"${name}"

    def _add_weight_factor(self, expression: str, name: str, weighted_names: NamesByWeight, filtered: bool) -> None:
        """Add a CASE factor over the groups of `weighted_names`. With `filtered`, the last group is the ELSE branch."""
        groups = list(weighted_names.items())
        default_weight = groups.pop()[0] if filtered else 0.0
        cases = [
            f"WHEN {expression} IN {self._bind_value(f'{name}_{rank}', names)} THEN {weight}"
            for rank, (weight, names) in enumerate(groups, 1)
        ]
        self.factors.append(f"CASE {' '.join(cases)} ELSE {default_weight} END" if cases else str(default_weight))


def find_similar_entity_pairs(pattern: Pattern, vocabulary: Vocabulary) -> list[tuple[int, int]]:
    """Return the index pairs of entities that one stored object could match."""
    names = [set(flatten_names(vocabulary.match_concepts(entity))) for entity in pattern.entities]
    return [(a, b) for a, b in combinations(range(len(names)), 2) if names[a] & names[b]]


def _format_edge(variable: str, predicate: str, target: str) -> str:
    return f"-[{variable}:RELATION]-{'' if is_symmetric(predicate, target) else '>'}"


def _format_score_factor(variable: str) -> str:
    return f"CASE WHEN {variable}.source = $source THEN {variable}.score ELSE 0.0 END"
