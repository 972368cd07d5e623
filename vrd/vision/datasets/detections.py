"""Filtering a detector's raw output, which includes low-score and duplicate boxes."""

from vrd.scene import SceneGraph
from vrd.vision.geometry import select_top_detections


def filter_detections(graph: SceneGraph, min_score: float) -> SceneGraph:
    """Apply the threshold `min_score` and per-label non-maximum suppression, unless every score is 1."""
    if (graph.scores == 1).all():
        return graph
    return select_top_detections(graph, min_score)
