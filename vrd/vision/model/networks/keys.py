"""Predicate key vectors, which are scored against a query by dot product."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vrd.vision.model.networks.layers import OffsetEmbedding, standardize_rows
from vrd.vision.model.vocabulary import PredicateIndex

KEY_WIDTH = 128


class PredicateKeys(nn.Module):
    """key(p) = W text(p) + verb(p) + preposition(p) + own(p); "run across" shares terms with "run in", "walk across".

    A verb or preposition that no predicate in `known` has contributes zero. `part_scale` multiplies the verb and
    preposition terms, which raises their effective learning rate.
    """

    def __init__(self, known: Sequence[str], text_width: int, part_scale: float = 1.0) -> None:
        super().__init__()
        self.part_scale, self.index = part_scale, PredicateIndex(known)
        self.text = nn.Linear(text_width, KEY_WIDTH + 1)
        self.verbs, self.prepositions, self.own = (
            OffsetEmbedding(len(words), KEY_WIDTH + 1) for words in (self.index.verbs, self.index.prepositions, known)
        )
        with torch.no_grad():
            self.text.weight *= 0.3

    def get_indices(self, predicates: Sequence[str]) -> Tensor:
        return torch.from_numpy(self.index.get_indices(predicates)).to(self.text.weight.device)

    def forward(self, queries: Tensor, vectors: Tensor, indices: Tensor) -> Tensor:
        """(..., predicates) logits: query . key, plus the key's first element as its bias."""
        keys = self.text(standardize_rows(vectors)) + self.own(indices[:, 0])
        keys = keys + self.part_scale * (self.verbs(indices[:, 1]) + self.prepositions(indices[:, 2]))
        logits: Tensor = queries @ keys[:, 1:].T / KEY_WIDTH**0.5 + keys[:, 0]
        return logits.float()
