"""CSV output that escapes spreadsheet formulas and leaves numbers unchanged."""

import csv
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import TextIO

FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
# Metadata is stored as text, so a negative number arrives here as a string.
SIGNED_NUMBER = re.compile(r" *[+-](\d+([.,]\d*)?|[.,]\d+|\d{1,3}(,\d{3})+(\.\d*)?)([eE][+-]?\d+)?%? *", re.ASCII)


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]], line_end: str = "\r\n") -> None:
    # csv quotes only the characters of `lineterminator`, and an unquoted "\r" would start a row in a spreadsheet.
    writer = csv.writer(SimpleNamespace(write=lambda row: file.write(row[:-2] + line_end)), lineterminator="\r\n")
    writer.writerow(map(_escape_formula, columns))
    writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and FORMULA_START.match(value) and not SIGNED_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
