"""Encoding every ordered pair of a photo's objects from boxes and labels, in the context of all other pairs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from vrd.vision.model.box_encodings import FINE_LAYOUT_FEATURES, encode_fine_layout
from vrd.vision.model.networks.layers import standardize_rows

CONTEXT_WIDTH = 96


class Edges(NamedTuple):
    """All ordered pairs of each photo's objects, an object with itself included, sorted by subject."""

    pairs: Tensor  # (edges, 2)
    offsets: Tensor  # (objects,): the edge from i to j has the index offsets[i] + j

    @classmethod
    def from_photo_indices(cls, photo_indices: Tensor) -> Edges:
        object_counts = photo_indices.bincount()
        first_objects, edge_counts = (
            (object_counts.cumsum(0) - object_counts)[photo_indices],
            object_counts[photo_indices],
        )
        pairs = (photo_indices[:, None] == photo_indices).nonzero()
        return cls(pairs, edge_counts.cumsum(0) - edge_counts - first_objects)

    def find_pairs(self, pairs: Tensor) -> Tensor:
        return self.offsets[pairs[:, 0]] + pairs[:, 1]


class ContextEncoder(nn.Module):
    """One round of message passing between edges. It uses no pixels, so datasets without photos train it equally.

    An edge sees the strongest other edges of its two objects, which is how a shirt gets only one wearer.
    """

    def __init__(self, text_width: int, dataset_count: int, label_dropout: float) -> None:
        super().__init__()
        width, self.label_dropout = CONTEXT_WIDTH, label_dropout
        self.labels = nn.Linear(text_width, 2 * width + 2 * (width // 2))
        self.layout = nn.Linear(FINE_LAYOUT_FEATURES + 2 + width // 2, width)
        self.edge, self.objects = nn.Linear(width, width), nn.Linear(2 * width, 2 * width)
        self.update, self.refine = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.related = nn.Linear(width, dataset_count)
        nn.init.constant_(self.related.bias, -2)

    def forward(
        self, labels: Tensor, boxes: Tensor, scores: Tensor, mentions: Tensor, edges: Edges
    ) -> tuple[Tensor, Tensor]:
        """Each edge's encoding, and its logit of being annotated in each dataset. `mentions` is (edges, 2)."""
        subjects, targets = edges.pairs.unbind(1)

        def gather_ends(values: Tensor) -> tuple[Tensor, Tensor]:
            as_subject, as_object = values.chunk(2, dim=1)
            return as_subject.index_select(0, subjects), as_object.index_select(0, targets)

        def pool_edges(owners: Tensor, others: Tensor) -> Tensor:
            messages = features * (scores[others] * (owners != others))[:, None]
            zeros = torch.zeros_like(encoded[:, :CONTEXT_WIDTH])
            return zeros.scatter_reduce(0, owners[:, None].expand_as(messages), messages, "amax")

        encoded = self.labels(0.7 * dropout(standardize_rows(labels), self.label_dropout, self.training))
        label_products = torch.mul(*gather_ends(encoded[:, 2 * CONTEXT_WIDTH :]))
        inputs = torch.cat([encode_fine_layout(boxes[subjects], boxes[targets]), mentions, label_products], dim=1)
        features = gelu(self.edge(gelu(self.layout(inputs) + torch.add(*gather_ends(encoded[:, : 2 * CONTEXT_WIDTH])))))
        pooled = self.objects(torch.cat([pool_edges(subjects, targets), pool_edges(targets, subjects)], dim=1))
        reverse = features.index_select(0, edges.offsets[targets] + subjects)
        hidden = gelu(self.update(torch.cat([features, reverse], dim=1)) + torch.add(*gather_ends(pooled)))
        hidden = features + gelu(self.refine(hidden))
        return hidden, self.related(hidden)
