"""The rank of each annotated relation among the predictions for its image: 0 is the best, `MISS` is no match.

A protocol returns one row of ranks per ranking variant. Every recall and accuracy is a fraction of ranks below K.
"""

import numpy as np
from numpy.typing import NDArray

from vrd.vision.datasets.table import Indices
from vrd.vision.evaluation.metrics.stack import GraphBatch, compute_run_offsets, find_first_occurrences, join_indices

MISS = 1_000_000
MAX_RANK = 100
MIN_IOU = 0.5

Boxes = NDArray[np.float64]


def compute_accuracy_ranks(truth: GraphBatch, prediction: GraphBatch) -> list[Indices]:
    """The rank of the true predicate among the distinct predicates predicted for its pair."""
    true_pairs, predicted_pairs = _encode_pairs(truth, prediction)
    order = np.flatnonzero(np.isin(predicted_pairs, true_pairs))
    order = order[np.lexsort((-prediction.scores[order], predicted_pairs[order]))]
    true_predicates, predicates = truth.get_predicate_ids(), prediction.get_predicate_ids(order)
    triplet_codes = predicted_pairs[order] * len(truth.name_ids) + predicates
    distinct = find_first_occurrences(triplet_codes)
    rows, hits = join_indices(true_pairs * len(truth.name_ids) + true_predicates, triplet_codes[distinct])
    return [_compute_best_ranks(truth, rows, compute_run_offsets(predicted_pairs[order[distinct]])[hits])]


def compute_vrd_ranks(truth: GraphBatch, prediction: GraphBatch, *, given_pairs: bool, phrase: bool) -> list[Indices]:
    """Lu et al. 2016, for k=1 and for all predicates: a prediction matches the unmatched relation with the best IoU."""
    true_pairs, predicted_pairs = _encode_pairs(truth, prediction)
    unconstrained = prediction.sort_by_score()
    if given_pairs:
        unconstrained = unconstrained[np.isin(predicted_pairs[unconstrained], true_pairs)]
    constrained = unconstrained[find_first_occurrences(predicted_pairs[unconstrained])]
    if given_pairs:
        # Lu et al. predict once per annotated relation, so a pair with two relations gets two predictions.
        constrained = constrained[join_indices(predicted_pairs[constrained], true_pairs)[0]]
    return [
        _match_relations(truth, prediction, *_select_top_relations(prediction, ranking), phrase)
        for ranking in (constrained, unconstrained)
    ]


def _match_relations(
    truth: GraphBatch, prediction: GraphBatch, top: Indices, positions: Indices, phrase: bool
) -> Indices:
    true_predicates, predicates = truth.get_predicate_ids(), prediction.get_predicate_ids(top)
    size = len(truth.name_ids)
    rows, hits = join_indices(truth.images * size + true_predicates, prediction.images[top] * size + predicates)
    true_objects = np.stack([truth.subjects, truth.targets])[:, rows]
    pair_objects = np.stack([prediction.subjects, prediction.targets])[:, top[hits]]
    # Both are (2, candidates, 4).
    true_boxes, boxes = np.rint(truth.boxes)[true_objects], np.rint(prediction.boxes)[pair_objects]
    if phrase:
        ious = compute_iou(_compute_union_boxes(boxes), _compute_union_boxes(true_boxes))
    else:
        ious = compute_iou(boxes, true_boxes).min(axis=0)
    is_match = (ious >= MIN_IOU) & (truth.labels[true_objects] == prediction.labels[pair_objects]).all(axis=0)
    order = np.lexsort((rows, -ious, hits))
    order = order[is_match[order]]
    ranks, last_hit = np.full(len(truth.images), MISS), -1
    for row, hit in zip(rows[order].tolist(), hits[order].tolist(), strict=True):
        if hit != last_hit and ranks[row] == MISS:
            ranks[row], last_hit = positions[hit], hit
    return ranks


def compute_visual_genome_ranks(truth: GraphBatch, prediction: GraphBatch) -> list[Indices]:
    """Xu et al. 2017, with and without the graph constraint: a prediction matches every relation that it overlaps."""
    annotated, predicted = _match_objects(truth, prediction)
    rows, subjects = join_indices(truth.subjects, annotated)
    kept, targets = join_indices(truth.targets[rows], annotated)
    rows, matching_pairs = rows[kept], predicted[subjects[kept]] * len(prediction.labels) + predicted[targets]
    unconstrained, pairs = prediction.sort_by_score(), prediction.subjects * len(prediction.labels) + prediction.targets
    true_predicates, ranks = truth.get_predicate_ids(), []
    for ranking in (unconstrained[find_first_occurrences(pairs[unconstrained])], unconstrained):
        top, positions = _select_top_relations(prediction, ranking)
        candidates, hits = join_indices(matching_pairs, pairs[top])
        is_correct = true_predicates[rows[candidates]] == prediction.get_predicate_ids(top[hits])
        ranks.append(_compute_best_ranks(truth, rows[candidates[is_correct]], positions[hits[is_correct]]))
    return ranks


def _match_objects(truth: GraphBatch, prediction: GraphBatch) -> tuple[Indices, Indices]:
    """The indices of annotated and predicted objects with the same image and label, and an IoU of `MIN_IOU` or more."""
    true_keys, keys = (batch.object_images * len(batch.name_ids) + batch.labels for batch in (truth, prediction))
    annotated, predicted = join_indices(true_keys, keys)
    is_match = compute_iou(prediction.boxes[predicted], truth.boxes[annotated]) >= MIN_IOU
    return annotated[is_match], predicted[is_match]


def _select_top_relations(prediction: GraphBatch, ranking: Indices) -> tuple[Indices, Indices]:
    """The first `MAX_RANK` relations of each image in `ranking`, and their ranks within the image."""
    positions = compute_run_offsets(prediction.images[ranking])
    is_kept = positions < MAX_RANK
    return ranking[is_kept], positions[is_kept]


def _compute_best_ranks(truth: GraphBatch, rows: Indices, positions: Indices) -> Indices:
    ranks = np.full(len(truth.images), MISS)
    np.minimum.at(ranks, rows, positions)
    return ranks


def _encode_pairs(truth: GraphBatch, prediction: GraphBatch) -> list[Indices]:
    """An id for each relation's object pair, in both batches. Objects are equal if image, label and rounded box are."""
    rows = [np.column_stack([batch.object_images, batch.labels, np.rint(batch.boxes)]) for batch in (truth, prediction)]
    objects = np.vstack(rows)
    order = np.lexsort(objects.T)
    ids = np.zeros(len(objects), np.int64)
    ids[order[1:]] = np.diff(objects[order], axis=0).any(axis=1).cumsum()
    batch_ids = zip((truth, prediction), np.split(ids, [len(truth.labels)]), strict=True)
    return [object_ids[batch.subjects] * len(ids) + object_ids[batch.targets] for batch, object_ids in batch_ids]


def _compute_union_boxes(pair_boxes: Boxes) -> Boxes:
    return np.hstack([pair_boxes[..., :2].min(axis=0), pair_boxes[..., 2:].max(axis=0)])


def compute_iou(boxes: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The element-wise IoU of `boxes` and `others`."""
    sides = np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])
    intersections = sides.clip(min=0).prod(axis=-1)
    areas, other_areas = ((array[..., 2:] - array[..., :2]).prod(axis=-1) for array in (boxes, others))
    ious: NDArray[np.float64] = intersections / np.where(intersections > 0, areas + other_areas - intersections, 1)
    return ious
