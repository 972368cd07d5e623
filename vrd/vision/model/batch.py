"""Network inputs: one example per photo, collated into batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vrd.scene import SceneGraph
from vrd.vision.geometry import normalize_boxes
from vrd.vision.model.box_limits import MAX_ANNOTATED_BOXES, MAX_BOXES, check_box_count

PAIRS_PER_BATCH = 2048


class Words(NamedTuple):
    """Labels or predicates, with their embeddings and vocabulary indices."""

    names: Sequence[str]
    vectors: Tensor  # (names, text width)
    trained_indices: Tensor  # (names,): the index in the training vocabulary, or -1


@dataclass(eq=False)
class Example:
    """A photo's objects, and the ordered pairs of them to score."""

    graph: SceneGraph
    pairs: Tensor  # (pairs, 2)
    photo: Path | None = None
    relations: Tensor = field(default_factory=lambda: torch.zeros((0, 2), dtype=torch.int64))
    """(annotated relations, 2), in training only: a pair index and a predicate index."""
    source: int = 0
    """The index of its training dataset. Each dataset has its own predicate conventions."""
    is_detected: bool = False
    """Whether a training example has the detector's objects in place of the annotated ones."""
    boxes: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.boxes = torch.from_numpy(normalize_boxes(self.graph))


RegionReader = Callable[[Example], tuple[Tensor, Tensor]]
"""Returns the region features of an example's objects and of its pairs' union boxes."""


def build_all_pairs_example(graph: SceneGraph, photo: Path | None = None) -> Example:
    """An example with all ordered pairs of objects, and without the relations of `graph`."""
    check_box_count(graph, MAX_BOXES)
    objects = graph.without_relations()
    return Example(objects, torch.from_numpy(_find_unannotated_pairs(objects)), photo)


def build_annotated_pairs_example(graph: SceneGraph, photo: Path | None = None) -> Example:
    """An example with the annotated pairs of `graph`, and without their predicates."""
    check_box_count(graph, MAX_ANNOTATED_BOXES)
    return Example(graph.without_relations(), torch.from_numpy(np.unique(graph.pairs, axis=0)), photo)


def build_training_example(
    graph: SceneGraph, photo: Path | None, predicates: Mapping[str, int], negative_count: int, source: int = 0
) -> Example:
    """An example with targets: the annotated pairs, followed by up to `negative_count` sampled unannotated pairs."""
    check_box_count(graph, MAX_ANNOTATED_BOXES)
    pairs, pair_indices = np.unique(graph.pairs, axis=0, return_inverse=True)
    relations = np.column_stack([pair_indices, np.array([predicates[name] for name in graph.predicates], np.int64)])
    # Seeded by the image name, so that every run samples the same pairs and reuses their cached features.
    negatives = np.random.default_rng(list(graph.image.encode())).permutation(_find_unannotated_pairs(graph))
    pairs = np.concatenate([pairs, negatives[:negative_count]])
    return Example(graph, torch.from_numpy(pairs), photo, torch.from_numpy(relations), source)


def _find_unannotated_pairs(graph: SceneGraph) -> NDArray[np.int64]:
    is_unannotated = ~np.eye(len(graph.labels), dtype=bool)
    is_unannotated[graph.pairs[:, 0], graph.pairs[:, 1]] = False
    return np.argwhere(is_unannotated)


def group_examples(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Consecutive groups of `examples`, each with at most `PAIRS_PER_BATCH` pairs and boxes or a single example."""
    group: list[Example] = []
    size = 0
    for example in examples:
        if group and size + len(example.pairs) + len(example.boxes) > PAIRS_PER_BATCH:
            yield group
            group, size = [], 0
        group.append(example)
        size += len(example.pairs) + len(example.boxes)
    if group:
        yield group


@dataclass
class Batch:
    """The concatenated objects and pairs of several photos."""

    labels: Words
    boxes: Tensor  # (objects, 4)
    photo_indices: Tensor  # (objects,): the index of each object's photo
    scores: Tensor  # (objects,): detection scores
    sources: Tensor  # (objects,): the index of each object's dataset
    pairs: Tensor  # (pairs, 2): indices of objects
    relations: Tensor  # (annotated relations, 2): a pair index and a predicate index
    object_features: Tensor  # (objects, features); zero features without pixels
    union_features: Tensor  # (pairs, features)
    is_detected: Tensor  # (objects,)

    @classmethod
    def from_examples(cls, examples: Sequence[Example], labels: Words, read_regions: RegionReader) -> Batch:
        """Collate `examples` on the device of `labels`, which has one row per object."""
        sizes = torch.tensor([[len(example.boxes), len(example.pairs), len(example.relations)] for example in examples])
        starts = sizes.cumsum(0) - sizes
        pairs = torch.cat([example.pairs for example in examples])
        pairs += starts[:, :1].repeat_interleave(sizes[:, 1], dim=0)
        relations = torch.cat([example.relations for example in examples])
        relations[:, 0] += starts[:, 1].repeat_interleave(sizes[:, 2])
        boxes = torch.cat([example.boxes for example in examples])
        photo_indices = torch.arange(len(examples)).repeat_interleave(sizes[:, 0])
        features = [torch.cat(column).float() for column in zip(*map(read_regions, examples), strict=True)]
        scores = torch.from_numpy(np.concatenate([example.graph.scores for example in examples])).float()
        sources = torch.tensor([example.source for example in examples])[photo_indices]
        is_detected = torch.tensor([example.is_detected for example in examples])[photo_indices]
        columns = boxes, photo_indices, scores, sources, pairs, relations, *features, is_detected
        return cls(labels, *(column.to(labels.vectors.device) for column in columns))

    def select_annotated_pairs(self) -> Batch:
        """The batch with all of its objects, but only its annotated pairs."""
        kept, pair_indices = self.relations[:, 0].unique(return_inverse=True)
        relations = torch.stack([pair_indices, self.relations[:, 1]], dim=1)
        return replace(self, pairs=self.pairs[kept], relations=relations, union_features=self.union_features[kept])

    def gather_pairs(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Gather the per-object `values` for each pair's subject, and for each pair's object."""
        return values.index_select(0, self.pairs[:, 0]), values.index_select(0, self.pairs[:, 1])

    def list_label_pairs(self) -> list[tuple[str, str]]:
        """The subject's and the object's label of each pair."""
        return [(self.labels.names[s], self.labels.names[o]) for s, o in self.pairs.tolist()]

    def count_targets(self, predicate_count: int) -> Tensor:
        """(pairs, predicates): the number of annotations of each predicate on each pair."""
        counts = self.boxes.new_zeros(len(self.pairs), predicate_count)
        return counts.index_put_(tuple(self.relations.T), self.boxes.new_ones(()), accumulate=True)

    def build_annotated_mask(self) -> Tensor:
        """(pairs,): whether each pair has an annotated relation."""
        return torch.bincount(self.relations[:, 0], minlength=len(self.pairs)) > 0
