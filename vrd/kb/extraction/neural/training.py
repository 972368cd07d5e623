"""Training of the neural extractor: `vrd kb train-extractor`."""

import io
import json
import logging
import random
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from tqdm import tqdm

from vrd.errors import VrdError
from vrd.io.files import write_atomically
from vrd.kb.extraction.neural.examples import Example, build_factual_examples, build_rule_examples, read_factual
from vrd.kb.extraction.neural.extractor import METADATA_KEY, load_extractor
from vrd.kb.extraction.neural.features import (
    HASH_BUCKET_COUNT,
    LEARNED_FLAGS,
    START_TOKEN,
    Form,
    Vocabulary,
    batch_by_length,
)
from vrd.kb.extraction.neural.network import MIN_ENTITY_LOGIT, ExtractorNetwork
from vrd.kb.extraction.rules.tree import load_pipeline
from vrd.language.lexicon import load_word_list

log = logging.getLogger(__name__)

COMMON_WORD_COUNT = 3000
VECTOR_WIDTH = 96
MIN_FORM_COUNT = 4
WORDS_PER_STEP = 1000
LEARNING_RATE = 3e-3
WORD_DROPOUT = 0.05
IGNORE_INDEX = -100


class EncodedExample(NamedTuple):
    features: Tensor  # (words + 1, 6)
    links: list[list[int]]  # rows of earlier word, later word, form, three pointers, flags


class Schedule(NamedTuple):
    """Each epoch uses all gold examples and a fraction `share` of the silver ones. `start` is a model to fine-tune."""

    epochs: int
    share: float
    seed: int = 0
    start: Path | None = None


def train_extractor(factual: Path, texts: Sequence[str | Path], output_file: Path, schedule: Schedule) -> None:
    """Train on the `factual` CSV and on the rules' labels for a sample of `texts`, and write `output_file`."""
    if not output_file.absolute().parent.is_dir() or output_file.is_dir():
        raise VrdError(f"{output_file}: the output must be a file in an existing directory")
    if output_file.is_file() and output_file.stat().st_size:
        try:
            load_extractor(output_file)
        except VrdError:
            raise VrdError(f"{output_file} exists and is not an extractor; choose another file with --out") from None
    if schedule.start:
        load_extractor(schedule.start)  # fail on an invalid model before the slow parsing
    gold_examples = build_factual_examples(read_factual(factual))
    if not any(example.targets for example in gold_examples):
        raise VrdError(f"{factual} contains no relations to train on")
    with write_atomically(output_file) as temporary_file:  # fail on an unwritable directory before training
        temporary_file.write_bytes(fit_model(gold_examples, build_rule_examples(texts), schedule))


def fit_model(gold_examples: Sequence[Example], silver_examples: Sequence[Example], schedule: Schedule) -> bytes:
    """Train a network and return it as a serialized ONNX model."""
    torch.manual_seed(schedule.seed)
    generator, examples = random.Random(schedule.seed), [*gold_examples, *silver_examples]
    form_counts = Counter(target.form for example in examples for target in example.targets)
    min_count = min(MIN_FORM_COUNT, max(form_counts.values(), default=0))
    forms = [form for form, count in form_counts.most_common() if count >= min_count]
    form_indices = {form: index for index, form in enumerate(forms)}
    vocabulary, network = _load_network(schedule.start, forms) if schedule.start else _create_network(examples, forms)
    encoded = [_encode_example(example, vocabulary, form_indices) for example in examples]
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.05, fused=True)

    silver_count, encoded_silver = round(len(silver_examples) * schedule.share), encoded[len(gold_examples) :]
    generator.shuffle(encoded_silver)
    silver_cycle = cycle(encoded_silver)
    steps = [
        batch
        for _ in range(schedule.epochs)
        for batch in _build_batches([*encoded[: len(gold_examples)], *islice(silver_cycle, silver_count)], generator)
    ]
    peak_learning_rate = LEARNING_RATE / (2 if schedule.start else 1)
    for step, batch in enumerate(tqdm(steps, unit=" steps", disable=None)):
        progress = (step + 1) / (len(steps) + 1)
        optimizer.param_groups[0]["lr"] = peak_learning_rate * min(progress / 0.03, 1, (1 - progress) / 0.7)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            loss = _compute_loss(network, batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        if step % 1000 == 999:
            log.info("Step %d of %d: loss %.3f", step + 1, len(steps), loss.item())
    return _export_onnx(network.eval(), vocabulary, forms)


def _load_network(file: Path, forms: Sequence[Form]) -> tuple[Vocabulary, ExtractorNetwork]:
    """Load the network in `file` with a form head for `forms`, keeping the weights of the forms that it has."""
    extractor = load_extractor(file)
    weights = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in onnx.load(file).graph.initializer}
    network = ExtractorNetwork(weights["vectors.weight"], len(weights["learned.weight"]), len(forms))
    known_indices = [index for index, form in enumerate(forms) if form in extractor.forms]
    for name in ("form.weight", "form.bias"):
        rows = network.state_dict()[name]
        rows[known_indices] = weights[name][[extractor.forms.index(forms[index]) for index in known_indices]]
        weights[name] = rows
    network.load_state_dict(weights)
    return extractor.vocabulary, network


