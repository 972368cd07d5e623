"""Matching predicted objects and relations to annotated ones, across different vocabularies and frame sizes.

Labels match in any case or number. A predicted label that the dataset does not have also matches its synonyms, and so
does a class of the built-in detector: "person" matches "woman", but "man" does not if the dataset has both.
"""

from collections.abc import Container, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vrd.language.names import normalize_concept, normalize_predicate
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable
from vrd.vision.datasets.table import Indices
from vrd.vision.detection.everyday_classes import normalize_class
from vrd.vision.evaluation.metrics.alignment import align_prediction
from vrd.vision.evaluation.metrics.protocols import Mask
from vrd.vision.evaluation.metrics.ranks import MIN_IOU, compute_iou
from vrd.vision.evaluation.metrics.stack import NameIds

UNMATCHED = -1


class RelationMatches(NamedTuple):
    """One entry per predicted relation, in the graph's order. A judged relation that is not true is false."""

    annotated_indices: Indices
    """The index of the annotated relation that it matches, or `UNMATCHED`."""
    is_judged: Mask

    @property
    def is_true(self) -> Mask:
        return self.annotated_indices >= 0


class RelationMatcher:
    """Classifies predicted relations on `split` of `dataset` as true, false or not judged.

    Annotations are incomplete, so a relation is judged only if its (subject label, predicate, object label) class
    occurs in the training annotations or in `split`, and its subject matches an annotated object.
    """

    def __init__(self, dataset: Dataset, split: str) -> None:
        tables = dataset.get_training_graphs(split), dataset.get_table(split)
        self.concepts = {normalize_concept(label) for table in tables for label in table.count_labels()}
        """The dataset's normalized labels, for `compute_object_ious` and `match_objects`."""
        self._name_ids = NameIds()
        classes = np.concatenate([self._list_classes(table) for table in tables])
        # Names that are first looked up later get higher ids, which `_encode_classes` maps to one unused id.
        self._unknown_id = len(self._name_ids)
        self._class_codes = np.unique(self._encode_classes(*classes.T))

    def match_relations(self, predicted: SceneGraph, annotated: SceneGraph) -> RelationMatches:
        """Match one-to-one, by descending score, so that no relation affects the result of a higher-scored one."""
        ious = compute_object_ious(predicted, annotated, self.concepts)
        labels = self._name_ids.encode_names([_resolve_label(label, self.concepts) for label in predicted.labels])
        predicates, (subjects, targets) = self._encode_predicates(predicted.predicates), predicted.pairs.T
        codes = self._encode_classes(labels[subjects], predicates, labels[targets])
        is_judged = _is_in_sorted(codes, self._class_codes) & ious.any(axis=1)[subjects]
        rows, columns = np.flatnonzero(is_judged), find_distinct_relations(annotated)
        # (rows, columns): the lower IoU of the subject and the object
        pair_ious = ious[predicted.pairs[rows].T[:, :, None], annotated.pairs[columns].T[:, None]].min(axis=0)
        pair_ious *= predicates[rows, None] == self._encode_predicates(annotated.predicates)[columns]
        matches = _match_greedily(pair_ious, predicted.relation_scores[rows])
        annotated_indices = np.full(len(predicates), UNMATCHED)
        annotated_indices[rows[matches >= 0]] = columns[matches[matches >= 0]]
        return RelationMatches(annotated_indices, is_judged)

    def _list_classes(self, table: GraphTable) -> Indices:
        """(classes, 3): the name ids of the annotated triplets, with each label as itself and as its class."""
        chunks = [np.unique(chunk.get_triplet_ids(), axis=0) for chunk in table.iterate_chunks()]
        subjects, predicates, targets = np.concatenate([np.empty((0, 3), np.int64), *chunks]).T
        predicates = self._encode_predicates(table.columns.predicates)[predicates]
        forms = _encode_annotated_labels(table.columns.labels, self._name_ids)
        return np.concatenate([np.c_[a[subjects], predicates, b[targets]] for a, b in product(forms, repeat=2)])

    def _encode_predicates(self, predicates: Sequence[str]) -> Indices:
        return self._name_ids.encode_names(list(map(normalize_predicate, predicates)))

    def _encode_classes(self, *name_ids: Indices) -> Indices:
        return np.asarray(np.ravel_multi_index(name_ids, [self._unknown_id + 1] * 3, mode="clip"), np.int64)


def compute_object_ious(predicted: SceneGraph, annotated: SceneGraph, concepts: Container[str]) -> NDArray[np.float64]:
    """(predicted, annotated): the IoU of objects whose labels match and whose IoU reaches `MIN_IOU`, otherwise 0.

    `concepts` holds the dataset's labels after `normalize_concept`. If it is empty, all synonyms match.
    """
    name_ids = NameIds()
    labels = name_ids.encode_names([_resolve_label(label, concepts) for label in predicted.labels])
    is_same_label = (labels[:, None] == _encode_annotated_labels(annotated.labels, name_ids)[:, None]).any(axis=0)
    ious = compute_iou(align_prediction(predicted, annotated, given_objects=False).boxes[:, None], annotated.boxes)
    return np.where(is_same_label & (ious >= MIN_IOU), ious, 0)


def match_objects(predicted: SceneGraph, annotated: SceneGraph, concepts: Container[str] = ()) -> Indices:
    """Each predicted object's index in `annotated`, or `UNMATCHED`: one-to-one, by descending score."""
    return _match_greedily(compute_object_ious(predicted, annotated, concepts), predicted.scores)


def find_distinct_relations(graph: SceneGraph) -> Indices:
    """The indices of the relations that repeat no earlier one's labels, boxes and normalized predicate."""
    objects = list(zip(graph.labels, map(tuple, graph.boxes.tolist()), strict=True))
    first_indices: dict[object, int] = {}
    for index, ((subject, target), predicate) in enumerate(zip(graph.pairs.tolist(), graph.predicates, strict=True)):
        first_indices.setdefault((objects[subject], normalize_predicate(predicate), objects[target]), index)
    return np.array(list(first_indices.values()), np.int64)


def _match_greedily(ious: NDArray[np.float64], scores: NDArray[np.float64]) -> Indices:
    """By descending `scores`, give each row the unmatched column with the highest nonzero IoU."""
    rows, columns = ious.nonzero()
    order = np.lexsort((-ious[rows, columns], rows, -scores[rows]))
    matches, matched_columns = np.full(len(ious), UNMATCHED), set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if column not in matched_columns and matches[row] == UNMATCHED:
            matches[row] = column
            matched_columns.add(column)
    return matches


def _is_in_sorted(values: Indices, sorted_values: Indices) -> Mask:
    """`np.isin`, without its cost of sorting a large dataset's classes again for each photo."""
    return sorted_values.searchsorted(values, "right") > sorted_values.searchsorted(values)


def _encode_annotated_labels(labels: Sequence[str], name_ids: NameIds) -> Indices:
    """(2, labels): the ids of the two names that each annotated label matches, its concept and its class."""
    return np.stack([name_ids.encode_names(list(map(form, labels))) for form in (normalize_concept, normalize_class)])


def _resolve_label(label: str, concepts: Container[str]) -> str:
    return concept if (concept := normalize_concept(label)) in concepts else normalize_class(label)
