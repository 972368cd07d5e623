"""The limits on a photo's objects. The networks' context features are quadratic in their number."""

from vrd.errors import VrdError
from vrd.scene import SceneGraph

MAX_BOXES, MAX_ANNOTATED_BOXES = 300, 1000
"""For scoring all pairs, and for scoring annotated pairs only."""


def check_box_count(graph: SceneGraph, max_count: int) -> None:
    if len(graph.labels) > max_count:
        raise VrdError(f"{graph.image} has {len(graph.labels)} boxes; the limit is {max_count} per photo")
