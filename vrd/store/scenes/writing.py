"""Writing scene graphs to SQL. Each call is one transaction; after the last one, call `store.update_graph()`."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, false, func, select, true, update

from vrd.errors import VrdError
from vrd.language.names import normalize_concept
from vrd.scene import SceneGraph
from vrd.store import Store
from vrd.store.scenes.edit_detection import PhotoVersion
from vrd.store.scenes.identity import PhotoBatch, PhotoResolver
from vrd.store.scenes.notices import Notices
from vrd.store.scenes.prediction_sources import (
    ANNOTATED,
    PREDICTED,
    activate_source,
    has_boxes_option,
    inherit_name,
    match_model,
)
from vrd.store.sql.bulk import insert_rows, split_batches, upsert_rows
from vrd.store.sql.changes import log_changed_images
from vrd.store.sql.schema import image_contents, image_metadata, images, objects, relations, scenes, workspace

PHOTOS_PER_BATCH = 2_000
MAX_TEXT_BYTES = 2_000  # PostgreSQL indexes 2,700 at most, and Neo4j 8,000

BOXES_REPLACED_MESSAGE = "had other given boxes, which these replaced"
IS_SUPPLIED = (scenes.c.kind != PREDICTED) | scenes.c.given_boxes
"""Selects the scenes whose boxes a person supplied."""

Size = tuple[int, int]


class StoredPhoto(NamedTuple):
    id: str
    """When it is read, `images.id`. When it is written, the digest of its file, from which that is resolved."""
    path: str
    graph: SceneGraph
    split: str | None = None
    taken: str | None = None
    """The capture time in ISO 8601. None keeps the stored value."""
    metadata: Mapping[str, str] | None = None
    """These keys replace the stored ones, an empty value removes its key, and other keys stay."""
    thumbnail: bytes | None = None
    has_file: bool = True
    """False for an annotation whose photo is absent. Its `id` is then a hash of the dataset's and the image's names."""


@contextmanager
def open_scene_transaction(store: Store) -> Iterator[Connection]:
    """A transaction for changing photos and their graphs."""
    with store.write() as connection:
        if connection.dialect.name == "postgresql":
            # A foreign key check is planned once. A plan made for a small table would scan it for each new row.
            connection.execute(select(*(func.set_config(name, "off", True) for name in ("enable_seqscan", "jit"))))
        yield connection


def store_predictions(
    store: Store,
    model_name: str,
    photos: Iterable[StoredPhoto],
    settings: str = "",
    options: str = "",
    resolver: PhotoResolver | None = None,
    *,
    replace: bool = True,
) -> None:
    """Store a model's graphs, replacing its earlier graphs of the same photos. Only given boxes replace given boxes.

    Without `replace`, a photo that has a graph of the model keeps it. Photos with files need a `resolver`.
    """
    resolver, of_model, is_given = resolver or PhotoResolver(), match_model(model_name), has_boxes_option(options)
    replaceable = of_model & (true() if is_given else ~scenes.c.given_boxes) if replace else false()
    with open_scene_transaction(store) as connection:
        for batch in split_batches(photos, PHOTOS_PER_BATCH):
            source = activate_source(connection, model_name, options)
            batch = _resolve_photos(connection, resolver, batch, IS_SUPPLIED & ~replaceable)
            distinct = _deduplicate_photos(batch, resolver.notices if is_given else Notices())
            of_batch = scenes.c.image_id.in_(distinct)
            _add_replacement_notices(connection, resolver.notices, of_model & of_batch, replaceable, distinct, settings)
            remove_scenes(connection, replaceable & of_batch)
            kept = () if replace else set(connection.scalars(select(scenes.c.image_id).where(of_model & of_batch)))
            added = [photo for photo in distinct.values() if photo.id not in kept]
            _add_scenes(connection, PREDICTED, source, added, settings, is_given)
            _merge_metadata(connection, batch)
            inherit_name(connection, model_name, source)


def store_annotations(
    store: Store,
    dataset_name: str,
    photos: Iterable[StoredPhoto],
    before_commit: Callable[[Connection], object] | None = None,
    resolver: PhotoResolver | None = None,
) -> None:
    """Replace all graphs of `dataset_name`. The callback `before_commit` runs last, in the same transaction."""
    resolver = resolver or PhotoResolver()
    with open_scene_transaction(store) as connection:
        replaced = remove_scenes(connection, (scenes.c.kind == ANNOTATED) & (scenes.c.source == dataset_name))
        for batch in split_batches(photos, PHOTOS_PER_BATCH):
            batch = _resolve_photos(connection, resolver, batch, IS_SUPPLIED)
            _add_scenes(connection, ANNOTATED, dataset_name, batch)
            _merge_metadata(connection, batch)
        resolver.discard_notices(remove_unused_images(connection, replaced))
        if before_commit:
            before_commit(connection)


def update_photos(
    store: Store,
    photos: Iterable[StoredPhoto],
    resolver: PhotoResolver | None = None,
    source: tuple[str, str] | None = None,
) -> None:
    """Record the path, time and metadata of the `photos` that are already stored. Their graphs are unchanged.

    `source`, a (model name, options) pair, becomes the default source.
    """
    resolver, digest = resolver or PhotoResolver(), image_contents.c.digest
    with open_scene_transaction(store) as connection:
        if source:
            activate_source(connection, *source)
        for batch in split_batches(photos, PHOTOS_PER_BATCH):
            stored = set(connection.scalars(select(digest).where(digest.in_([photo.id for photo in batch]))))
            known = _resolve_photos(connection, resolver, [p for p in batch if p.id in stored], IS_SUPPLIED)
            log_changed_images(connection, _merge_metadata(connection, known))


def _resolve_photos(
    connection: Connection, resolver: PhotoResolver, photos: Sequence[StoredPhoto], preserved: ColumnElement[bool]
) -> list[StoredPhoto]:
    """Record the photos' files, and return the photos with `images.id` in place of their digests."""
    check_texts("path", (photo.path for photo in photos))
    versions = [PhotoVersion(p.id, p.path, (p.graph.width, p.graph.height), p.taken, p.thumbnail) for p in photos]
    batch = PhotoBatch(connection, resolver, versions, preserved)
    resolved = []
    pending: dict[str, dict[str, str]] = {}  # metadata of this batch that is not yet written
    for photo, version in zip(photos, versions, strict=True):
        image_id = (batch.resolve_file if photo.has_file else batch.resolve_annotation)(version).id
        owner = image_id if image_id in pending else batch.parent_ids.get(image_id, image_id)
        pending[image_id] = {**pending.get(owner, {}), **(photo.metadata or {})}
        resolved.append(photo._replace(id=image_id, metadata=pending[image_id]))
    batch.write_changes()
    if batch.edited_ids:
        is_outdated = scenes.c.image_id.in_(batch.edited_ids)
        remove_scenes(connection, is_outdated & ~IS_SUPPLIED)
        connection.execute(update(scenes).where(is_outdated).values(settings=""))  # prevents their reuse
    return resolved


