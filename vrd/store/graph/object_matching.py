"""Deciding which object of a photo's new scene graphs is the same as one of its old ones."""

from collections.abc import Sequence
from typing import NamedTuple

MIN_IOU = 0.5  # the usual criterion of detection benchmarks


class ObjectNode(NamedTuple):
    node_id: str
    row_id: int
    source: str
    label: str
    concept: str
    box: Sequence[float]
    image_size: Sequence[int]
    """Width and height; zeros if unknown."""


def match_objects(old_objects: Sequence[ObjectNode], new_objects: Sequence[ObjectNode]) -> dict[str, str]:
    """A one-to-one map from old to new node ids, for pairs with the same concept or label and an IoU of MIN_IOU.

    Pairs are chosen greedily: an unchanged SQL row first, then the same source, then the highest IoU.
    """
    candidates = [
        (old.row_id == new.row_id and iou == 1, old.source == new.source, iou, old.row_id, -new.row_id, old, new)
        for old in old_objects
        for new in new_objects
        if (old.concept == new.concept or old.label == new.label)
        and (iou := _compute_iou(_scale_box(old, new.image_size), new.box)) >= MIN_IOU
    ]
    matches: dict[str, str] = {}
    matched_ids: set[str] = set()
    for *_, old, new in sorted(candidates, key=lambda candidate: candidate[:-2], reverse=True):
        if old.node_id not in matches and new.node_id not in matched_ids:
            matches[old.node_id] = new.node_id
            matched_ids.add(new.node_id)
    return matches


def _scale_box(node: ObjectNode, image_size: Sequence[int]) -> list[float]:
    x, y = (new / old if new and old else 1 for new, old in zip(image_size, node.image_size, strict=True))
    return [value * factor for value, factor in zip(node.box, (x, y, x, y), strict=True)]


def _compute_iou(first: Sequence[float], second: Sequence[float]) -> float:
    if list(first) == list(second):  # also for boxes without area
        return 1
    x1, y1, x2, y2 = zip(first, second, strict=True)
    intersection = _compute_area([max(x1), max(y1), min(x2), min(y2)])
    return intersection and intersection / (_compute_area(first) + _compute_area(second) - intersection)


def _compute_area(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
