"""torchvision's Faster R-CNN, loaded from a user-supplied checkpoint."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from PIL import Image
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest
from vrd.scene import SceneGraph
from vrd.vision.datasets.classes import read_classes
from vrd.vision.pretrained.device import read_weights, select_device

ARCHITECTURES = ("fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_v2", "fasterrcnn_mobilenet_v3_large_fpn")


class FasterRCnn:
    def __init__(self, file: Path) -> None:
        weights = read_weights(file)
        class_count = len(weights.get("roi_heads.box_predictor.cls_score.bias", ()))
        for architecture in ARCHITECTURES if class_count else ():
            model = getattr(detection, architecture)(weights=None, weights_backbone=None, num_classes=class_count)
            # Try loading instead of comparing keys: load_state_dict renames the tensors of older checkpoints.
            with suppress(RuntimeError):
                model.load_state_dict(weights)
                break
        else:
            raise VrdError(f"{file} is not a checkpoint of {', '.join(ARCHITECTURES)}")
        self.device = select_device()
        self.model = model.eval().to(self.device)
        self.labels, self.fingerprint = _read_class_names(file, class_count), compute_file_digest(file)

    def __call__(self, photos: Sequence[Image.Image]) -> list[SceneGraph]:
        with torch.autocast("cuda", enabled=self.device.type == "cuda"):
            outputs = self.model([to_tensor(photo).to(self.device) for photo in photos])
        graphs = []
        for photo, output in zip(photos, outputs, strict=True):
            labels = [self.labels[index - 1] for index in output["labels"].tolist()]
            graphs.append(SceneGraph("", *photo.size, labels, output["boxes"].tolist(), output["scores"].tolist()))
        return graphs


def _read_class_names(checkpoint: Path, class_count: int) -> list[str]:
    names_file, coco_names = (
        checkpoint.with_suffix(".txt"),
        detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.meta["categories"],
    )
    if not names_file.exists() and class_count == len(coco_names):
        return list(coco_names[1:])
    names = list(read_classes(names_file).values()) if names_file.exists() else []
    if len(names) != class_count - 1:
        raise VrdError(
            f"{names_file} must name the detector's {class_count - 1} classes, one per line, without the background"
        )
    return names
