"""Grouping rows by image on disk, for files that list them in any order and do not fit in memory."""

import marshal
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched, groupby
from tempfile import TemporaryFile
from typing import IO, Any

from vrd.vision.datasets.building import MAX_ROWS, TooManyRowsError

ROWS_PER_RUN = 1000


@dataclass
class RowGroups:
    file: IO[bytes]
    extents: dict[str, array[int]] = field(default_factory=dict)
    """By key, in order of first appearance: the row count, then the offset and length in `file` of each run."""

    def add_rows(self, rows: Iterable[Any], key: Callable[[Any], str]) -> None:
        """Append `rows`, which `marshal` must support, to the groups that `key` assigns them to."""
        start = self.file.seek(0, 2)
        for name, group in groupby(rows, key):
            extents = self.extents.setdefault(name, array("q", [0]))
            for run in batched(group, ROWS_PER_RUN, strict=False):
                extents[0] += len(run)
                if extents[0] > MAX_ROWS:
                    raise TooManyRowsError(name)
                length = self.file.write(marshal.dumps(run))
                extents.extend((start, length))
                start += length

    def pop_rows(self, key: str) -> list[Any]:
        """Remove and return the rows of `key`, in their original order."""
        rows, extents = [], self.extents.pop(key, ())
        for start, length in zip(extents[1::2], extents[2::2], strict=True):
            self.file.seek(start)
            rows += marshal.loads(self.file.read(length))
        return rows

    def pop_remaining(self) -> Iterator[tuple[str, list[Any]]]:
        """Pop each remaining key, and yield it with its rows."""
        return ((key, self.pop_rows(key)) for key in list(self.extents))


@contextmanager
def open_row_groups() -> Iterator[RowGroups]:
    """Empty `RowGroups` backed by an anonymous temporary file."""
    with TemporaryFile() as file:
        yield RowGroups(file)
