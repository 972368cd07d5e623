"""Fitting the head to datasets that annotate only some objects: positive-unlabelled learning (Bekker et al. 2019).

P(annotated) = P(true) x P(annotated | true). The second factor, the propensity, is identified first, while the head is
only a linear calibration: the share of annotations among the most confident detections levels off below 1.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, l1_loss
from torch.optim.lr_scheduler import OneCycleLR

from scripts.train_detector.head import Detections, Proposals, Refiner, compute_overlaps, select_rows

MATCH_IOU, MIN_REGRESSION_IOU = 0.5, 0.4
BATCH_SIZE, EPOCHS, LEARNING_RATE, WEIGHT_DECAY = 32, 4, 1.5e-3, 0.1
BIAS_PENALTY, PROPENSITY_PENALTY, BOX_WEIGHT = 1.0, 2.0, 2.0
PROPENSITY_FEATURES = 6

log = logging.getLogger(__name__)


class Examples(NamedTuple):
    proposals: Proposals
    boxes: Tensor  # (photos, annotations, 4)
    classes: Tensor  # (photos, annotations), padded with -1
    sources: Tensor  # (photos,): the index of each photo's dataset

    def select_photos(self, indices: Tensor) -> Examples:
        proposals = Proposals(*(values[indices].float() for values in self.proposals))
        return Examples(proposals, self.boxes[indices], self.classes[indices], self.sources[indices])

    def split_batches(self, shuffle: bool = False) -> Iterator[Examples]:
        order = (torch.randperm if shuffle else torch.arange)(len(self.sources))
        return map(self.select_photos, order.split(BATCH_SIZE))


class Observations(NamedTuple):
    """The detections that survive NMS and whose class their dataset annotates, flattened."""

    logits: Tensor
    classes: Tensor
    sources: Tensor
    propensity_features: Tensor
    is_annotated: Tensor


class Propensity(nn.Module):
    """Annotators prefer some classes, large objects, and objects that touch another annotated object."""

    def __init__(self, examples: Examples, class_count: int) -> None:
        super().__init__()
        source_count = int(examples.sources.max()) + 1
        self.weights = nn.Parameter(torch.zeros(source_count, PROPENSITY_FEATURES))
        self.biases = nn.Parameter(torch.zeros(source_count, class_count))
        scope = torch.zeros(source_count, class_count + 1, dtype=torch.bool)
        scope[examples.sources[:, None], examples.classes] = True
        self.scope = scope[:, :-1]

    def compute_loss(self, observations: Observations) -> Tensor:
        logits, classes, sources, features, is_annotated = observations
        propensities = ((self.weights[sources] * features).sum(1) + self.biases[sources, classes]).sigmoid()
        return binary_cross_entropy(propensities * logits.sigmoid(), is_annotated.float(), reduction="sum")


def detect_objects(refiner: Refiner, examples: Examples) -> Detections:
    return refiner(examples.proposals, refiner.biases, refiner.keys, torch.zeros_like(refiner.biases))


def collect_observations(detections: Detections, examples: Examples, scope: Tensor) -> Observations:
    classes, logits, boxes = (values.detach() for values in detections)
    is_stronger = (classes[:, :, None] == classes[:, None]) & (logits[:, None] > logits[:, :, None])
    is_duplicate = (is_stronger & (compute_overlaps(boxes, boxes)[0] >= MATCH_IOU)).any(2)
    iou = compute_overlaps(boxes, examples.boxes)[0]
    is_same_class = classes[:, :, None] == examples.classes[:, None]
    is_match = is_same_class & (iou >= MATCH_IOU) & ~is_duplicate[..., None]
    match_logits = logits[..., None].where(is_match, -torch.inf)
    is_annotated = (is_match & (match_logits == match_logits.amax(1, keepdim=True))).any(2)

    is_other = ~is_same_class & (examples.classes[:, None] >= 0)
    gaps = boxes[:, :, None, :2].maximum(examples.boxes[:, None, :, :2])
    gaps = (
        (gaps - boxes[:, :, None, 2:].minimum(examples.boxes[:, None, :, 2:])).relu().amax(3).where(is_other, 1).amin(2)
    )
    log_areas = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3).log().sum(2) / 4 + 1
    annotation_counts = (examples.classes >= 0).sum(1, keepdim=True).log1p().expand_as(gaps) - 2
    features = [torch.ones_like(gaps), log_areas, log_areas**2, (gaps > 0).float(), gaps.sqrt(), annotation_counts]
    sources = examples.sources[:, None].expand_as(classes)
    mask = ~is_duplicate & scope[sources, classes]
    columns = detections.logits, classes, sources, torch.stack(features, dim=2), is_annotated
    return Observations(*(column[mask] for column in columns))


def compute_box_loss(detections: Detections, examples: Examples) -> Tensor:
    """The L1 error, relative to the box's size, of the highest-scoring detection near each annotation."""
    iou = compute_overlaps(detections.boxes.detach(), examples.boxes)[0]
    is_near = (detections.classes[:, :, None] == examples.classes[:, None]) & (iou >= MIN_REGRESSION_IOU)
    best = detections.logits[..., None].where(is_near, -torch.inf).argmax(1)
    predicted, expected = select_rows(detections.boxes, best)[is_near.any(1)], examples.boxes[is_near.any(1)]
    sizes = (expected[:, 2:] - expected[:, :2]).repeat(1, 2)
    return l1_loss(predicted / sizes, expected / sizes, reduction="sum")