def _deduplicate_photos(photos: Sequence[StoredPhoto], notices: Notices) -> dict[str, StoredPhoto]:
    """The last of each photo's copies, by id."""
    distinct: dict[str, StoredPhoto] = {}
    for photo in photos:
        if photo.id in distinct and _list_objects(distinct[photo.id].graph) != _list_objects(photo.graph):
            notices.add_notice(BOXES_REPLACED_MESSAGE, photo.path)
        distinct[photo.id] = photo
    return distinct


def _add_replacement_notices(
    connection: Connection,
    notices: Notices,
    condition: ColumnElement[bool],
    replaceable: ColumnElement[bool],
    photos: Mapping[str, StoredPhoto],
    settings: str,
) -> None:
    given = defaultdict(list)
    query = select(*objects.c["scene_id", "label", "x1", "y1", "x2", "y2"]).join(scenes)
    for scene_id, *row in connection.execute(query.where(condition, scenes.c.given_boxes).order_by(objects.c.id)):
        given[scene_id].append(row)
    for scene in connection.execute(select(scenes, replaceable.label("is_replaced")).where(condition)):
        photo = photos[scene.image_id]
        if not scene.is_replaced:
            kept = "given boxes" if scene.given_boxes else "graph"
            notices.add_notice(f"keep their {kept} in {scene.source}", photo.path)
        elif scene.given_boxes and given[scene.id] != _list_objects(photo.graph):
            notices.add_notice(BOXES_REPLACED_MESSAGE, photo.path)
        elif scene.settings != settings:
            message = f"had a graph in {scene.source} from other options or inputs, which was replaced"
            notices.add_notice(message, photo.path)


def _list_objects(graph: SceneGraph) -> list[list[object]]:
    return [[label, *box] for label, box in zip(graph.labels, graph.boxes.tolist(), strict=True)]


def read_photo_metadata(connection: Connection, ids: Collection[str]) -> dict[str, dict[str, str]]:
    """The metadata of the photos `ids`, by id. A photo without metadata maps to an empty dict."""
    metadata: dict[str, dict[str, str]] = defaultdict(dict)
    query = select(image_metadata).where(image_metadata.c.image_id.in_(ids)).order_by("image_id", "key")
    for image, key, value in connection.execute(query):
        metadata[image][key] = value
    return metadata


def _merge_metadata(connection: Connection, photos: Sequence[StoredPhoto]) -> set[str]:
    """Merge the metadata of `photos` into the stored rows. Returns the ids of the photos whose metadata changed."""
    given: dict[str, dict[str, str]] = defaultdict(dict)
    for photo in photos:
        if photo.metadata:
            given[photo.id].update(photo.metadata)
    if not given:
        return set()
    check_texts("metadata", {f"{key}={value}" for values in given.values() for key, value in values.items()})
    stored = read_photo_metadata(connection, given)
    merged = {image: {k: v for k, v in (stored[image] | values).items() if v} for image, values in given.items()}
    changed = {image for image, values in merged.items() if values != stored[image]}
    connection.execute(delete(image_metadata).where(image_metadata.c.image_id.in_(changed)))
    insert_rows(connection, image_metadata, ((image, *item) for image in changed for item in merged[image].items()))
    return changed


