"""Removing photos, and a model's graphs, from SQL. Photo files are never modified."""

import logging
import os
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, exists, or_, select, update

from vrd.store import Store
from vrd.store.scenes.edit_detection import PhotoReader
from vrd.store.scenes.prediction_sources import (
    GIVEN,
    choose_unused_name,
    list_sources,
    match_model,
    match_source,
    update_scenes,
)
from vrd.store.scenes.writing import open_scene_transaction, remove_scenes, remove_unused_images
from vrd.store.sql.bulk import split_batches
from vrd.store.sql.changes import log_changed_images
from vrd.store.sql.schema import image_contents, image_files, images, models, relations, scenes

type FileRows = list[tuple[str, str]]
"""(image id, stored path) pairs."""

log = logging.getLogger(__name__)


def find_files(connection: Connection, name: str, file: str, directory: str, source: str | None) -> FileRows:
    """The stored files with the id or path `name`, the path `file`, or a path below `directory`.

    `directory` ends in a separator. With `source`, only the files of photos that it has a graph of.
    """

    def find_rows(image_id: ColumnElement[str], path: ColumnElement[str], *matches: ColumnElement[bool]) -> FileRows:
        is_in_directory = (path > directory) & (path < directory[:-1] + chr(ord(os.sep) + 1))
        query = select(image_id, path).where(or_(image_id == name, is_in_directory, *matches))
        if source is not None:
            query = query.where(exists().where(scenes.c.image_id == image_id, scenes.c.source == source))
        return [(row[0], row[1]) for row in connection.execute(query)]

    rows = find_rows(*image_files.c["image_id", "path"], image_files.c.path.in_([name, file]))
    # A path matches the photo that is there now. It matches an overwritten photo only if there is none.
    return rows + find_rows(*images.c["id", "path"], *([] if rows else [images.c.path.in_([name, file])]))


def delete_graphs(store: Store, ids: Collection[str], source: str) -> None:
    """Delete the graphs of `source` for the photos `ids`, and the photos that are left without a graph or metadata."""
    with open_scene_transaction(store) as connection:
        for batch in split_batches(ids):
            remove_scenes(connection, scenes.c.image_id.in_(batch) & (scenes.c.source == source))
        remove_unused_images(connection, ids)
        log_changed_images(connection, ids)


def delete_photos(store: Store, files: FileRows, named_ids: Collection[str], reader: PhotoReader) -> int:
    """Delete the photos of `files` with their graphs and metadata. Returns the number deleted.

    A photo with a copy outside `files` loses only those paths, unless it is in `named_ids`.
    """
    ids, paths = {image_id for image_id, _ in files}, {path for _, path in files}
    with open_scene_transaction(store) as connection:
        ids -= _remove_copies(connection, ids.difference(named_ids), paths, reader)
        for batch in split_batches(ids):
            remove_scenes(connection, scenes.c.image_id.in_(batch))
            connection.execute(delete(images).where(images.c.id.in_(batch)))
        log_changed_images(connection, ids)
    return len(ids)


def delete_model(store: Store, name: str) -> int:
    """Delete a model's catalog entry and predictions, but not given boxes. Returns the number of photos affected."""
    with open_scene_transaction(store) as connection:
        ids = set(connection.scalars(select(scenes.c.image_id).where(match_model(name))))
        for source in list_sources(connection, name):
            _keep_given_boxes(connection, source)
        remove_scenes(connection, match_model(name))
        remove_unused_images(connection, ids)
        connection.execute(delete(models).where(models.c.name == name))
    return len(ids)


def _remove_copies(connection: Connection, ids: set[str], paths: set[str], reader: PhotoReader) -> set[str]:
    """Remove `paths` from those photos of `ids` that have another file. Returns the ids of those photos."""
    kept: dict[str, str] = {}
    query = select(images.c.id, images.c.path, image_files.c.path, image_contents.c.digest)
    query = query.select_from(images.join(image_files).join(image_contents)).order_by(image_files.c.path)
    for batch in split_batches(ids):
        for image_id, main_path, path, digest in connection.execute(query.where(images.c.id.in_(batch))):
            if main_path not in paths:
                kept[image_id] = main_path
            elif path not in paths and image_id not in kept and reader.has_content(path, digest):
                kept[image_id] = path
    for batch in split_batches(paths):
        rows = connection.execute(select(image_files).where(image_files.c.path.in_(batch)))
        removed_paths = [path for path, image_id in rows if image_id in kept]
        connection.execute(delete(image_files).where(image_files.c.path.in_(removed_paths)))
    for image_id, path in kept.items():
        connection.execute(update(images).where(images.c.id == image_id).values(path=path))
    if kept:
        log_changed_images(connection, kept)
        log.warning("%d photo(s) stay stored for their other copies, such as %s", len(kept), min(kept.values()))
    return set(kept)


def _keep_given_boxes(connection: Connection, source: str) -> None:
    """Move the given boxes of `source` to a new source, without the relations that the model predicted."""
    is_given = match_source(source) & scenes.c.given_boxes
    if connection.scalar(select(exists().where(is_given))):
        name = choose_unused_name(connection, f"{source}-boxes", scenes.c.source)
        connection.execute(delete(relations).where(relations.c.scene_id.in_(select(scenes.c.id).where(is_given))))
        update_scenes(connection, is_given, kind=GIVEN, source=name, settings="")
        log.warning("The given boxes stay, as the source %s; `vrd photos remove PATH --source` removes them", name)
