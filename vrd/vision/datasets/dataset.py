"""The `Dataset` type that every reader returns."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from vrd.errors import VrdError
from vrd.io.path_matching import is_path_match
from vrd.scene import SceneGraph, normalize_name
from vrd.vision.datasets.table import GraphTable

Protocol = Literal["vrd", "visual-genome", "accuracy"]
SPLITS = ("train", "val", "test")


@dataclass
class Dataset:
    """Annotated scene graphs by split (`train`, `val`, `test`), in the dataset's own spellings and sizes."""

    name: str = ""
    labels: list[str] = field(default_factory=list)
    predicates: list[str] = field(default_factory=list)
    splits: dict[str, Sequence[SceneGraph]] = field(default_factory=dict)
    """For a dataset read from files, each value is a memory-mapped `GraphTable`."""
    protocol: Protocol = "accuracy"
    """The standard evaluation protocol of this dataset, used when no task is given."""
    photo_directories: list[Path] = field(default_factory=list)
    problems: Counter[str] = field(default_factory=Counter)
    """The number of repaired or skipped rows, by problem description."""
    examples: dict[str, str] = field(default_factory=dict)
    """For some of the `problems`, the first affected image and the cause."""
    carved: tuple[str, ...] = ()
    """The splits that the files lack, and that were sampled from `train`."""
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each image's ids in other collections (COCO, Flickr), which may identify its captions."""
    files: list[Path] = field(default_factory=list)
    """The annotation files that it was read from."""

    def extend_vocabularies(self, labels: Iterable[str], predicates: Iterable[str]) -> None:
        """Append the new ones of `labels` and `predicates` to the vocabularies."""
        for vocabulary, names in ((self.labels, labels), (self.predicates, predicates)):
            vocabulary[:] = dict.fromkeys([*vocabulary, *(normalize_name("name", name) for name in names)])

    def describe_problems(self) -> list[str]:
        """One message for each of the `problems`."""
        return [
            f"{problem}: {count:,}" + (f", such as {self.examples[problem]}" if problem in self.examples else "")
            for problem, count in (+self.problems).items()
        ]

    def find_photo(self, graph: SceneGraph) -> Path | None:
        """The path of the photo that `graph` describes, or None if it is not found."""
        # One of VRD's photos is annotated as a JPEG and published as a GIF.
        names = [graph.image, os.path.splitext(graph.image)[0] + ".gif"]  # noqa: PTH122 - accepts any string
        if not graph.image.isascii():
            # macOS stores file names in NFD.
            names = [variant for name in names for variant in (name, normalize("NFC", name), normalize("NFD", name))]
        paths = (path for name in dict.fromkeys(names) for path in _list_candidate_paths(name, self.photo_directories))
        return next(filter(os.path.isfile, paths), None)  # Path.is_file raises for a name that is too long

    def get_graphs(self) -> GraphTable:
        """The graphs of all splits."""
        return GraphTable.from_sequences(self.splits.values())

    def get_table(self, split: str) -> GraphTable:
        """The graphs of `split`, which may be empty or absent."""
        return GraphTable.from_graphs(self.splits.get(split, ()))

    def split(self, name: str) -> Sequence[SceneGraph]:
        """The graphs of the split `name`. Raises `VrdError`, listing the non-empty splits, if it has none."""
        if not self.splits.get(name):
            choices = ", ".join(split for split, graphs in self.splits.items() if graphs)
            hint = f". Annotate more photos, or give '{name}' a file of its own" if name in SPLITS else ""
            raise VrdError(f"{self.name} has no images in a split '{name}'; it has: {choices}{hint}")
        return self.splits[name]

    def get_training_graphs(self, split: str) -> GraphTable:
        """The annotations that decide what counts as seen, rare or zero-shot when `split` is scored.

        A `val` in `carved` is part of the published training set, which published test metrics refer to.
        """
        sources = ["train", "val"] if split == "test" and "val" in self.carved else ["train"]
        return GraphTable.from_sequences(self.splits.get(source, ()) for source in sources)


def _list_candidate_paths(name: str, directories: Sequence[Path]) -> Iterator[Path]:
    """`name` in each of `directories`, then where they overlap: `cam1/1.jpg` is `1.jpg` in a directory `cam1`."""
    yield from (directory / name for directory in directories)
    components = name.split("/")
    for start in range(1, len(components)):
        paths = (directory.joinpath(*components[start:]) for directory in directories)
        yield from (path for path in paths if is_path_match(name, str(path)))
