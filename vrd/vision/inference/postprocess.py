"""Selecting a photo's printed relations from the scored candidates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import starmap

import numpy as np

from vrd.language.names import is_kind_of, normalize_concept, normalize_predicate, split_predicate
from vrd.scene import SceneGraph
from vrd.vision.inference.truth import Floats, OpenRelations
from vrd.vision.model.card import Calibration

MAX_RELATIONS, SHORT_GRAPH_RELATIONS, PAIRS_PER_RELATION = 20, 5, 5
BODY_PARTS = ("body part", "hair")


def get_max_relations(graph: SceneGraph, given: bool) -> int:
    """`MAX_RELATIONS`, or the number of given objects if that is higher, so that each can have a relation."""
    return max(MAX_RELATIONS, len(graph.labels) if given else 0)


def select_relations(
    covered: SceneGraph, open_relations: OpenRelations, calibration: Calibration, given: bool = False
) -> SceneGraph:
    """A short list of the candidates, sorted by score, which the caller cuts at its threshold.

    Covered relations that reach the default threshold come first, then confident open ones by priority x score, and
    then the rest by score. An open relation that is anatomical, or below `calibration.confident_score`, only fills
    a short graph.

    Two objects are related in one direction, so no relation is another's inverse. They may have several covered
    predicates, whose scores are independent, but only one open predicate, because those are mostly synonyms.
    """
    max_count = get_max_relations(covered, given)
    short_count = max(SHORT_GRAPH_RELATIONS, len(covered.labels) if given else 0)
    parts, covered_count = (covered, open_relations.graph), len(covered.predicates)
    scores = np.concatenate([part.relation_scores for part in parts]).round(4)
    pairs, predicates = np.concatenate([part.pairs for part in parts]), [*covered.predicates, *parts[1].predicates]
    is_weak = np.r_[[False] * covered_count, list(starmap(_is_anatomical, parts[1].triplets()))].astype(bool)
    is_weak[covered_count:] |= scores[covered_count:] < calibration.confident_score
    open_values = open_relations.priorities * scores[covered_count:] * ~is_weak[covered_count:]
    values = np.r_[2 + scores[:covered_count], 1 + _discount_repetitions(open_values, parts[1].triplets())]
    order = (-np.where((scores >= calibration.min_score) & ~is_weak, values, scores)).argsort(kind="stable")
    directions: dict[frozenset[int], list[int]] = {}
    open_pairs: set[frozenset[int]] = set()
    kept: list[int] = []
    for index in order[scores[order] > 0].tolist():
        if is_weak[index] and len(kept) >= short_count:
            continue
        key = frozenset(pair := pairs[index].tolist())
        is_open = index >= covered_count
        is_redundant = is_open and key in directions and (key in open_pairs or _is_generic(predicates[index]))
        if not is_redundant and directions.setdefault(key, pair) == pair:
            kept.append(index)
            open_pairs |= {key} if is_open else set()
        if len(kept) == max_count:
            break
    candidates = replace(covered, pairs=pairs, predicates=predicates, relation_scores=scores)
    return candidates.with_relations(np.array(sorted(kept, key=lambda index: -scores[index]), int))


def _discount_repetitions(values: Floats, triplets: Sequence[tuple[str, str, str]]) -> Floats:
    """Divide the value of a triplet's nth best instance by n, so that eight windows do not fill a graph."""
    counts, discounted = Counter[tuple[str, str, str]](), values.copy()
    for index in (-values).argsort(kind="stable"):
        counts[triplets[index]] += 1
        discounted[index] /= counts[triplets[index]]
    return discounted


@lru_cache(maxsize=10_000)
def _is_anatomical(subject: str, predicate: str, target: str) -> bool:
    """Whether a triplet says only that a person or an animal has a body part, which is true but not informative."""
    owner, part = map(normalize_concept, (target, subject) if predicate in ("of", "on") else (subject, target))
    is_possessive = normalize_predicate(predicate) in ("have", "with", "of", "on")
    return is_possessive and is_kind_of(part, *BODY_PARTS) and is_kind_of(owner, "person", "animal", *BODY_PARTS)


def _is_generic(predicate: str) -> bool:
    """Whether `predicate` adds nothing to a verb of the same pair: "on" to "ride", or "have" to "hold"."""
    return split_predicate(normalize_predicate(predicate))[0] in ("", "have")
