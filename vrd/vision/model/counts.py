"""The triplet counts of a corpus or a dataset, in columnar form."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vrd.scene import SceneGraph

SCHEMA = pa.schema([*((name, pa.string()) for name in ("subject", "predicate", "object")), ("count", pa.int64())])

Indices = NDArray[np.int64]


class Counts:
    """Triplet counts in a canonical form: independent of the input order, with duplicate triplets summed."""

    concepts: dict[str, int]
    """Each concept's id, in order of descending frequency; likewise `predicates`."""
    predicates: dict[str, int]
    rows: Indices
    """(4, triplets): subject, predicate, object and count, sorted by subject and object."""

    def __init__(self, table: pa.Table) -> None:
        values = _to_numpy(table["count"])
        concept_names = pa.chunked_array([*table["subject"].chunks, *table["object"].chunks], pa.string())
        self.concepts, concepts = _encode_by_frequency(concept_names, np.tile(values, 2))
        self.predicates, predicates = _encode_by_frequency(table["predicate"], values)
        shape = len(self.concepts), len(self.concepts), len(self.predicates)
        codes = np.ravel_multi_index((*np.split(concepts, 2), predicates), shape)
        keys, inverse = np.unique(codes, return_inverse=True)
        subjects, objects, predicates = np.unravel_index(keys, shape)
        self.rows = np.stack([subjects, predicates, objects, np.bincount(inverse, values).astype(np.int64)])
        self.total = int(values.sum())

    @classmethod
    def from_triplets(cls, triplets: Mapping[tuple[str, str, str], int]) -> Counts:
        return cls(pa.table([*zip(*triplets, strict=True), list(triplets.values())], schema=SCHEMA))

    @classmethod
    def from_graphs(cls, graphs: Iterable[SceneGraph]) -> Counts:
        """The triplets of annotated graphs, in the dataset's own spellings."""
        return cls.from_triplets(Counter(triplet for graph in graphs for triplet in graph.triplets()))

    @classmethod
    def merge_counts(cls, all_counts: Iterable[Counts]) -> Counts:
        return cls(pa.concat_tables(counts.to_table() for counts in all_counts))

    @classmethod
    def split_by_corpus(cls, corpus_table: pa.Table) -> dict[str, Counts]:
        """Split a table that also has the column `corpus`."""
        corpora, indices = _encode_by_frequency(corpus_table["corpus"], np.ones(len(corpus_table), np.int64))
        return {name: cls(_filter_table(corpus_table, indices == corpora[name])) for name in sorted(corpora)}

    def to_table(self) -> pa.Table:
        names = self.concepts, self.predicates, self.concepts
        columns = [pc.take(pa.array(list(words)), row) for words, row in zip(names, self.rows, strict=False)]
        return pa.table([*columns, self.rows[3]], schema=SCHEMA)

    def count_predicates(self) -> Counter[str]:
        return Counter(dict(zip(self.predicates, np.bincount(self.rows[1], self.rows[3]).tolist(), strict=True)))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.concepts, self.predicates)).encode() + self.rows.tobytes()).hexdigest()


def _encode_by_frequency(names: pa.ChunkedArray, weights: Indices) -> tuple[dict[str, int], Indices]:
    """Each name's rank by total weight, and `names` encoded as those ranks."""
    encoded = names.combine_chunks().dictionary_encode()
    words, indices = encoded.dictionary.to_pylist(), _to_numpy(encoded.indices)
    order = sorted(zip((-np.bincount(indices, weights)).tolist(), words, range(len(words)), strict=True))
    ranks = np.argsort([index for _, _, index in order])
    return {word: rank for rank, (_, word, _) in enumerate(order)}, ranks[indices]


# pyarrow's own conversions from and to NumPy import pandas, which would add a second to every prediction.
def _to_numpy(column: pa.Array | pa.ChunkedArray) -> Indices:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.from_dlpack(array).astype(np.int64) if len(array) else np.zeros(0, np.int64)


def _filter_table(table: pa.Table, mask: NDArray[np.bool_]) -> pa.Table:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return table.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits]))
