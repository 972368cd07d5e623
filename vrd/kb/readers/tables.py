"""Records from CSV, TSV, Flickr token files and plain lists of captions."""

import re
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, TextIO

from vrd.errors import VrdError
from vrd.io.tables import (
    DELIMITERS,
    MAX_HEADER_SEARCH_ROWS,
    SAMPLE_ROWS,
    TableLayout,
    find_header,
    normalize_field_name,
    read_bounded_lines,
    read_rows,
    sample_rows,
)
from vrd.kb.readers.image_fields import IMAGE_NAME, rank_field
from vrd.kb.readers.records import TEXT_FIELDS, has_triplet_fields

TABLE_SUFFIXES = (".csv", ".tsv")
TOKEN_LINE = re.compile(r"\s*(\S+\.\w{3,4}(?:\.\d)?#\d+)(?:\s+|$)(.*)", re.DOTALL)


def read_numbered_lines(stream: TextIO) -> Iterator[tuple[str, str]]:
    """Yield (location, line) for each non-blank line."""
    return ((f"line {number}", line) for number, line in enumerate(read_bounded_lines(stream), 1) if line.strip())


def read_table_records(stream: TextIO, head: str, name: str, column: str | None) -> Iterator[tuple[str, Any]] | None:
    """The (location, row) pairs of `stream`, or None if it is not a table."""
    sample_lines = [line for line in head.split("\n") if line.strip()][:SAMPLE_ROWS]
    if fmean(bool(TOKEN_LINE.match(line)) for line in sample_lines) > 0.5:
        return _read_token_records(stream, column)
    has_table_suffix = name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
    layout = _detect_header_layout(stream, sample_lines[0], column, has_table_suffix)
    layout = layout or _detect_headerless_layout(stream, column, has_table_suffix)
    if not layout:
        return None
    rows = read_rows(stream, layout, ends_in_free_text=layout.header[-1] in TEXT_FIELDS)
    return ((f"line {line}", dict(zip(layout.header, cells, strict=True))) for line, cells in rows)


def _read_token_records(stream: TextIO, column: str | None) -> Iterator[tuple[str, Any]]:
    for location, line in read_numbered_lines(stream):
        if not (match := TOKEN_LINE.match(line)):
            raise VrdError(f"{location} does not start with IMAGE#NUMBER, as the other lines do")
        yield location, {"image": match[1], column or "caption": match[2]}


def _detect_header_layout(
    stream: TextIO, first_line: str, column: str | None, has_table_suffix: bool
) -> TableLayout | None:
    """The layout of a table whose header has a caption column or triplet columns, otherwise None."""
    accepted_names = {normalize_field_name(column)} if column and not column.isdecimal() else set(TEXT_FIELDS)

    def is_header(cells: list[str]) -> bool:
        fields = list(map(normalize_field_name, cells))
        # A line of prose may contain "text" between commas, so every cell of a header must look like a name.
        has_only_names = _are_column_names(cells) and bool(cells[1:] or fields == [normalize_field_name(first_line)])
        has_usable_column = not accepted_names.isdisjoint(fields) or has_triplet_fields(fields)
        return (has_table_suffix or has_only_names) and has_usable_column

    if not (layout := find_header(stream, is_header)):
        return None
    if layout.data_line_offset > 1 and not (has_table_suffix or column):
        body_rows = [row for line, row in sample_rows(stream, layout.delimiter) if line >= layout.data_line_offset]
        if fmean(len(row) >= len(layout.header) for row in body_rows) < 0.75:
            return None  # a line of a book, such as "Text, Notes, and Index"
    numbered_cells = enumerate(layout.header, 1)
    fields = [column if str(number) == column else normalize_field_name(cell) for number, cell in numbered_cells]
    if repeated := [field for field in accepted_names if fields.count(field) > 1]:
        raise VrdError(f"two columns are called '{repeated[0]}'; rename one, or give its number with --column")
    return layout._replace(header=fields)


def _detect_headerless_layout(stream: TextIO, column: str | None, has_table_suffix: bool) -> TableLayout | None:
    """The layout of a table without known column names. The caption column is the only one that contains phrases."""
    samples = {delimiter: sample_rows(stream, delimiter) for delimiter in reversed(DELIMITERS)}
    ranked_delimiters = sorted(samples, key=lambda delimiter: -sum(len(row) > 1 for _, row in samples[delimiter]))
    # (delimiter, minimum column count). A file with a table suffix may also have a single column.
    for delimiter, min_width in [*((candidate, 2) for candidate in ranked_delimiters), *[(",", 1)] * has_table_suffix]:
        sample = samples[delimiter]
        has_min_width = [any(row[min_width - 1 :]) for _, row in sample[:MAX_HEADER_SEARCH_ROWS]]
        title_row_count = has_min_width.index(True) if any(has_min_width) else 0
        rows = [row for _, row in sample[title_row_count:]]
        if len(rows) < max(title_row_count, 1) or fmean(len(row) >= min_width for row in rows) < 0.9:
            continue
        columns = list(zip(*(row for row in rows if len(row) >= min_width), strict=False))
        name_fractions = (fmean(bool(IMAGE_NAME.match(cell)) for cell in cells) for cells in columns)
        image_columns = [index for index, fraction in enumerate(name_fractions) if fraction >= 0.5]
        is_tab_separated = delimiter == "\t" and rows[1:] and all(map(any, columns))  # not indented paragraphs
        if image_columns or has_table_suffix or is_tab_separated or column:
            fields = [str(index + 1) for index in range(len(columns))]
            text_column = _select_text_column(columns, column)
            if has_header := bool(rows[1:]) and _are_column_names(rows[0]):
                fields = [field if rank_field(field) else "" for field in map(normalize_field_name, rows[0])]
            elif text_column and not image_columns:
                fields[0] = "id"
            if image_columns:
                fields[image_columns[0]] = "image"
            fields[text_column] = column or "caption"
            leading_rows = sample[: title_row_count + has_header]
            return TableLayout(delimiter, fields, leading_rows[-1][0] if leading_rows else 0)
    if column:
        raise VrdError(f"no column is called '{column}'; the file is not a table")
    return None


def _are_column_names(cells: Sequence[str]) -> bool:
    return all(len(cell.split()) < 3 and not IMAGE_NAME.match(cell) for cell in cells)


def _select_text_column(columns: Sequence[Sequence[str]], column: str | None) -> int:
    if column and column.isdecimal() and 0 < int(column[:9]) <= len(columns):
        return int(column) - 1
    phrase_columns = [index for index, cells in enumerate(columns) if fmean(map(_is_phrase, cells)) > 0.3]
    if not column and len(phrase_columns) == 1:
        return phrase_columns[0]
    message = "select the caption column with --column"
    if column:
        message = f"no column is called '{column}'"
    elif not phrase_columns:
        message = "no column is called caption, or subject, predicate and object; add a header, or use --column"
    choices = ", ".join(f"{number} ({cells[0][:30]})" for number, cells in enumerate(columns[:20], 1))
    raise VrdError(f"{message}: {choices}")


def _is_phrase(cell: str) -> bool:
    """Whether `cell` is a phrase of at least three words, and not a date, a label or a proper name."""
    words = [word for word in cell.split() if word[0].isalpha()]
    return len(words) > 2 and not cell.istitle()
