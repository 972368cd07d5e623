"""The data types of extraction: word-level links, concept-level triplets, and their mentions in text."""

from enum import Flag, StrEnum, auto
from typing import NamedTuple


class TextKind(StrEnum):
    """The kind of a text. Its value is also the name of the default corpus."""

    BOOKS = "books"
    CAPTIONS = "captions"
    TRIPLETS = "triplets"


class TripletFlag(Flag):
    """Why a statement is not evidence of a visible relation. A triplet with any flag is not counted."""

    NEGATED = auto()
    HYPOTHETICAL = auto()
    FIGURATIVE = auto()
    ABSTRACT = auto()
    UNCERTAIN = auto()


NO_FLAGS = TripletFlag(0)


class Link(NamedTuple):
    """A relation between two words of a clause, by their indices. Without verb or preposition it is a possessive."""

    subject: int
    verb: int | None
    preposition: tuple[int, ...]
    object: int
    flags: TripletFlag = NO_FLAGS
    plain_predicate: str | None = None
    """The predicate in scene graph convention, if it differs from the written one: "wear" for "in a shirt"."""
    plain_reversed: bool = False
    """Whether the plain form swaps subject and object: "the leg of a man" is man / have / leg."""


class Triplet(NamedTuple):
    """A relation between two concepts, as written. Offsets are character indices in its sentence.

    The class and field names are part of stored fingerprints, which hash the `repr` of a triplet.
    """

    subject: str
    predicate: str
    object: str
    plain_predicate: str
    plain_reversed: bool = False
    times: int = 1
    flags: str = ""
    predicate_words: str = ""
    subject_start: int = 0
    subject_end: int = 0
    predicate_start: int = 0
    predicate_end: int = 0
    object_start: int = 0
    object_end: int = 0

    def to_plain_form(self) -> tuple[str, str, str]:
        """The (subject, predicate, object) in scene graph convention."""
        subject, target = (self.object, self.subject) if self.plain_reversed else (self.subject, self.object)
        return subject, self.plain_predicate, target


class Mention(NamedTuple):
    """A triplet in its sentence, as `vrd kb extract` prints it: first the plain form, then as written."""

    text: str
    subject: str
    predicate: str
    object: str
    written_subject: str
    written_predicate: str
    written_object: str
    flags: str
    subject_words: str
    predicate_words: str
    object_words: str
    subject_start: int
    subject_end: int
    predicate_start: int
    predicate_end: int
    object_start: int
    object_end: int

    @classmethod
    def from_triplet(cls, text: str, triplet: Triplet) -> Mention:
        subject = text[triplet.subject_start : triplet.subject_end]
        target = text[triplet.object_start : triplet.object_end]
        words = (subject, triplet.predicate_words, target)
        return cls._make([text, *triplet.to_plain_form(), *triplet[:3], triplet.flags, *words, *triplet[-6:]])
