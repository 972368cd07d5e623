"""A memory-mapped sequence of scene graphs, with vectorized queries that build no graph objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from vrd.scene import SceneGraph
from vrd.vision.datasets.columns import Columns

IMAGES_PER_CHUNK = 4096

Indices = NDArray[np.int64]


@dataclass(eq=False, repr=False)
class GraphTable(Sequence[SceneGraph]):
    """A view of `rows` of `columns`. Each access returns a copy, so changing a graph does not change the table."""

    columns: Columns
    rows: Indices

    @classmethod
    def from_graphs(cls, graphs: Iterable[SceneGraph]) -> GraphTable:
        """Convert `graphs` to a table. A table is returned unchanged."""
        if isinstance(graphs, GraphTable):
            return graphs
        columns = Columns.from_graphs(graphs)
        return cls(columns, np.arange(len(columns.images)))

    @classmethod
    def from_sequences(cls, sequences: Iterable[Sequence[SceneGraph]]) -> GraphTable:
        """Concatenate `sequences`. Views of the same columns are not copied."""
        parts = list(sequences)
        tables = [part for part in parts if isinstance(part, GraphTable)]
        if len(tables) == len(parts) and len({table.columns for table in tables}) == 1:
            return cls(tables[0].columns, np.concatenate([table.rows for table in tables]))
        return cls.from_graphs(chain.from_iterable(parts))

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> SceneGraph: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> GraphTable: ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> SceneGraph | GraphTable:
        """A graph for an integer; a table for a slice, a mask or an index array."""
        rows = self.rows[index]
        return GraphTable(self.columns, rows) if rows.ndim else self.columns.get_graph(int(rows))

    def __iter__(self) -> Iterator[SceneGraph]:
        return map(self.columns.get_graph, self.rows.tolist())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or len(self) != len(other):
            return False
        return all(map(SceneGraph.__eq__, self, other, strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} scene graphs>"

    def list_images(self) -> list[str]:
        return [self.columns.images[row] for row in self.rows.tolist()]

    def count_objects(self) -> Indices:
        """The number of objects in each graph."""
        return self._get_extents(0)[1]

    def count_relations(self) -> Indices:
        """The number of relations in each graph."""
        return self._get_extents(1)[1]

    def get_object_rows(self) -> Indices:
        """The indices of the graphs' objects in the columns."""
        return concatenate_ranges(*self._get_extents(0))

    def get_relation_rows(self) -> Indices:
        """The indices of the graphs' relations in the columns."""
        return concatenate_ranges(*self._get_extents(1))

    def iterate_chunks(self) -> Iterator[GraphTable]:
        """The table in chunks of `IMAGES_PER_CHUNK` images, to bound memory use."""
        return (self[start : start + IMAGES_PER_CHUNK] for start in range(0, len(self), IMAGES_PER_CHUNK))

    def count_labels(self) -> Counter[str]:
        ids = (self.columns.label_ids[chunk.get_object_rows()] for chunk in self.iterate_chunks())
        return _count_names(ids, self.columns.labels)

    def count_predicates(self) -> Counter[str]:
        ids = (self.columns.predicate_ids[chunk.get_relation_rows()] for chunk in self.iterate_chunks())
        return _count_names(ids, self.columns.predicates)

    def get_triplet_ids(self) -> Indices:
        """(relations, 3): subject, predicate and object, as indices into the columns' `labels` and `predicates`."""
        columns, relations = self.columns, self.get_relation_rows()
        first_objects = np.repeat(columns.starts[self.rows, 0], self.count_relations())
        subjects, targets = columns.label_ids[columns.pairs[relations].T + first_objects]
        return np.stack([subjects, columns.predicate_ids[relations], targets], axis=1, dtype=np.int64)

    def _get_extents(self, column: int) -> tuple[Indices, Indices]:
        starts = self.columns.starts[:, column]
        return starts[self.rows], starts[self.rows + 1] - starts[self.rows]


def concatenate_ranges(starts: Indices, lengths: Indices) -> Indices:
    """The concatenation of the integer ranges with these `starts` and `lengths`."""
    offsets: Indices = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return offsets + np.arange(len(offsets))


def _count_names(id_chunks: Iterable[NDArray[np.intc]], names: Sequence[str]) -> Counter[str]:
    totals = np.zeros(len(names), np.int64)
    for ids in id_chunks:
        totals += np.bincount(ids, minlength=len(names))
    counts: Counter[str] = Counter()
    # Aliases can give two ids the same name.
    for name, total in zip(names, totals.tolist(), strict=True):
        counts[name] += total
    return +counts
