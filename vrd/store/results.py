"""Engine-independent query results and errors."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from vrd.errors import VrdError


class Result(NamedTuple):
    """Column names, and rows of plain Python values."""

    columns: list[str]
    rows: Iterable[Sequence[Any]]


def build_timeout_error(language: str, timeout: float | None) -> VrdError:
    return VrdError(f"{language}: stopped after {timeout:g} s; narrow the query, or add a LIMIT")


def convert_decimal(value: Any) -> Any:
    """Convert a Decimal, which PostgreSQL returns for sums, to the int or float that SQLite returns."""
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)


def get_first_line(error: object) -> str:
    """The first line of an engine's error message, without the statement and hints that follow it."""
    return " ".join(str(error).strip().partition("\n")[0].split())


def deduplicate_names(columns: Iterable[str]) -> list[str]:
    """`label, label` becomes `label, label_2`, so that no column is lost in JSON."""
    counts: Counter[str] = Counter()
    names = []
    for name in columns:
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
    return names
