"""Data augmentation: hypernym substitution for labels, horizontal flips and box jitter."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vrd.language.names import get_hypernyms
from vrd.vision.geometry import clip_boxes
from vrd.vision.model.batch import Batch, Example, RegionReader
from vrd.vision.model.relation_model import RelationModel

OPPOSITE_SIDES = {"left": "right", "right": "left", "Left": "Right", "Right": "Left", "LEFT": "RIGHT", "RIGHT": "LEFT"}
SAMPLE_SIZE, ONE_SIDED_THRESHOLD = 1000, 0.6


class Augmentation:
    def __init__(self, model: RelationModel, examples: Sequence[Example], predicates: Sequence[str]) -> None:
        self.model, self.recipe, self.known_labels = model, model.recipe, set(model.card.labels)
        if self.recipe.flips:
            sample = examples[:: max(1, len(examples) // SAMPLE_SIZE)]
            self.flip_indices = compute_flip_indices(predicates, sample).to(model.device)

    def __call__(self, examples: Sequence[Example], read_regions: RegionReader, rng: random.Random) -> Batch:
        # Detectors output "person" where annotators write "girl".
        names = [
            self._sample_hypernym(label, rng) if rng.random() < self.recipe.broader_labels else label
            for example in examples
            for label in example.graph.labels
        ]
        batch = self.model.build_batch(examples, read_regions, names)
        if self.recipe.flips:
            batch = flip_batch(batch, torch.rand(len(examples), device=batch.boxes.device) < 0.5, self.flip_indices)
        scale = self.recipe.box_jitter
        return replace(batch, boxes=_jitter_boxes(batch.boxes, scale)) if scale else batch

    def _sample_hypernym(self, label: str, rng: random.Random) -> str:
        return rng.choice([name for name in get_hypernyms(label) if name in self.known_labels] or [label])


def compute_flip_indices(predicates: Sequence[str], examples: Sequence[Example]) -> Tensor:
    """The index of each predicate's counterpart under a horizontal flip: "left of" maps to "right of".

    The index is -1 if a predicate has no counterpart, and either names a side or, like "east of", mostly has its
    subject on one side.
    """
    side_sums, relation_counts = torch.zeros(2, len(predicates))
    for example in examples:
        pair, predicate = example.relations.T
        subjects, objects = example.boxes[example.pairs[pair]][:, :, ::2].sum(2).T
        side_sums.index_add_(0, predicate, (subjects - objects).sign())
        relation_counts.index_add_(0, predicate, torch.ones(len(pair)))
    indices = {name: index for index, name in enumerate(predicates)}
    counterparts = [re.sub("|".join(OPPOSITE_SIDES), lambda side: OPPOSITE_SIDES[side[0]], name) for name in predicates]
    flip_indices = torch.tensor([indices.get(counterpart, -1) for counterpart in counterparts])
    one_sided = (side_sums.abs() > ONE_SIDED_THRESHOLD * relation_counts) & (relation_counts > 1)
    return flip_indices.masked_fill(one_sided & (flip_indices == torch.arange(len(predicates))), -1)


def flip_batch(batch: Batch, flip_mask: Tensor, flip_indices: Tensor) -> Batch:
    """Flip the boxes and predicates of the photos in `flip_mask`, unless a predicate has no counterpart."""
    pair, predicate = batch.relations.T
    photo = batch.gather_pairs(batch.photo_indices)[0][pair]
    flip_mask = flip_mask.index_fill(0, photo[flip_indices[predicate] < 0], False)
    x1, y1, x2, y2 = batch.boxes.T
    boxes = torch.stack([1 - x2, y1, 1 - x1, y2], dim=1).where(flip_mask[batch.photo_indices, None], batch.boxes)
    relations = torch.stack([pair, flip_indices[predicate].where(flip_mask[photo], predicate)], 1)
    return replace(batch, boxes=boxes, relations=relations)


def _jitter_boxes(boxes: Tensor, scale: float) -> Tensor:
    jittered = boxes + scale * torch.randn_like(boxes) * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    start, end = (corner.cpu().numpy() for corner in jittered.chunk(2, dim=1))
    return torch.from_numpy(clip_boxes(start, end)).to(boxes.device)
