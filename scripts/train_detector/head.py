"""The everyday detector's head: OWL-ViT's own class and box heads, frozen, and a learned correction of their output."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, elu, normalize

PROPOSAL_COUNT, DETECTION_COUNT = 96, 200
TOKEN_WIDTH, HIDDEN_WIDTH, CLASS_WIDTH, CONTEXT_FEATURES = 768, 256, 64, 13
DROPOUT = 0.3


class Proposals(NamedTuple):
    """The pretrained heads' output for the best patches of each photo."""

    tokens: Tensor  # (photos, proposals, TOKEN_WIDTH)
    logits: Tensor  # (photos, proposals, classes)
    boxes: Tensor  # (photos, proposals, 4)


class Detections(NamedTuple):
    """The best combinations of a proposal and a class."""

    classes: Tensor  # (photos, detections)
    logits: Tensor  # (photos, detections)
    boxes: Tensor  # (photos, detections, 4)


def compute_overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """(photos, boxes, others): the IoU, and the fraction of each of `boxes` that lies inside each of `others`."""
    x1, y1, x2, y2 = boxes[:, :, None].unbind(3)
    left, top, right, bottom = others[:, None].unbind(3)
    intersections = (x2.minimum(right) - x1.maximum(left)).relu() * (y2.minimum(bottom) - y1.maximum(top)).relu()
    areas = ((x2 - x1) * (y2 - y1)).clamp(min=1e-9)
    return intersections / (areas + (right - left) * (bottom - top) - intersections), intersections / areas


def select_rows(values: Tensor, indices: Tensor) -> Tensor:
    """`values[photo, indices[photo]]` for each photo."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))


class Proposer(nn.Module):
    """`pretrained` is a transformers `OwlViTForObjectDetection`."""

    def __init__(self, pretrained: Any, grid_side: int) -> None:
        super().__init__()
        self.class_head, self.box_head = pretrained.class_head, pretrained.box_head
        self.box_bias = nn.Buffer(pretrained.compute_box_bias(grid_side, grid_side))
        self.requires_grad_(False)

    def forward(self, tokens: Tensor, text_vectors: Tensor, offsets: Tensor) -> Proposals:
        """`offsets`, (classes,), are added to the logits when the patches are ranked."""
        head = self.class_head
        similarities = normalize(head.dense0(tokens), dim=2) @ text_vectors.T
        logits = (similarities + head.logit_shift(tokens)) * (elu(head.logit_scale(tokens)) + 1)
        indices = (logits + offsets).amax(2).topk(PROPOSAL_COUNT).indices
        tokens = select_rows(tokens, indices)
        centers, sizes = (self.box_head(tokens) + self.box_bias[indices]).sigmoid().chunk(2, dim=2)
        boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], dim=2).clamp(0, 1)
        return Proposals(tokens, select_rows(logits, indices), boxes)


class Refiner(nn.Module):
    """logit = slope x pretrained logit + bias(class) + f(overlapping detections) + appearance . key(class).

    A class without training boxes, such as a user's word, has no bias and no key. `f` sees no appearance, so it
    applies to such a class as it does to the others.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.calibration = nn.Parameter(torch.tensor([1.0, 2.0]))
        self.biases = nn.Parameter(torch.zeros(class_count))
        self.keys = nn.Parameter(torch.zeros(class_count, CLASS_WIDTH))
        self.appearance = nn.Sequential(nn.Linear(TOKEN_WIDTH + 6, HIDDEN_WIDTH), nn.GELU(), nn.Dropout(DROPOUT))
        self.query, self.box_offsets = nn.Linear(HIDDEN_WIDTH, CLASS_WIDTH), nn.Linear(HIDDEN_WIDTH, 4)
        self.context = nn.Sequential(nn.Linear(CONTEXT_FEATURES, 32), nn.GELU(), nn.Linear(32, 1, bias=False))
        self.voting = nn.Parameter(torch.tensor([8.0, 1.0]))
        for parameter in (*self.box_offsets.parameters(), *self.context[2].parameters()):
            nn.init.zeros_(parameter)

    def forward(self, proposals: Proposals, biases: Tensor, keys: Tensor, offsets: Tensor) -> Detections:
        """`biases` and `keys` have a row for each class. A very negative entry of `offsets` excludes a class."""
        slope, intercept = self.calibration.unbind()
        all_logits = (slope * proposals.logits + intercept + biases).detach()
        entries = (all_logits + offsets).flatten(1).topk(DETECTION_COUNT).indices
        rows, classes = entries // biases.shape[0], entries % biases.shape[0]
        logits = slope * proposals.logits.flatten(1).gather(1, entries) + intercept + biases[classes]

        sizes = (proposals.boxes[..., 2:] - proposals.boxes[..., :2]).clamp(min=1e-3)
        tokens = dropout(proposals.tokens, DROPOUT, self.training)
        hidden = self.appearance(torch.cat([tokens, 4 * proposals.boxes - 2, sizes.log()], dim=2))
        boxes = select_rows(proposals.boxes + 0.1 * self.box_offsets(hidden) * sizes.repeat(1, 1, 2), rows)

        iou, inside = compute_overlaps(boxes.detach(), boxes.detach())
        is_same_class = (classes[:, :, None] == classes[:, None]).float()
        margins = logits.detach() - all_logits.amax(2).gather(1, rows)
        context = _encode_context(logits.detach(), margins, select_rows(sizes, rows), iou, inside, is_same_class)
        votes = is_same_class * (self.voting[0] * (iou - 1) + self.voting[1] * logits.detach()[:, None]).exp() * iou
        boxes = (votes @ boxes / votes.sum(2, keepdim=True).clamp(min=1e-20)).clamp(0, 1)
        appearance_terms = (select_rows(self.query(hidden), rows) * keys[classes]).sum(2)
        return Detections(classes, logits + self.context(context)[..., 0] + appearance_terms, boxes)


