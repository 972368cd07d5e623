"""Selecting a detector by name, and filtering its detections."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vrd.scene import SceneGraph, normalize_name
from vrd.vision.detection.everyday import BACKBONE, EverydayDetector
from vrd.vision.geometry import MAX_OBJECTS
from vrd.vision.pretrained.owl_vit import FeatureMapFunction, ImageTower
from vrd.vision.pretrained.sources import OWL_VIT_PIN

if TYPE_CHECKING:
    from vrd.vision.detection.named import NamedDetector


def is_detector_backbone(backbone: FeatureMapFunction | None) -> bool:
    """Whether `backbone` computes the feature maps that the default detector reads."""
    return isinstance(backbone, ImageTower) and (backbone.pin, backbone.image_size) == (OWL_VIT_PIN, BACKBONE[1])


class Detector:
    """The `NamedDetector` of `name`, or else the `EverydayDetector`. Instances are thread-safe."""

    labels: list[str]
    """The labels that the detector can output."""
    fingerprint: str
    """A digest of the weights and the settings."""

    def __init__(
        self, name: str | None = None, min_score: float | None = None, labels: Sequence[str] | None = None
    ) -> None:
        requested = list(dict.fromkeys(normalize_name("label", label) for label in labels or () if label.strip()))
        self._network: NamedDetector | EverydayDetector
        if name:
            from vrd.vision.detection.named import NamedDetector

            self._network, tower_fingerprint = NamedDetector(name, requested), None
        else:
            self._network, self._tower = EverydayDetector(requested), ImageTower(BACKBONE[1])
            tower_fingerprint = self._tower.fingerprint
        self.labels = self._network.labels
        self.min_score = self._network.min_score if min_score is None else min_score
        fingerprint_inputs = self._network.fingerprint, tower_fingerprint, self.min_score, self.labels
        self.fingerprint = hashlib.sha256(repr(fingerprint_inputs).encode()).hexdigest()[:16]

    def __call__(
        self, photos: Sequence[Image.Image], images: Sequence[str], feature_maps: NDArray[np.float16] | None = None
    ) -> list[SceneGraph]:
        """Each RGB photo's objects by descending score, in a graph named by the matching entry of `images`.

        `feature_maps` saves the backbone pass. Their backbone must satisfy `is_detector_backbone`.
        """
        if not photos:
            return []
        if isinstance(self._network, EverydayDetector):
            graphs = self._network(self._tower(photos) if feature_maps is None else feature_maps)
        else:
            graphs = self._network(photos)
        return [self._filter_detections(*row) for row in zip(graphs, photos, images, strict=True)]

    def _filter_detections(self, detections: SceneGraph, photo: Image.Image, image: str) -> SceneGraph:
        boxes = detections.resized(*photo.size).boxes.clip(0, photo.size * 2).round(1)
        graph = SceneGraph(image, *photo.size, detections.labels, boxes, detections.scores.round(4))
        graph = graph.with_objects((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        if not isinstance(self._network, EverydayDetector):
            return self._network.suppress_duplicates(graph, self.min_score)
        return graph.with_objects(np.flatnonzero(graph.scores >= self.min_score)[:MAX_OBJECTS])
