"""Box operations on NumPy arrays. Boxes are `[x1, y1, x2, y2]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vrd.scene import SceneGraph

MIN_BOX_SIDE = 1e-3
DUPLICATE_IOU, MAX_OBJECTS = 0.6, 100
NESTED_CONTAINMENT, NESTED_IOU = 0.8, 0.35
IOU_CHUNK_SIZE = 256  # The full IoU matrix of a detector's raw output would take gigabytes.

type FloatArray = NDArray[np.floating[Any]]


def normalize_boxes(graph: SceneGraph) -> NDArray[np.float32]:
    """(objects, 4): boxes normalized to [0, 1], with inverted, empty and out-of-bounds boxes corrected."""
    corners = graph.boxes.astype(np.float32).reshape(-1, 2, 2)
    if not len(corners):
        return corners.reshape(0, 4)
    size = np.array([graph.width, graph.height], np.float32) if graph.width and graph.height else corners.max((0, 1))
    corners /= size.clip(min=MIN_BOX_SIDE)
    return clip_boxes(corners.min(1), corners.max(1))


def clip_boxes(start: NDArray[np.float32], end: NDArray[np.float32]) -> NDArray[np.float32]:
    """Boxes with corners `start` and `end`, clipped to [0, 1] and with sides of at least `MIN_BOX_SIDE`."""
    start = start.clip(0, 1 - MIN_BOX_SIDE)
    return np.hstack([start, np.maximum(end.clip(max=1), start + MIN_BOX_SIDE)])


def select_top_detections(graph: SceneGraph, min_score: float) -> SceneGraph:
    """The top `MAX_OBJECTS` detections that reach `min_score` and survive per-class NMS."""
    confident = graph.with_objects(graph.scores >= min_score)
    return apply_nms(confident, DUPLICATE_IOU).with_objects(slice(MAX_OBJECTS))


def apply_nms(graph: SceneGraph, iou_threshold: float) -> SceneGraph:
    """Per-class NMS: sort by score, and drop objects whose IoU with a kept one of their label exceeds the threshold."""
    graph = graph.with_objects((-graph.scores).argsort(kind="stable"))
    boxes, classes = graph.boxes, np.unique(graph.labels, return_inverse=True)[1]
    conflicts = classes[:, None] == classes
    for start in range(0, len(boxes), IOU_CHUNK_SIZE):
        rows = slice(start, start + IOU_CHUNK_SIZE)
        conflicts[rows] &= compute_overlaps(boxes[rows], boxes)[0] > iou_threshold
    return graph.with_objects(np.array(suppress_conflicts(conflicts), int))


def compute_overlaps(boxes: FloatArray, others: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Two (boxes, others) matrices: the IoU, and the fraction of each of `boxes` that lies inside each of `others`."""
    x1, y1, x2, y2 = boxes.T[..., None]
    left, top, right, bottom = others.T
    widths, heights = np.minimum(x2, right) - np.maximum(x1, left), np.minimum(y2, bottom) - np.maximum(y1, top)
    intersections = widths.clip(min=0) * heights.clip(min=0)
    areas = ((x2 - x1) * (y2 - y1)).clip(min=1e-9)
    unions = (areas + (right - left) * (bottom - top) - intersections).clip(min=1e-9)
    return intersections / unions, intersections / areas


def find_nested_boxes(iou: FloatArray, containment: FloatArray) -> NDArray[np.bool_]:
    """From `compute_overlaps` of boxes with themselves: whether one of two is a large part of the other."""
    return np.asarray((np.maximum(containment, containment.T) > NESTED_CONTAINMENT) & (iou > NESTED_IOU))


def suppress_conflicts(conflicts: NDArray[np.bool_]) -> list[int]:
    """Greedy suppression: the indices of items, sorted best first, that conflict with no earlier kept item."""
    kept, suppressed = [], np.zeros(len(conflicts), bool)
    for index, row in enumerate(conflicts):
        if not suppressed[index]:
            kept.append(index)
            suppressed |= row
    return kept
