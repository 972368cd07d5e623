"""Matching photos by path: two paths match if one is a suffix of the other, in whole components."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

type Components = tuple[str, ...]


def split_path(path: str) -> Components:
    """The components of a POSIX or Windows `path` in NFC, without the root, `.` and `..`."""
    components: list[str] = []
    for component in unicodedata.normalize("NFC", path).replace("\\", "/").split("/"):
        if component == "..":
            del components[-1:]
        elif component not in ("", "."):
            components.append(component)
    return tuple(components)


def is_path_match(first: str, second: str) -> bool:
    """`cam1/1.jpg` matches `1.jpg` and `site/cam1/1.jpg`, but not `cam2/1.jpg`."""
    return bool(PathIndex([(first, True)]).find_best_matches(second))


class PathIndex[Value: Hashable]:
    """Values by path. A value may have several paths, and a path several values."""

    def __init__(self, entries: Iterable[tuple[str, Value]], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._by_path: dict[Components, list[Value]] = defaultdict(list)
        self._by_suffix_length: dict[int, dict[Components, list[Value]]] = {}
        for path, value in entries:
            self._by_path[self._split_path(path)].append(value)

    def find_best_matches(self, path: str) -> list[Value]:
        """The distinct values of the best-matching paths: equal to `path`, else longer, else the longest shorter."""
        return list(dict.fromkeys(next(filter(None, self._iterate_matches(path)), [])))

    def find_all_matches(self, path: str) -> list[Value]:
        """The distinct values of every matching path, best matches first."""
        return list(dict.fromkeys(chain.from_iterable(self._iterate_matches(path))))

    def _iterate_matches(self, path: str) -> Iterator[list[Value]]:
        if components := self._split_path(path):
            yield self._by_path.get(components, [])
            yield self._get_suffix_index(len(components)).get(components, [])
            yield from (self._by_path.get(components[start:], []) for start in range(1, len(components)))

    def _split_path(self, path: str) -> Components:
        return split_path(path.casefold() if self._ignore_case else path)

    def _get_suffix_index(self, length: int) -> dict[Components, list[Value]]:
        if length not in self._by_suffix_length:
            index: dict[Components, list[Value]] = defaultdict(list)
            for components, values in self._by_path.items():
                if len(components) > length:
                    index[components[-length:]] += values
            self._by_suffix_length[length] = index
        return self._by_suffix_length[length]
