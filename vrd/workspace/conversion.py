"""Converting the Python API's arguments for the services, and their records to DataFrames."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vrd.errors import VrdError

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Names = str | Iterable[str]


def to_path(path: PathLike) -> Path:
    return Path(_expand_user(path))


def to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else to_path(path)


def to_paths(paths: Paths) -> list[Path]:
    return list(map(Path, to_names_or_paths(paths)))


def to_nonempty_paths(paths: Paths) -> list[Path]:
    if not (converted := to_paths(paths)):
        raise VrdError("the list of paths is empty; name a file or a directory")
    return converted


def to_name_or_path(value: PathLike | None) -> str | None:
    return None if value is None else _expand_user(value)


def to_names_or_paths(values: Paths) -> list[str]:
    return list(map(_expand_user, [values] if isinstance(values, str | os.PathLike) else values))


def to_names(names: Names) -> list[str]:
    """A single string is one name, not an iterable of characters."""
    values = [names] if isinstance(names, str) else list(names)
    if invalid := [name for name in values if not isinstance(name, str)]:
        raise TypeError(f"a name must be str, not {type(invalid[0]).__name__}")
    return list(map(str, values))


def _expand_user(value: PathLike) -> str:
    """Expand `~`. An empty value is rejected, since as a `Path` it would be the current directory."""
    text = os.path.expanduser(value)  # noqa: PTH111 - a `Path` would normalize a name
    if not text or "\0" in text:
        raise VrdError(f"{text!r} is neither a name nor a path")
    return text


def build_dataframe(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> DataFrame:
    from pandas import DataFrame

    return DataFrame([tuple(row) for row in rows], columns=list(columns))