def remove_scenes(connection: Connection, condition: ColumnElement[bool]) -> Sequence[str]:
    """Delete the matching scenes with their objects and relations. Returns their images' ids."""
    ids: Sequence[str] = connection.scalars(delete(scenes).where(condition).returning(scenes.c.image_id)).all()
    log_changed_images(connection, ids)
    return ids


def remove_unused_images(connection: Connection, ids: Iterable[str]) -> list[str]:
    """Delete the photos of `ids` that have neither a scene nor metadata. Returns their ids."""
    is_unused = [~exists().where(table.c.image_id == images.c.id) for table in (scenes, image_metadata)]
    statement = delete(images).where(*is_unused).returning(images.c.id)
    return [key for batch in split_batches(ids) for key in connection.scalars(statement.where(images.c.id.in_(batch)))]


def _add_scenes(
    connection: Connection,
    kind: str,
    source: str,
    photos: Sequence[StoredPhoto],
    settings: str = "",
    is_given: bool = False,
) -> None:
    check_texts("name", {source}.union(*(names for p in photos for names in (p.graph.labels, p.graph.predicates))))
    sizes = _update_sizes(connection, photos, measured=kind == PREDICTED)
    next_id = connection.scalars(select(workspace.c.next_id)).one()
    concept = cache(normalize_concept)
    scene_rows, object_rows, relation_rows = [], [], []
    for photo in photos:
        graph, size = photo.graph, sizes[photo.id]
        if size != (graph.width, graph.height):
            graph = graph.resized(*size)
        scene, first_object = next_id, next_id + 1
        first_relation = first_object + len(graph.labels)
        next_id = first_relation + len(graph.predicates)
        scene_rows.append((scene, photo.id, kind, source, photo.split, settings, is_given and bool(graph.labels)))
        object_values = zip(graph.labels, graph.scores.tolist(), graph.boxes.tolist(), strict=True)
        for row_id, (label, score, box) in enumerate(object_values, first_object):
            object_rows.append((row_id, scene, label, concept(label), score, *box))
        pairs = (graph.pairs + first_object).tolist()
        relation_values = zip(pairs, graph.predicates, graph.relation_scores.tolist(), strict=True)
        for row_id, ((subject_id, object_id), predicate, score) in enumerate(relation_values, first_relation):
            relation_rows.append((row_id, scene, subject_id, predicate, object_id, score))
    insert_rows(connection, scenes, scene_rows)
    insert_rows(connection, objects, object_rows)
    insert_rows(connection, relations, relation_rows)
    connection.execute(update(workspace).values(next_id=next_id))
    log_changed_images(connection, sizes)


def check_texts(description: str, texts: Iterable[str]) -> None:
    """Reject text that not every engine can store. Once in SQL, it would make every graph update fail."""
    for text in texts:
        if "\0" in text:
            raise VrdError(f"cannot store the {description} {text[:60]!r}, which contains a NUL character")
        if len(json.dumps(text, ensure_ascii=False).encode()) > MAX_TEXT_BYTES + len('""'):
            raise VrdError(
                f"the {description} {text[:60]!r}... is past the limit of {MAX_TEXT_BYTES:,} bytes; shorten it"
            )


def _update_sizes(connection: Connection, photos: Sequence[StoredPhoto], measured: bool) -> dict[str, Size]:
    """Return, by photo id, the image size that all of that photo's stored boxes refer to.

    A size `measured` on the file overrides a dataset's, so the result does not depend on the order of writes.
    """
    stored = connection.execute(select(images).where(images.c.id.in_([photo.id for photo in photos]))).all()
    sizes = {row.id: (row.width, row.height) for row in stored}
    for photo in photos:
        given = (photo.graph.width, photo.graph.height)
        known = sizes[photo.id]
        if not all(known):
            sizes[photo.id] = given
        elif measured and all(given) and given != known:
            _scale_boxes(connection, photo.id, given[0] / known[0], given[1] / known[1])
            sizes[photo.id] = given
    changed = [row for row in stored if sizes[row.id] != (row.width, row.height)]
    upsert_rows(connection, images, [(row.id, row.path, *sizes[row.id], row.taken) for row in changed])
    return sizes


def _scale_boxes(connection: Connection, image: str, x: float, y: float) -> None:
    box = objects.c
    of_image = box.scene_id.in_(select(scenes.c.id).where(scenes.c.image_id == image))
    statement = update(objects).values(x1=box.x1 * x, y1=box.y1 * y, x2=box.x2 * x, y2=box.y2 * y)
    connection.execute(statement.where(of_image))
