"""Fitting the head's scores to judged detections on validation photos.

The annotations cover a third of the classes, and only some of their objects. Scores fitted to them are too low for
those classes, and too high for rare ones. judged_detections.csv has model-labelled detections of every class.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from scripts.train_detector.head import Head, compute_overlaps, encode_score_features
from vrd.vision.detection.everyday_classes import read_classes
from vrd.vision.pretrained.features import FeatureCache

JUDGMENTS_FILE = Path(__file__).with_name("judged_detections.csv")
SAME_BOX_IOU = 0.7
BIAS_PENALTY = 0.5


def calibrate_head(head: Head, has_training_boxes: Tensor, cache: FeatureCache, data_directory: Path) -> None:
    """Set the score weights and the class biases of an uncalibrated `head` by logistic regression."""
    features, classes, is_true = map(torch.cat, zip(*_match_judgments(head, cache, data_directory), strict=True))
    weights, shared_bias, biases = (torch.zeros(size, requires_grad=True) for size in (4, 1, len(has_training_boxes)))
    optimizer = torch.optim.LBFGS([weights, shared_bias, biases], max_iter=300, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = features @ weights + (shared_bias * has_training_boxes + biases)[classes]
        loss = binary_cross_entropy_with_logits(logits, is_true, reduction="sum") + BIAS_PENALTY * biases @ biases
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    head.score_weights, head.score_biases = weights.detach(), (shared_bias * has_training_boxes + biases).detach()


@torch.no_grad()
def _match_judgments(head: Head, cache: FeatureCache, data_directory: Path) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each photo: the features, classes and truth of the judged detections that `head` also makes."""
    rows_by_photo = defaultdict(list)
    with JUDGMENTS_FILE.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rows_by_photo[data_directory / row["photo"]].append(row)
    cache.add_photos(list(rows_by_photo))
    names = list(read_classes())
    for photo, rows in rows_by_photo.items():
        tokens = cache.get_feature_map(photo).flatten(1).T.float()
        classes, scores, boxes = head(tokens, head.text_vectors[:0], torch.zeros(len(names)))
        judged_boxes = torch.tensor([[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows])
        is_match = compute_overlaps(judged_boxes[None], boxes[None])[0][0] >= SAME_BOX_IOU
        is_match &= torch.tensor([names.index(row["label"]) for row in rows])[:, None] == classes
        best, is_found = (is_match * scores).argmax(1), is_match.any(1)
        is_true = torch.tensor([float(row["is_true"]) for row in rows])
        features = encode_score_features(scores.logit(1e-6), boxes)
        yield features[best][is_found], classes[best][is_found], is_true[is_found]