def _encode_context(
    logits: Tensor, margins: Tensor, sizes: Tensor, iou: Tensor, inside: Tensor, is_same_class: Tensor
) -> Tensor:
    """How the other detections support each one, duplicate it, contain it as a part, or make it a group."""
    scores = logits.sigmoid()
    peers = is_same_class * (1 - torch.eye(DETECTION_COUNT)) * scores[:, None]
    stronger = peers * (logits[:, None] > logits[:, :, None])
    rivals = (1 - is_same_class) * scores[:, None]
    matches, containers, members = iou * iou, inside * inside, (inside * inside).transpose(1, 2)
    features = [
        *((peers * overlap).sum(2).log1p() for overlap in (matches, containers, members)),
        *((stronger * overlap).amax(2) for overlap in (matches, containers, members)),
        (rivals * matches).amax(2),
        peers.amax(2),
        scores,
    ]
    return torch.cat([3 * torch.stack(features, dim=2), torch.stack([logits, margins], dim=2) / 2, sizes.log() / 2], 2)


class Head(nn.Module):
    """The exported network, with its final calibration, and the NMS threshold that is saved with its weights."""

    def __init__(self, proposer: Proposer, refiner: Refiner, text_vectors: Tensor) -> None:
        super().__init__()
        self.proposer, self.refiner, self.text_vectors = proposer, refiner, nn.Buffer(text_vectors)
        self.score_weights = nn.Buffer(torch.tensor([1.0, 0, 0, 0]))
        self.score_biases = nn.Buffer(torch.zeros(len(text_vectors)))
        self.duplicate_iou = nn.Buffer(torch.ones(()))

    def forward(self, tokens: Tensor, new_vectors: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One photo's classes, scores and boxes. The classes of `new_vectors` follow the built-in ones."""
        zeros = torch.zeros_like(new_vectors[:, :CLASS_WIDTH])
        biases, keys = torch.cat([self.refiner.biases, zeros[:, 0]]), torch.cat([self.refiner.keys, zeros])
        score_biases = torch.cat([self.score_biases, zeros[:, 0]])
        # Rank by the calibrated logits, or false detections of rare classes would displace true ones.
        offsets = offsets + score_biases / self.score_weights[0]
        proposal_offsets = (offsets + biases) / self.refiner.calibration[0]
        proposals = self.proposer(tokens[None], torch.cat([self.text_vectors, new_vectors]), proposal_offsets)
        classes, logits, boxes = self.refiner(proposals, biases, keys, offsets)
        logits = encode_score_features(logits[0], boxes[0]) @ self.score_weights + score_biases[classes[0]]
        return classes[0], logits.sigmoid(), boxes[0]


def encode_score_features(logits: Tensor, boxes: Tensor) -> Tensor:
    """(detections, 4): the inputs of the final calibration."""
    log_areas = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3).log().sum(1) / 4 + 1
    return torch.stack([logits, torch.ones_like(logits), log_areas, log_areas * log_areas], dim=1)
