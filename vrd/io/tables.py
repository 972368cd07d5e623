"""Parsing delimited tables, with detection of the delimiter, the quoting and title rows above the header.

Dialect sniffers do not know the expected header, so they misread title rows, single columns and partly quoted cells.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from vrd.errors import VrdError
from vrd.io.files import open_text
from vrd.io.unsupported_formats import reject_unsupported_format

DELIMITERS = ",;|\t"
MAX_LINE_CHARACTERS = 1_000_000
SAMPLE_CHARACTERS = 100_000
SAMPLE_ROWS = 200
MAX_HEADER_SEARCH_ROWS = 20
QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')

Row = tuple[int, list[str]]
"""The line number at which a row starts, and its stripped cells."""


class TableLayout(NamedTuple):
    """A table's delimiter, its column names, and the number of lines before its first data row."""

    delimiter: str
    header: list[str]
    data_line_offset: int


def read_table(path: Path, is_header: Callable[[list[str]], object]) -> Iterator[Row]:
    """Yield the header that `is_header` accepts, then the rows, padded to its width. Empty if there is no header."""
    reject_unsupported_format(path, path)
    with open_text(path) as stream:
        try:
            if layout := find_header(stream, is_header):
                yield layout.data_line_offset, layout.header
                yield from read_rows(stream, layout)
        except VrdError as error:
            raise VrdError(f"{path}: {error}") from None


@lru_cache(maxsize=1000)
def normalize_field_name(name: str) -> str:
    """A column `name` without case, spaces or punctuation, so that "Image ID" equals "image_id"."""
    return "".join(filter(str.isalnum, name.lower()))


def find_header(stream: TextIO, is_header: Callable[[list[str]], object]) -> TableLayout | None:
    """Choose the delimiter and header candidate for which the most rows below have the header's cell count."""
    candidates = []
    for delimiter in DELIMITERS:
        rows = sample_rows(stream, delimiter)
        for index, (line_number, cells) in enumerate(rows[:MAX_HEADER_SEARCH_ROWS]):
            if is_header(cells):
                matching_row_count = sum(len(row_cells) == len(cells) for _, row_cells in rows[index:])
                # A one-cell header may be a title, and matches every row under a wrong delimiter: halve its score.
                score = matching_row_count if cells[1:] else (len(rows) - index) / 2
                candidates.append(((score, len(cells)), TableLayout(delimiter, cells, line_number)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def sample_rows(stream: TextIO, delimiter: str) -> list[Row]:
    """The first `SAMPLE_ROWS` non-blank rows, parsed leniently, each with the number of its last line."""
    stream.seek(0)
    lines = StringIO(stream.read(SAMPLE_CHARACTERS)).readlines()
    quoting = _detect_quoting(lines, delimiter)
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    rows = ((reader.line_num, _strip_cells(cells, quoting)) for cells in reader)
    return list(islice((row for row in rows if any(row[1])), SAMPLE_ROWS))


def read_rows(stream: TextIO, layout: TableLayout, ends_in_free_text: bool = False) -> Iterator[Row]:
    """The non-blank rows, padded to the header's width. With `ends_in_free_text`, extra cells join the last one."""
    width = len(layout.header)
    for line_number, cells in _parse_rows(stream, layout):
        if any(cells[width:]):
            if not ends_in_free_text:
                raise VrdError(
                    f"line {line_number} has {len(cells)} cells, not {width}; quote cells that contain the delimiter"
                )
            cells[width - 1 :] = [f"{layout.delimiter} ".join(cells[width - 1 :])]
        if any(cells):
            yield line_number, cells if len(cells) == width else (cells + [""] * width)[:width]


def read_bounded_lines(stream: TextIO) -> Iterator[str]:
    """The lines of `stream` from its start. Raises `VrdError` for a line above `MAX_LINE_CHARACTERS`."""
    stream.seek(0)
    for line_number, line in enumerate(iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise VrdError(f"line {line_number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _detect_quoting(lines: Iterable[str], delimiter: str) -> Literal[0, 3]:
    """Tab- and pipe-delimited files are seldom quoted: disable quoting if a literal quote would merge rows."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        if delimiter in ",;" or not any("\n" in cell and delimiter in cell for cells in reader for cell in cells):
            return csv.QUOTE_MINIMAL
    return csv.QUOTE_NONE


def _parse_rows(stream: TextIO, layout: TableLayout) -> Iterator[Row]:
    quoting = _detect_quoting(read_bounded_lines(stream), layout.delimiter)
    lines, line_number = islice(read_bounded_lines(stream), layout.data_line_offset, None), layout.data_line_offset + 1
    reader = csv.reader(lines, delimiter=layout.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line_number, _strip_cells(cells, quoting)
            line_number = layout.data_line_offset + reader.line_num + 1
    except csv.Error as error:
        raise VrdError(f"line {line_number}: {error}; check for an unclosed quotation mark") from None


def _strip_cells(cells: list[str], quoting: int) -> list[str]:
    cells = [cell.strip() for cell in cells]
    if quoting == csv.QUOTE_NONE:  # individual cells may still be quoted
        return [match[1].replace('""', '"') if (match := QUOTED_CELL.fullmatch(cell)) else cell for cell in cells]
    return cells
