"""Removing photos and models from a workspace. Photo files are never modified."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from vrd.errors import VrdError
from vrd.services.catalog import list_stored_models
from vrd.services.photo_files import FILE_READER
from vrd.store import Store
from vrd.store.scenes.reading import choose_source
from vrd.store.scenes.removing import FileRows, delete_graphs, delete_model, delete_photos, find_files
from vrd.vision.images.photos import normalize_photo_path

MODEL_FILES = ["*.safetensors", "model.json", "recipe.toml", "prior.parquet", "metrics.jsonl"]
MODEL_FILES += ["curves.png", "predicates.png"]

log = logging.getLogger(__name__)


def remove_photos(store: Store, photos: Iterable[str | Path], source: str | None = None) -> int:
    """Remove photos, named by id, path or directory, or only their graphs of `source`. Returns their number.

    A photo stays while it has a copy that is not named. If a name matches no stored photo, nothing is removed.
    """
    source = source if source is None else choose_source(store, source)
    names = list(map(str, photos))
    with store.read() as connection:
        files = [row for name in names for row in _find_named_files(connection, name, source)]
    if not files:
        return 0
    if source is None:
        photo_count = delete_photos(store, files, names, FILE_READER)
    else:
        ids = {image_id for image_id, _ in files}
        delete_graphs(store, ids, source)
        photo_count = len(ids)
    store.update_graph()
    return photo_count


def _find_named_files(connection: Connection, name: str, source: str | None) -> FileRows:
    if not name:  # as from an unset shell variable; it would resolve to the working directory
        raise VrdError("a photo's name is empty; give an id, a path or a directory")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for a file named ~draft.jpg)
    directory = normalize_photo_path(path / "_").removesuffix("_")
    if files := find_files(connection, name, normalize_photo_path(path), directory, source):
        return files
    of_source = f" of {source}" if source else ""
    raise VrdError(f"no stored photo{of_source} has the id, path or directory '{name}'; see `vrd photos list`")


def remove_model(store: Store, name: str) -> int:
    """Remove a model and its predictions, and delete its files if they are in the workspace's `models` directory.

    Metadata and given boxes stay. Returns the number of photos that it had predicted.
    """
    directories = {model.name: model.folder for model in list_stored_models(store)}
    if name not in directories:
        raise VrdError(f"the workspace has no model '{name}'; it has: {', '.join(directories) or 'none'}")
    photo_count = delete_model(store, name)
    if directory := directories.pop(name):
        is_in_workspace = directory.resolve().parent == store.settings.home.resolve() / "models"
        if is_in_workspace and directory not in directories.values():
            for file in [file for pattern in MODEL_FILES for file in directory.glob(pattern)]:
                file.unlink()
            with suppress(OSError):  # the directory contains other files
                directory.rmdir()
        if directory.exists():
            log.info("Kept %s", directory)
    store.update_graph()
    return photo_count
