"""The datasets of a workspace: their annotations are stored in SQL, and their files are read in place."""

import hashlib
import json
import logging
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete
from tqdm import tqdm

from vrd.bridge.grounding import CAPTION_READER
from vrd.errors import VrdError
from vrd.services.photo_files import create_resolver
from vrd.services.stored_splits import StoredSplits
from vrd.store import Store
from vrd.store.scenes.lookups import list_annotated_labels
from vrd.store.scenes.writing import StoredPhoto, store_annotations
from vrd.store.sql import schema
from vrd.store.sql.catalog import (
    DatasetEntry,
    LabelOptions,
    get_dataset,
    get_label_options,
    list_datasets,
    register_dataset,
)
from vrd.vision import datasets
from vrd.vision.datasets import Dataset, Selection, read_dataset
from vrd.vision.datasets.aliases import read_aliases
from vrd.vision.datasets.layouts import get_default_name
from vrd.vision.datasets.loading import rename_labels
from vrd.vision.images.photos import compute_photo_id, normalize_photo_path, read_photo

__all__ = ["Dataset", "Selection"]

log = logging.getLogger(__name__)

type DatasetSource = str | Dataset | None
"""A dataset's name or path, an open dataset, or None for the workspace's only dataset."""


class SplitSummary(NamedTuple):
    dataset: str
    split: str
    origin: str
    images: int
    objects: int
    relations: int
    labels: int
    predicates: int


def add_dataset(
    store: Store,
    path: Path,
    name: str | None = None,
    photo_directories: Sequence[Path] = (),
    *,
    replace: bool = False,
    aliases: Path | None = None,
    classes: Path | None = None,
) -> Dataset:
    """Register a dataset and store its annotations, replacing those that were added from the same path before.

    A dataset that is added again, from the same path or after a move, keeps each of `photo_directories`, `aliases` and
    `classes` that is omitted. `replace` discards those, and is required to reuse the name of another dataset.
    """
    path, explicit_name = path.expanduser().resolve(), (name or "").strip()
    name = explicit_name or get_default_name(path)
    previous = None if replace else get_dataset(store, name)
    if previous and previous.path != path and previous.path.exists():
        raise _build_name_conflict_error(previous)
    options = LabelOptions(read_aliases(aliases), classes.resolve() if classes and classes.exists() else classes)
    if previous:
        photo_directories, options = _merge_previous_options(store, previous, path, photo_directories, options)
    dataset = _read_dataset_files(store, path, name, photo_directories, options, keep_splits=bool(previous))
    if previous and not aliases:
        _validate_stored_labels(store, dataset)
    graphs = dataset.get_graphs()
    totals = len(graphs), int(graphs.count_objects().sum()), int(graphs.count_relations().sum())
    # Many datasets are called `train`: one on an unmounted disk must not be replaced by an unrelated one.
    if previous and previous.path != path and not explicit_name and totals != previous[-3:]:
        raise _build_name_conflict_error(previous)

    def register_entry(connection: Connection) -> None:
        register_dataset(connection, DatasetEntry(name, path, photo_directories, *totals), options)

    # Photos are hashed before the transaction starts, so that the write lock is not held meanwhile.
    with TemporaryFile("w+") as identities:
        progress = tqdm(_identify_photos(dataset), total=len(graphs), unit=" images", disable=None, leave=False)
        identities.writelines(json.dumps(identity) + "\n" for identity in progress)
        identities.seek(0)
        rows = ((graph, split) for split, graphs in dataset.splits.items() for graph in graphs)
        pairs = zip(map(json.loads, identities), rows, strict=True)
        photos = (StoredPhoto(key, file, *row, time, has_file=exists) for (key, file, time, exists), row in pairs)
        resolver = create_resolver(filter(None, map(dataset.find_photo, graphs)))
        store_annotations(store, name, photos, register_entry, resolver)
    resolver.notices.log_notices()
    store.update_graph()
    return dataset


def remove_dataset(store: Store, name: str) -> None:
    """Unregister a dataset and delete its stored annotations. Its files and the models trained on it are kept."""
    if not (entry := get_dataset(store, name)):
        known = ", ".join(entry.name for entry in list_datasets(store)) or "none"
        raise VrdError(f"the workspace has no dataset '{name}'; it has: {known}")
    statement = delete(schema.datasets).where(schema.datasets.c.name == name)
    store_annotations(store, name, [], before_commit=lambda connection: connection.execute(statement))
    shutil.rmtree(_get_cache_directory(store, str(entry.path)), ignore_errors=True)
    store.update_graph()


def open_dataset(
    store: Store, source: DatasetSource, photo_directories: Sequence[Path] = (), aliases: Path | None = None
) -> Dataset:
    """Read the dataset that `source` names. An open dataset is returned as it is."""
    if isinstance(source, Dataset):
        if photo_directories or aliases:
            raise VrdError("`images` and `aliases` apply when a dataset is read; pass its name or path with them")
        return source
    label_aliases, dataset = read_aliases(aliases), _resolve_dataset(store, source, photo_directories)
    rename_labels(dataset, label_aliases)
    return dataset


def derive_dataset(
    store: Store,
    source: DatasetSource,
    labels: Selection,
    predicates: Selection,
    *,
    name: str | None = None,
    photo_directories: Sequence[Path] = (),
) -> Dataset:
    """The subset of `source` that has the selected labels and predicates. `name` defaults to that of `source`."""
    subset = datasets.derive_dataset(open_dataset(store, source, photo_directories), labels, predicates)
    if name is not None:
        subset.name = name
    return subset


