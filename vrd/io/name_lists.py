"""Parsing lists of names that have no header row."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vrd.io.files import read_text
from vrd.io.read_errors import translate_parse_errors


def read_names(path: Path) -> list[str]:
    """The names in `path`, separated by line breaks, commas, semicolons or tabs."""
    return [name for row in split_cells(read_text(path).splitlines(), path) for name in row]


def split_cells(lines: Sequence[str], path: Path) -> list[list[str]]:
    """The non-empty cells of each of `lines`, which may differ in cell count. `path` is for error messages."""
    lines = [line for line in lines if not re.fullmatch('"?sep=."?', line)]  # Excel's delimiter directive
    delimiter = max(",;\t", key=lambda candidate: sum(candidate in line for line in lines))
    return [cells for row in parse_rows(lines, path, delimiter) if (cells := list(filter(None, row)))]


def parse_rows(lines: Iterable[str], path: Path, delimiter: str, *, strict: bool = True) -> list[list[str]]:
    """The stripped cells of each row, including empty ones. `strict` rejects malformed quoting."""
    with translate_parse_errors(path, "a list of names"):
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        return [[cell.strip() for cell in row] for row in rows]
