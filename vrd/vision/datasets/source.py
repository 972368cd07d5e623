"""The input and output types of dataset readers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vrd.scene import SceneGraph

SplitGraphs = Iterator[tuple[str, SceneGraph]]
"""Each image's split and graph."""


class Phrase(NamedTuple):
    """The character span of a caption that refers to an entity."""

    start: int
    end: int
    entity: str


class GroundedPhoto(NamedTuple):
    image: str
    width: int
    height: int
    boxes: dict[str, list[float]]
    """Keyed by entity id."""
    captions: list[tuple[str, list[Phrase]]]


class CaptionReader(NamedTuple):
    """Extracts relations from grounded captions. Injected, because it needs the knowledge base's extractor."""

    extract_graphs: Callable[[Iterable[GroundedPhoto]], Iterator[SceneGraph]]
    get_signature: Callable[[], str]
    """Returns a cache key that changes whenever the extracted graphs would."""


@dataclass(frozen=True)
class Source:
    path: Path
    """The file or directory that the user specified."""
    files: Sequence[Path]
    """The annotation files in `path`."""
    photo_directories: Sequence[Path] = ()
    classes: Path | None = None
    """The --classes file, which defines the class ids."""
    captions: CaptionReader | None = None
