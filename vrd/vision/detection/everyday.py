"""The default detector: a head on OWL-ViT's feature map (Minderer et al. 2022), trained by scripts/train_detector."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from vrd.scene import SceneGraph
from vrd.vision.detection.everyday_classes import find_class, read_classes
from vrd.vision.geometry import compute_overlaps, find_nested_boxes, suppress_conflicts
from vrd.vision.pretrained.onnx_sessions import OnnxSession
from vrd.vision.pretrained.owl_vit import OWL_VIT, encode_classes

BACKBONE = OWL_VIT, 576
GRAPH_FILE, WEIGHTS_FILE = (Path(__file__).with_name(f"everyday_head.{suffix}") for suffix in ("onnx", "safetensors"))
SAME_CLASS_IOU = 0.5
EXCLUDED_OFFSET = -1e4


class EverydayDetector:
    """Detects `labels`, or else all built-in classes. Scores estimate the probability that a detection is true."""

    min_score = 0.5
    """The default threshold: an object is reported if it is more likely true than false."""

    def __init__(self, labels: Sequence[str] = ()) -> None:
        graph, content = GRAPH_FILE.read_bytes(), WEIGHTS_FILE.read_bytes()
        weights = load(content)
        self._session = OnnxSession(graph, GRAPH_FILE.name, weights)
        self._duplicate_iou = float(weights["duplicate_iou"])
        self.labels = list(labels or read_classes())
        # A requested synonym names its built-in class. Any other word becomes a class of its own.
        names: dict[str, str] = {}
        for label in self.labels:
            names.setdefault(find_class(label) or label, label)
        new_words = [name for name in names if name not in read_classes()]
        self._class_labels = [names.get(name, "") for name in [*read_classes(), *new_words]]
        vectors = encode_classes([[word] for word in new_words]) if new_words else weights["text_vectors"][:0]
        offsets = np.array([0 if label else EXCLUDED_OFFSET for label in self._class_labels], np.float32)
        self._inputs = {"new_vectors": vectors.astype(np.float32), "offsets": offsets}
        self.fingerprint = hashlib.sha256(graph + content + repr(self._class_labels).encode()).hexdigest()

    def __call__(self, feature_maps: NDArray[np.float16]) -> list[SceneGraph]:
        """Each photo's distinct objects in a 1 x 1 frame, by descending score and without a threshold."""
        outputs = (self._session(self._inputs | to_head_inputs(feature_map)) for feature_map in feature_maps)
        return [
            select_objects(self._class_labels, classes, scores, boxes, self._duplicate_iou)
            for classes, scores, boxes in outputs
        ]


def to_head_inputs(feature_map: NDArray[np.float16]) -> dict[str, NDArray[np.float32]]:
    return {"tokens": feature_map.reshape(len(feature_map), -1).T.astype(np.float32, order="C")}


def select_objects(
    class_labels: Sequence[str], classes: NDArray[Any], scores: NDArray[Any], boxes: NDArray[Any], duplicate_iou: float
) -> SceneGraph:
    """Per-class NMS, and then NMS across classes, which leaves one of "table" and "desk" for an object."""
    order = (-scores).argsort(kind="stable")
    order = order[[bool(class_labels[index]) for index in classes[order]]]
    classes, (iou, containment) = classes[order], compute_overlaps(boxes[order], boxes[order])
    is_duplicate = (iou >= SAME_CLASS_IOU) | find_nested_boxes(iou, containment)
    kept = np.array(suppress_conflicts(is_duplicate & (classes[:, None] == classes)), int)
    kept = kept[suppress_conflicts(iou[kept][:, kept] >= duplicate_iou)]
    return SceneGraph(
        "", 1, 1, [class_labels[index] for index in classes[kept]], boxes[order[kept]], scores[order[kept]]
    )
