"""`Workspace.data`, the Python API for `vrd data`."""

import dataclasses
from typing import TYPE_CHECKING, Literal

from vrd.services.catalog import DatasetEntry, list_datasets
from vrd.services.stores import Store
from vrd.workspace.conversion import (
    PathLike,
    Paths,
    build_dataframe,
    to_name_or_path,
    to_optional_path,
    to_path,
    to_paths,
)
from vrd.workspace.validation import PositiveInt, validate_argument, validate_arguments

if TYPE_CHECKING:
    from pandas import DataFrame

    from vrd.services.datasets import Dataset, DatasetSource, Selection


@validate_arguments
class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(
        self,
        path: PathLike,
        name: str | None = None,
        *,
        images: Paths = (),
        classes: PathLike | None = None,
        aliases: PathLike | None = None,
        replace: bool = False,
    ) -> Dataset:
        """Add a dataset, for training and for queries."""
        from vrd.services.datasets import add_dataset

        files = {"classes": to_optional_path(classes), "aliases": to_optional_path(aliases)}
        return add_dataset(self._store, to_path(path), name, to_paths(images), replace=replace, **files)

    def list(self) -> DataFrame:
        return build_dataframe(DatasetEntry._fields, list_datasets(self._store))

    def remove(self, name: str) -> None:
        """Remove a dataset and its annotations from the workspace. Its files are kept."""
        from vrd.services.datasets import remove_dataset

        remove_dataset(self._store, name)

    def open(
        self, data: PathLike | Dataset | None = None, *, images: Paths = (), aliases: PathLike | None = None
    ) -> Dataset:
        """Read a dataset by name or path. None selects the workspace's only dataset."""
        from vrd.services.datasets import open_dataset

        return open_dataset(self._store, to_dataset_source(data), to_paths(images), to_optional_path(aliases))

    def derive(
        self, data: PathLike | Dataset, *, labels: Selection | None = None, predicates: Selection | None = None
    ) -> Dataset:
        """A subset with fewer labels and predicates, to train on or to export."""
        from vrd.services.datasets import derive_dataset

        labels, predicates = _normalize_selection("labels", labels), _normalize_selection("predicates", predicates)
        return derive_dataset(self._store, to_dataset_source(data), labels, predicates)

    def export(
        self,
        data: PathLike | Dataset,
        folder: PathLike,
        to: Literal["jsonl", "coco"] = "jsonl",
        *,
        replace: bool = False,
    ) -> None:
        """Write a file for each split."""
        from vrd.services.datasets import export_dataset

        export_dataset(self._store, to_dataset_source(data), to_path(folder), to, replace=replace)


def to_dataset_source(data: PathLike | Dataset | None) -> DatasetSource:
    from vrd.services.datasets import Dataset

    return data if isinstance(data, Dataset) else to_name_or_path(data)


def _normalize_selection(name: str, selection: Selection | None) -> Selection:
    from vrd.services.datasets import Selection

    validate_argument(name, selection, Selection | None)
    selection = selection or Selection()
    validate_argument("top", selection.top, PositiveInt | None)
    return dataclasses.replace(
        selection, aliases=to_optional_path(selection.aliases), listed=to_optional_path(selection.listed)
    )
