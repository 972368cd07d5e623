"""Resolving files to stored photos. docs/prediction.md has the rules, under "Photo identity"."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, exists, literal, select

from vrd.io.thumbnails import compute_hashes
from vrd.store.scenes.edit_detection import CandidateIndex, Edit, PhotoReader, PhotoVersion, classify_edit, decode_path
from vrd.store.scenes.notices import Notices
from vrd.store.sql.bulk import insert_rows, upsert_rows
from vrd.store.sql.changes import log_changed_images
from vrd.store.sql.schema import image_contents, image_files, image_metadata, images, scenes

EDITED_MESSAGE = "were edited, and keep their id and metadata; any detected graphs of the old content were removed"
FORKED_MESSAGE = "were edited, and are now new photos with the same metadata; the old version stays stored, for {}"
OVERWRITTEN_MESSAGE = "were overwritten by other photos, and stay stored; `vrd photos remove ID` removes one"


def _require_absent_file(path: Path | str) -> None:
    # Treating an existing file as absent would take its copies for moves, and its edits for other photos.
    if decode_path(str(path)).is_file():
        raise RuntimeError(f"{path} exists, so storing it needs a PhotoResolver with a `reader`")


NO_FILES = PhotoReader(read_digest=_require_absent_file, read_version=_require_absent_file)
"""The reader for graphs that have no photo files."""


@dataclass
class PhotoRecord(PhotoVersion):
    id: str
    paths: frozenset[str] = frozenset()
    """The paths at which it was last seen. They include `path`, unless they are empty."""


@dataclass
class PhotoResolver:
    """The state of one command, whose `files` may be stored in several transactions."""

    files: Iterable[Path] = ()
    reader: PhotoReader = NO_FILES
    notices: Notices = field(default_factory=Notices)
    index: CandidateIndex | None = None

    @cached_property
    def digests(self) -> set[str | None]:
        return set(map(self.reader.read_digest, self.files))

    def discard_notices(self, ids: Iterable[str]) -> None:
        """Drop the "overwritten" notice of the photos `ids`, which have been found again or removed."""
        for image_id in ids:
            self.notices.discard_notice(OVERWRITTEN_MESSAGE, image_id)


class PhotoBatch:
    """Resolves files to photos in memory, and then writes the rows that changed.

    `preserved` selects the scenes whose boxes a person supplied, and that this transaction does not replace.
    """

    def __init__(
        self,
        connection: Connection,
        resolver: PhotoResolver,
        versions: Sequence[PhotoVersion],
        preserved: ColumnElement[bool],
    ) -> None:
        self.edited_ids: set[str] = set()
        self._connection, self._resolver, self._preserved = connection, resolver, preserved
        self._reader, self._notices = resolver.reader, resolver.notices
        self._by_id: dict[str, PhotoRecord] = {}
        self._by_digest: dict[str, PhotoRecord] = {}
        self._by_path: dict[str, PhotoRecord] = {}
        self._stored: dict[str, PhotoRecord] = {}
        self.parent_ids: dict[str, str] = {}
        digests, paths = [version.digest for version in versions], [version.path for version in versions]
        ids = set(digests)
        ids.update(connection.scalars(select(image_contents.c.image_id).where(image_contents.c.digest.in_(digests))))
        ids.update(connection.scalars(select(image_files.c.image_id).where(image_files.c.path.in_(paths))))
        self._load_records(ids)

    def resolve_file(self, new: PhotoVersion) -> PhotoRecord:
        previous = self._by_path.get(new.path)
        record = self._by_digest.get(new.digest) or self._resolve_new_content(new, previous)
        if previous and previous is not record:
            previous.paths -= {new.path}
            self._update_path(previous)
            if not previous.paths and self.parent_ids.get(record.id) != previous.id:
                self._notices.add_notice(OVERWRITTEN_MESSAGE, f"{new.path} (id {previous.id})", key=previous.id)
        self._resolver.discard_notices([record.id])
        self._by_path[new.path] = record
        record.taken, record.thumbnail = new.taken or record.taken, new.thumbnail or record.thumbnail
        if new.path not in record.paths or (new.path != record.path and not self._has_current_path(record)):
            record.paths |= {new.path}
            self._update_path(record, new.path)
        return record

    def resolve_annotation(self, new: PhotoVersion) -> PhotoRecord:
        """Resolve a dataset image whose file is absent."""
        return self._by_digest.get(new.digest) or self._create_record(new)

    def write_changes(self) -> None:
        connection = self._connection
        changed = [record for record in self._by_id.values() if record != self._stored.get(record.id)]
        existing_ids = [record.id for record in changed if record.id in self._stored]
        rows = {record.id: (record.id, record.path, *record.size, record.taken) for record in changed}
        upsert_rows(connection, images, [rows.pop(image_id) for image_id in existing_ids])
        insert_rows(connection, images, rows.values())
        for table in (image_contents, image_files):
            connection.execute(delete(table).where(table.c.image_id.in_(existing_ids)))
        contents = [(r.id, r.digest, r.thumbnail and int(compute_hashes(r.thumbnail)[0]), r.thumbnail) for r in changed]
        insert_rows(connection, image_contents, contents)
        insert_rows(connection, image_files, [(path, record.id) for record in changed for path in record.paths])
        for image_id, parent_id in self.parent_ids.items():
            metadata_query = select(literal(image_id), *image_metadata.c["key", "value"])
            metadata_query = metadata_query.where(image_metadata.c.image_id == parent_id)
            connection.execute(image_metadata.insert().from_select(image_metadata.columns.keys(), metadata_query))
        log_changed_images(connection, existing_ids)

    def _resolve_new_content(self, new: PhotoVersion, previous: PhotoRecord | None) -> PhotoRecord:
        edit = previous and classify_edit(previous, self._add_thumbnail(new), is_same_path=True)
        original, edit = (previous, edit) if edit else self._find_moved_original(new)
        if original is None:
            # An id is the digest of a photo's first content, so this finds the photo that an old copy was made of.
            return self._create_record(new, self._by_id.get(new.digest))
        if self._is_present(original):
            reason = "its copies"
        elif edit is Edit.REFRAMED and self._has_preserved_boxes(original):
            reason = "its given or annotated boxes"
        else:
            del self._by_digest[original.digest]
            self._by_digest[new.digest] = original
            original.digest, original.thumbnail = new.digest, new.thumbnail
            original.size = new.size if edit is Edit.REFRAMED else original.size
            self._update_path(original, new.path)
            self.edited_ids.add(original.id)
            self._notices.add_notice(EDITED_MESSAGE, new.path)
            return original
        self._notices.add_notice(FORKED_MESSAGE.format(reason), new.path)
        return self._create_record(new, original)

    def _find_moved_original(self, new: PhotoVersion) -> tuple[PhotoRecord | None, Edit | None]:
        """The only photo without a file that `new` is an edit of."""
        self._resolver.index = self._resolver.index or CandidateIndex(self._connection)
        candidates = self._load_records(self._resolver.index.find_candidates(new))
        matches = [
            (record, edit)
            for record in candidates
            if not self._has_recorded_copy(record)
            and (edit := classify_edit(record, self._add_thumbnail(new), is_same_path=False))
            and not self._is_present(record)
            and not self._has_recorded_edit(record)
        ]
        return matches[0] if len(matches) == 1 else (None, None)

    def _add_thumbnail(self, version: PhotoVersion) -> PhotoVersion:
        """A dataset's files are decoded only when they must be compared."""
        if not version.thumbnail and (decoded := self._reader.read_version(version.path)):
            version.thumbnail = decoded.thumbnail
        return version

    def _has_current_path(self, record: PhotoRecord) -> bool:
        return self._reader.has_content(record.path, record.digest)

    def _has_recorded_copy(self, record: PhotoRecord) -> bool:
        return any(self._reader.has_content(path, record.digest) for path in record.paths)

    def _has_recorded_edit(self, record: PhotoRecord) -> bool:
        versions = filter(None, map(self._reader.read_version, record.paths))
        return any(classify_edit(record, version, is_same_path=True) for version in versions)

    def _is_present(self, record: PhotoRecord) -> bool:
        return self._has_recorded_copy(record) or record.digest in self._resolver.digests

    def _has_preserved_boxes(self, record: PhotoRecord) -> bool:
        return bool(self._connection.scalar(select(exists().where(scenes.c.image_id == record.id, self._preserved))))

    def _update_path(self, record: PhotoRecord, seen_path: str | None = None) -> None:
        """Keep `path` while its file has the content; otherwise use `seen_path`, or another file that has it."""
        if record.path in record.paths and (record.path == seen_path or self._has_current_path(record)):
            return
        missing = {path for path in record.paths if path != seen_path and not decode_path(path).exists()}
        record.paths -= missing
        for path in missing:
            del self._by_path[path]
        copies = (path for path in sorted(record.paths) if self._reader.has_content(path, record.digest))
        record.path = seen_path or next(copies, None) or min(record.paths, default=record.path)

    def _create_record(self, new: PhotoVersion, parent: PhotoRecord | None = None) -> PhotoRecord:
        image_id = new.digest
        while image_id in self._by_id:
            image_id = hashlib.sha256(image_id.encode()).hexdigest()[:32]
            self._load_records([image_id])
        self._by_id[image_id] = self._by_digest[new.digest] = record = PhotoRecord(**vars(new), id=image_id)
        if parent:
            self.parent_ids[image_id] = parent.id
        return record

    def _load_records(self, ids: Iterable[str]) -> list[PhotoRecord]:
        ids = list(ids)
        if unloaded := [image_id for image_id in ids if image_id not in self._by_id]:
            query = select(images, image_contents).join(image_contents).where(images.c.id.in_(unloaded))
            for row in self._connection.execute(query):
                record = PhotoRecord(row.digest, row.path, (row.width, row.height), row.taken, row.thumbnail, row.id)
                self._by_id[row.id] = self._by_digest[row.digest] = record
            query = select(image_files).where(image_files.c.image_id.in_(unloaded))
            for path, image_id in self._connection.execute(query):
                self._by_path[path] = self._by_id[image_id]
                self._by_id[image_id].paths |= {path}
            self._stored |= {key: replace(self._by_id[key]) for key in unloaded if key in self._by_id}
        return [self._by_id[image_id] for image_id in ids if image_id in self._by_id]
