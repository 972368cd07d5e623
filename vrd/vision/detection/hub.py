"""Detectors from transformers: fixed-class models, and text-prompted (open-vocabulary) models."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vrd.errors import VrdError
from vrd.scene import SceneGraph, normalize_name
from vrd.vision.detection.backend import DEFAULT_MIN_SCORE, MissingLabelsError, convert_to_xyxy, rescale_scores
from vrd.vision.pretrained.device import load_from_hub, select_device
from vrd.vision.pretrained.digests import compute_tensors_digest

OWL_FAMILIES, GROUNDING_DINO_FAMILIES = ("owlvit", "owlv2"), ("grounding-dino", "mm-grounding-dino")
THRESHOLDS = {
    **dict.fromkeys(("detr", "yolos", "table-transformer"), DEFAULT_MIN_SCORE),
    **dict.fromkeys(GROUNDING_DINO_FAMILIES, 0.35),
    "owlvit": 0.15,
    "owlv2": 0.2,
}
"""Each model family's default threshold, on its own score scale."""
SIGMOID_THRESHOLD = 0.5  # for RT-DETR, D-FINE and other DETR variants with per-class sigmoid scores


def create_hub_detector(name: str, labels: Sequence[str] | None) -> HubDetector:
    family = load_from_hub("AutoConfig", name).model_type
    if family not in OWL_FAMILIES + GROUNDING_DINO_FAMILIES:
        return FixedClassDetector(name)
    if not labels:
        raise MissingLabelsError(f"{name} is a text-prompted detector; pass --labels, such as person,hardhat")
    return (OwlDetector if family in OWL_FAMILIES else GroundingDinoDetector)(name, labels)


class HubDetector:
    labels: list[str]

    def __init__(self, class_name: str, name: str) -> None:
        self.device = select_device()
        self.processor = load_from_hub("AutoImageProcessor", name)
        self.model = load_from_hub(class_name, name)
        self.family = self.model.config.model_type
        self.fingerprint = self.processor.to_json_string() + self.model.config.to_json_string()
        self.fingerprint += compute_tensors_digest(self.model.state_dict().values())
        self.model.to(self.device)

    def __call__(self, photos: Sequence[Image.Image]) -> list[SceneGraph]:
        # Batch by orientation to minimize padding. YOLOS has no padding mask, so batch by exact size for it.
        shapes = [photo.size if self.family == "yolos" else photo.width > photo.height for photo in photos]
        batches = {
            shape: iter(
                self._detect_batch(
                    [photo for photo, photo_shape in zip(photos, shapes, strict=True) if photo_shape == shape]
                )
            )
            for shape in set(shapes)
        }
        graphs = [next(batches[shape]) for shape in shapes]
        for graph in graphs:
            graph.scores = rescale_scores(graph.scores, THRESHOLDS.get(self.family, SIGMOID_THRESHOLD))
        return graphs

    def _detect_batch(self, photos: list[Image.Image]) -> list[SceneGraph]:
        inputs = self.processor(photos, return_tensors="pt", device=self.device)
        inputs = {
            name: tensor.to(self.device)
            for name, tensor in {**inputs, **self._build_prompt_inputs(len(photos))}.items()
        }
        with torch.autocast("cuda", enabled=self.device.type == "cuda"):
            output = self.model(**inputs)
        output.logits, output.pred_boxes = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        return self._decode_output(output, photos)

    def _build_prompt_inputs(self, batch_size: int) -> dict[str, Tensor]:
        return {}

    def _decode_output(self, output: Any, photos: list[Image.Image]) -> list[SceneGraph]:
        raise NotImplementedError


class FixedClassDetector(HubDetector):
    def __init__(self, name: str) -> None:
        super().__init__("AutoModelForObjectDetection", name)
        names = self.model.config.id2label
        self._names = {index: normalize_name("label", name.strip() or "N/A") for index, name in names.items()}
        self.labels = list(self._names.values())

    def _decode_output(self, output: Any, photos: list[Image.Image]) -> list[SceneGraph]:
        sizes = [(photo.height, photo.width) for photo in photos]
        results = self.processor.post_process_object_detection(output, threshold=0.0, target_sizes=sizes)
        graphs = []
        for photo, result in zip(photos, results, strict=True):
            labels = [self._names[index] for index in result["labels"].tolist()]
            graphs.append(SceneGraph("", *photo.size, labels, result["boxes"].numpy(), result["scores"].numpy()))
        return graphs


class PromptedDetector(HubDetector):
    """A text-prompted detector. Each box gets its highest-scoring label, in the user's spelling."""

    tokens: Any

    def __init__(self, name: str, labels: Sequence[str]) -> None:
        super().__init__("AutoModelForZeroShotObjectDetection", name)
        self.labels, self.tokenizer = list(labels), load_from_hub("AutoTokenizer", name)
        self.phrases = [label.replace("_", " ").lower() for label in labels]

    def _build_prompt_inputs(self, batch_size: int) -> dict[str, Tensor]:
        return {name: tensor.repeat(batch_size, 1) for name, tensor in self.tokens.items()}

    def _decode_output(self, output: Any, photos: list[Image.Image]) -> list[SceneGraph]:
        scores, best_indices = self._compute_label_logits(output.logits).sigmoid().max(2)
        graphs = []
        for photo, probabilities, indices, boxes in zip(
            photos, scores, best_indices.tolist(), output.pred_boxes, strict=True
        ):
            # OWLv2 pads a photo to a square.
            size = (max(photo.size),) * 2 if self.family == "owlv2" else photo.size
            labels = [self.labels[index] for index in indices]
            graphs.append(
                SceneGraph("", *photo.size, labels, convert_to_xyxy(boxes.numpy()) * (size * 2), probabilities.numpy())
            )
        return graphs

    def _compute_label_logits(self, logits: Tensor) -> Tensor:
        """(photos, boxes, labels)"""
        return logits


class OwlDetector(PromptedDetector):
    def __init__(self, name: str, labels: Sequence[str]) -> None:
        super().__init__(name, labels)
        max_tokens = self.model.config.text_config.max_position_embeddings
        prompts = [f"a photo of a {phrase}" for phrase in self.phrases]
        for label, ids in zip(labels, self.tokenizer(prompts)["input_ids"], strict=True):
            if len(ids) > max_tokens:
                raise VrdError(f"the label '{label}' is too long for {name}; use a few words")
        self.tokens = self.tokenizer(prompts, padding="max_length", max_length=max_tokens, return_tensors="pt")


class GroundingDinoDetector(PromptedDetector):
    def __init__(self, name: str, labels: Sequence[str]) -> None:
        super().__init__(name, labels)
        prompt = "".join(f"{phrase}. " for phrase in self.phrases).strip()
        self.tokens = self.tokenizer(prompt, return_offsets_mapping=True, return_tensors="pt")
        starts, ends = self.tokens.pop("offset_mapping")[0].T
        if len(starts) > (max_tokens := self.model.config.max_text_len):
            raise VrdError(f"the labels have {len(starts)} tokens, and the limit of {name} is {max_tokens}; pass fewer")
        offsets = accumulate((len(phrase) + 2 for phrase in self.phrases), initial=0)
        self.spans = [
            ((starts >= offset) & (ends <= offset + len(phrase)) & (ends > starts)).nonzero()[:, 0]
            for offset, phrase in zip(offsets, self.phrases, strict=False)
        ]

    def _compute_label_logits(self, logits: Tensor) -> Tensor:
        return torch.stack([logits[..., span].amax(2) for span in self.spans], dim=2)
