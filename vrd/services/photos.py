"""Listing stored photos and reading their graphs."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.services.photo_files import UNKNOWN_ID_MESSAGE, PhotoNotFoundError, find_unchanged_file
from vrd.store import Store
from vrd.store.scenes.lookups import get_photo_files, list_photo_paths
from vrd.store.scenes.reading import (
    PhotoEntry,
    choose_source,
    get_photo_entry,
    list_photo_sources,
    list_photos,
    read_photos,
)
from vrd.vision.images.photos import read_photo_size

__all__ = ["PhotoEntry"]

log = logging.getLogger(__name__)


class SourceGraph(NamedTuple):
    name: str
    kind: str
    graph: SceneGraph


class PhotoDetails(NamedTuple):
    id: str
    path: str
    taken: str | None
    metadata: dict[str, str]
    graphs: list[SourceGraph]
    """The predicted graphs, most recently used source first, then the others."""


def list_stored_photos(
    store: Store, source: str | None = None, *, offset: int = 0, limit: int | None = None
) -> list[PhotoEntry]:
    """One page of the stored photos, ordered by path. With `source`, only those that it has a graph of."""
    return list_photos(store, source and choose_source(store, source), offset=offset, limit=limit)


def find_source_files(store: Store, source: str) -> list[Path]:
    """The files of the photos that `source` has a graph of. Those that no longer exist are reported and skipped."""
    paths = list_photo_paths(store, choose_source(store, source))
    if missing := [path for path in paths if not os.path.lexists(path)]:
        message = f"{len(missing):,} photo(s) of {source}, such as {missing[0]}, are no longer at their stored paths"
        if len(missing) == len(paths):
            raise VrdError(f"{message}; give their new paths in place of --photos-of")
        log.warning("%s, and are skipped", message)
    return [Path(path) for path in sorted(set(paths).difference(missing))]


def read_stored_graphs(
    store: Store, ids: Sequence[str] | None = None, source: str | None = None
) -> Iterator[SceneGraph]:
    """Stream the graphs of `source` (default: the last one used): all, or those of the photos `ids` in that order."""
    source = choose_source(store, source)
    if ids is None:
        return (photo.graph for photo in read_photos(store, source))
    photos = list(read_photos(store, source, ids))
    if missing := set(ids).difference(photo.id for photo in photos):
        raise VrdError(f"{source} has no graph of a photo with the id '{min(missing)}'; see `photos.list()`")
    return (photo.graph for photo in photos)


def get_photo(store: Store, image_id: str) -> PhotoDetails:
    """A stored photo with the graph of each source."""
    if not (entry := get_photo_entry(store, image_id)):
        raise PhotoNotFoundError(UNKNOWN_ID_MESSAGE)
    # A dataset may annotate two copies of one file; only the first graph is returned.
    graphs = [
        SourceGraph(name, kind, _add_missing_size(store, image_id, photos[0].graph))
        for name, kind in list_photo_sources(store, image_id).items()
        if (photos := list(read_photos(store, name, [image_id])))
    ]
    return PhotoDetails(image_id, entry.path, entry.taken, entry.metadata, graphs)


def _add_missing_size(store: Store, image_id: str, graph: SceneGraph) -> SceneGraph:
    """If a dataset gave no image size, its boxes are in the pixels of the file."""
    if graph.width and graph.height:
        return graph
    if (files := get_photo_files(store, image_id)) and (path := find_unchanged_file(files)):
        with suppress(VrdError):
            return graph.resized(*read_photo_size(path))
    return graph
