"""Reading and validating the list of predicates that `vrd predict --predicates` chooses from."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.name_lists import parse_rows
from vrd.scene import normalize_name

MAX_PREDICATE_COUNT, MAX_PREDICATE_LENGTH = 5000, 100
MAX_FILE_BYTES = 2_000_000
QUOTES = " '\"\u2018\u2019\u201c\u201d"
LIST_MARKER = re.compile(r"^([-*\N{BULLET}]|\d+[.)])\s+")


def read_predicates(source: Path | Sequence[str]) -> list[str]:
    """The distinct phrases of a list or a file: one per line, delimited, a JSON list or a column `predicate`."""
    name = str(source) if isinstance(source, Path) else "the list of predicates"
    cells = _read_cells(source) if isinstance(source, Path) else source
    phrases = list(dict.fromkeys(normalize_name("predicate", cell) for cell in cells if cell.replace("\0", "").strip()))
    if not phrases:
        raise VrdError(f"{name} contains no predicate; write one per line")
    if invalid := [phrase for phrase in phrases if not any(map(str.isalpha, phrase))]:
        raise VrdError(f"{name} contains '{invalid[0][:40]}', which is no phrase: a predicate needs a letter")
    if len(phrases) > MAX_PREDICATE_COUNT or max(map(len, phrases)) > MAX_PREDICATE_LENGTH:
        raise VrdError(
            f"{name} exceeds the limit of {MAX_PREDICATE_COUNT:,} predicates of {MAX_PREDICATE_LENGTH} characters"
        )
    return phrases


def _read_cells(file: Path) -> list[str]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise VrdError(f"{file} exceeds the limit of {MAX_FILE_BYTES:,} bytes for a list of predicates")
    lines = (line.strip() for line in read_text(file).splitlines())
    text = "\n".join(line for line in lines if line and not line.startswith(("#", "//", "sep=")))
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):  # not JSON, but possibly a Python list literal
            items = json.loads(text)
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return items
        if re.search("[][{}]", text[1:-1]) or not text.endswith("]"):
            raise VrdError(f'{file} must be a plain list of phrases, such as ["ride", "sit on"]')
        text = text[1:-1]
    # One file may mix delimiters.
    lines = (re.sub("[;\t|]", ",", LIST_MARKER.sub("", line)) for line in text.splitlines(keepends=True))
    rows = [[cell.strip(QUOTES) for cell in row] for row in parse_rows(lines, file, ",", strict=False)]
    for row_number, row in enumerate(rows, 1):
        for column, cell in enumerate(row):
            if cell.lower() in ("predicate", "predicates"):
                return [data_row[column] for data_row in rows[row_number:] if data_row[column:]]
    return [cell for row in rows for cell in row]
