"""Layers that the networks share."""

import torch
from torch import Tensor, nn


def build_dense_layer(in_features: int, out_features: int, dropout: float = 0.0) -> nn.Module:
    """A fully connected layer, followed by ReLU and dropout."""
    return nn.Sequential(nn.Linear(in_features, out_features), nn.ReLU(), nn.Dropout(dropout))


def standardize_rows(features: Tensor) -> Tensor:
    """Normalize each row to mean 0 and variance 1."""
    return nn.functional.layer_norm(features, [int(features.shape[1])])


def select_columns(logits: Tensor, trained_indices: Tensor) -> Tensor:
    """The columns of a closed-set classifier's `logits` at `trained_indices`; -inf where the index is -1."""
    return logits[:, trained_indices].masked_fill(trained_indices < 0, -torch.inf)


class Attention(nn.Module):
    """RONNIE's A(q, C) over k context rows: w = softmax(C q), v = (1/k) sum w_i c_i, and the result is W [q, v]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(2 * width, width)

    def forward(self, queries: Tensor, context: Tensor, mask: Tensor | None = None) -> Tensor:
        """Queries (n, width); context (n, k, width), or (k, width) for all; `mask` (n, k). Without rows, v = 0."""
        affinity = (queries[:, None] @ context.mT)[:, 0]
        mask = torch.ones_like(affinity, dtype=torch.bool) if mask is None else mask
        weights = affinity.masked_fill(~mask, torch.finfo(affinity.dtype).min).softmax(1) * mask
        summary = (weights[:, None] @ context)[:, 0] / mask.sum(1, keepdim=True).clamp(min=1)
        result: Tensor = self.mix(torch.cat([queries, summary], dim=1))
        return result


class OffsetEmbedding(nn.Module):
    """A zero-initialized learned embedding for each training word. Index -1, an unknown word, maps to zero."""

    def __init__(self, word_count: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.zeros(word_count + 1, width), freeze=False, padding_idx=0)

    def forward(self, trained_indices: Tensor) -> Tensor:
        offsets: Tensor = self.table(trained_indices + 1)
        return offsets
