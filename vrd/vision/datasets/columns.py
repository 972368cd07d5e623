"""Scene graphs as flat, memory-mapped columns, written in one pass.

Not Arrow IPC: its mapped arrays are read-only, and a streamed file is chunked, so a flat column would need a copy.
"""

import json
import mmap
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from vrd.scene import SceneGraph

# The dtype and row shape of each column that has one row per object or relation.
ROW_COLUMNS: dict[str, tuple[type, tuple[int, ...]]] = {
    "label_ids": (np.intc, ()),
    "boxes": (np.float64, (4,)),
    "scores": (np.float64, ()),
    "pairs": (np.int64, (2,)),
    "predicate_ids": (np.intc, ()),
    "relation_scores": (np.float64, ()),
}
ARRAY_FIELDS = ("sizes", "starts", *ROW_COLUMNS)
NAME_FIELDS = ("images", "labels", "predicates")


@dataclass(eq=False)
class Columns:
    """Only the names are held in memory. The arrays are copy-on-write: a change never reaches the files."""

    images: list[str]
    labels: list[str]
    predicates: list[str]
    sizes: NDArray[np.int64]  # (images, 2)
    starts: NDArray[np.int64]  # (images + 1, 2): each image's first object row and first relation row
    label_ids: NDArray[np.intc]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    pairs: NDArray[np.int64]  # relative to the image's first object
    predicate_ids: NDArray[np.intc]
    relation_scores: NDArray[np.float64]

    @classmethod
    def from_graphs(cls, graphs: Iterable[SceneGraph]) -> Self:
        """Stream `graphs` into anonymous temporary files, which are freed with the columns."""
        labels, predicates = (defaultdict[str, int](count().__next__) for _ in range(2))
        images, sizes, starts = [], array("q"), array("q", (0, 0))
        with ExitStack() as stack:
            files = {name: stack.enter_context(TemporaryFile()) for name in ROW_COLUMNS}
            for graph in graphs:
                images.append(graph.image)
                sizes.extend((int(graph.width), int(graph.height)))
                starts.extend((starts[-2] + len(graph.labels), starts[-1] + len(graph.predicates)))
                files["label_ids"].write(array("i", map(labels.__getitem__, graph.labels)))
                files["predicate_ids"].write(array("i", map(predicates.__getitem__, graph.predicates)))
                for name in ("boxes", "scores", "pairs", "relation_scores"):
                    files[name].write(np.asarray(getattr(graph, name), ROW_COLUMNS[name][0]).tobytes())
            mapped = {name: _map_file(file, *ROW_COLUMNS[name]) for name, file in files.items()}
        return cls(images, list(labels), list(predicates), _to_pair_array(sizes), _to_pair_array(starts), **mapped)

    def save_files(self, directory: Path) -> None:
        (directory / "names.json").write_text(json.dumps({name: getattr(self, name) for name in NAME_FIELDS}), "utf-8")
        for name in ARRAY_FIELDS:
            np.save(directory / f"{name}.npy", getattr(self, name))

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        # Slicing an ndarray is several times faster than slicing a np.memmap.
        arrays: dict[str, Any] = {
            name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="c")) for name in ARRAY_FIELDS
        }
        return cls(**json.loads((directory / "names.json").read_bytes()), **arrays)

    def get_graph(self, row: int) -> SceneGraph:
        """A copy of the graph at `row`."""
        (first_object, first_relation), (last_object, last_relation) = self.starts[row : row + 2].tolist()
        objects, relations = slice(first_object, last_object), slice(first_relation, last_relation)
        # Bypass `__init__`: the graph was validated when written, and validation would dominate the read time.
        graph = SceneGraph.__new__(SceneGraph)
        graph.image = self.images[row]
        graph.width, graph.height = self.sizes[row].tolist()
        graph.labels = [self.labels[name_id] for name_id in self.label_ids[objects].tolist()]
        graph.boxes, graph.scores = self.boxes[objects].copy(), self.scores[objects].copy()
        graph.predicates = [self.predicates[name_id] for name_id in self.predicate_ids[relations].tolist()]
        graph.pairs, graph.relation_scores = self.pairs[relations].copy(), self.relation_scores[relations].copy()
        return graph


def _to_pair_array(values: array[int]) -> NDArray[np.int64]:
    return np.array(values, np.int64).reshape(-1, 2)


def _map_file(file: IO[bytes], dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    file.flush()
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if file.tell() else bytearray()
    return np.frombuffer(content, dtype).reshape(-1, *shape)
