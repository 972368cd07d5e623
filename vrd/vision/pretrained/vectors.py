"""Embeddings of labels and predicates, from a sentence encoder or a word2vec or GloVe file."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.sources import TOKENIZER_PATTERNS, Pin, Pretrained, find_pretrained
from vrd.vision.pretrained.word_vectors import read_word_vectors

PHRASES_PER_BATCH, MAX_UNBATCHED_PHRASES = 256, 32
VECTORS_ROLE = "text encoder or vector file"

type Encoder = Callable[[list[str]], NDArray[np.float32]]

log = logging.getLogger(__name__)


class Vectors:
    """Unit-norm phrase embeddings. A model saves the computed ones, and needs `source` only for new phrases."""

    def __init__(
        self,
        source: str,
        checksum: str | None = None,
        known: dict[str, NDArray[np.float16]] | None = None,
        revision: str = "",
    ) -> None:
        """Without `checksum`, the current content of `source` is pinned."""
        self.source, self.known = source, known or {}
        if checksum is None:
            with wrap_loading_errors(VECTORS_ROLE, source):
                pin = find_pretrained(source, required_patterns=TOKENIZER_PATTERNS).pin
            checksum, revision = pin.checksum, pin.revision
        self.checksum, self.revision = checksum, revision

    def __reduce__(self) -> tuple[Any, ...]:
        """Omits the loaded encoder."""
        return type(self), (self.source, self.checksum, self.known, self.revision)

    @property
    def pin(self) -> Pin:
        return Pin(checksum=self.checksum, revision=self.revision)

    def find_source(self, allow_download: bool = True) -> Pretrained:
        return find_pretrained(self.source, self.pin, TOKENIZER_PATTERNS, allow_download=allow_download)

    def __call__(self, phrases: Sequence[str]) -> NDArray[np.float32]:
        """(phrases, width)"""
        if not phrases:
            return np.zeros((0, len(next(iter(self.known.values())))), np.float32)
        if uncached := sorted(set(phrases).difference(self.known), key=lambda phrase: (len(phrase), phrase)):
            with wrap_loading_errors(VECTORS_ROLE, self.source):
                sums = self._encoder(uncached)
            unit_vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)
            # Round to float16, the precision in which a model saves them.
            self.known |= zip(uncached, unit_vectors.astype(np.float16), strict=True)
        return np.array([self.known[phrase] for phrase in phrases], np.float32)

    @cached_property
    def _encoder(self) -> Encoder:
        path = self.find_source().path
        return _load_sentence_encoder(path) if path.is_dir() else _load_word_encoder(path)


def _load_sentence_encoder(directory: Path) -> Encoder:
    import torch

    from vrd.vision.pretrained.device import load_from_hub

    tokenizer, encoder = load_from_hub("AutoTokenizer", directory), load_from_hub("AutoModel", directory)

    @torch.no_grad()
    def encode_phrases(phrases: list[str]) -> NDArray[np.float32]:
        # Encode a few phrases one at a time, because padding and batch composition change the rounding.
        sums, batch_size = [], PHRASES_PER_BATCH if len(phrases) > MAX_UNBATCHED_PHRASES else 1
        for batch in batched((phrase.replace("_", " ") for phrase in phrases), batch_size, strict=False):
            tokens = tokenizer(list(batch), padding=True, truncation=True, return_tensors="pt")
            sums.append((encoder(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(1))
        return torch.cat(sums).numpy()

    return encode_phrases


def _load_word_encoder(path: Path) -> Encoder:
    table = read_word_vectors(path)
    zero_vector = np.zeros_like(table[next(iter(table))])

    def sum_word_vectors(phrase: str) -> NDArray[np.float32]:
        phrase_entry = next((entry for entry in (phrase.replace(" ", "_"), phrase) if entry in table), None)
        words = [phrase_entry] if phrase_entry else re.findall(r"[^\W_]+", phrase)
        word_vectors = (table.get(word, table.get(word.lower(), zero_vector)) for word in words)
        return sum((vector / np.linalg.norm(vector) for vector in word_vectors if vector.any()), zero_vector)

    def encode_phrases(phrases: list[str]) -> NDArray[np.float32]:
        sums = np.stack([sum_word_vectors(phrase) for phrase in phrases])
        if unknown := [phrase for phrase, vector in zip(phrases, sums, strict=True) if not vector.any()]:
            log.info("%s has no vector for %d name(s), such as '%s'", path.name, len(unknown), unknown[-1])
        return sums

    return encode_phrases
