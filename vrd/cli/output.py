"""Printing results on stdout in the format that `--format` selects."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, islice
from math import isfinite
from typing import Annotated

import typer

from vrd.errors import VrdError
from vrd.io.csv_output import write_csv
from vrd.io.json_output import UNSAFE_CHARACTERS, format_json, to_text

MAX_COLUMN_WIDTH = 400
"""One long text must not pad every other row of a table to its length."""

Row = Sequence[object]


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="The output format.")]


def print_rows(columns: Sequence[str], rows: Iterable[Row], output_format: Format) -> None:
    """Print `rows`, streamed unless they form a table. If `rows` raises, the output so far is still well-formed."""
    errors: list[VrdError] = []

    def iterate_until_error() -> Iterator[Row]:
        try:
            yield from rows
        except VrdError as error:
            errors.append(error)

    valid_rows = iterate_until_error()
    if (first := list(islice(valid_rows, 1))) or not errors:
        _print_formatted(columns, chain(first, valid_rows), output_format)
    sys.stdout.flush()  # Typer handles a closed pipe silently, but the flush at interpreter exit prints an error
    if errors:
        raise errors[0]


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def to_printable_line(text: str) -> str:
    """`text` with line breaks and terminal control characters replaced by spaces."""
    return text if text.isprintable() else UNSAFE_CHARACTERS.sub(" ", text.encode(errors="backslashreplace").decode())


def _print_formatted(columns: Sequence[str], rows: Iterable[Row], output_format: Format) -> None:
    records = (format_json(dict(zip(columns, row, strict=True))) for row in rows)
    match output_format:
        case Format.JSONL:
            sys.stdout.writelines(record + "\n" for record in records)
        case Format.JSON:
            sys.stdout.write("[")
            sys.stdout.writelines(("," if index else "") + "\n  " + record for index, record in enumerate(records))
            sys.stdout.write("\n]\n")
        case Format.CSV:
            # CSV has no escape sequences, so control characters are replaced for a terminal and otherwise kept.
            format_cell = _to_printable_scalar if sys.stdout.isatty() else _to_scalar
            header = [str(format_cell(name)) for name in columns]
            write_csv(sys.stdout, header, ([format_cell(value) for value in row] for row in rows), line_end="\n")
        case Format.TABLE:
            _print_table(columns, list(rows))


def _to_scalar(value: object) -> object:
    if isinstance(value, float) and not isfinite(value):
        return json.dumps(value)  # as text, since a spreadsheet parses -inf as a formula
    if value is None or isinstance(value, (str, int, float)):
        return value
    return format_json(value) if isinstance(value, list | dict) else to_text(value)


def _to_printable_scalar(value: object) -> object:
    return to_printable_line(scalar) if isinstance(scalar := _to_scalar(value), str) else scalar


def _format_table_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else str(round(value, 2))
    return "" if value is None else str(_to_printable_scalar(value))


def _print_table(columns: Sequence[str], rows: Sequence[Row]) -> None:
    cells = [[_format_table_cell(value) for value in row] for row in [columns, *rows]]
    widths = [min(max(map(_measure_width, column)), MAX_COLUMN_WIDTH) for column in zip(*cells, strict=True)]
    numeric = [all(isinstance(row[index], int | float | None) for row in rows) for index in range(len(columns))]
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        aligned = [_fit_to_width(*cell) for cell in zip(row, widths, numeric, strict=True)]
        # The last column is never truncated, since no column follows it.
        print("  ".join(aligned if all(numeric[-1:]) else [*aligned[:-1], row[-1]]).rstrip())


def _measure_width(text: str) -> int:
    """The width in terminal cells: 2 for a CJK character, 0 for a combining accent."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fit_to_width(text: str, width: int, align_right: bool) -> str:
    if (padding := width - _measure_width(text)) >= 0:
        return " " * padding + text if align_right else text + " " * padding
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"