def concatenate_observations(batches: Iterable[Observations]) -> Observations:
    return Observations(*map(torch.cat, zip(*batches, strict=True)))


def fit_calibration(refiner: Refiner, examples: Examples) -> Propensity:
    """Fit the propensity together with the slope, the intercept and the class biases of an untrained `refiner`."""
    propensity = Propensity(examples, len(refiner.biases))
    with torch.no_grad():
        observations = concatenate_observations(
            collect_observations(detect_objects(refiner.eval(), batch), batch, propensity.scope)
            for batch in examples.split_batches()
        )
        raw_logits = (observations.logits - refiner.calibration[1]) / refiner.calibration[0]
    parameters = [refiner.calibration, refiner.biases, *propensity.parameters()]
    optimizer = torch.optim.LBFGS(parameters, max_iter=150, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        slope, intercept = refiner.calibration
        logits = slope * raw_logits + intercept + refiner.biases[observations.classes]
        loss = propensity.compute_loss(observations._replace(logits=logits))
        loss += BIAS_PENALTY * refiner.biases.square().sum() + PROPENSITY_PENALTY * propensity.biases.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return propensity.requires_grad_(False)


def fit_corrections(refiner: Refiner, propensity: Propensity, examples: Examples) -> None:
    """Train everything except the calibration and the propensity."""
    parameters = [value for name, value in refiner.named_parameters() if name not in ("calibration", "biases")]
    optimizer = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = OneCycleLR(optimizer, LEARNING_RATE, EPOCHS * -(-len(examples.sources) // BATCH_SIZE), pct_start=0.1)
    refiner.train()
    for epoch in range(EPOCHS):
        losses = []
        for batch in examples.split_batches(shuffle=True):
            detections = detect_objects(refiner, batch)
            class_loss = propensity.compute_loss(collect_observations(detections, batch, propensity.scope))
            box_loss = compute_box_loss(detections, batch)
            refiner.zero_grad()
            (class_loss + BOX_WEIGHT * box_loss).backward()
            optimizer.step()
            schedule.step()
            losses.append([class_loss.item(), box_loss.item()])
        log.info("Epoch %d: class loss %.1f, box loss %.1f", epoch + 1, *torch.tensor(losses).mean(0))
    refiner.eval()
