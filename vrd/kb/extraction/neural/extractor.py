"""Inference with ONNX Runtime, so that ingest needs neither torch nor spaCy."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from vrd.errors import VrdError
from vrd.io.files import get_file_version
from vrd.kb.extraction.neural.features import LEARNED_FLAGS, Form, Vocabulary, batch_by_length, strip_final_period
from vrd.kb.triplets import Link, TextKind, TripletFlag

METADATA_KEY = "vrd extractor 1"
WORDS_PER_BATCH = 1000
MAX_PREPOSITION_WORDS = 5
MIN_CONFIDENCE = 0.6
# Precision is lower on books, and they are large enough to trade recall for it.
MIN_BOOK_CONFIDENCE = 0.85
# For a second subject of the same predicate and object: right in "a cat and a dog next to a lamp",
# but wrong in "a cat on a desk next to a lamp".
MIN_COMPETING_CONFIDENCE = 0.8


class NeuralExtractor:
    """An ONNX model whose metadata contains its vocabulary and forms."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # ingest runs one process per core
        # Batch shapes vary, so the memory arena would only grow.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        metadata = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        self.vocabulary = Vocabulary(metadata["vector_rows"], metadata["common"])
        self.forms = [Form(*form) for form in metadata["forms"]]

    def find_links(self, clauses: Sequence[list[str]], kind: TextKind) -> list[list[Link]]:
        """The links of each of `clauses`."""
        clauses = list(map(strip_final_period, clauses))
        links: list[list[Link]] = [[] for _ in clauses]
        for indices in batch_by_length(range(len(clauses)), lambda index: len(clauses[index]), WORDS_PER_BATCH):
            for row, link in self._predict_links([clauses[index] for index in indices], kind):
                links[indices[row]].append(link)
        return links

    def _predict_links(self, clauses: Sequence[list[str]], kind: TextKind) -> Iterator[tuple[int, Link]]:
        features = np.stack([self.vocabulary.encode_words(words) for words in clauses])
        outputs = self._session.run(None, {"features": features})
        pair_indices, link_probabilities, form_probabilities, flag_logits, pointer_logits = outputs
        confidence = link_probabilities * np.sqrt(form_probabilities.max(1))
        order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence > MIN_CONFIDENCE)]
        flag_bits = (flag_logits > 0) @ np.array([flag.value for flag in LEARNED_FLAGS])
        flag_bits += TripletFlag.UNCERTAIN.value * (confidence < MIN_BOOK_CONFIDENCE) * (kind is TextKind.BOOKS)
        # The network's indices include START_TOKEN; after subtracting 1, a pointer of -1 means no word.
        word_pairs, word_pointers = pair_indices - [0, 1, 1], pointer_logits.argmax(2) - 1
        columns = word_pairs, confidence, form_probabilities.argmax(1), flag_bits, word_pointers
        seen_keys = set()
        predictions = zip(*(column[order].tolist() for column in columns), strict=True)
        for (row, *endpoints), score, form_index, flags, pointers in predictions:
            if link := _decode_link(clauses[row], endpoints, self.forms[form_index], TripletFlag(flags), *pointers):
                key = (row, link.preposition or link.verb, link.object)
                if key not in seen_keys or score > MIN_COMPETING_CONFIDENCE:
                    seen_keys.add(key)
                    yield row, link


def _decode_link(
    words: list[str], endpoints: list[int], form: Form, flags: TripletFlag, verb: int, first: int, last: int
) -> Link | None:
    span = range(first, last + 1) if first >= 0 and 0 <= last - first < MAX_PREPOSITION_WORDS else [last]
    preposition = tuple(index for index in span if index >= 0 and index != verb and words[index].isalpha())
    if min(endpoints) < 0 or not {verb, *preposition}.isdisjoint(endpoints):
        return None
    subject, target = reversed(endpoints) if form.backward else endpoints
    link = Link(subject, verb if verb >= 0 and words[verb][0].isalpha() else None, preposition, target, flags)
    return link._replace(plain_predicate=form.build_plain_predicate(words, link), plain_reversed=form.plain_reversed)


def load_extractor(path: Path) -> NeuralExtractor:
    """Load the extractor at `path`, cached until the file changes."""
    return _load_version(path, get_file_version(path))


@lru_cache(maxsize=1)
def _load_version(path: Path, _version: tuple[int, ...]) -> NeuralExtractor:
    model = path.read_bytes()
    try:
        return NeuralExtractor(model)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise VrdError(f"{path} is not an extractor from this version's `vrd kb train-extractor`") from error
