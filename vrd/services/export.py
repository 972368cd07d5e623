"""Exporting the stored graphs of a model or dataset to one file."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from vrd.errors import VrdError
from vrd.io.files import write_atomically
from vrd.services import export_formats
from vrd.store import Store
from vrd.store.scenes.lookups import find_photo_ids, list_metadata_keys
from vrd.store.scenes.reading import choose_source, read_photos
from vrd.store.scenes.source_notices import describe_source
from vrd.store.scenes.writing import StoredPhoto
from vrd.vision.images.photos import PHOTO_SUFFIXES, RAW_SUFFIXES

Layout = Literal["jsonl", "coco", "graphml", "csv", "parquet"]
Table = Literal["relations", "objects", "photos"]

FORMATS_BY_SUFFIX: dict[str, Layout] = {
    ".jsonl": "jsonl",
    ".json": "coco",
    ".graphml": "graphml",
    ".csv": "csv",
    ".parquet": "parquet",
}
WORKSPACE_DIRECTORIES = ("models", "datasets", "features")

log = logging.getLogger(__name__)


class ExportResult(NamedTuple):
    source: str
    graph_count: int


def export_graphs(
    store: Store,
    file: Path,
    layout: Layout | None = None,
    *,
    source: str | None = None,
    table: Table | None = None,
    replace: bool = False,
) -> ExportResult:
    """Write the graphs of `source`, by default the model that predicted last.

    `layout` defaults to that of the file extension. CSV and Parquet contain one `table`, by default the relations.
    """
    layout = layout or FORMATS_BY_SUFFIX.get(file.suffix.lower())
    if layout not in FORMATS_BY_SUFFIX.values():
        suffixes, formats = ", ".join(FORMATS_BY_SUFFIX), "|".join(FORMATS_BY_SUFFIX.values())
        raise VrdError(f"use one of the extensions {suffixes}, or choose --to {formats}")
    if table and (layout not in ("csv", "parquet") or table not in export_formats.TABLES):
        raise VrdError(f"--table is for CSV and Parquet, and is one of: {', '.join(export_formats.TABLES)}")
    file = file.expanduser()
    _validate_output_path(store, file, replace)
    name, graph_count = choose_source(store, source), 0
    keys = list_metadata_keys(store, name)
    if notice := describe_source(store, name):
        log.warning("%s", notice)

    def count_exported_photos() -> Iterator[StoredPhoto]:
        nonlocal graph_count
        for photo in stored_photos:
            graph_count += 1
            yield photo

    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(read_photos(store, name)) as stored_photos, write_atomically(file) as target:
        photos = count_exported_photos()
        match layout:
            case "jsonl":
                export_formats.write_jsonl(photos, target)
            case "coco":
                export_formats.write_coco(photos, target, name)
            case "graphml":
                export_formats.write_graphml(photos, target, keys)
            case _:
                export_formats.write_table(photos, target, keys, table or "relations", parquet=layout == "parquet")
    return ExportResult(name, graph_count)


def _validate_output_path(store: Store, file: Path, replace: bool) -> None:
    if file.exists() and not file.is_file():
        raise VrdError(f"{file} is not a file; give a file path, such as graphs.jsonl")
    if description := _describe_reserved_path(store, file.resolve()):
        raise VrdError(f"{file} is reserved for {description}; choose another path for the export")
    if file.exists() and not replace:
        raise VrdError(f"{file} exists; choose another name, or pass --replace")


def _describe_reserved_path(store: Store, file: Path) -> str | None:
    home, suffix = store.settings.home.resolve(), file.suffix.lower()
    if suffix in PHOTO_SUFFIXES | RAW_SUFFIXES or find_photo_ids(store, [str(file)]):
        return "a photo"
    with store.read() as connection:
        database = connection.dialect.name == "sqlite" and connection.engine.url.database
    # The names of SQLite's log and lock files start with the name of the database file.
    in_database = database and suffix not in FORMATS_BY_SUFFIX and str(file).startswith(str(Path(database).resolve()))
    in_home = file.parent == home and suffix not in FORMATS_BY_SUFFIX
    in_subdirectory = any(file.is_relative_to(home / directory) for directory in WORKSPACE_DIRECTORIES)
    return "the workspace's own files" if in_database or in_home or in_subdirectory else None
