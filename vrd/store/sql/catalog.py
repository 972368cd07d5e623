"""The registry of a workspace's datasets and trained models. It stores their paths, not their files."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, select

from vrd.store.sql import schema
from vrd.store.sql.alias_files import import_alias_files, read_alias_files
from vrd.store.sql.bulk import upsert_rows
from vrd.store.store import Store


class DatasetEntry(NamedTuple):
    name: str
    path: Path
    photo_folders: Sequence[Path] = ()
    images: int = 0
    objects: int = 0
    relations: int = 0


class LabelOptions(NamedTuple):
    """The `--aliases` and `--classes` that a dataset was added with."""

    aliases: Mapping[str, str] = {}
    classes: Path | None = None


class ModelEntry(NamedTuple):
    name: str
    directory: Path
    dataset: str
    created: datetime


def register_dataset(connection: Connection, entry: DatasetEntry, options: LabelOptions | None = None) -> None:
    """Insert or replace a dataset's entry, in the transaction that stores its annotations."""
    directories = [str(directory.expanduser().resolve()) for directory in entry.photo_folders]
    aliases, classes = options or LabelOptions()
    row = entry.name, str(entry.path), directories, *entry[-3:], dict(aliases), classes and str(classes)
    upsert_rows(connection, schema.datasets, [row])


def list_datasets(store: Store) -> list[DatasetEntry]:
    """All datasets, sorted by name."""
    with store.read() as connection:
        rows = connection.execute(select(*schema.datasets.c[DatasetEntry._fields]).order_by("name")).all()
        has_alias_files = bool(read_alias_files(connection, store.settings.home))
    if has_alias_files:  # another machine has migrated the store
        with store.write() as connection:
            import_alias_files(connection, store.settings.home)
    return [DatasetEntry(name, Path(path), list(map(Path, photos)), *counts) for name, path, photos, *counts in rows]


def get_label_options(store: Store, name: str) -> LabelOptions | None:
    """None for a dataset of schema 0003 whose alias file has not been imported."""
    query = select(*schema.datasets.c["aliases", "classes"]).where(schema.datasets.c.name == name)
    with store.read() as connection:
        aliases, classes = connection.execute(query).first() or (None, None)
    return None if aliases is None else LabelOptions(aliases, Path(classes) if classes else None)


def get_dataset(store: Store, name: str) -> DatasetEntry | None:
    return next((dataset for dataset in list_datasets(store) if dataset.name == name), None)


def register_model(store: Store, name: str, directory: Path, dataset: str) -> None:
    """Insert or replace a model's entry, with the current time as its creation time."""
    created = datetime.now(UTC).isoformat(timespec="microseconds")
    with store.write() as connection:
        upsert_rows(connection, schema.models, [(name, str(directory.resolve()), dataset, created)])


def list_models(store: Store) -> list[ModelEntry]:
    """All models, oldest first."""
    with store.read() as connection:
        rows = connection.execute(select(schema.models).order_by("created")).all()
    home = store.settings.home.resolve()
    return [
        ModelEntry(name, _locate_model(name, Path(directory), home), dataset, datetime.fromisoformat(created))
        for name, directory, dataset, created in rows
    ]


def _locate_model(name: str, recorded_path: Path, home: Path) -> Path:
    """The model's directory, also after `home` was moved or copied, alone or with a directory above it."""
    suffixes = [recorded_path.relative_to(parent) for parent in reversed(recorded_path.parents)]
    moved_paths = [base / suffix for base in (home, *home.parents) for suffix in suffixes]
    # A copy of a workspace uses its own models, not the original's.
    local_paths = [home / "models" / recorded_path.name] if recorded_path.parent.name == "models" else []
    candidates = *local_paths, recorded_path, *moved_paths
    return next((path for path in candidates if _read_model_name(path) == name), recorded_path)


def _read_model_name(directory: Path) -> object:
    try:
        return json.loads((directory / "model.json").read_bytes())["name"]
    except OSError, ValueError, KeyError, TypeError:
        return None


def get_model(store: Store, name: str) -> ModelEntry | None:
    return next((model for model in list_models(store) if model.name == name), None)


def get_latest_model(store: Store) -> ModelEntry | None:
    return next(reversed(list_models(store)), None)
