"""The training examples. Each is built on access, so that datasets can stay on disk."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, overload

from vrd.scene import SceneGraph
from vrd.vision.datasets.filtering import filter_relations
from vrd.vision.model.batch import Example, build_training_example


class ExampleSource(NamedTuple):
    """One dataset's training graphs, and the class index of each of its training predicates."""

    graphs: Sequence[SceneGraph]
    predicates: Mapping[str, int]


class TrainingExamples(Sequence[Example]):
    def __init__(self, sources: Sequence[ExampleSource], unrelated_pairs: int) -> None:
        self.sources, self.unrelated_pairs = sources, unrelated_pairs
        self.entries: list[tuple[int, int, str | None]] = []
        """Each example's source index, graph index and photo path."""
        self.detected: list[Example] = []
        """Examples with the detector's objects, which follow those of `entries`."""

    def __len__(self) -> int:
        return len(self.entries) + len(self.detected)

    @overload
    def __getitem__(self, key: int) -> Example: ...
    @overload
    def __getitem__(self, key: slice) -> list[Example]: ...
    def __getitem__(self, key: int | slice) -> Example | list[Example]:
        if isinstance(key, slice):
            return [self[index] for index in range(len(self))[key]]
        if (key := range(len(self))[key]) >= len(self.entries):
            return self.detected[key - len(self.entries)]
        source, index, photo = self.entries[key]
        predicates, file = self.sources[source].predicates, Path(photo) if photo else None
        # Only the first dataset's loss uses sampled unannotated pairs.
        negative_count = 0 if source else self.unrelated_pairs
        return build_training_example(self._get_graph(source, index), file, predicates, negative_count, source)

    def iterate_graphs(self, source: int | None = None) -> Iterator[SceneGraph]:
        """The graphs of `source`, or of all sources, with only the relations of training predicates."""
        return (self._get_graph(origin, index) for origin, index, _ in self.entries if source in (None, origin))

    def _get_graph(self, source: int, graph_index: int) -> SceneGraph:
        source_graphs, predicates = self.sources[source]
        return filter_relations(source_graphs[graph_index], predicates)
