"""The everyday detector's built-in classes, which are the everyday nouns of `vrd.language`."""

from functools import lru_cache

from vrd.language.names import is_kind_of, normalize_concept
from vrd.language.synonyms import find_everyday_noun as find_class
from vrd.language.synonyms import read_everyday_nouns as read_classes

__all__ = ["find_annotated_class", "find_class", "normalize_class", "read_classes"]


def find_annotated_class(label: str) -> str | None:
    """Like `find_class`, but a dataset's "woman" or "skier" is a `person` too."""
    return find_class(label) or ("person" if is_kind_of(normalize_concept(label), "person") else None)


@lru_cache(maxsize=30_000)
def normalize_class(label: str) -> str:
    """One name for all labels of a built-in class, and the concept name of any other label."""
    return normalize_concept(find_annotated_class(label) or label)
