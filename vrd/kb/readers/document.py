"""The data types that every reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.kb.triplets import TextKind, Triplet


class NotEnglishTextError(VrdError):
    """A valid file that is not English text. In a directory or an archive, it is skipped without failing the run."""


class Passage(NamedTuple):
    """A sentence of a book or a whole caption, with the keys of its photo."""

    text: str
    image: str | None = None
    flickr_image: str | None = None
    triplets: list[Triplet] | None = None
    """Triplets provided by the file. If set, extraction is skipped."""


@dataclass
class Document:
    """The text of one file. `passages` can be iterated only once."""

    kind: TextKind
    passages: Iterable[Passage]
    title: str | None = None
    author: str | None = None
    gutenberg_id: int | None = None