def export_dataset(
    store: Store,
    source: DatasetSource,
    output_directory: Path,
    layout: Literal["jsonl", "coco"],
    *,
    replace: bool = False,
    photo_directories: Sequence[Path] = (),
) -> Dataset:
    """Write one file per split of `source`, and return the dataset."""
    dataset = open_dataset(store, source, photo_directories)
    datasets.export_dataset(dataset, output_directory, layout, replace=replace)
    return dataset


def summarize_splits(dataset: Dataset) -> Iterator[SplitSummary]:
    for split in dataset.splits:
        graphs = dataset.get_table(split)
        labels, predicates = graphs.count_labels(), graphs.count_predicates()
        origin = "carved from train" if split in dataset.carved else "as given"
        counts = len(graphs), labels.total(), predicates.total(), len(labels), len(predicates)
        yield SplitSummary(dataset.name, split, origin, *counts)


def _build_name_conflict_error(entry: DatasetEntry) -> VrdError:
    return VrdError(f"the dataset '{entry.name}' was added from {entry.path}; choose another --name, or pass --replace")


def _resolve_dataset(store: Store, name_or_path: str | None, photo_directories: Sequence[Path]) -> Dataset:
    added = list_datasets(store)
    choices = f"it has: {', '.join(entry.name for entry in added)}" if added else "add one with `vrd data add PATH`"
    if name_or_path is None:
        if len(added) != 1:
            problem = "several datasets, so name one with --data" if added else "no dataset"
            raise VrdError(f"the workspace has {problem}; {choices}")
        return _read_registered_dataset(store, added[0], photo_directories)
    path = Path(name_or_path).expanduser().resolve()
    known = [entry for entry in added if entry.name == name_or_path] or [e for e in added if e.path == path]
    if known:
        return _read_registered_dataset(store, known[0], photo_directories)
    if not path.exists():
        raise VrdError(f"'{name_or_path}' is neither a path nor a dataset of the workspace; {choices}")
    return _read_dataset_files(store, path, None, photo_directories, LabelOptions())


def _read_registered_dataset(store: Store, entry: DatasetEntry, photo_directories: Sequence[Path]) -> Dataset:
    if not entry.path.exists():
        fix = f"vrd data add PATH --name {shlex.quote(entry.name)}"
        raise VrdError(f"the dataset '{entry.name}' is no longer at {entry.path}; if it has moved, run `{fix}`")
    directories = [*photo_directories, *filter(Path.is_dir, entry.photo_folders)]
    options = get_label_options(store, entry.name) or LabelOptions()
    dataset = _read_dataset_files(store, entry.path, entry.name, directories, options, keep_splits=True)
    _validate_stored_labels(store, dataset)
    return dataset


def _validate_stored_labels(store: Store, dataset: Dataset) -> None:
    """Raise for a dataset of schema 0003 whose stored labels come from an alias file that this machine lacks."""
    if get_label_options(store, dataset.name):
        return
    if list_annotated_labels(store, dataset.name) != set(dataset.get_graphs().columns.labels):
        raise VrdError(
            f"the dataset '{dataset.name}' was stored with other labels, and its aliases are not in the SQL store; run "
            "`vrd data list` on the machine that added it, or add it again with --aliases or --replace"
        )


def _merge_previous_options(
    store: Store, previous: DatasetEntry, path: Path, photo_directories: Sequence[Path], options: LabelOptions
) -> tuple[Sequence[Path], LabelOptions]:
    """`photo_directories` and `options`, with each omitted value taken from the `previous` registration."""

    def relocate_path(old: Path) -> Path:
        """The current path of `old`, which may have moved with the dataset."""
        if old.exists() or old.anchor != previous.path.anchor:  # no relative path leads to another drive
            return old
        moved = Path(os.path.normpath(path / os.path.relpath(old, previous.path)))
        return moved if moved.exists() else old

    previous_options = get_label_options(store, previous.name) or LabelOptions()
    directories = photo_directories or list(filter(Path.is_dir, map(relocate_path, previous.photo_folders)))
    classes = options.classes or (previous_options.classes and relocate_path(previous_options.classes))
    merged_options = LabelOptions(classes=classes, aliases=options.aliases or previous_options.aliases)
    if (list(directories), merged_options) != (list(photo_directories), options):
        log.info("%s keeps its earlier --images, --aliases or --classes; --replace discards them", previous.name)
    return directories, merged_options


def _read_dataset_files(
    store: Store,
    path: Path,
    name: str | None,
    photo_directories: Sequence[Path],
    options: LabelOptions,
    *,
    keep_splits: bool = False,
) -> Dataset:
    cache = _get_cache_directory(store, str(path))
    find_split = StoredSplits(store, name).find_split if name and keep_splits else None
    return read_dataset(
        path,
        name,
        photo_directories,
        **options._asdict(),
        captions=CAPTION_READER,
        cache=cache,
        find_stored_split=find_split,
    )


def _get_cache_directory(store: Store, key: str) -> Path:
    return store.settings.home / "datasets" / _compute_digest(key)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def _identify_photos(dataset: Dataset) -> Iterator[tuple[str, str, str | None, bool]]:
    """Each image's digest, path and time, and whether its file exists."""
    missing_images = []
    for graph in dataset.get_graphs():
        if file := dataset.find_photo(graph):
            try:
                _, _, digest, capture_time = read_photo(file)
            except VrdError:
                digest, capture_time = compute_photo_id(file), None
            yield digest, normalize_photo_path(file), capture_time, True
        else:
            missing_images.append(graph.image)
            yield _compute_digest(f"{dataset.name}\0{graph.image}"), graph.image, None, False
    if missing_images:
        message = "%s: photos not found: %s, such as %s. If you have them, add it again with --images DIR"
        log.warning(message, dataset.name, f"{len(missing_images):,}", missing_images[0])
