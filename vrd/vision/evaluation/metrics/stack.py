"""The graphs of many images concatenated into arrays, to amortize NumPy's per-call overhead."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np

from vrd.scene import SceneGraph
from vrd.vision.datasets.table import Indices, concatenate_ranges


class NameIds(defaultdict[str, int]):
    """Assigns consecutive integer ids to names on first lookup."""

    def __init__(self) -> None:
        super().__init__(count().__next__)

    def encode_names(self, names: Sequence[str]) -> Indices:
        return np.fromiter(map(self.__getitem__, names), np.int64, len(names))


class GraphBatch:
    """Object and relation indices are global across `graphs`. Batches that are compared must share `name_ids`."""

    def __init__(self, graphs: Sequence[SceneGraph], name_ids: NameIds) -> None:
        self.graphs, self.name_ids = graphs, name_ids
        object_counts = np.array([len(graph.labels) for graph in graphs])
        self.relation_counts = np.array([len(graph.predicates) for graph in graphs])
        self.object_images = np.repeat(np.arange(len(graphs)), object_counts)
        self.images = np.repeat(np.arange(len(graphs)), self.relation_counts)
        self.labels = name_ids.encode_names(list(chain.from_iterable(graph.labels for graph in graphs)))
        self.boxes = np.concatenate([graph.boxes for graph in graphs])
        object_offsets = np.repeat(object_counts.cumsum() - object_counts, self.relation_counts)
        pairs = np.concatenate([graph.pairs for graph in graphs])
        self.subjects, self.targets = pairs[:, 0] + object_offsets, pairs[:, 1] + object_offsets
        self.scores = np.concatenate([graph.relation_scores for graph in graphs])
        self._predicates: list[str] = []
        for graph in graphs:
            self._predicates += graph.predicates

    def get_predicate_ids(self, relations: Indices | None = None) -> Indices:
        """The predicate ids of `relations`. Encoded on demand, because few predictions rank high enough to need one."""
        names = self._predicates if relations is None else list(map(self._predicates.__getitem__, relations.tolist()))
        return self.name_ids.encode_names(names)

    def sort_by_score(self) -> Indices:
        """Relation indices, grouped by image and sorted by descending score. Ties keep the input order."""
        orders = np.concatenate([(-graph.relation_scores).argsort(kind="stable") for graph in self.graphs])
        starts: Indices = np.repeat(self.relation_counts.cumsum() - self.relation_counts, self.relation_counts)
        return starts + orders


def join_indices(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """An inner join: the index in `left` and the index in `right` of every pair of equal values."""
    order = right.argsort()
    sorted_right = right[order]
    starts = sorted_right.searchsorted(left)
    counts = sorted_right.searchsorted(left, "right") - starts
    return np.repeat(np.arange(len(left)), counts), order[concatenate_ranges(starts, counts)]


def find_first_occurrences(values: Indices) -> Indices:
    """The sorted indices of each value's first occurrence. A stable sort would take several times as long."""
    order = values.argsort()
    return np.sort(np.minimum.reduceat(order, _find_run_starts(values[order])))


def compute_run_offsets(values: Indices) -> Indices:
    """Each element's offset (0, 1, 2, ...) within its run of equal values."""
    starts = _find_run_starts(values)
    return concatenate_ranges(np.zeros_like(starts), np.diff(starts, append=len(values)))


def _find_run_starts(values: Indices) -> Indices:
    return np.flatnonzero(np.diff(values, prepend=-1))
