"""The extractor network: a BiLSTM encoder with entity, pair and pointer heads.

It tags the entities of a clause, scores each pair of them, and points to the words of the pair's predicate. The
attribute names are the keys of the weights in model files.
"""

import torch
from torch import Tensor, nn

from vrd.kb.extraction.neural.features import LEARNED_FLAGS

POINTER_COUNT = 3  # the verb, and the first and last word of the preposition
MAX_DISTANCE = 20
WIDTH, PAIR_WIDTH, KEY_WIDTH = 160, 192, 48
DROPOUT = 0.2
MIN_ENTITY_LOGIT = -2.5
MIN_LINK_LOGIT = -1.0


class ExtractorNetwork(nn.Module):
    def __init__(self, vectors: Tensor, learned_row_count: int, form_count: int) -> None:
        super().__init__()
        self.vectors = nn.Embedding.from_pretrained(vectors.half())
        self.learned = nn.Embedding(learned_row_count, 64)
        nn.init.normal_(self.learned.weight, std=0.2)
        self.lstm = nn.LSTM(vectors.shape[1] + 64, WIDTH, 2, batch_first=True, bidirectional=True)
        self.thing = nn.Linear(2 * WIDTH, 1)
        self.first, self.second = nn.Linear(2 * WIDTH, PAIR_WIDTH), nn.Linear(2 * WIDTH, PAIR_WIDTH)
        self.distance = nn.Embedding(MAX_DISTANCE + 1, PAIR_WIDTH)
        nn.init.normal_(self.distance.weight, std=0.1)
        self.pair = nn.Sequential(nn.Linear(2 * PAIR_WIDTH, PAIR_WIDTH), nn.ReLU())
        self.link = nn.Linear(PAIR_WIDTH, 1)
        self.form = nn.Linear(PAIR_WIDTH, form_count)
        self.doubt = nn.Linear(PAIR_WIDTH, len(LEARNED_FLAGS))
        self.query, self.key = nn.Linear(PAIR_WIDTH, POINTER_COUNT * KEY_WIDTH), nn.Linear(2 * WIDTH, KEY_WIDTH)
        self.offset = nn.Embedding((2 * MAX_DISTANCE + 1) * 2, POINTER_COUNT)
        nn.init.zeros_(self.offset.weight)

    def encode_clauses(self, features: Tensor) -> Tensor:
        """(clauses, words, 6) to (clauses, words, 2 * WIDTH)."""
        words = torch.cat([self.vectors(features[..., 0]).float(), self.learned(features[..., 1:]).sum(2)], -1)
        states: Tensor = self.lstm(self._apply_dropout(words))[0]
        return self._apply_dropout(states)

    def _apply_dropout(self, values: Tensor) -> Tensor:
        """Dropout with one mask for all words of a clause, which is much cheaper to sample."""
        return values * nn.functional.dropout(torch.ones_like(values[:, :1]), DROPOUT) if self.training else values

    def encode_pairs(self, states: Tensor, entity_mask: Tensor) -> tuple[Tensor, Tensor]:
        """The (clause, earlier word, later word) indices of every entity pair, and a feature vector for each."""
        positions = torch.arange(states.shape[1])
        is_ordered = positions[:, None] < positions[None, :]
        pair_indices = (entity_mask[:, :, None] & entity_mask[:, None, :] & is_ordered).nonzero()
        clause, earlier, later = pair_indices.unbind(1)
        first, second = self.first(states)[clause, earlier], self.second(states)[clause, later]
        summed = (first + second + self.distance((later - earlier).clamp(max=MAX_DISTANCE))).relu()
        return pair_indices, self.pair(torch.cat([summed, first * second], -1))

    def score_pointers(self, states: Tensor, pair_indices: Tensor, pairs: Tensor) -> Tensor:
        """(pairs, POINTER_COUNT, words) logits of each word for each pointer."""
        keys = self.key(states)[pair_indices[:, 0]]
        queries = self.query(pairs).reshape(-1, POINTER_COUNT, self.key.out_features)
        distances = torch.arange(states.shape[1]) - pair_indices[:, 1:, None]
        offsets = distances.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
        offset_bias = self.offset(offsets[:, 0]) + self.offset(offsets[:, 1] + 2 * MAX_DISTANCE + 1)
        scores: Tensor = queries @ keys.transpose(1, 2) + 4 * offset_bias.transpose(1, 2)
        return scores

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """Indices, link and form probabilities, flag logits and pointer logits of the pairs above MIN_LINK_LOGIT."""
        states = self.encode_clauses(features)
        pair_indices, pairs = self.encode_pairs(states, self.thing(states)[..., 0] > MIN_ENTITY_LOGIT)
        scores = self.link(pairs)[:, 0]
        kept_indices = (scores > MIN_LINK_LOGIT).nonzero()[:, 0]
        pair_indices, pairs = pair_indices[kept_indices], pairs[kept_indices]
        form_probabilities = self.form(pairs).softmax(1)
        return (
            pair_indices,
            scores[kept_indices].sigmoid(),
            form_probabilities,
            self.doubt(pairs),
            self.score_pointers(states, pair_indices, pairs),
        )
