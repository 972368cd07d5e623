"""Reading annotated photos as the proposals of OWL-ViT's pretrained heads."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from scripts.train_detector.fitting import Examples
from scripts.train_detector.head import Head, Proposals, compute_overlaps
from vrd.scene import SceneGraph
from vrd.vision.detection.everyday_classes import find_annotated_class, find_class, read_classes
from vrd.vision.geometry import normalize_boxes
from vrd.vision.pretrained.features import FeatureCache

type Photos = Sequence[tuple[Path, SceneGraph]]


def read_examples(head: Head, cache: FeatureCache, sources: Sequence[Photos]) -> Examples:
    """Objects without a built-in class are omitted."""
    photos = [(source, *photo) for source, photos in enumerate(sources) for photo in photos]
    cache.add_photos([path for _, path, _ in photos])
    proposals, boxes, classes = [], [], []
    for _, path, graph in tqdm(photos, "Proposals", disable=None):
        tokens = cache.get_feature_map(path).flatten(1).T.float()
        tokens, logits, proposed_boxes = head.proposer(tokens[None], head.text_vectors, torch.zeros(()))
        proposals.append((tokens.half(), logits.half(), proposed_boxes))
        annotated_boxes = torch.from_numpy(normalize_boxes(graph))
        nearest = compute_overlaps(annotated_boxes[None], proposed_boxes)[0][0].argmax(1)
        indices = torch.tensor(
            list(map(_find_class_index, graph.labels, logits[0, nearest], strict=True)), dtype=torch.int64
        )
        boxes.append(annotated_boxes[indices >= 0])
        classes.append(indices[indices >= 0])
    columns = Proposals(*map(torch.cat, zip(*proposals, strict=True)))
    source_indices = torch.tensor([source for source, _, _ in photos])
    return Examples(columns, pad_sequence(boxes, True), pad_sequence(classes, True, -1), source_indices)


def _find_class_index(label: str, logits: Tensor) -> int:
    """Lemmatized labels are ambiguous: "glass" may be "glasses". The pretrained `logits` decide."""
    names = {find_annotated_class(label), find_class(f"{label}es")}
    indices = [index for index, name in enumerate(read_classes()) if name in names]
    return max(indices, key=lambda index: float(logits[index]), default=-1)
