"""Encoding an object pair from its appearance, spatial layout, labels and surrounding objects."""

from copy import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from vrd.vision.model.batch import Batch
from vrd.vision.model.box_encodings import FINE_LAYOUT_FEATURES, encode_fine_layout
from vrd.vision.model.networks.layers import standardize_rows

CONTEXT_WIDTH = 48


class SceneFeatures:
    """The features of a batch, computed once and shared by all pair encoders."""

    def __init__(self, batch: Batch) -> None:
        self._set_pairs(batch)
        self.labels, self.appearance = standardize_rows(batch.labels.vectors), standardize_rows(batch.object_features)
        # Context edges join all objects of a photo, independent of which pairs are scored.
        same_photo = batch.photo_indices[:, None] == batch.photo_indices
        self.receivers, self.senders = same_photo.fill_diagonal_(False).nonzero().T
        self.edge_layout = encode_fine_layout(batch.boxes[self.receivers], batch.boxes[self.senders])
        self.sender_scores = batch.scores[self.senders, None]
        zeros = torch.zeros_like(batch.scores[:, None])
        self.sender_score_sums = zeros.index_add(0, self.receivers, self.sender_scores)

    def copy_with_pairs(self, batch: Batch) -> SceneFeatures:
        """A copy with the pairs of `batch`, which must have the same objects."""
        scene = copy(self)
        scene._set_pairs(batch)
        return scene

    def _set_pairs(self, batch: Batch) -> None:
        self.batch, self.union_appearance = batch, standardize_rows(batch.union_features)
        self.layout = encode_fine_layout(*batch.gather_pairs(batch.boxes))


class PairEncoder(nn.Module):
    """Encodes each pair. If `appearance_width` is 0 or the batch has no pixels, it uses only boxes and labels."""

    def __init__(self, width: int, text_width: int, appearance_width: int, dropout_rates: tuple[float, float]) -> None:
        super().__init__()
        self.dropout_rate, self.label_dropout_rate = dropout_rates
        self.labels = nn.Linear(text_width, 2 * width + 2 * CONTEXT_WIDTH)
        self.neighbour = nn.Linear(FINE_LAYOUT_FEATURES, CONTEXT_WIDTH)
        self.message = nn.Linear(CONTEXT_WIDTH, CONTEXT_WIDTH)
        self.context = nn.Linear(2 * CONTEXT_WIDTH, 2 * width)
        self.layout = nn.Sequential(nn.Linear(FINE_LAYOUT_FEATURES, width), nn.GELU(), nn.Linear(width, width))
        self.looks = nn.Linear(appearance_width, 2 * width, bias=False) if appearance_width else None
        self.union_looks = nn.Linear(appearance_width, width, bias=False) if appearance_width else None
        self.refine = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.GELU(),
            nn.Dropout(self.dropout_rate),
            nn.Linear(width, width),
        )

    def forward(self, scene: SceneFeatures, extra_features: Tensor) -> Tensor:
        """(pairs, width). `extra_features`, of the same shape, is added to the layout encoding."""
        labels = self.labels(0.7 * dropout(scene.labels, self.label_dropout_rate, self.training))
        objects = labels[:, 2 * CONTEXT_WIDTH :] + self._compute_context(scene, labels[:, : 2 * CONTEXT_WIDTH])
        pairs = self.layout(scene.layout) + extra_features
        if self.looks and self.union_looks and scene.appearance.shape[1]:
            objects = objects + self.looks(0.6 * dropout(scene.appearance, self.dropout_rate, self.training))
            pairs = pairs + self.union_looks(0.6 * dropout(scene.union_appearance, self.dropout_rate, self.training))
        as_subject, as_object = objects.chunk(2, dim=1)
        pairs = pairs + scene.batch.gather_pairs(as_subject)[0] + scene.batch.gather_pairs(as_object)[1]
        pairs = dropout(gelu(pairs), self.dropout_rate, self.training)
        refined: Tensor = pairs + self.refine(pairs)
        return refined

    def _compute_context(self, scene: SceneFeatures, labels: Tensor) -> Tensor:
        """Message passing among a photo's objects: the mean and max of messages, weighted by detection score."""
        as_receiver, as_sender = labels.chunk(2, dim=1)
        edge_labels = as_receiver.index_select(0, scene.receivers) + as_sender.index_select(0, scene.senders)
        messages = self.message(gelu(edge_labels + self.neighbour(scene.edge_layout))).relu() * scene.sender_scores
        zeros = messages.new_zeros(len(labels), CONTEXT_WIDTH)
        mean = zeros.index_add(0, scene.receivers, messages) / scene.sender_score_sums.clamp(min=1)
        maximum = zeros.scatter_reduce(0, scene.receivers[:, None].expand_as(messages), messages, "amax")
        context: Tensor = self.context(torch.cat([mean, maximum], dim=1))
        return context