def _create_network(examples: Sequence[Example], forms: Sequence[Form]) -> tuple[Vocabulary, ExtractorNetwork]:
    """A new network whose pretrained embedding is spaCy's word vectors, reduced by PCA to VECTOR_WIDTH."""
    word_counts = Counter(word.lower() for example in examples for word in [START_TOKEN, *example.words])
    source = load_pipeline().vocab.vectors
    nouns = load_word_list("nouns")
    words = sorted({*word_counts, *load_word_list("verbs"), *nouns, *(noun + "s" for noun in nouns)})
    rows = {word: row + 1 for word in words if (row := int(source.find(key=word))) >= 0}
    vectors = functional.normalize(torch.tensor(np.asarray(source.data)))
    vectors = vectors - vectors.mean(0)
    projected = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[:VECTOR_WIDTH].T
    common_words = [word for word, count in word_counts.most_common(COMMON_WORD_COUNT) if count > 1]
    pretrained = torch.cat([torch.zeros(1, VECTOR_WIDTH), 0.5 * projected / projected.std()])
    network = ExtractorNetwork(pretrained, HASH_BUCKET_COUNT + len(common_words), len(forms))
    return Vocabulary(rows, common_words), network


def _encode_example(example: Example, vocabulary: Vocabulary, form_indices: dict[Form, int]) -> EncodedExample:
    links: dict[tuple[int, ...], list[int]] = {}
    for link, form, has_pointers in example.targets:
        endpoints = sorted([link.subject + 1, link.object + 1])
        word_indices = [link.verb, min(link.preposition, default=None), max(link.preposition, default=None)]
        pointers = [IGNORE_INDEX if not has_pointers else 0 if index is None else index + 1 for index in word_indices]
        flag_targets = [int(flag in link.flags) for flag in LEARNED_FLAGS]
        if max(*endpoints, *pointers) <= len(example.words):
            row = [*endpoints, form_indices.get(form, IGNORE_INDEX), *pointers, *flag_targets]
            links.setdefault(tuple(endpoints), row)
    return EncodedExample(torch.from_numpy(vocabulary.encode_words(example.words)).int(), list(links.values()))


def _build_batches(examples: list[EncodedExample], generator: random.Random) -> list[tuple[EncodedExample, ...]]:
    generator.shuffle(examples)
    batches = list(batch_by_length(examples, lambda example: len(example.features), WORDS_PER_STEP))
    generator.shuffle(batches)
    return batches


def _compute_loss(network: ExtractorNetwork, batch: Sequence[EncodedExample]) -> Tensor:
    features = torch.stack([example.features for example in batch]).long()
    features[..., :2] *= torch.rand(*features.shape[:2], 1) > WORD_DROPOUT  # word dropout, for unknown words
    rows = [[clause, *link] for clause, example in enumerate(batch) for link in example.links]
    links = torch.tensor(rows, dtype=torch.long).reshape(-1, 7 + len(LEARNED_FLAGS))
    clause, earlier, later = links[:, :3].unbind(1)
    entity_mask = torch.zeros(features.shape[:2], dtype=torch.bool)
    entity_mask[clause, earlier] = entity_mask[clause, later] = True
    link_index_by_pair = torch.full((*entity_mask.shape, entity_mask.shape[1]), -1)
    link_index_by_pair[clause, earlier, later] = torch.arange(len(links))

    states = network.encode_clauses(features)
    entity_logits = network.thing(states)[..., 0].float()
    pair_indices, pairs = network.encode_pairs(states, entity_mask | (entity_logits > MIN_ENTITY_LOGIT))
    link_indices = link_index_by_pair[pair_indices.unbind(1)]
    is_linked = link_indices >= 0
    targets, linked_pairs = links[link_indices[is_linked]], pairs[is_linked]
    pointers = network.score_pointers(states, pair_indices[is_linked], linked_pairs)
    losses = [
        binary_cross_entropy_with_logits(entity_logits, entity_mask.float(), reduction="sum"),
        binary_cross_entropy_with_logits(network.link(pairs)[:, 0], is_linked.float(), reduction="sum"),
        binary_cross_entropy_with_logits(network.doubt(linked_pairs), targets[:, 7:].float(), reduction="sum"),
        cross_entropy(network.form(linked_pairs), targets[:, 3], reduction="sum"),
        0.5 * cross_entropy(pointers.flatten(0, 1), targets[:, 4:7].flatten(), reduction="sum"),
    ]
    return torch.stack(losses).sum() / WORDS_PER_STEP


def _export_onnx(network: ExtractorNetwork, vocabulary: Vocabulary, forms: Sequence[Form]) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The dynamo exporter does not support a dynamic sequence length in an LSTM.
        torch.onnx.export(
            network,
            (torch.stack([torch.from_numpy(vocabulary.encode_words(["man", "on", "horse"]))] * 2),),
            graph,  # type: ignore[arg-type]
            input_names=["features"],
            dynamic_axes={"features": {0: "clauses", 1: "words"}},
            dynamo=False,
            do_constant_folding=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    metadata = {"vector_rows": vocabulary.vector_rows, "common": vocabulary.common_words, "forms": forms}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata, separators=(",", ":"))})
    return bytes(model.SerializeToString())
