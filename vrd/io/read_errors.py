"""Converting a parser's exceptions to errors that name the file and the cause."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vrd.errors import VrdError

PARSE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""The exceptions that parsing code raises for a record with an unexpected structure or value."""


@contextmanager
def translate_parse_errors(path: Path, expected: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert `PARSE_ERRORS`, `csv.Error` and `error_types` to a `VrdError` that says that `path` is not `expected`."""
    error_types += (*PARSE_ERRORS, csv.Error)
    try:
        yield
    except error_types as error:
        raise VrdError(f"{path} is not {expected}: {describe_parse_error(error)}") from None


def describe_parse_error(error: BaseException) -> str:
    """A one-line description of a `PARSE_ERRORS` exception."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    text = str(error).partition("\n")[0][:200]
    if isinstance(error, KeyError):
        return f"the id {text} is unknown" if any(map(str.isdigit, text)) else f"{text} is missing"
    return text
