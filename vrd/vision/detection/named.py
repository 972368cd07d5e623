"""The detectors that `--detector` names. Importing this module imports PyTorch."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vrd.errors import VrdError
from vrd.language.names import normalize_concept
from vrd.scene import SceneGraph
from vrd.vision.detection.backend import DEFAULT_MIN_SCORE, DetectorBackend
from vrd.vision.detection.hub import create_hub_detector
from vrd.vision.geometry import compute_overlaps, find_nested_boxes, select_top_detections, suppress_conflicts
from vrd.vision.pretrained.loading_errors import wrap_loading_errors

DETR = "facebook/detr-resnet-50"
CONFIDENT_SCORE = 0.9
MAX_ASPECT_RATIO = 16
NEVER_ANNOTATED = {"street sign", "hat", "shoe", "eye glasses", "plate", "mirror", "window", "desk", "door", "blender"}
"""Classes with a COCO id but no annotations. DETR lists them, but was trained on no example of them."""

log = logging.getLogger(__name__)


class NamedDetector:
    """`name` is a transformers detector's hub name or directory, or a torchvision Faster R-CNN checkpoint.

    `labels` are the prompts of a text-prompted detector, or a class filter for any other.
    """

    min_score = DEFAULT_MIN_SCORE

    def __init__(self, name: str, labels: Sequence[str]) -> None:
        with wrap_loading_errors("detector", name):
            self.backend = _create_backend(name, labels)
        excluded = {"N/A", *(NEVER_ANNOTATED if name == DETR else ())}
        known = [label for label in self.backend.labels if label not in excluded]
        self.labels = _select_labels(known, labels, name) if labels else known
        self.fingerprint = repr((self.backend.fingerprint, known))

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> list[SceneGraph]:
        """Each photo's raw detections of `labels`. A graph's size may differ from its photo's."""
        graphs = self.backend([_limit_aspect_ratio(photo) for photo in photos])
        return [graph.with_objects(np.isin(graph.labels, self.labels)) for graph in graphs]

    def suppress_duplicates(self, graph: SceneGraph, min_score: float) -> SceneGraph:
        """NMS, which also drops a box below `CONFIDENT_SCORE` that is nested with a better one of its label."""
        graph = select_top_detections(graph, min_score)
        nested = find_nested_boxes(*compute_overlaps(graph.boxes, graph.boxes))
        suppressible = (np.array(graph.labels)[:, None] == np.array(graph.labels)) & (graph.scores < CONFIDENT_SCORE)
        return graph.with_objects(np.array(suppress_conflicts(nested & suppressible), int))


def _limit_aspect_ratio(photo: Image.Image) -> Image.Image:
    """Detectors resize a photo to a maximum long side, and fail if the short side becomes too small."""
    max_side = min(photo.size) * MAX_ASPECT_RATIO
    return (
        photo
        if max(photo.size) <= max_side
        else photo.resize((min(photo.width, max_side), min(photo.height, max_side)))
    )


def _create_backend(name: str, labels: Sequence[str]) -> DetectorBackend:
    if Path(name).is_file():
        from vrd.vision.detection.faster_rcnn import FasterRCnn  # torchvision takes seconds to import

        return FasterRCnn(Path(name))
    return create_hub_detector(name, labels)


def _select_labels(known: Sequence[str], requested: Sequence[str], detector_name: str) -> list[str]:
    """The entries of `known` that match `requested`, ignoring case and plurals."""
    concepts = set(map(normalize_concept, known))
    if unknown := [label for label in requested if normalize_concept(label) not in concepts]:
        message = f"{detector_name} does not know {', '.join(unknown)}; the default detector accepts any label"
        if len(unknown) == len(requested):
            raise VrdError(message)
        log.warning("%s", message)
    concepts = set(map(normalize_concept, requested))
    return [label for label in known if normalize_concept(label) in concepts]
